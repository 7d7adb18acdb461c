"""Taking BLAS's threads for the block loop, and giving them back."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock, local
from typing import Any

from threadpoolctl import ThreadpoolController

# Past this many columns, a factorisation gains more from BLAS's threads than it loses.
_THREADED_WIDTH = 1500
_UNTHREADED_CELLS = 4096
_owner = Lock()
_borrowed = local()


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def pool() -> ThreadPoolExecutor:
    """Threads that wait between loops, as starting one costs more than a small loop."""
    return _pool_of(os.getpid())  # a forked child inherits the pool, but not its threads


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "sklearn_probreg")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Make BLAS single-threaded, and yield the number of threads that it had.

    The limit is process-wide, so only one thread at a time changes it. Other threads,
    and a child that one of them forks meanwhile, never wait: they are told 1.
    """
    if not _owner.acquire(blocking=False):
        yield getattr(_borrowed, "count", 1)
        return
    counts = []
    try:
        counts = [library.get_num_threads() for library in _libraries()]
        _borrowed.count = min(counts, default=1)
        for library in _libraries():
            library.set_num_threads(1)
        yield _borrowed.count
    finally:
        for library, count in zip(_libraries(), counts):
            library.set_num_threads(count)
        _borrowed.count = 1
        _owner.release()


@contextmanager
def spare_threads() -> Iterator[int]:
    """How many threads a loop may use. A loop inside it is told 1."""
    with serial_blas() as count:
        _borrowed.count = 1
        try:
            yield count
        finally:
            _borrowed.count = count


def serial_blas_for(n_rows: int, width: int) -> AbstractContextManager[Any]:
    """For a whole fit. NumPy and SciPy each bring a BLAS whose idle threads spin, so that
    going from one to the other, or to the block loop, costs more than narrow jobs gain.
    """
    wakes_threads = n_rows * width > _UNTHREADED_CELLS
    return serial_blas() if wakes_threads and width < _THREADED_WIDTH else nullcontext()

"""The block loop: cache-sized slices of rows, a thread a core, in a fixed order."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from threading import Lock
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ..common import Array

T = TypeVar("T")

_BLOCK_CELLS = 2**17
_MIN_BLOCKS_FOR_THREADS = 4
_blas_owner = Lock()


def block_rows(width: int) -> int:
    """Rows a block: about 1 MiB, but enough of them for BLAS when they are wide."""
    return max(_BLOCK_CELLS // width, min(2048, 16 * _BLOCK_CELLS // width), 1)


def reduce_blocks(
    function: Callable[[slice], T],
    combine: Callable[[T, T], T],
    n_rows: int,
    step: int,
    split: bool = False,
) -> T:
    """Combine `function` over slices of up to `step` rows.

    A few slices run in this thread, unless `split` says that the job is large anyway.
    """

    def run(start: int, stop: int) -> T:
        blocks = (slice(i, min(i + step, stop)) for i in range(start, stop, step))
        # NaN and infinity are left to spread into the results, where callers look.
        with np.errstate(all="ignore"):
            return reduce(combine, map(function, blocks))

    n_blocks = n_rows if split else -(-n_rows // step)
    if n_blocks < _MIN_BLOCKS_FOR_THREADS:
        return run(0, n_rows)
    with _borrow_blas_threads() as n_threads:
        n_spans = min(n_threads, n_blocks)
        edges = [n_rows * i // n_spans for i in range(n_spans + 1)]
        with ThreadPoolExecutor(n_spans) as pool:
            others = pool.map(run, edges[1:-1], edges[2:])
            return reduce(combine, others, run(0, edges[1]))


def fill_blocks(function: Callable[[slice], Array], out: Array, step: int) -> Array:
    """Write `function` of each slice of rows into the same rows of `out`."""

    def fill(rows: slice) -> None:
        out[rows] = function(rows)

    reduce_blocks(fill, lambda *_: None, len(out), step)
    return out


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _borrow_blas_threads() -> Iterator[int]:
    """Make BLAS single-threaded, and yield the number of threads that it had.

    The limit is process-wide, so only one caller at a time changes it. Nested and
    concurrent callers, and a child forked meanwhile, never wait: they get one thread.
    """
    if not _blas_owner.acquire(blocking=False):
        yield 1
        return
    try:
        counts = [library.num_threads for library in _blas().lib_controllers]
        with _blas().limit(limits=1):
            yield min(counts, default=1)
    finally:
        _blas_owner.release()

"""Lending BLAS's threads to the block loop, and giving them back.

OpenBLAS on its own threads, as in NumPy's and SciPy's wheels, has one limit for the
process: the first caller in lowers it, and the last one out restores it. MKL, BLIS and
OpenMP builds have a limit per thread, which each thread lowers for itself.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from threading import RLock, get_ident, local
from typing import NamedTuple

from threadpoolctl import LibController, ThreadpoolController

type Limits = dict[LibController, int]


class _Libraries(NamedTuple):
    per_process: list[LibController]
    per_thread: list[LibController]
    none: ThreadpoolController


class _ThisThread(local):
    allowance = 0  # The threads that a loop may use; 0 outside `serial_blas`.


_this = _ThisThread()
_lock = RLock()
_callers: set[int] = set()
_saved: Limits = {}  # The process's limits, to restore when the last caller leaves.


@contextmanager
def serial_blas() -> Iterator[int]:
    """Make BLAS single-threaded, and yield how many threads may be used in its place.

    That is BLAS's own limit for the first caller, and 1 for any that join it meanwhile.
    No caller waits for another.
    """
    if _this.allowance:
        yield _this.allowance
        return
    libraries = _libraries()
    own: Limits = {}
    try:
        with _lock:
            is_first = not _callers
            _callers.add(get_ident())
            own, shared = _lower(libraries.per_thread), _lower(libraries.per_process)
            _saved.update(shared)
        lowered = (own | shared).values()
        has_all = len(lowered) == len(libraries.per_thread) + len(libraries.per_process)
        _this.allowance = min(lowered, default=1) if is_first and has_all else 1
        yield _this.allowance
    finally:
        _this.allowance = 0
        _set(own)
        with _lock:
            _callers.discard(get_ident())
            if not _callers:
                _restore()


def in_parallel[T](task: Callable[[int, int], T], most: int) -> list[T]:
    """Run `task(i, n)` for each `i` below `n`: the threads allowed, or `most` if fewer."""
    with serial_blas() as allowance:
        n_tasks = min(allowance, most)
        _this.allowance = 1  # A loop inside the task starts no threads.
        try:
            others = [_start(partial(task, i, n_tasks)) for i in range(1, n_tasks)]
            return [task(0, n_tasks), *(result() for result in others)]
        finally:
            _this.allowance = allowance


def _start[T](task: Callable[[], T]) -> Callable[[], T]:
    """Hand the task to a worker, and return the call that gives its result."""
    try:
        return _pool().submit(_as_worker, task).result
    except RuntimeError:  # The pool has closed for a fork or an exit, so the caller runs it.
        return task


def _as_worker[T](task: Callable[[], T]) -> T:
    _this.allowance = 1
    _set(dict.fromkeys(_libraries().per_thread, 1))
    return task()


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads that wait between loops, because starting one costs more than a small loop."""
    return ThreadPoolExecutor(os.cpu_count(), "sklearn_probreg")


def _lower(libraries: list[LibController]) -> Limits:
    """Limit these to one thread, and return the old limits of those that changed.

    While one thread is inside `threadpool_limits`, no other can change OpenBLAS.
    """
    before = {library: n for library in libraries if (n := library.num_threads or 1) > 1}
    _set(dict.fromkeys(before, 1))
    return {library: n for library, n in before.items() if library.num_threads == 1}


def _restore() -> None:
    _set(_saved)
    _saved.clear()


def _set(limits: Limits) -> None:
    # threadpoolctl 3.8 gives OpenBLAS to the thread that sets it, until that thread leaves
    # a limiting context. Leaving one over no library lets go, and keeps the new limits.
    if limits:
        with _lock, _libraries().none.limit():
            for library, n_threads in limits.items():
                library.set_num_threads(n_threads)


@cache
def _libraries() -> _Libraries:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=_lock.release, after_in_child=_after_fork
        )
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api=["mkl", "blis"], threading_layer="openmp")
    per_process = [c for c in blas.lib_controllers if c not in per_thread.lib_controllers]
    return _Libraries(per_process, per_thread.lib_controllers, blas.select(user_api=[]))


def _before_fork() -> None:
    """End the idle threads. A child would not inherit them, and Python would warn of them."""
    pool = _pool()
    _pool.cache_clear()
    pool.shutdown()
    _lock.acquire()


def _after_fork() -> None:
    """Restore the limits in a child, where the callers that lowered them do not exist."""
    _this.allowance = 0
    _callers.clear()
    _pool.cache_clear()
    _restore()
    _lock.release()

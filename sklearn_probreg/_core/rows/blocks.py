"""The block loop: cache-sized slices of rows, one thread per core, in a fixed order."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from ..common import Array, Matrix
from ..threads import in_parallel

FOLD = 64  # the rows of a block are a multiple of this, where they are many
_BLOCK_CELLS = 2**17
_WIDE_ROWS = 4096
_MIN_BLOCKS_FOR_THREADS = 4


def block_rows(width: int) -> int:
    """Rows per block: about 1 MiB, but enough of them for BLAS when they are wide.

    The multiple of `FOLD` is odd, as strides of a power of two collide in the cache.
    """
    n_rows = max(_BLOCK_CELLS // width, min(_WIDE_ROWS, 16 * _BLOCK_CELLS // width), 1)
    return (n_rows // FOLD | 1) * FOLD if n_rows >= FOLD else n_rows


def dot(thin: Array, other: Matrix) -> Array:
    """A product that runs in parallel: `@` holds the GIL wherever its result is small."""
    if not isinstance(other, np.ndarray):
        return thin @ other
    if thin.shape[0] == 2 and thin.shape[1] > 256:  # too thin for BLAS's matrix kernels
        return np.array([np.dot(row, other) for row in thin])
    return np.dot(thin, other)


def reduce_blocks[T](
    function: Callable[[slice], T],
    combine: Callable[[T, T], T],
    n_rows: int,
    step: int,
    split: bool = False,
) -> T:
    """Combine `function` over slices of up to `step` rows.

    A few slices run in this thread, unless `split` says that the job is large anyway.
    """
    # NaN and infinity are left to spread into the results, where callers look.
    if n_rows <= step and not split:
        with np.errstate(all="ignore"):
            return function(slice(0, n_rows))
    abandoned = False  # an error or an interrupt stops the other threads too

    def of_span(i: int, n_spans: int) -> T:
        start, stop = n_rows * i // n_spans, n_rows * (i + 1) // n_spans
        blocks = (
            slice(j, min(j + step, stop)) for j in range(start, stop, step) if not abandoned
        )
        with np.errstate(all="ignore"):
            return reduce(combine, map(function, blocks))

    n_blocks = n_rows if split else -(-n_rows // step)
    if n_blocks < _MIN_BLOCKS_FOR_THREADS:
        return of_span(0, 1)
    keep_freed_blocks(step)
    try:
        return reduce(combine, in_parallel(of_span, n_blocks))
    finally:
        abandoned = True


def keep_freed_blocks(step: int) -> None:
    """Free one array of a few blocks' size, as any NumPy program soon does.

    Until then, glibc hands each block's arrays back to the system and faults them in again,
    which makes a fresh process's loops up to five times slower (see M_MMAP_THRESHOLD in the
    manual page of mallopt).
    """
    # Such blocks are over 1 MiB. Shorter ones are so wide that BLAS's time hides the faults.
    is_wide = _WIDE_ROWS // 2 < step <= _WIDE_ROWS + FOLD
    _free_once(24 if is_wide else 4)


@cache
def _free_once(mebibytes: int) -> None:
    np.empty(mebibytes * 2**20, np.uint8)


def each_block(function: Callable[[slice], None], n_rows: int, step: int) -> None:
    reduce_blocks(function, lambda *_: None, n_rows, step)


def fill_blocks(function: Callable[[slice], Array], out: Array, step: int) -> Array:
    """Write `function` of each slice of rows into the same rows of `out`."""

    def fill(rows: slice) -> None:
        out[rows] = function(rows)

    each_block(fill, len(out), step)
    return out

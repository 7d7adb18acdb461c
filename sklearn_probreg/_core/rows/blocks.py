"""Reading a table one block of rows at a time.

Blocks fit in the cache, each thread takes one span of them, and the results are combined in
a fixed order so that they repeat exactly.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, Table, require_room
from ..threads import in_parallel

FOLD = 64  # The rows of a block are a multiple of this, where they are many.
BLOCK_CELLS = 2**17
_WIDE_ROWS = 4096
_MIN_BLOCKS_FOR_THREADS = 4


def block_rows(width: int) -> int:
    """Return the rows per block: about 1 MiB, but enough for BLAS when they are wide.

    The multiple of `FOLD` is odd, as strides of a power of two collide in the cache.
    """
    n_rows = max(BLOCK_CELLS // width, min(_WIDE_ROWS, 16 * BLOCK_CELLS // width), 1)
    return (n_rows // FOLD | 1) * FOLD if n_rows >= FOLD else n_rows


def dot(thin: Array, other: Matrix) -> Array:
    """Multiply without the GIL, which `@` holds wherever its result is small."""
    if not isinstance(other, np.ndarray):
        return thin @ other
    # This is too thin for BLAS's matrix kernels.
    if thin.shape[0] == 2 and thin.shape[1] > 256:
        return np.array([np.dot(row, other) for row in thin])
    return np.dot(thin, other)


def reduce_blocks[T](
    function: Callable[[slice], T],
    combine: Callable[[T, T], T],
    n_rows: int,
    step: int,
    split: bool = False,
) -> T:
    """Map a function over blocks of rows, on several threads, and combine the results.

    Parameters
    ----------
    function : callable
        It takes a slice of rows.
    combine : callable
        It joins two results. It is applied in row order.
    n_rows, step : int
        The number of rows in all, and the most in one block.
    split : bool
        Whether to use threads even for a few blocks, because the job is large anyway.

    Returns
    -------
    result
        The combination of all the blocks' results.
    """
    # NaN and infinity are left to spread into the results, where callers look.
    if n_rows <= step and not split:
        with np.errstate(all="ignore"):
            return function(slice(0, n_rows))
    abandoned = False  # An error or an interrupt stops the other threads too.

    def of_span(i: int, n_spans: int) -> T:
        start, stop = n_rows * i // n_spans, n_rows * (i + 1) // n_spans
        starts = range(start, stop, step)
        blocks = (slice(j, min(j + step, stop)) for j in starts if not abandoned)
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


class Columns:
    """A data frame's columns, stacked only a block of rows at a time."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = (len(columns[0]), len(columns))

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.array([column[rows] for column in self.columns], dtype=np.float64).T


def dense(block: Matrix) -> Array:
    return block if isinstance(block, np.ndarray) else block.toarray()


def square_matrix(size: int, values: Array, rows: Array, columns: Array) -> Matrix:
    """Build a sparse matrix, or a dense one if it is small, as that is quicker to build."""
    if size > 100:
        return sparse.csr_array((values, (rows, columns)), shape=(size, size))
    out = np.zeros((size, size))
    out[rows, columns] = values
    return out


def select(table: Table, rows: slice | Array) -> Matrix:
    """Return `table[rows]`. On contiguous rows, `take` gathers several times faster."""
    if isinstance(rows, np.ndarray) and isinstance(table, np.ndarray):
        return table.take(rows, axis=0) if table.flags.c_contiguous else table[rows]
    return table[rows]


def shifted(block: Array, origin: Array, scratch: Array | None = None) -> Array:
    """Return `block - origin` as contiguous float64. It may be the block, or in `scratch`."""
    if not np.count_nonzero(origin):
        return np.asarray(block, np.float64, "C" if block.flags.c_contiguous else "F")
    if len(block) < 8 * FOLD or not block.flags.c_contiguous:
        return block - origin
    out = np.empty(block.shape) if scratch is None else scratch.reshape(block.shape)
    # NumPy runs one short loop per row, unless several rows are folded into one. On two
    # columns, that takes over a quarter off a naive Bayes fit.
    end, shape = len(block) // FOLD * FOLD, (-1, FOLD * len(origin))
    repeated = origin[None].repeat(FOLD, axis=0).ravel()
    np.subtract(block[:end].reshape(shape), repeated, out=out[:end].reshape(shape))
    np.subtract(block[end:], origin, out=out[end:])
    return out


def load(table: Table) -> Array:
    """Return the whole table in float64, for the fits that go over the rows many times."""
    if sparse.issparse(table):
        remedy = "Use fewer rows, or a model with a closed form."
        what = "This fit is iterative, and a dense copy of the sparse X"
        require_room(table.shape[0] * table.shape[1], what, remedy)
    return dense(table[:]).astype(np.float64, copy=False)


def values_of(X: Matrix) -> Array:
    """Return all the values of a dense block, or the stored ones of a sparse block."""
    return X if isinstance(X, np.ndarray) else X.data


def with_values(X: Matrix, values: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return values
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)


def take_columns(X: Matrix, columns: Array) -> Matrix:
    """Return `X[:, columns]`, for ascending positions. A run of them is copied fastest."""
    if len(columns) == X.shape[1]:
        return X
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        run = X[:, columns[0] : columns[-1] + 1]
        return run.copy("K") if isinstance(run, np.ndarray) else run
    return X[:, columns]


def cells_per_row(X: Table) -> int:
    return X.nnz // X.shape[0] + 1 if isinstance(X, sparse.csr_array) else X.shape[1]

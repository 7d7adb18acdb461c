"""Tables of numbers, read one block of rows at a time."""

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, Table, require_room
from .blocks import FOLD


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
    """Sparse, unless it is so small that building a sparse one would be the main cost."""
    if size > 100:
        return sparse.csr_array((values, (rows, columns)), shape=(size, size))
    out = np.zeros((size, size))
    out[rows, columns] = values
    return out


def select(table: Table, rows: slice | Array) -> Matrix:
    """`table[rows]`. On contiguous rows, `take` gathers several times faster."""
    if isinstance(rows, np.ndarray) and isinstance(table, np.ndarray):
        return table.take(rows, axis=0) if table.flags.c_contiguous else table[rows]
    return table[rows]


def shifted(block: Array, origin: Array, scratch: Array | None = None) -> Array:
    """`block - origin`, contiguous and in float64. It may be the block, or in `scratch`."""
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
    """The whole table in float64, for the fits that go over the rows many times."""
    if sparse.issparse(table):
        require_room(
            table.shape[0] * table.shape[1],
            "This fit is iterative, and a dense copy of the sparse X",
            "Use fewer rows, or a model with a closed form.",
        )
    return dense(table[:]).astype(np.float64, copy=False)

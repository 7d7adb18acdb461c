"""Rows as the core sees them: a table, with its targets, weights and error bars."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..common import Array, Table, require_room
from .blocks import FOLD


class Columns:
    """A data frame's columns, stacked only a block of rows at a time."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = (len(columns[0]), len(columns))

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.array([column[rows] for column in self.columns], dtype=np.float64).T


def dense(block: Any) -> Array:
    return block if isinstance(block, np.ndarray) else block.toarray()


def square_matrix(size: int, values: Array, rows: Array, columns: Array) -> Table:
    """Sparse, unless it is so small that building a sparse one would be the main cost."""
    if size > 100:
        return sparse.csr_array((values, (rows, columns)), shape=(size, size))
    out = np.zeros((size, size))
    out[rows, columns] = values
    return out


def select(table: Table, rows: slice | Array) -> Any:
    """`table[rows]`. On contiguous rows, `take` gathers several times faster."""
    gather = isinstance(rows, np.ndarray) and isinstance(table, np.ndarray)
    return table.take(rows, axis=0) if gather and table.flags.c_contiguous else table[rows]


def shifted(block: Array, origin: Array, scratch: Array | None = None) -> Array:
    """`block - origin`, contiguous and in float64. It may be the block, or in `scratch`."""
    if not np.count_nonzero(origin):
        return np.asarray(block, np.float64, "C" if block.flags.c_contiguous else "F")
    if len(block) < 8 * FOLD or not block.flags.c_contiguous:
        return block - origin
    out = np.empty(block.shape) if scratch is None else scratch.reshape(block.shape)
    # NumPy runs one short loop a row, unless several rows are folded into one.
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


@dataclass(frozen=True)
class Tally:
    """How much data there was. The totals are raw: weights are rescaled at solving."""

    total: float  # of sample_weight
    count: float  # of rows with any weight
    log_sigma: float = 0.0  # the weighted sum of log(sigma)

    def merge(self, other: "Tally") -> "Tally":
        return Tally(
            self.total + other.total, self.count + other.count, self.log_sigma + other.log_sigma
        )

    def scaled(self, factor: float) -> "Tally":
        return Tally(self.total * factor, self.count * factor, self.log_sigma * factor)

    def boost(self, learning: bool) -> float:
        """The factor on all weights: a variance is learned from whole rows at least."""
        if not self.total:
            raise ValueError("The model has no data yet: every sample_weight so far was zero.")
        return max(self.count / self.total, 1.0) if learning else 1.0


@dataclass(frozen=True)
class Sample:
    """Rows of `X`, with what goes with them. `index` picks a subset without a copy."""

    X: Table
    y: Array | None = None
    weight: Array | None = None
    sigma: Array | None = None
    index: Array | None = None

    def __len__(self) -> int:
        return self.X.shape[0] if self.index is None else len(self.index)

    @property
    def n_targets(self) -> int:
        return 0 if self.y is None else self.y.shape[1]

    def subset(self, rows: Array | None = None) -> "Sample":
        """These rows of `X` (all, by default), less those with no weight."""
        if self.weight is not None and rows is not None:
            rows = rows[self.weight[rows] > 0]
        elif self.weight is not None and not self.weight.all():
            rows = np.flatnonzero(self.weight)
        return self if rows is None else replace(self, index=rows)

    def part(self, rows: slice | Array = slice(None)) -> "Sample":
        """Some rows of the subset, gathered."""
        picked = rows if self.index is None else self.index[rows]
        sides = [s if s is None else s[picked] for s in (self.y, self.weight, self.sigma)]
        return Sample(select(self.X, picked), *sides)

    def precision(self) -> Array | None:
        """Each row's weight in the sums, or None if all are 1."""
        if self.sigma is None:
            return self.weight
        return (1.0 if self.weight is None else self.weight) / self.sigma**2

    def weights(self) -> Array:
        """The subset's `sample_weight`."""
        if self.weight is None:
            return np.ones(len(self))
        return self.weight if self.index is None else self.weight[self.index]

    def tally(self) -> Tally:
        total = len(self) if self.weight is None else self.weights().sum()
        logs = 0.0
        if self.sigma is not None:
            sigma = self.sigma if self.index is None else self.sigma[self.index]
            logs = float(self.weights() @ np.log(sigma))
        return Tally(float(total), float(len(self)), logs)

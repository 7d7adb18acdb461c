"""Rows as the core sees them: a table, with its targets, weights and error bars."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Table
from ..records import stored
from .table import select
from .whitening import ErrorBars


@stored("tally")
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

    def weight_rescaling(self, learning: bool) -> float:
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

    @property
    def whitening(self) -> ErrorBars:
        if self.sigma is None or self.index is None:
            return ErrorBars(self.sigma)
        return ErrorBars(self.sigma[self.index])

    def total_precision(self) -> Array | None:
        """Each row's weight in the sums, or None if all are 1. The rows must be gathered."""
        if self.sigma is None:
            return self.weight
        return self.weights() * self.whitening.whiten(np.ones(1)) ** 2

    def weights(self) -> Array:
        """The subset's `sample_weight`."""
        if self.weight is None:
            return np.ones(len(self))
        return self.weight if self.index is None else self.weight[self.index]

    def tally(self) -> Tally:
        if self.weight is None and self.sigma is None:
            return Tally(float(len(self)), float(len(self)))
        weight = self.weights()
        return Tally(
            float(weight.sum()), float(len(self)), self.whitening.log_determinant(weight)
        )

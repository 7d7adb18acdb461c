"""The input of a fit: a table with its targets, weights and error bars."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..common import Array, Table
from ..records import stored
from .blocks import select


class Whitening(Protocol):
    def whiten(self, values: Array) -> Array:
        """Whiten `values`, whose last axis is the rows'. The result may be `values` itself."""

    def log_determinant(self, sample_weight: Array) -> float:
        """Return the inverse map's log determinant.

        The log-likelihood is the whitened one less this.
        """


@dataclass(frozen=True)
class ErrorBars:
    """The `Whitening` that divides each row by its `sigma`, if there is any."""

    sigma: Array | None

    def whiten(self, values: Array) -> Array:
        return values if self.sigma is None else values / self.sigma

    def log_determinant(self, sample_weight: Array) -> float:
        return 0.0 if self.sigma is None else float(sample_weight @ np.log(self.sigma))

    def variances(self, noise_vars: Array) -> Array:
        """Return the noise variance of each row and target.

        An error bar of 0 has no noise at all.
        """
        if self.sigma is None:
            return noise_vars
        sigma = self.sigma[:, None]
        return np.where(sigma > 0, noise_vars, 0) * sigma**2


@stored("tally")
@dataclass(frozen=True)
class WeightSummary:
    """How much data there was. The totals are raw: weights are rescaled at solving."""

    total: float  # The sum of `sample_weight`.
    count: float  # The number of rows that have any weight.
    log_sigma: float = 0.0  # The weighted sum of log(sigma).
    typical_weight: float = 1.0  # The sum of the squared weights, over their sum.
    is_relative: bool = False  # Whether the weights are relative, and not counts of repeats.
    is_declared: bool = (
        False  # Whether the user said which. Otherwise whole numbers are counts.
    )

    def merge(self, other: WeightSummary) -> WeightSummary:
        total = self.total + other.total
        share = other.total / total if total else 0.0
        return WeightSummary(
            total=total,
            count=self.count + other.count,
            log_sigma=self.log_sigma + other.log_sigma,
            typical_weight=(1 - share) * self.typical_weight + share * other.typical_weight,
            is_relative=self.is_relative or other.is_relative,
            is_declared=self.is_declared or other.is_declared,
        )

    def scaled(self, factor: float) -> WeightSummary:
        """Return the summary in which each row counts as `factor` rows."""
        total, count = self.total * factor, self.count * factor
        return replace(self, total=total, count=count, log_sigma=self.log_sigma * factor)

    def left_out(self, weight: Array) -> Array:
        """Return what leaving a row out takes: one repeat, or all of a relative weight."""
        return weight if self.is_relative else np.minimum(weight, 1.0)

    def weight_rescaling(self, learns_variance: bool) -> float:
        """Return the factor on all weights. Relative ones then sum to Kish's effective size.

        Where every variance is given, undeclared weights are taken as they are, as in `Ridge`.
        """
        if not self.total:
            raise ValueError("The model has no data yet: every sample_weight so far was zero.")
        is_rescaled = self.is_relative and (learns_variance or self.is_declared)
        return 1 / self.typical_weight if is_rescaled else 1.0


@dataclass(frozen=True)
class Sample:
    """Rows of `X`, with what goes with them. `index` picks a subset without a copy."""

    X: Table
    y: Array | None = None
    weight: Array | None = None
    sigma: Array | None = None
    index: Array | None = None
    clusters: Array | None = None  # Each row's cluster, as a small integer.
    weight_type: str = "auto"  # It may also be "counts" or "relative".

    def __len__(self) -> int:
        return self.X.shape[0] if self.index is None else len(self.index)

    @property
    def n_targets(self) -> int:
        return 0 if self.y is None else self.y.shape[1]

    def subset(self, rows: Array | None = None) -> Sample:
        """Return these rows of `X` (all, by default), less those with no weight."""
        if self.weight is not None and rows is not None:
            rows = rows[self.weight[rows] > 0]
        elif self.weight is not None and not self.weight.all():
            rows = np.flatnonzero(self.weight)
        return self if rows is None else replace(self, index=rows)

    def part(self, rows: slice | Array = slice(None)) -> Sample:
        """Gather some rows of the subset."""
        picked = rows if self.index is None else self.index[rows]
        y, weight, sigma = (
            s if s is None else s[picked] for s in (self.y, self.weight, self.sigma)
        )
        return Sample(select(self.X, picked), y, weight, sigma, weight_type=self.weight_type)

    def part_of(self, values: Array) -> Array:
        """Return the subset's entries, of an array with one for each row of `X`."""
        return values if self.index is None else values[self.index]

    @property
    def whitening(self) -> ErrorBars:
        return ErrorBars(None if self.sigma is None else self.part_of(self.sigma))

    def total_precision(self) -> Array | None:
        """Each row's weight in the sums, or None if all are 1. The rows must be gathered."""
        if self.sigma is None:
            return self.weight
        return self.weights() * self.whitening.whiten(np.ones(1)) ** 2

    def weights(self) -> Array:
        """Return the subset's `sample_weight`."""
        return np.ones(len(self)) if self.weight is None else self.part_of(self.weight)

    @cached_property
    def weight_summary(self) -> WeightSummary:
        count = float(len(self))
        if self.weight is None and self.sigma is None:
            return WeightSummary(count, count)
        weight = self.weights()
        total, is_declared = float(weight.sum()), self.weight_type != "auto"
        is_relative = (
            self.weight_type == "relative" if is_declared else (weight != np.rint(weight)).any()
        )
        return WeightSummary(
            total=total,
            count=count,
            log_sigma=self.whitening.log_determinant(weight),
            typical_weight=float((weight / total) @ weight) if total else 1.0,
            is_relative=bool(is_relative),
            is_declared=is_declared,
        )


def rows_by_class(codes: Array, n_classes: int, rows: slice = slice(0, None)) -> list[Array]:
    """Return the indices of each class's rows, in order."""
    order = np.argsort(codes[rows], kind="stable")
    order += rows.start
    ends = np.bincount(codes[rows], minlength=n_classes).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends)]

"""All that a Gaussian model keeps of its data: the moments of each class."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, or_one, require_room
from ..linalg import column_squares, compact, stack_factors
from ..records import stored
from ..rows.moments import ColumnMoments, Moments
from ..rows.sample import Tally


@stored("class statistic")
@dataclass(frozen=True)
class ClassStatistic:
    """Each scatter matrix is `factor.T @ factor`. A square factor is upper triangular.

    `diagonal` has one row per class. Its weights have one column if no value is missing.
    """

    covariance: str  # "full", "tied" or "diag"
    diagonal: ColumnMoments
    factors: tuple[Array, ...]  # one per class, one for all, or none
    totals: Array  # of each class's sample_weight
    tally: Tally
    binary: Array  # the columns that held only 0 and 1
    complements: Array  # those among them that were always 1 less the column before

    @property
    def n_columns(self) -> int:
        return len(self.binary)

    def merge(self, other: ClassStatistic) -> ClassStatistic:
        one_class = len(self.totals) == len(self.factors) == len(other.factors) == 1
        if self.covariance != other.covariance and not one_class:  # there, tied is full
            raise ValueError(
                f"Cannot combine data whose covariance is {self.covariance!r} with data whose "
                f"covariance is {other.covariance!r}. Make them agree, or start again with fit."
            )
        return ClassStatistic(
            other.covariance,
            self.diagonal.merge(other.diagonal),
            self._merge_factors(other) if self.factors else (),
            self.totals + other.totals,
            self.tally.merge(other.tally),
            self.binary & other.binary,
            self.complements & other.complements,
        )

    def _merge_factors(self, other: ClassStatistic) -> tuple[Array, ...]:
        """The scatter of a union is the parts' own, plus that between their means."""
        ours, theirs = self.diagonal, other.diagonal
        gaps = (theirs.origin - ours.origin) + (theirs.offset - ours.offset)
        weights = ours.weight * (theirs.weight / or_one(ours.weight + theirs.weight))
        between, in_both = np.sqrt(weights) * gaps, weights[:, 0] > 0
        if self.covariance == "tied":
            return (_stack(self.factors[0], other.factors[0], between[in_both]),)
        return tuple(
            _stack(first, second, row[None]) if shared else max(first, second, key=len)
            for first, second, row, shared in zip(self.factors, other.factors, between, in_both)
        )

    def scaled(self, factor: float) -> ClassStatistic:
        return self._reweighted(factor, self.tally.scaled(factor))

    def as_rows(self, learning: bool) -> ClassStatistic:
        """With the weights rescaled to the number of rows that they stand for."""
        return self._reweighted(self.tally.weight_rescaling(learning), self.tally)

    def _reweighted(self, factor: float, tally: Tally) -> ClassStatistic:
        if factor == 1:
            return self
        return replace(
            self,
            diagonal=self.diagonal.scaled(factor),
            factors=tuple(rows * factor**0.5 for rows in self.factors),
            totals=self.totals * factor,
            tally=tally,
        )

    def placed(self, positions: Array, n_classes: int) -> ClassStatistic:
        """These classes at these positions among more, the others being empty."""
        if n_classes == len(positions):
            return self

        def spread(values: Array) -> Array:
            out = np.zeros((n_classes, *values.shape[1:]))
            out[positions] = values
            return out

        factors = self.factors
        if self.covariance == "full":
            known, empty = dict(zip(positions.tolist(), factors)), np.zeros((0, self.n_columns))
            factors = tuple(known.get(position, empty) for position in range(n_classes))
        diagonal = ColumnMoments(*map(spread, _arrays(self.diagonal)))
        return replace(self, diagonal=diagonal, factors=factors, totals=spread(self.totals))

    def select(self, mask: Array) -> ClassStatistic:
        """The statistic of these columns alone."""
        if mask.all():
            return self
        weight, *others = _arrays(self.diagonal)
        weight = weight if weight.shape[1] == 1 else weight[:, mask]
        return replace(
            self,
            diagonal=ColumnMoments(weight, *(values[:, mask] for values in others)),
            factors=tuple(compact(rows[:, mask]) for rows in self.factors),
            binary=self.binary[mask],
            complements=(self.complements & np.roll(mask, 1))[mask],
        )

    def widened(self, squares: Array) -> ClassStatistic:
        """With these added to the diagonal of each scatter matrix."""
        factors = tuple(
            stack_factors(rows, np.diag(np.sqrt(squares))[squares > 0]) for rows in self.factors
        )
        return replace(self, diagonal=self.diagonal.widened(squares), factors=factors)


def _stack(first: Array, second: Array, between: Array) -> Array:
    """The factor with more rows goes first, as updating a triangle costs least."""
    if len(first) < len(second):
        first, second = second, first
    return stack_factors(first, second, between) if len(second) + len(between) else first


def _arrays(moments: ColumnMoments) -> tuple[Array, Array, Array, Array]:
    return moments.weight, moments.origin, moments.offset, moments.squares


def diagonal_of(moments: Moments) -> ColumnMoments:
    weight = np.array([moments.weight])
    return ColumnMoments(weight, moments.origin, moments.offset, column_squares(moments.factor))


def stack_classes(classes: list[ColumnMoments]) -> ColumnMoments:
    """One row per class."""
    weight, origin, offset, squares = map(np.array, zip(*map(_arrays, classes)))
    if weight.shape[1] > 1 and (weight == weight[:, :1]).all():
        weight = weight[:, :1].copy()
    return ColumnMoments(weight, origin, offset, squares)


def require_covariance_room(n_matrices: int, width: int) -> None:
    matrices = (
        f"{n_matrices:,} covariance matrices" if n_matrices > 1 else "A covariance matrix"
    )
    require_room(
        n_matrices * width**2,
        f"{matrices} of {width:,} columns",
        "Use covariance='diag', or select or compress the columns first.",
    )

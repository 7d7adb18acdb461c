"""All that a linear model keeps of its data."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, require_room
from ..linalg import compact
from ..records import stored
from ..rows.basis import Basis, count_terms
from ..rows.columns import scan_columns
from ..rows.moments import ColumnMoments, Moments
from ..rows.sample import Sample, Tally
from ..rows.scan import scan
from .indicators import find_supports


@stored("statistic")
@dataclass(frozen=True)
class SufficientStatistic:
    """The moments of `[terms | y]`.

    Above degree 1 the basis follows the inputs' mean (if `shifted`) and spread, so
    that it stays well conditioned.
    """

    basis: Basis
    moments: Moments
    tally: Tally
    shifted: bool
    has_sigma: bool
    supports: Array | None = None  # each input's `Support`, if it was looked for
    # Of the same rows as they came, if these were filtered in time. It scales the prior.
    unfiltered: "SufficientStatistic | None" = None

    @classmethod
    def of(
        cls, sample: Sample, degree: int, shifted: bool, with_supports: bool = True
    ) -> "SufficientStatistic":
        sample = sample.subset()
        n_inputs = sample.X.shape[1]
        n_rows = max(len(sample), n_inputs if degree > 1 else 0)
        _require_statistic_room(n_rows, count_terms(n_inputs, degree) + sample.n_targets)
        basis = Basis.raw(n_inputs, degree)
        if degree != 1:
            inputs = scan_columns(sample)
            basis = Basis.around(inputs, degree, shifted) if degree else basis
        moments, supports = scan(sample, basis), None
        if with_supports and degree:
            supports = find_supports(sample, inputs if degree > 1 else _inputs(basis, moments))
        return cls(basis, moments, sample.tally(), shifted, sample.sigma is not None, supports)

    @property
    def n_targets(self) -> int:
        return len(self.moments.origin) - self.basis.n_terms

    def merge(self, other: "SufficientStatistic") -> "SufficientStatistic":
        self._require_compatible(other)
        n_rows = len(self.moments.factor) + len(other.moments.factor) + 1
        _require_statistic_room(n_rows, len(self.moments.origin))
        basis, ours, theirs = self.basis, self.moments, other.moments
        if basis.degree > 1:
            inputs = self.inputs().merge(other.inputs())
            basis = Basis.around(inputs, basis.degree, self.shifted)
            ours, theirs = self._moved(basis), other._moved(basis)
        supports = None
        if self.supports is not None and other.supports is not None:
            supports = np.maximum(self.supports, other.supports)
        moments, tally = ours.merge(theirs), self.tally.merge(other.tally)
        return SufficientStatistic(
            basis, moments, tally, self.shifted, self.has_sigma, supports
        )

    def scaled(self, factor: float) -> "SufficientStatistic":
        moments = self.moments.scaled(factor)
        tally = self.tally.scaled(factor)
        return replace(self, moments=moments, tally=tally)

    def truncated(self, degree: int) -> "SufficientStatistic":
        """The statistic of a lower degree: its terms are the leading ones."""
        basis, moments = self.basis, self.moments
        if degree == basis.degree:
            return self
        lower = replace(basis, degree=degree)
        keep = np.r_[: lower.n_terms, basis.n_terms : len(moments.origin)]
        origin, offset = moments.origin[keep], moments.offset[keep]
        factor = compact(moments.factor[:, keep])
        if degree == 1:
            inputs, lower = self.inputs(), Basis.raw(basis.n_inputs)
            origin[: basis.n_inputs] = inputs.origin
            offset[: basis.n_inputs] = inputs.offset
            factor[:, : basis.n_inputs] *= basis.scale
        moments = Moments(moments.weight, origin, offset, factor)
        return replace(
            self, basis=lower, moments=moments, supports=self.supports if degree else None
        )

    def _require_compatible(self, other: "SufficientStatistic") -> None:
        differences = {
            "degree": (self.basis.degree, other.basis.degree),
            "number of features": (self.basis.n_inputs, other.basis.n_inputs),
            "number of targets": (self.n_targets, other.n_targets),
            "fit_intercept": (self.shifted, other.shifted),
            "use of sigma": (self.has_sigma, other.has_sigma),
        }
        for name, (ours, theirs) in differences.items():
            if ours != theirs:
                raise ValueError(
                    f"Cannot combine data that differ in their {name}: {ours} so far, "
                    f"and now {theirs}. Make them agree, or start again with fit."
                )

    def inputs(self) -> ColumnMoments:
        return _inputs(self.basis, self.moments)

    def _moved(self, basis: Basis) -> Moments:
        moments, terms = self.moments, slice(basis.n_terms)
        change = self.basis.map_to(basis).T
        rows: Array = np.zeros((basis.n_terms + 1, len(moments.factor) + 1))
        rows[0, 0], rows[1:, 0] = 1.0, moments.mean[terms]
        rows[1:, 1:] = moments.factor[:, terms].T
        moved = (change @ rows)[1:].T
        origin, offset = moments.origin.copy(), moments.offset.copy()
        origin[terms], offset[terms] = moved[0], 0.0
        factor = np.hstack([moved[1:], moments.factor[:, terms.stop :]])
        return Moments(moments.weight, origin, offset, factor)


def _inputs(basis: Basis, moments: Moments) -> ColumnMoments:
    """The moments of `X` itself, read off the linear terms."""
    linear = slice(basis.n_inputs)
    return ColumnMoments(
        np.full(basis.n_inputs, moments.weight),
        basis.center,
        moments.mean[linear] * basis.scale,
        moments.squares[linear] * basis.scale**2,
    )


def _require_statistic_room(n_rows: int, width: int) -> None:
    require_room(
        min(n_rows, width) * width,
        f"The statistic of {width:,} terms and targets",
        "Lower the degree, or select or compress the columns first.",
    )

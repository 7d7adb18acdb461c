"""The sufficient statistic of a linear model: all that it keeps of its data."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, require_room
from ..linalg import compact
from ..records import stored
from ..rows.basis import Basis, count_terms
from ..rows.moments import ColumnMoments, Moments
from ..rows.ranges import find_ranges, merge_ranges
from ..rows.sample import Sample, WeightSummary
from ..rows.scan import scan, scan_columns
from ..rows.wide import SparseMoments, is_wide_and_sparse


@stored("statistic")
@dataclass(frozen=True)
class SufficientStatistic:
    """The moments of `[terms | y]`.

    Above degree 1 the basis follows the inputs' mean (if `shifted`) and spread, so
    that it stays well conditioned.
    """

    basis: Basis
    moments: Moments | SparseMoments
    tally: WeightSummary
    shifted: bool
    has_sigma: bool
    ranges: Array | None = None  # The inputs' least and greatest values, for a learned prior.
    # This is the statistic of the same rows before any filter in time. It scales the prior.
    unfiltered: SufficientStatistic | None = None
    # Stored formats 1 and 2 have no ranges. Their streams go on with the prior that they had,
    # which is on the monomials, and has these indicators.
    fixed_indicators: Array | None = None

    @classmethod
    def of(
        cls, sample: Sample, degree: int, shifted: bool, with_ranges: bool = True
    ) -> SufficientStatistic:
        """Reduce the rows to their statistic.

        Parameters
        ----------
        sample : Sample
            `X` has shape (rows, inputs), and `y` (rows, targets).
        degree : int
            The polynomial's total degree.
        shifted : bool
            Whether the basis may be centred, as it may if there is an intercept.
        with_ranges : bool
            Whether to find the inputs' ranges, which a learned prior needs.

        Returns
        -------
        statistic : SufficientStatistic
            It can be merged with that of other rows.
        """
        sample = sample.subset()
        n_inputs, inputs = sample.X.shape[1], None
        stays_sparse = degree == 1 and len(sample) > 0 and is_wide_and_sparse(sample.X)
        if not stays_sparse:
            n_rows = max(len(sample), n_inputs if degree > 1 else 0)
            _require_statistic_room(n_rows, count_terms(n_inputs, degree) + sample.n_targets)
        basis = Basis.raw(n_inputs, degree)
        if degree != 1:
            inputs = scan_columns(sample)
            basis = Basis.around(inputs, degree, shifted) if degree else basis
        moments = SparseMoments.of(sample) if stays_sparse else scan(sample, basis)
        ranges = None
        if with_ranges and degree:
            ranges = find_ranges(sample, inputs or _inputs(basis, moments))
        has_sigma = sample.sigma is not None
        return cls(basis, moments, sample.weight_summary, shifted, has_sigma, ranges)

    @property
    def n_targets(self) -> int:
        return len(self.moments.mean) - self.basis.n_terms

    def merge(self, other: SufficientStatistic) -> SufficientStatistic:
        self._require_compatible(other)
        basis, ranges = self.basis, None
        if basis.degree > 1:
            inputs = self.inputs().merge(other.inputs())
            basis = Basis.around(inputs, basis.degree, self.shifted)
        if self.ranges is not None and other.ranges is not None:
            ranges = merge_ranges(self.ranges, other.ranges)
        fixed = (
            other.fixed_indicators if self.fixed_indicators is None else self.fixed_indicators
        )
        moments, tally = self._merged_moments(other, basis), self.tally.merge(other.tally)
        return replace(
            self,
            basis=basis,
            moments=moments,
            tally=tally,
            ranges=ranges,
            fixed_indicators=fixed,
        )

    def _merged_moments(
        self, other: SufficientStatistic, basis: Basis
    ) -> Moments | SparseMoments:
        if not (self.tally.total and other.tally.total) and basis.degree <= 1:
            return self.moments if self.tally.total else other.moments
        if isinstance(self.moments, SparseMoments) and isinstance(other.moments, SparseMoments):
            both = self.moments.merge(other.moments)
            return both if is_wide_and_sparse(both.X) else _dense(both)
        ours, theirs = _dense(self.moments), _dense(other.moments)
        _require_statistic_room(len(ours.factor) + len(theirs.factor) + 1, len(ours.origin))
        if basis.degree > 1:
            ours, theirs = _moved(ours, self.basis, basis), _moved(theirs, other.basis, basis)
        return ours.merge(theirs)

    def scaled(self, factor: float) -> SufficientStatistic:
        moments = self.moments.scaled(factor)
        tally = self.tally.scaled(factor)
        return replace(self, moments=moments, tally=tally)

    def truncated(self, degree: int) -> SufficientStatistic:
        """Return the statistic of a lower degree: its terms are the leading ones."""
        if degree == self.basis.degree:
            return self
        basis, moments = self.basis, _dense(self.moments)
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
        return replace(self, basis=lower, moments=moments)

    def _require_compatible(self, other: SufficientStatistic) -> None:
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


def _moved(moments: Moments, old: Basis, new: Basis) -> Moments:
    """Return the same data's moments, in another basis."""
    terms = slice(new.n_terms)
    rows: Array = np.zeros((new.n_terms + 1, len(moments.factor) + 1))
    rows[0, 0], rows[1:, 0] = 1.0, moments.mean[terms]
    rows[1:, 1:] = moments.factor[:, terms].T
    moved = (old.map_to(new).T @ rows)[1:].T
    origin, offset = moments.origin.copy(), moments.offset.copy()
    origin[terms], offset[terms] = moved[0], 0.0
    factor = np.hstack([moved[1:], moments.factor[:, terms.stop :]])
    return Moments(moments.weight, origin, offset, factor)


def _dense(moments: Moments | SparseMoments) -> Moments:
    if isinstance(moments, Moments):
        return moments
    _require_statistic_room(len(moments.y), len(moments.mean))
    return moments.to_dense()


def _inputs(basis: Basis, moments: Moments | SparseMoments) -> ColumnMoments:
    """Return the moments of `X` itself, read off the linear terms."""
    mean, squares = moments.mean[: basis.n_inputs], moments.squares[: basis.n_inputs]
    if basis.degree > 1:
        mean, squares = mean * basis.scale, squares * basis.scale**2
    return ColumnMoments(np.full(len(mean), moments.weight), basis.center, mean, squares)


def _require_statistic_room(n_rows: int, width: int) -> None:
    remedy = "Lower the degree, or select or compress the columns first."
    what = f"The statistic of {width:,} terms and targets"
    require_room(min(n_rows, width) * width, what, remedy)

"""The noise's scale where outliers or ties would mislead its maximum likelihood estimate.

One fill value, such as 999999 for "missing", leaves a median where it was. But it sets Laplace
noise's scale, and with it the width of every interval and the weight of any prior. Linear and
nonlinear fits both guard against that here, by winsorising (Huber and Ronchetti, *Robust
Statistics*, 2009). A residual is measured against the bulk: the 90th percentile of their sizes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..prior import Penalty
from ..solvers import outliers
from ..solvers.quantile import minimize_pinball
from ..solvers.rowwise import Optimum, Rowwise, RowwiseFit
from ..tolerances import ROUGH

ROWS_PER_COEFFICIENT = 3  # With fewer, a fit is crowded: it can pass through most rows.
REFITS = 5  # The most times that outliers are pulled in and the fit repeated.

# The stretches below are in units of the 95% interval's half-width.
_CHANCE_STRETCH = 1.25  # The training rows can ask for this much by chance.
_MOST_STRETCH = 2  # Heavy tails widen the interval this much at most.
_GROSS = 5  # An outlier beyond this is part of no tail.


def changes_scale(before: Array, after: Array, weight: Array) -> bool:
    """Whether two sets of residuals differ by over about 1% in their root mean square."""
    return not math.isclose(weight @ before**2, weight @ after**2, rel_tol=20 * ROUGH)


@dataclass(frozen=True)
class ResidualCheck:
    """What the residuals of `fit` show of outliers and ties. `start` is near its mode."""

    fit: Rowwise
    start: Array

    @cached_property
    def subsample(self) -> RowwiseFit:
        fit, n_rows = self.fit, max(outliers.SUBSAMPLE_ROWS, 10 * self.fit.size)
        return fit.loaded if len(fit.target) <= n_rows else fit.thinned(n_rows)

    @cached_property
    def _median_residuals(self) -> Array:
        """The subsample's residuals about its median regression, with no prior."""
        flat = replace(self.subsample, penalty=Penalty.gaussian(np.full(self.fit.size, np.inf)))
        return flat.residuals(minimize_pinball(flat, 0.5, self.start, None).b)

    @cached_property
    def is_tied(self) -> bool:
        """Whether the median regression passes through a third of the rows that it need not."""
        weight, size = self.subsample.weight, self.fit.size
        if (spare := weight.sum() - size) <= size:
            return False
        exact = outliers.exact_rows(self._median_residuals, self.fit.target_size)
        return bool(weight[exact].sum() - size > spare / 3)

    def bulk(self, b: Array, residuals: Array) -> float:
        """Return the bulk of the untied residuals at `b`, or inf if none is large."""
        if not outliers.may_have_outliers(residuals):
            return math.inf
        bulk = self._bulk_of(self.subsample.residuals(b))
        if np.abs(residuals).max() > outliers.WINSOR_LIMIT * bulk and self.is_tied:
            return max(bulk, self._bulk_of(self._median_residuals))
        return bulk

    def _bulk_of(self, residuals: Array) -> float:
        return outliers.bulk_size(residuals, self.fit.target_size, self.subsample.weight)

    def winsorized_scale(self, noise: Noise, optimum: Optimum) -> float:
        """Return the likeliest scale of the mode's residuals, once those are winsorised."""
        fit, scale, nothing = self.fit, optimum.scale, np.zeros(0)
        # One-sided noise needs every residual positive, and its fit has heeded them all.
        # Without a maximum, the scale comes from the residuals' variance.
        if noise.lower > -math.inf or not optimum.converged:
            return scale
        if fit.is_long and fit.penalty.is_flat and self._is_outlier_proof(noise, optimum):
            return scale
        residuals = fit.residuals(optimum.b)
        z = outliers.winsorized(residuals, self.bulk(optimum.b, residuals)) / scale
        # The mode's own scale serves if it still solves the likelihood equation.
        if abs(fit.weight @ (noise.derivatives(z)[0] * z) / fit.dof - 1) < ROUGH:
            return scale
        no_terms = np.zeros((0, len(z)))
        scale_only = RowwiseFit(no_terms, z, fit.weight, Penalty.gaussian(nothing), fit.dof)
        return scale * noise.find_mode(scale_only, nothing, None).scale

    def _is_outlier_proof(self, noise: Noise, optimum: Optimum) -> bool:
        """Whether winsorising moves the scale by under 1%, so that a pass can be saved.

        Under Student-t noise, a residual at the limit already has nearly its whole influence.
        """
        bulk = self._bulk_of(self.subsample.residuals(optimum.b))
        z = np.array([1, 1 / ROUGH]) * (outliers.WINSOR_LIMIT * bulk / optimum.scale)
        return bulk < math.inf and bool(np.ptp(noise.derivatives(z)[0] * z) < 0.1)

    def covering_scale(self, noise: Noise, b: Array, scale: float) -> float:
        """Widen `scale` where its 95% interval misses too many of the training rows.

        The likelihood matches the scale to the densest rows, so real tails can be heavier than
        the family's. Gross outliers are left outside, as a robust fit is chosen to ignore them.
        If the densest rows are tied, as the zeros of a count are, the others are no outliers.
        """
        subsample, weight = self.subsample, self.fit.weight
        stretches = _stretches(subsample, noise, b, scale)
        if (outliers.upper_quantile(stretches, subsample.weight, 0.95) or 0) <= _CHANCE_STRETCH:
            return scale
        stretches = _stretches(self.fit, noise, b, scale)
        if self.is_tied:
            return scale * max(float(outliers.weighted_quantiles(stretches, weight, 0.95)), 1)
        near = stretches <= _GROSS
        covering = outliers.upper_quantile(stretches[near], weight[near], 0.95) or 0
        needed = covering / _CHANCE_STRETCH
        return scale * min(max(needed, 1), _MOST_STRETCH)


def _stretches(fit: Rowwise, noise: Noise, b: Array, scale: float) -> Array:
    """Return the factor by which the 95% interval must grow to reach each row."""
    low, high = noise.ppf(np.array([0.025, 0.975])) - noise.point
    z = fit.residuals(b) / scale - noise.point
    # For an extreme quantile, the interval has no end on the far side of the fit.
    return np.maximum(z / (low if low < 0 else np.inf), z / (high if high > 0 else np.inf))

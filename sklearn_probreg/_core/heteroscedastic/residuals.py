"""The rows that the noise is learned from, and what a fit's residuals there say about it.

A row with leverage `h` shows only `1 - h` of its noise in its residual, and has that many
degrees of freedom, as in restricted maximum likelihood (Verbyla, 1993).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from ..common import Array
from ..distributions.empirical import resolution
from ..distributions.noise import MOST_DF, StudentT
from ..inference.prediction import AdditiveModel
from ..linalg import column_squares
from ..linear.model import LinearModel
from ..rows.sample import Sample
from ..solvers.outliers import weighted_quantiles
from ..tolerances import CONVERGED, DISTINCT, EPS, ROUGH, ROUNDING, TINY
from .bend import Bend, fit_bend, fit_lean

# These limit the least squared residual, as shares of the mean one.
_LEAST_FLOOR, _MOST_FLOOR = 1e-8, 1e-2
# A trend with less than this share of the squares costs under 0.001 nats if it is left in.
_WEAK_TREND = 0.02

_N_KNOTS = 33
_LEAST_DF = 2.5  # The variance stays finite.
_MOST_LOG_STRETCH = 20.0  # It only keeps the search from overflowing.
_WITHIN_ONE_STD = 0.68


@dataclass(frozen=True)
class Residuals:
    """A fit's residuals.

    Variances are in units of the user's own error bars, if there are any.
    """

    fitted: Array  # The regressor's function, without the bend.
    knots: Array  # Its distinct quantiles.
    bend: Bend | None
    errors: Array
    squares: Array  # Divided by `one_minus_leverage`, so that each is unbiased for its noise.
    detrended_squares: Array  # The squares of the part that is unrelated to the fitted value.
    function_vars: Array
    one_minus_leverage: Array  # The share of a row's noise that its residual shows.
    weight: Array
    own_weight: Array  # What leaving a row out takes: one repeat, or all of a relative weight.

    @property
    def dof(self) -> Array:
        return self.weight * self.one_minus_leverage

    def floored(self, floor: Array) -> Residuals:
        squares, detrended = np.maximum([self.squares, self.detrended_squares], floor)
        return replace(self, squares=squares, detrended_squares=detrended)


class NoiseRows:
    """Up to `most` rows of a sample that has one target, and no row of zero weight."""

    def __init__(self, sample: Sample, model: AdditiveModel, most: int) -> None:
        self.picked = slice(None) if len(sample) <= most else _pick(sample, model, most)
        self.sample, tally = sample.part(self.picked), sample.weight_summary
        assert self.sample.y is not None
        self.y = self.sample.y[:, 0].astype(np.float64)
        self.weight = self.sample.weights() * tally.weight_rescaling(learns_variance=True)
        self.own_weight = tally.left_out(self.weight)

    def residuals(self, model: AdditiveModel, learned: Array | float = 1.0) -> Residuals:
        """Return the residuals of a model that was fitted with these `learned` error bars."""
        fitted, variance = (part[:, 0] for part in model.function_and_variance(self.sample.X))
        whiten, knots, bend = self.sample.whitening.whiten, self._knots(fitted), None
        errors, precision = self.y - fitted, whiten(whiten(self.weight / learned**2))
        with np.errstate(divide="ignore", invalid="ignore"):  # The noise may be 0, or unknown.
            own_precision = precision * (self.own_weight / self.weight)
            one_minus_leverage = np.fmax(
                1 - own_precision * variance / model.noise_vars, DISTINCT
            )
        dof = self.weight @ one_minus_leverage
        if can_bend(model) and (bend := fit_bend(knots, fitted, errors, precision, dof)):
            errors, of_bend = errors - bend(fitted), column_squares(bend.root(fitted))
            noise_var = precision @ errors**2 / dof + TINY
            one_minus_leverage *= np.fmax(1 - own_precision * of_bend / noise_var, DISTINCT)
            variance = variance + of_bend
        errors, function_vars = whiten(errors), whiten(whiten(variance))
        if (noise := model.noise).point:  # One-sided noise has a mean, which is not variance.
            errors -= noise.point * learned * np.sqrt(model.noise_vars / noise.variance)
        trend = self._trend(errors, fitted, function_vars, learned)
        return Residuals(
            fitted=fitted,
            knots=knots,
            bend=bend,
            errors=errors,
            squares=errors**2 / one_minus_leverage,
            detrended_squares=(errors - trend) ** 2 / one_minus_leverage,
            function_vars=function_vars,
            one_minus_leverage=one_minus_leverage,
            weight=self.weight,
            own_weight=self.own_weight,
        )

    def lean(self, residuals: Residuals, sigma: Array) -> tuple[float, float]:
        """Return the lean, and the size of all that is added to the mean, over `y`'s spread."""
        bend, precision = residuals.bend, self.sample.whitening.whiten(np.ones(1)) ** 2
        added = bend(residuals.fitted) if bend else 0.0
        errors = self.y - residuals.fitted - added
        lean = fit_lean(errors, sigma, self.weight * precision, self.own_weight * precision)
        size = math.sqrt(np.average((added + lean * sigma) ** 2, weights=self.weight))
        return lean, size / self.spread(self.y)

    def _trend(
        self, errors: Array, fitted: Array, function_vars: Array, learned: Array | float
    ) -> Array | float:
        """The part of the errors that is proportional to the fitted value, if it matters.

        A prior pulls the fit toward its level, so with many terms the residuals grow with
        the fitted value, and would pass for noise that does. Under the prior, the two have
        the function's variance as their covariance, which limits what an outlier can add.
        """
        if not np.isfinite(errors).all() or np.ptp(fitted) <= self._ties(fitted):
            return 0.0
        whiten, weight = self.sample.whitening.whiten, self.weight / learned**2
        gaps = whiten(fitted - np.average(fitted, weights=whiten(whiten(weight))))
        covariance = np.clip(weight @ (errors * gaps), 0, weight @ function_vars)
        trend = gaps * (covariance / (weight @ gaps**2))
        return trend if weight @ trend**2 > _WEAK_TREND * (weight @ errors**2) else 0.0

    def _knots(self, fitted: Array) -> Array:
        """Return quantiles of the fitted values. Rounding never ranks those that are tied."""
        knots = mid_quantiles(fitted, self.weight, np.linspace(0, 1, _N_KNOTS))
        return knots[np.diff(knots, prepend=-np.inf) > self._ties(fitted)]

    def _ties(self, fitted: Array) -> float:
        """Return the difference between fitted values that rounding alone could make."""
        return DISTINCT * self.spread(self.y - fitted) + 4 * EPS * np.abs(fitted).max()

    def is_fitted_exactly(self, residuals: Residuals) -> bool:
        rounding = CONVERGED * np.ptp(self.y) + ROUNDING * np.abs(self.y).max()
        return np.abs(self.y - residuals.fitted).max() <= rounding

    def floor(self, residuals: Residuals) -> Array:
        """Return the variance of rounding `y`.

        Without it, a group of equal values would have none.
        """
        step = resolution(self.y, self.weight)
        rounding = self.sample.whitening.whiten(np.full(len(self.y), step)) ** 2 / 12
        typical = np.average(residuals.squares, weights=residuals.dof)
        # One fill value can set the mean, and must not lift the floor over all other rows.
        bulk = min(typical, float(weighted_quantiles(residuals.squares, self.weight, 0.9)))
        return rounding.clip(_LEAST_FLOOR * bulk, _MOST_FLOOR * typical)

    def spread(self, values: Array) -> float:
        deviations = values - np.average(values, weights=self.weight)
        return math.sqrt(np.average(deviations**2, weights=self.weight))


def can_bend(model: AdditiveModel) -> bool:
    """Whether the model fits a mean, by a function that the user has not chosen as a curve."""
    return (
        isinstance(model, LinearModel) and model.noise.has_closed_form and model.noise_dof > 0
    )


def _pick(sample: Sample, model: AdditiveModel, most: int) -> Array:
    """Pick `most` rows.

    A tenth are those of highest leverage, so that rare groups are kept whole.
    """
    variance = model.function_and_variance(sample.X)[1][:, 0]
    precision = sample.total_precision()
    leverage = variance if precision is None else variance * precision
    rare = np.argpartition(leverage, -(most // 10))[-(most // 10) :]
    common = np.random.default_rng(0).choice(len(sample), most - len(rare), replace=False)
    return np.union1d(rare, common)


def inflation(model: AdditiveModel) -> float:
    """The factor on a model's predictive variances, for not knowing the noise's level."""
    return model.noise.widened(model.noise_dof).variance / model.noise.variance


def fit_tails(
    model: AdditiveModel, residuals: Residuals, log_variance: Array
) -> tuple[float, float]:
    """Return the likeliest factor on the error bars, and degrees of freedom of a Student-t.

    Each row's `log_variance` was learned without it.
    """
    usable = residuals.one_minus_leverage > ROUGH  # Each of the rest decides a parameter alone.
    units = (residuals.one_minus_leverage * model.noise_vars * np.exp(log_variance))[usable]
    errors = np.sqrt(residuals.squares[usable] / units / inflation(model))
    function_vars = residuals.function_vars[usable] / units
    shares = residuals.weight[usable] / residuals.weight[usable].sum()

    def cost(point: Array) -> float:
        log_stretch, inverse_df = point
        family = StudentT(1 / inverse_df)
        scale = np.sqrt((math.exp(2 * log_stretch) + function_vars) / family.variance)
        return shares @ (np.log(scale) - family.logpdf(errors / scale))

    # The tails are never lighter than Gaussian noise would give with so many residuals.
    most_df = np.clip(residuals.dof.sum(), _LEAST_DF, MOST_DF)
    bounds = [(-_MOST_LOG_STRETCH, _MOST_LOG_STRETCH), (1 / most_df, 1 / _LEAST_DF)]
    # A long first step would end where the cost is flat. So start at the errors' own size, as
    # a given noise_var may be far off, and with heavy tails, which bound the slope.
    start = [math.log(weighted_quantiles(errors, shares, _WITHIN_ONE_STD)), 1 / _LEAST_DF]
    log_stretch, inverse_df = minimize(cost, start, bounds=bounds).x
    return math.exp(log_stretch), float(1 / inverse_df)


def mid_quantiles(values: Array, weight: Array, levels: Array) -> Array:
    """Return quantiles midway across each step of the cdf, so that signs do not matter."""
    both_sides = np.array([levels, levels + 2 * CONVERGED])
    return weighted_quantiles(values, weight, both_sides).mean(axis=0)

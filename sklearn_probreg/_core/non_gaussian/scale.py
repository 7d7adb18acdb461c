"""Where the data would mislead a learned scale or prior: wild values, and tied ones."""

import math

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..prior import Penalty
from ..solvers.outliers import (
    FILL_RATIO,
    OUTLIER_RATIO,
    bulk_size,
    typical_size,
    upper_quantile,
    weighted_quantiles,
)
from ..solvers.rowwise import Optimum, Rowwise, RowwiseFit
from ..tolerances import ROUGH
from .target import ENOUGH_ROWS, TargetProblem

# Residuals are measured against their bulk, the size that holds nine in ten of them.
_WILD = 10  # Laplace noise goes so far once in 1e10 rows
_INFLATED = 1.25  # a spread this many times what the rows imply is worth correcting
_MAX_ROUNDS = 5
# In units of the reach of the 95% interval.
_GROSS = 5  # where an outlier is beyond any tail
_MOST_STRETCH = 2  # the furthest that outliers can draw the interval


def with_usable_start(problem: TargetProblem) -> TargetProblem:
    """A wild target drags the Gaussian fit so far that the other residuals have no digits."""
    y = problem.y
    few = y[:: len(y) // ENOUGH_ROWS + 1]
    center = np.sort(few)[len(few) // 2]
    size = typical_size(few - center)
    miss = math.sqrt(problem.gaussian.residual_squares / problem.ridge.problem.total_precision)
    if miss <= OUTLIER_RATIO * size:
        return problem
    clipped = y.clip(center - _WILD * size, center + _WILD * size)
    return problem.with_prior_of(problem.with_y(clipped))


def winsorized(
    problem: TargetProblem, noise: Noise, optimum: Optimum
) -> tuple[TargetProblem, Optimum]:
    """The problem and its mode with wild residuals pulled in, if they inflate what is learned.

    One fill value leaves a median where it was, but sets Laplace noise's scale, and with it
    the weight of the prior. It does the same to the Gaussian evidence.
    """
    for _ in range(_MAX_ROUNDS):
        if not (_inflates_prior(problem, optimum) or _inflates_scale(problem, noise, optimum)):
            break
        residuals = problem.fit.residuals(optimum.b)
        pulled = _pulled_in(problem, residuals, _WILD)
        if not (wild := pulled != residuals).any():
            break
        sample, working_coef = problem.sample, problem.axes.working_coef(optimum.b)
        rows = sample.part_of(np.arange(len(problem.y)))[wild]
        fitted = problem.model.features.combine(working_coef[None], sample.X[rows])[:, 0]
        y, sigma = problem.y.copy(), 1.0 if sample.sigma is None else sample.sigma[rows]
        y[rows] = fitted + pulled[wild] * sigma
        problem = problem.with_y(y)
        optimum = problem.find_mode(noise)
    return problem, optimum


def interval_scale(
    problem: TargetProblem, noise: Noise, optimum: Optimum, refit: bool
) -> float:
    """The scale of the residuals, with real outliers in, and fill values pulled in.

    It is the mode's own, unless that is inflated, or `refit` says that it is not of these rows.
    """
    if not problem.learns_scale or not (refit or _inflates_scale(problem, noise, optimum)):
        return optimum.scale
    fit, nothing = problem.fit, np.zeros(0)
    residuals = fit.residuals(optimum.b)
    pulled = _pulled_in(problem, residuals, FILL_RATIO)
    if not np.array_equal(pulled, residuals) and problem.is_tied:
        pulled = residuals  # the rows off the fit may be all the noise there is
    if not refit and np.array_equal(pulled, residuals):
        return optimum.scale
    design = np.zeros((0, len(pulled)))
    only_scale = RowwiseFit(design, pulled, fit.weight, Penalty.gaussian(nothing), fit.dof)
    return noise.find_mode(only_scale, nothing, None).scale


def _inflates_prior(problem: TargetProblem, optimum: Optimum) -> bool:
    if not isinstance(problem.model.settings.prior_var, str) and not problem.borrows_scale:
        return False
    rms = math.sqrt(problem.gaussian.residual_squares / problem.ridge.problem.n_rows)
    return rms > _INFLATED * _bulk(problem.few, problem.few.residuals(optimum.b))


def _inflates_scale(problem: TargetProblem, noise: Noise, optimum: Optimum) -> bool:
    if not problem.learns_scale:
        return False
    expected = optimum.scale * np.abs(noise.ppf(np.array([0.05, 0.95]))).max()
    return expected > _INFLATED * _bulk(problem.few, problem.few.residuals(optimum.b))


def _pulled_in(problem: TargetProblem, residuals: Array, ratio: float) -> Array:
    """Those past `ratio` times the bulk become the bulk, on their own side of the fit."""
    # Rows that are tied, or nearly exact, must not make all the others look wild.
    bulk = max(_bulk(problem.fit, residuals), ROUGH * typical_size(problem.fit.target))
    if np.abs(residuals).max() > ratio * bulk and problem.is_tied:
        untied = _bulk(problem.few, problem.median_residuals)
        bulk = max(bulk, untied) if untied < math.inf else bulk
    return np.where(np.abs(residuals) > ratio * bulk, np.copysign(bulk, residuals), residuals)


def _bulk(fit: Rowwise, residuals: Array) -> float:
    return bulk_size(residuals, fit.target, fit.weight)


def covering_scale(problem: TargetProblem, noise: Noise, b: Array, scale: float) -> float:
    """Widen `scale` where its 95% interval misses too many of the training rows.

    The likelihood matches the scale to the densest rows, so real tails can be heavier than
    the family's. Gross outliers are left outside, as a robust fit is chosen to ignore them.
    If the densest rows are tied, as the zeros of a count are, the others are no outliers.
    """
    few = problem.few
    stretches = _stretches(few, noise, b, scale)
    if _covering(stretches, few.weight) <= _INFLATED:
        return scale
    fit = problem.fit
    stretches = _stretches(fit, noise, b, scale)
    if problem.is_tied:
        return scale * max(float(weighted_quantiles(stretches, fit.weight, 0.95)), 1)
    near = stretches <= _GROSS
    needed = _covering(stretches[near], fit.weight[near]) / _INFLATED
    return scale * min(max(needed, 1), _MOST_STRETCH)


def _stretches(fit: Rowwise, noise: Noise, b: Array, scale: float) -> Array:
    """The factor by which the 95% interval must grow to reach each row."""
    low, high = noise.ppf(np.array([0.025, 0.975])) - noise.point
    z = fit.residuals(b) / scale - noise.point
    # For an extreme quantile, the interval has no end on the far side of the fit.
    return np.maximum(z / (low if low < 0 else np.inf), z / (high if high > 0 else np.inf))


def _covering(stretches: Array, weight: Array) -> float:
    return upper_quantile(stretches, weight, 0.95) or 0.0

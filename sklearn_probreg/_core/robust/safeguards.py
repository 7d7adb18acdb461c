"""Where the data would mislead a learned scale or prior: wild values, and tied ones."""

import math
from dataclasses import replace

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..prior import Penalty
from ..solvers.interior_point import minimize_pinball
from ..solvers.outliers import OUTLIER_RATIO, exact_rows, typical_size, weighted_quantiles
from ..solvers.rowwise import Optimum, Rowwise
from .target import ENOUGH_ROWS, TargetProblem

# A residual is wild past this many times the bulk, which holds nine in ten of them. Laplace
# noise goes so far once in 1e10 rows.
_WILD = 10
# A spread is inflated if it is this many times what the bulk implies.
_INFLATED = 1.25
_MAX_ROUNDS = 5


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
    """The problem and its mode with wild residuals clipped, if they inflate what is learned.

    One fill value leaves a median where it was, but sets Laplace noise's scale, and with it
    the weight of the prior. It does the same to the Gaussian evidence.
    """
    for _ in range(_MAX_ROUNDS):
        if not _is_inflated(problem, noise, optimum):
            break
        residuals = problem.fit.residuals(optimum.b)
        limit = _WILD * _bulk(problem.fit, residuals)
        if not (wild := np.abs(residuals) > _INFLATED * limit).any():
            break
        sample, working_coef = problem.sample, problem.axes.working_coef(optimum.b)
        rows = sample.part_of(np.arange(len(problem.y)))[wild]
        fitted = problem.model.features.combine(working_coef[None], sample.X[rows])[:, 0]
        y, sigma = problem.y.copy(), 1.0 if sample.sigma is None else sample.sigma[rows]
        y[rows] = fitted + np.sign(residuals[wild]) * limit * sigma
        problem = problem.with_y(y)
        optimum = problem.find_mode(noise)
    return problem, optimum


def _is_inflated(problem: TargetProblem, noise: Noise, optimum: Optimum) -> bool:
    few = problem.few
    bulk = _bulk(few, few.residuals(optimum.b))
    settings, gaussian = problem.model.settings, problem.gaussian
    rms = math.sqrt(gaussian.residual_squares / problem.ridge.problem.n_rows)
    if isinstance(settings.prior_var, str) and rms > _INFLATED * bulk:
        return True
    expected = optimum.scale * np.abs(noise.ppf(np.array([0.05, 0.95]))).max()
    return settings.noise_var is None and expected > _INFLATED * bulk


def _bulk(fit: Rowwise, residuals: Array) -> float:
    """The size that nine in ten of the rows off the fit stay within, and never the largest."""
    off = ~exact_rows(residuals, fit.target)
    weight = fit.weight[off]
    if weight.sum() < 3:
        return math.inf
    return float(weighted_quantiles(np.abs(residuals[off]), weight, 0.9 - 1 / weight.sum()))


def scale_for_ties(problem: TargetProblem, noise: Noise, b: Array, scale: float) -> float:
    """Widen `scale` until its 95% interval holds 95% of the rows, if many of them are tied.

    Rows that lie exactly on one fit, such as the zeros of a count, are no draws from a
    density. They shrink its scale until the intervals miss most of the other rows.
    """
    if _covering_scale(problem.few, noise, b, scale) < _INFLATED * scale or not is_tied(
        problem
    ):
        return scale
    return max(scale, _covering_scale(problem.fit, noise, b, scale))


def _covering_scale(fit: Rowwise, noise: Noise, b: Array, scale: float) -> float:
    low, high = noise.ppf(np.array([0.025, 0.975])) - noise.point
    errors = fit.residuals(b) - noise.point * scale
    # Beyond these quantiles, an interval has no end on the other side of the fit.
    needed = np.maximum(errors / low if low < 0 else 0, errors / high if high > 0 else 0)
    return float(weighted_quantiles(needed, fit.weight, 0.95))


def is_tied(problem: TargetProblem) -> bool:
    """Whether the median fit passes through a third of the rows that it need not."""
    fit = problem.few
    spare = fit.weight.sum() - fit.size
    if spare <= fit.size:
        return False
    flat = replace(fit, penalty=Penalty.gaussian(np.full(fit.size, np.inf)))
    median = minimize_pinball(flat, 0.5, problem.axes.start, None)
    exact = exact_rows(fit.residuals(median.b), fit.target)
    return bool(fit.weight[exact].sum() - fit.size > spare / 3)

"""A nonlinear model under Gaussian noise."""

import math

import numpy as np
from scipy.optimize import least_squares

from ..common import Array, or_one
from ..inference.likelihood import gaussian_log_likelihood
from .objective import CurveProblem, Estimate, Whitened, invertible, principal_axes, scatter_of

_MAX_ROUNDS = 200


def fit_gaussian(objective: CurveProblem, start: Array) -> Estimate:
    """Alternate least squares and the noise's covariance, where one needs the other."""
    n_rows, y = objective.weight.sum(), objective.y
    covariance, params, steps = objective.noise_cov, start, objective.curve.first_steps(start)
    if covariance is None:
        centred = y - np.average(y, axis=0, weights=objective.weight)
        # Start from little noise, so that a prior does not pass the signal off as noise.
        covariance = np.diag(scatter_of(objective, centred).diagonal() / n_rows) / 100
    coupled = objective.noise_cov is None and (y.shape[1] > 1 or not objective.prior.is_flat)
    for _ in range(_MAX_ROUNDS):
        problem = Whitened(objective, invertible(objective, covariance), steps)
        params, converged = _least_squares(problem, params)
        scatter = scatter_of(objective, y - objective.curve(params))
        previous = covariance
        if objective.noise_cov is None:
            covariance = scatter / n_rows
        floored = invertible(objective, covariance)
        sizes = np.sqrt(floored.diagonal())
        change = np.abs(covariance - previous) / np.outer(sizes, sizes)
        exact = (covariance.diagonal() <= 100 * (floored - covariance).diagonal()).all()
        if not coupled or exact or change.max() < 1e-9:
            break
    else:
        converged = False
    if exact and objective.noise_cov is None:
        return Estimate(params, covariance, -math.inf, converged)
    cost = (problem.prior_residuals(params) ** 2).sum() / 2
    cost -= gaussian_log_likelihood(scatter, floored, n_rows)
    return Estimate(params, covariance, cost, converged)


def _least_squares(problem: Whitened, start: Array) -> tuple[Array, bool]:
    """In units of the start's own size, as the solver's tolerances are on a norm."""
    units = np.exp2(np.round(np.log2(or_one(np.abs(start)))))
    with np.errstate(all="ignore"):
        result = least_squares(
            lambda scaled: -problem.stacked_residuals(scaled * units),
            start / units,
            lambda scaled: problem.stacked_slopes(scaled * units) * units,
            problem.objective.curve.bounds / units,
            x_scale="jac",
            ftol=1e-12,
            xtol=1e-14,
            gtol=1e-15,
            max_nfev=problem.objective.max_evaluations,
        )
    params = result.x * units
    if result.status <= 0:
        return params, False
    return _polish(problem, params, result.active_mask == 0), True


def _polish(problem: Whitened, params: Array, free: Array) -> Array:
    """Gauss-Newton steps while they shrink: a cost test alone gives half the digits."""
    low, high = problem.objective.curve.bounds
    best, least = params, math.inf
    cost = math.inf
    for _ in range(30):
        residuals = problem.stacked_residuals(params)
        if not residuals @ residuals <= cost * (1 + 1e-9):
            break
        cost = float(residuals @ residuals)
        slopes = problem.stacked_slopes(params) * free
        axes, _ = principal_axes(slopes)
        along = residuals @ slopes @ axes
        if not along @ along < least:
            break
        best, least = params, along @ along
        if least <= 1e-20 * cost:
            break
        params = np.clip(params + axes @ along, low, high)
    return best

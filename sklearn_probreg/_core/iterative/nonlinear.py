"""Nonlinear regression: least squares first, then the noise's own loss from there."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from ..common import Array, Random, or_one
from ..distributions.noise import Gaussian
from .curve import Curve
from .mode import find_mode
from .objective import (
    Estimate,
    Objective,
    Whitened,
    invertible,
    linearize,
    principal_axes,
    scatter_of,
)

_MAX_EVALUATIONS = 5000
_MAX_ROUNDS = 200


def best_estimate(
    objective: Objective, first: Array, n_starts: int, random: Random
) -> Estimate:
    starts = _starts(objective.curve, first, n_starts, random)
    return min((_estimate(objective, start) for start in starts), key=lambda fit: fit.cost)


def _starts(curve: Curve, first: Array, n_starts: int, random: Random) -> list[Array]:
    """`first`, then random starts at which the model is defined."""
    (low, high), starts = curve.bounds, [first]
    boxed = np.isfinite(high - low)
    for _ in range(n_starts - 1):
        factors, zeros = random.standard_normal((2, len(first)))
        start = np.where(first == 0, zeros, first * np.exp(factors)).clip(low, high)
        start[boxed] = random.uniform(low[boxed], high[boxed])
        if np.isfinite(curve(start)).all():
            starts.append(start)
    return starts


def _estimate(objective: Objective, start: Array) -> Estimate:
    steps = objective.curve.first_steps(start)
    fit = _fit_gaussian(objective, start, steps)
    if isinstance(objective.noise, Gaussian) or fit.cost == -math.inf:
        return fit
    return _fit_other_noise(objective, fit, steps)


def _fit_gaussian(objective: Objective, start: Array, steps: Array) -> Estimate:
    """Alternate least squares and the noise's covariance, where one needs the other."""
    n_rows, y = objective.weight.sum(), objective.y
    covariance, params = objective.noise_cov, start
    if covariance is None:
        centred = y - np.average(y, axis=0, weights=objective.weight)
        # Start from little noise, so that a prior does not pass the signal off as noise.
        covariance = np.diag(scatter_of(objective, centred).diagonal() / n_rows) / 100
    coupled = objective.noise_cov is None and (y.shape[1] > 1 or len(objective.prior_rows))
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
    cost = n_rows * np.linalg.slogdet(2 * np.pi * floored)[1]
    cost += np.trace(np.linalg.solve(floored, scatter))
    cost += (problem.prior_residuals(params) ** 2).sum()
    return Estimate(params, covariance, cost / 2, converged)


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
            max_nfev=_MAX_EVALUATIONS,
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


def _fit_other_noise(objective: Objective, gaussian: Estimate, steps: Array) -> Estimate:
    """Levenberg-Marquardt, in which each step is a linear fit under the noise."""
    noise, (low, high) = objective.noise, objective.curve.bounds
    shape = np.diag(gaussian.noise_cov.diagonal())
    problem = Whitened(objective, shape, steps)
    known = None if objective.noise_cov is None else noise.variance**-0.5
    params, scale, cost, damping = gaussian.params, noise.variance**-0.5, math.inf, 1e-8

    def cost_at(params: Array, scale: float) -> float:
        with np.errstate(all="ignore"):
            losses = np.log(scale) - noise.logpdf(problem.residuals(params) / scale)
        total = problem.weight @ losses + (problem.prior_residuals(params) ** 2).sum() / 2
        return math.inf if np.isnan(total) else float(total)

    converged = False
    for _ in range(_MAX_ROUNDS):
        trial, trial_scale = _damped_step(problem, params, known, damping / scale**2)
        trial = trial.clip(low, high)
        trial_cost = cost_at(trial, trial_scale) if trial_scale else -math.inf
        gain = cost - trial_cost
        # Until every row is inside the support, there is no cost to compare.
        if trial_cost <= cost and np.isfinite(problem.residuals(trial)).all():
            params, scale, cost = trial, trial_scale, trial_cost
            damping = max(damping / 10, 1e-12)
        else:
            damping = max(10 * damping, 1e-2)
        if not scale or abs(gain) <= 1e-12 * problem.weight.sum() or damping > 1e14:
            converged = cost < math.inf
            break
    cost += objective.weight.sum() * np.log(shape.diagonal()).sum() / 2
    return Estimate(params, shape * scale**2 * noise.variance, cost, converged)


def _damped_step(
    problem: Whitened, params: Array, scale: float | None, damping: float
) -> tuple[Array, float]:
    """A parameter that is on a bound, and is pushed past it, is held there."""
    low, high = problem.objective.curve.bounds
    free = np.ones(len(params), dtype=bool)
    while True:
        task, axes, _ = linearize(problem, params, free)
        precision = task.penalty.precision + damping * np.eye(axes.shape[1])
        task = replace(task, penalty=replace(task.penalty, precision=precision))
        optimum = find_mode(task, problem.objective.noise, np.zeros(axes.shape[1]), scale)
        moved = params + axes @ optimum.b
        room = np.where(moved < params, params - low, high - params)
        blocked = free & (room < 1e-6 * np.abs(moved - params))
        if not blocked.any():
            return moved, optimum.scale
        free &= ~blocked

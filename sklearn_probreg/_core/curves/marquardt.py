"""A nonlinear model under any other noise."""

import math
from dataclasses import replace

import numpy as np

from ..common import Array
from ..robust.mode import find_mode
from ..robust.task import clip_outliers, typical_size
from .objective import CurveProblem, Estimate, Whitened, linearize

_MAX_ROUNDS = 200


def fit_other_noise(objective: CurveProblem, shape: Array, params: Array) -> Estimate:
    """`shape` holds the outputs' relative variances."""
    fitted = objective.curve(params)
    residuals = objective.y - fitted
    near = np.transpose([clip_outliers(column) for column in residuals.T])
    if (wild := near != residuals).any():  # beside which the other rows' loss has no digits
        tame = replace(objective, y=np.where(wild, fitted + near, objective.y))
        params = _descend(tame, shape, params).params
    return _descend(objective, shape, params)


def _descend(objective: CurveProblem, shape: Array, params: Array) -> Estimate:
    """Levenberg-Marquardt, in which each step is a linear fit under the noise."""
    problem = Whitened(objective, shape, objective.curve.first_steps(params))
    noise, (low, high) = objective.noise, objective.curve.bounds
    known = None if objective.noise_cov is None else noise.variance**-0.5

    def cost_at(params: Array, scale: float) -> float:
        with np.errstate(all="ignore"):
            losses = np.log(scale) - noise.logpdf(problem.residuals(params) / scale)
        total = problem.weight @ losses + (problem.prior_residuals(params) ** 2).sum() / 2
        return math.inf if np.isnan(total) else float(total)

    scales = (
        [known] if known else [noise.variance**-0.5, typical_size(problem.residuals(params))]
    )
    cost, scale = min((cost_at(params, scale), scale) for scale in scales)
    converged, damping = False, 1e-8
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

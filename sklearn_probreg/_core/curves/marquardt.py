"""A curve under non-Gaussian noise.

This is Levenberg-Marquardt, in which each step is a linear fit under the same noise
(Osborne and Watson, 1971, for absolute deviations).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array
from ..robust.uncertainty import Assessment, assess
from ..rows.sample import Sample
from ..solvers.outliers import clip_outliers, typical_size
from ..solvers.rowwise import Optimum, RowwiseFit
from ..tolerances import CONVERGED, DISTINCT
from .curvature import Curvature
from .problem import CurveProblem, Solution
from .tangent import Tangent

_MAX_ROUNDS = 200
# As shares of the Gauss-Newton curvature. A step that fails is damped by the second at least.
_FIRST_DAMPING, _FIRM_DAMPING, _MAX_DAMPING = 1e-8, 1e-2, 1e14


@dataclass(frozen=True)
class Mode:
    params: Array
    noise_cov: Array
    cost: float  # as in `Solution`
    converged: bool
    steps: Array


def find_mode(problem: CurveProblem, variances: Array, params: Array, steps: Array) -> Mode:
    """`variances` are the outputs'. If the noise is learned, only their ratios count."""
    if (clipped := without_outliers(problem, params)) is not problem:
        params = _descend(clipped, variances, params, steps).params
    return _descend(problem, variances, params, steps)


def without_outliers(problem: CurveProblem, params: Array) -> CurveProblem:
    """With wild values drawn in: beside them, the other rows' loss has no digits."""
    fitted = problem.curve(params)
    residuals = problem.y - fitted
    clipped = np.array([clip_outliers(output) for output in residuals])
    if (clipped == residuals).all():
        return problem
    return replace(problem, y=np.where(clipped == residuals, problem.y, fitted + clipped))


def _descend(problem: CurveProblem, variances: Array, params: Array, steps: Array) -> Mode:
    problem, noise = problem.in_units_of(np.diag(variances)), problem.noise
    weight, unit_scale = problem.observation_weights(), noise.variance**-0.5
    known_scale = None if problem.noise_cov is None else unit_scale

    def cost_at(params: Array, scale: float) -> float:
        losses = np.log(scale) - noise.logpdf(problem.residuals(params) / scale)
        total = weight @ losses + problem.prior_cost(params)
        return math.inf if np.isnan(total) else float(total)

    scales = (
        [unit_scale] if known_scale else [unit_scale, typical_size(problem.residuals(params))]
    )
    cost, scale = min((cost_at(params, scale), scale) for scale in scales)
    converged, damping = False, _FIRST_DAMPING
    tangent = Tangent.at(problem, params, steps)
    for _ in range(_MAX_ROUNDS):
        trial, trial_scale = _damped_step(tangent, known_scale, damping / scale**2)
        trial_cost = cost_at(trial, trial_scale) if trial_scale else -math.inf
        gain = cost - trial_cost
        # Until every row is inside the support, there is no cost to compare.
        if trial_cost <= cost and np.isfinite(problem.residuals(trial)).all():
            params, scale, cost = trial, trial_scale, trial_cost
            damping = max(damping / 10, CONVERGED)
        else:
            damping = max(10 * damping, _FIRM_DAMPING)
        if not scale or abs(gain) <= CONVERGED * weight.sum() or damping > _MAX_DAMPING:
            converged = cost < math.inf
            break
        if params is trial:
            tangent = Tangent.at(problem, params, tangent.steps)
    cost += problem.n_rows * np.log(variances).sum() / 2
    noise_cov = np.diag(variances * scale**2 * noise.variance)
    return Mode(params, noise_cov, cost, converged, tangent.steps)


def _damped_step(tangent: Tangent, scale: float | None, damping: float) -> tuple[Array, float]:
    """A parameter that is on a bound, and is pushed past it, is held there."""
    params, space = tangent.params, tangent.problem.space
    held = np.zeros(len(params), dtype=bool)
    while True:
        fit, axes = tangent.linear_fit(held)
        size = axes.seen.shape[1]
        precision = fit.penalty.precision + damping * np.eye(size)
        fit = replace(fit, penalty=replace(fit.penalty, precision=precision))
        optimum = tangent.problem.noise.find_mode(fit, np.zeros(size), scale)
        move = np.where(held, 0, axes.seen @ optimum.b)
        room = np.where(move < 0, params - space.low, space.high - params)
        blocked = room < DISTINCT * np.abs(move)
        if not blocked.any():
            return space.clip(params + move), optimum.scale
        held |= blocked


def solution_at(problem: CurveProblem, mode: Mode) -> Solution:
    noise = problem.noise
    tangent = Tangent.at_optimum(problem, mode.params, mode.steps, mode.noise_cov)
    fit, axes = tangent.linear_fit()
    root, unidentified, inflation = axes.seen, axes.unidentified, 1.0
    n_fitted = float(root.shape[1] - np.trace(fit.penalty.precision))

    def influence(residuals: Array) -> Array:
        return noise.derivatives(residuals * noise.variance**0.5)[0] * noise.variance**0.5

    if mode.cost > -math.inf:
        assessment = assess_at(problem, fit, n_fitted)
        root, inflation = root @ assessment.root, assessment.inflation
        if noise.is_smooth:
            curvature = Curvature(
                tangent.problem, mode.params, root / inflation**0.5, influence
            )
            unidentified |= curvature.not_strict()
    return Solution(
        belief=axes.belief(mode.params, root, problem.noise_dof(n_fitted)),
        unidentified=unidentified,
        n_fitted=n_fitted,
        noise=noise,
        noise_cov=mode.noise_cov,
        inflation=inflation,
        residuals=problem.y - problem.curve(mode.params),
        cost=mode.cost,
        converged=mode.converged,
        steps=tangent.steps,
    )


def assess_at(
    problem: CurveProblem, fit: RowwiseFit, n_fitted: float, sandwich_of: Sample | None = None
) -> Assessment:
    """`fit` is the tangent's at the optimum, in units of the noise."""
    optimum = Optimum(np.zeros(len(fit.design)), problem.noise.variance**-0.5, True)
    unspent = fit.dof - n_fitted if problem.noise_cov is None else None
    return assess(fit, problem.noise, optimum, fit.penalty.precision, unspent, sandwich_of)

"""Least squares for hard cases: a trust region, with derivatives tuned at every step.

The method is SciPy's trust-region reflective one (Branch, Coleman and Li, 1999).
"""

import math

import numpy as np
from scipy.optimize import least_squares

from ..common import Array, or_one
from ..linalg import triangle
from ..tolerances import CONVERGED, NEGLIGIBLE, ROUNDING
from . import differences
from .curvature import Curvature, gaussian_influence
from .linearization import Linearization, Minimum, linearize
from .problem import CurveProblem

_POLISHING_STEPS, _RESTARTS = 30, 3
_KINK = 10  # the most that a step across one adds to the squares, in noise variances


def minimize_carefully(problem: CurveProblem, start: Array) -> Minimum:
    problem.require_defined(start)
    params, steps = start, differences.first_steps(start, start)
    for _ in range(_RESTARTS):
        params, steps, finished = _trust_region(problem, params, steps)
        local = _polished(problem, linearize(problem, params, steps))
        params, steps = local.params, local.steps
        curvature = Curvature(problem, params, local.axes.seen, gaussian_influence)
        not_strict = curvature.not_strict()
        is_stationary = _is_stationary(problem, local, is_flat=bool(not_strict.any()))
        if is_stationary or not finished:
            break
    return Minimum(params, local, not_strict, finished and is_stationary)


def _is_stationary(problem: CurveProblem, local: Linearization, is_flat: bool) -> bool:
    """The trust region also stops where its steps are too small to tell."""
    target = local.gauss_newton(problem.space)
    if local.is_close_to(target):
        return True
    if local.distance(target) > local.error_size:
        return False
    # A kink in the model leaves a slope at its minimum, and a step along it changes little.
    # A stall in a curved valley has one too, but there the step leaves the valley.
    residuals = problem.stacked(target)
    return bool(is_flat or residuals @ residuals <= local.squares + _KINK * local.error_size**2)


def _trust_region(
    problem: CurveProblem, start: Array, steps: Array
) -> tuple[Array, Array, bool]:
    """The parameters, the steps, and whether it finished within its evaluations.

    SciPy is shown the problem rotated so that the residuals lie along the first axis, in
    which it has one row more than parameters. It works in units of the start's own size, as
    its tolerances are on a norm.
    """
    units = np.exp2(np.round(np.log2(or_one(np.abs(start)))))
    size = float(np.linalg.norm(problem.stacked(start))) or 1.0
    first_axis = np.eye(1, len(start) + 1)[0]

    def residuals(scaled: Array) -> Array:
        return first_axis * (np.linalg.norm(problem.stacked(scaled * units)) / size)

    def jacobian(scaled: Array) -> Array:
        nonlocal steps
        local = linearize(problem, scaled * units, steps)
        steps = local.steps
        rotated = triangle(np.roll(local.upper, 1, axis=1))
        return rotated[:, 1:] * units / -math.copysign(size, rotated[0, 0])

    result = least_squares(
        residuals,
        start / units,
        jacobian,
        (problem.space.low / units, problem.space.high / units),
        x_scale="jac",
        ftol=CONVERGED,
        xtol=ROUNDING,
        gtol=None,
        max_nfev=problem.max_evaluations,
    )
    return result.x * units, steps, result.status > 0


def _polished(problem: CurveProblem, local: Linearization) -> Linearization:
    """Gauss-Newton steps while they shrink: a test on the cost alone gives half the digits."""
    params = local.gauss_newton(problem.space)
    for _ in range(_POLISHING_STEPS):
        distance, residuals = local.distance(params), problem.stacked(params)
        if not residuals @ residuals <= local.squares * (1 + NEGLIGIBLE):
            break
        trial = linearize(problem, params, local.steps)
        params = trial.gauss_newton(problem.space)
        if not trial.distance(params) <= distance:
            break
        local = trial
        if local.distance(params) <= NEGLIGIBLE * local.error_size:
            break
    return local

"""Least squares for ordinary cases: MINPACK travels (Moré, 1978), and Newton finishes.

It vouches only for a strict minimum of full rank, and otherwise gives None.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import leastsq

from ..common import Array
from ..rows.whitening import ErrorBars
from ..tolerances import CONVERGED, NEGLIGIBLE, ROUNDING
from . import differences
from .curvature import Curvature, gaussian_influence
from .linearization import Linearization, Minimum, linearize
from .problem import CurveProblem

# MINPACK stops at this relative fall in the squares, after which one step is usually enough.
_TRAVEL_TOLERANCE = 1e-11
_TRAVEL_STEPS, _NEWTON_STEPS = 100, 6
# A parameter has travelled if it is this many steps of the differences from its start.
_TRAVELLED = 100
# The most that the last step may leave, by a bound that is about ten times too high.
_LEFT_OVER = 10 * NEGLIGIBLE
# The Hessian must be at least this share of the Gauss-Newton one, in every direction.
_WELL_CURVED = 0.1


class _LostError(Exception):
    """MINPACK has used up its evaluations."""


def minimize_quickly(problem: CurveProblem, start: Array) -> Minimum | None:
    if problem.y.size < len(start):
        return None
    # The careful solver takes smaller steps, and reports the error if it meets it too.
    with suppress(ValueError, ArithmeticError, _LostError):
        params = _travel(problem, start)
        local = linearize(problem, params, differences.first_steps(params, start))
        return _by_descent(problem, local, start) or _by_newton(problem, local)
    return None


def _by_descent(problem: CurveProblem, local: Linearization, start: Array) -> Minimum | None:
    """A stationary point that descent has reached needs no second derivatives.

    Saddle points repel it, unless a symmetry holds some parameter where it started.
    """
    travelled = min((np.abs(local.params - start) / local.steps).tolist())
    if local.axes.null.size or travelled < _TRAVELLED:
        return None
    params = local.gauss_newton(problem.space)
    if not local.is_close_to(params):
        return None
    # Gauss-Newton leaves about the step times the standard error, both in the curve's scale.
    move = max((np.abs(params - local.params) / local.steps).tolist())
    move *= differences.RELATIVE_STEP
    leaves_error = move**2 * local.error_size > _LEFT_OVER * local.distance(params)
    return None if leaves_error else Minimum.strict(params, local)


def _by_newton(problem: CurveProblem, local: Linearization) -> Minimum | None:
    for _ in range(_NEWTON_STEPS):
        params = _newton_step(problem, local)
        # The fits that come here have large errors, which change faster with the parameters.
        if params is not None and local.is_close_to(params, margin=10):
            return Minimum.strict(params, local)
        if params is None or local.distance(params) > local.error_size:
            break
        local = linearize(problem, params, local.steps)
    return None


def _newton_step(problem: CurveProblem, local: Linearization) -> Array | None:
    """The next parameters, or None if this is not plainly the bowl of a strict minimum."""
    if local.axes.null.size:
        return None
    curvature = Curvature(problem, local.params, local.axes.seen, gaussian_influence)
    if not curvature.is_measurable:
        return local.gauss_newton(problem.space)
    values, vectors, failed = lapack.dsyev(curvature.hessian())
    if failed or not values[0] > _WELL_CURVED:
        return None
    move = local.axes.seen @ (vectors @ (local.descent @ vectors / values))
    return problem.space.clip(local.params + move)


def _travel(problem: CurveProblem, start: Array) -> Array:
    """MINPACK knows no bounds, so it is shown a curve that is constant beyond them."""
    clip, has_jac = problem.space.clip, problem.curve.jac is not None
    budget = min(_TRAVEL_STEPS * (1 if has_jac else len(start) + 1), problem.max_evaluations)
    stacked, calls = _lean_residuals(problem), itertools.count()
    at_start, first = start.tobytes(), problem.stacked(start)

    def residuals(params: Array) -> Array:
        if next(calls) == budget:  # before SciPy's own limit, at which it would warn
            raise _LostError
        # SciPy asks for the start three times.
        return first.copy() if params.tobytes() == at_start else stacked(params)

    def jacobian(params: Array) -> Array:
        inside = clip(params)
        rows = problem.weighted(problem.whiten(problem.curve.given_jacobian(inside)))
        if not problem.prior.is_flat:
            rows = np.hstack([rows, problem.free_prior.whitener.T])
        rows[inside != params] = 0
        return -rows

    params, _ = leastsq(
        residuals,
        start,
        Dfun=jacobian if has_jac else None,
        col_deriv=True,
        ftol=_TRAVEL_TOLERANCE,
        xtol=CONVERGED,
        gtol=ROUNDING,
        maxfev=2 * budget,
    )
    return clip(params)


def _lean_residuals(problem: CurveProblem) -> Callable[[Array], Array]:
    """`problem.stacked`, without the layers and checks that slow a small model by half."""
    curve, space = problem.curve, problem.space
    if problem.output_whitener is not None or not isinstance(problem.whitening, ErrorBars):
        return lambda params: problem.stacked(space.clip(params))
    model, x, y = curve.model, curve.x, problem.y[0]
    is_scaled = problem.weight is not None or problem.whitening.sigma is not None
    scale = problem.weighted(problem.whiten(np.ones((1, len(y))))) if is_scaled else None
    is_limited = space.is_bounded or space.has_fixed

    def residuals(params: Array) -> Array:
        every = space.complete(space.clip(params)) if is_limited else params
        values = y - np.asarray(model(x, *every.flat)).ravel()
        if values.dtype != y.dtype:
            return problem.stacked(space.clip(params))
        return values if scale is None else values * scale

    return residuals

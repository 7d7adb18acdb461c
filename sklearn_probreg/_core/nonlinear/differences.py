"""A curve's derivatives, of shape (parameters, outputs, rows), by finite differences.

Each function writes them into `out`. Complex steps would be silently wrong for `abs` and its
like. Each parameter's step is tuned to balance truncation against rounding, from the curvature
that the difference itself reveals (Gill, Murray and Wright, Practical Optimization, 1981).
"""

import math

import numpy as np

from ..common import Array, or_one
from ..tolerances import EPS, NEGLIGIBLE, ROUGH
from .problem import Curve

# This is about the cube root of EPS, which is best for a central difference on the right scale.
RELATIVE_STEP = 1e-5
# A forward difference wants about the square root instead.
_FORWARD_SHARE = 3e-3
# These limit how far one attempt may change a step, and how many attempts there are.
_GROWTH, _SHRINKAGE, _MAX_ATTEMPTS = 1e3, 1e-2, 12


def first_steps(params: Array, start: Array) -> Array:
    """Return the steps to try first.

    A parameter near zero shows its scale only in its `start`.
    """
    return RELATIVE_STEP * np.maximum(np.abs(params), ROUGH * or_one(np.abs(start)))


def central(curve: Curve, params: Array, here: Array, steps: Array, out: Array) -> None:
    """Take central differences, or call `jac`. `here` is the curve at `params`."""
    if curve.jac is not None:
        out[:] = curve.given_jacobian(params)
        return
    for j, step in enumerate(steps.tolist()):
        ahead, behind, step = _changes(curve, params, here, j, step)
        np.multiply(ahead + behind, 0.5 / step, out=out[j])


def forward(curve: Curve, params: Array, here: Array, steps: Array, out: Array) -> None:
    """Take forward differences: half the work for two thirds of the digits.

    This ignores `jac`.
    """
    for j, step in enumerate(steps.tolist()):
        step = _usable(curve, params, j, _FORWARD_SHARE * step)
        if params[j] + step > curve.space.high[j]:
            step = -step
        np.subtract(_moved(curve, params, j, step), here, out=out[j])
        out[j] *= 1 / step


def tuned(curve: Curve, params: Array, steps: Array, out: Array) -> tuple[Array, Array]:
    """Take central differences with tuned steps, and return the curve and those steps."""
    here, eps = curve.with_rounding(params)
    if curve.jac is not None:
        out[:] = curve.given_jacobian(params)
        return here, steps
    rounding, better = eps * _norm(here), steps.tolist()
    for j, step in enumerate(better):
        rise, better[j] = _tuned_rise(curve, params, here, j, step, rounding)
        np.multiply(rise, 0.5 / better[j], out=out[j])
    return here, np.array(better)


def tuned_steps(curve: Curve, params: Array, steps: Array) -> Array:
    """Return the tuned steps alone, which takes the memory of only a few columns."""
    if curve.jac is not None:
        return steps
    here, eps = curve.with_rounding(params)
    rounding = eps * _norm(here)
    rises = (_tuned_rise(curve, params, here, j, h, rounding) for j, h in enumerate(steps))
    return np.array([step for _, step in rises])


def _tuned_rise(
    curve: Curve, params: Array, here: Array, j: int, first: float, rounding: float
) -> tuple[Array, float]:
    """Return the change of the curve over two steps, and the step."""
    step = first
    # Zero says nothing of a parameter's scale, so there the search for an effect goes further.
    patience = 3 if params[j] else 7
    for attempt in range(_MAX_ATTEMPTS):
        ahead, behind, taken = _changes(curve, params, here, j, step)
        rise = ahead + behind
        slope, curvature = _norm(rise) / 2, _norm(ahead - behind)
        factor = _step_factor(slope, curvature, rounding)
        if 1 / 3 < factor < 3:
            break
        if not slope and attempt >= (6 if curvature else patience):
            return rise, first  # The parameter has no effect here.
        step = taken * factor
    return rise, taken


def _step_factor(slope: float, curvature: float, rounding: float) -> float:
    """The factor that would balance a step's truncation error against its rounding error.

    The arguments are the norms of the first and second differences, and of the rounding.
    """
    if not math.isfinite(slope + curvature):
        return _SHRINKAGE
    if not slope:  # With curvature, the step may straddle a peak.
        return _SHRINKAGE if curvature else _GROWTH
    truncation_error = min(max(curvature - 4 * rounding, 0) / slope, 1 / EPS) ** 2 / 6
    rounding_error = rounding / slope
    if truncation_error + rounding_error < NEGLIGIBLE:
        return 1.0
    enough = max(100 * rounding_error / NEGLIGIBLE, 1)
    if not truncation_error:
        return min(enough, _GROWTH)
    balance = (rounding_error / (2 * truncation_error)) ** (1 / 3)
    return min(max(balance, _SHRINKAGE**2), enough, _GROWTH)


def _changes(
    curve: Curve, params: Array, here: Array, j: int, step: float
) -> tuple[Array, Array, float]:
    """Return the curve's change over the step ahead and the step behind, and the step taken.

    The change that a bound hides is extrapolated, by a parabola, from the other side.
    """
    step = _usable(curve, params, j, step)
    space = curve.space
    if space.is_bounded and params[j] - step < space.low[j]:
        ahead = _moved(curve, params, j, step) - here
        return ahead, 3 * ahead - (_moved(curve, params, j, 2 * step) - here), step
    behind = here - _moved(curve, params, j, -step)
    if space.is_bounded and params[j] + step > space.high[j]:
        return 3 * behind - (here - _moved(curve, params, j, -2 * step)), behind, step
    return _moved(curve, params, j, step) - here, behind, step


def _usable(curve: Curve, params: Array, j: int, step: float) -> float:
    """Return a step that fits between the bounds, and that adds to the parameter exactly."""
    value = params.item(j)
    step = max(step, 4 * EPS * abs(value))
    if curve.space.is_bounded:
        step = min(step, (curve.space.high.item(j) - curve.space.low.item(j)) / 4)
    return (value + step) - value


def _moved(curve: Curve, params: Array, j: int, step: float) -> Array:
    moved = params.copy()
    moved[j] = params.item(j) + step
    return curve.view(moved)


def _norm(values: Array) -> float:
    return math.sqrt(np.vdot(values, values))

"""The minimum of a curve's sum of squares: quickly if all goes well, and carefully if not.

The quick way lets MINPACK travel (Moré, 1978), on a subsample if the data is long, and
finishes with Newton steps. It vouches only for a strict minimum of full rank. Anything else
goes to SciPy's trust-region reflective method (Branch, Coleman and Li, 1999).
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import least_squares, leastsq

from ..common import Array, or_one
from ..linalg import column_norms, triangle
from ..rows.whitening import ErrorBars
from ..solvers.rowwise import spread_rows
from ..tolerances import CONVERGED, EPS, NEGLIGIBLE, ROUNDING
from . import differences
from .curvature import Curvature
from .linearization import Linearization, linearize, linearize_by
from .problem import CurveProblem

_LONG_ROWS = 8000
_SUBSAMPLE_ROWS, _SUBSAMPLE_SHARE = 1500, 1 / 64
# MINPACK stops at this relative fall in the squares, after which one Newton step is enough.
_TRAVEL_TOLERANCE = 1e-8
_TRAVEL_STEPS, _NEWTON_STEPS, _POLISHING_STEPS, _RESTARTS = 100, 6, 30, 3
# A step is the last if it is under this share of each standard error, or of each step of
# the differences. The derivatives before it then give the errors to about six digits.
_LAST_IN_ERRORS, _LAST_IN_STEPS = 1e-5, 0.1
# A quick fit's Hessian is at least this share of the Gauss-Newton one, in every direction.
_WELL_CURVED = 0.1
# On long data, each Gauss-Newton step must be under this share of the one before.
_CONTRACTION = 0.25


@dataclass(frozen=True)
class Minimum:
    params: Array
    local: Linearization  # at `params`, or one last step before
    not_strict: Array  # for each parameter
    converged: bool = True

    @classmethod
    def strict(cls, params: Array, local: Linearization) -> "Minimum":
        return cls(params, local, np.zeros(len(params), dtype=bool))


def minimize(problem: CurveProblem, start: Array) -> tuple[Minimum, Array]:
    """With the residuals there, of shape (outputs, rows)."""
    if not len(start):
        minimum = Minimum.strict(start, linearize(problem, start, start))
        return minimum, problem.y - problem.curve(start)
    few = _subsample(problem, start)
    if few is not None:
        in_blocks = replace(problem, in_blocks=True)
        minimum = _from_subsample(in_blocks, few, start) or _carefully(in_blocks, start)
        residuals = problem.y - problem.curve(minimum.params)
        if _blocks_agree(problem, minimum, residuals):
            return minimum, residuals
    minimum = _quickly(problem, start) or _carefully(problem, start)
    return minimum, problem.y - problem.curve(minimum.params)


def _stacked(problem: CurveProblem, params: Array) -> Array:
    """The residuals whose squares are summed: the rows', then the prior's."""
    residuals = problem.weighted(problem.residuals(params))
    if problem.prior.is_flat:
        return residuals
    return np.concatenate([residuals, problem.free_prior.residuals(params)])


def _residual_size(problem: CurveProblem, local: Linearization) -> float:
    """Their root mean square: the distance that is about one standard error."""
    return math.sqrt(local.squares / (problem.n_rows * len(problem.y)))


def _is_last(problem: CurveProblem, local: Linearization, params: Array) -> bool:
    if local.distance(params) <= _LAST_IN_ERRORS * _residual_size(problem, local):
        return True
    return bool((np.abs(params - local.params) <= _LAST_IN_STEPS * local.steps).all())


def _quickly(problem: CurveProblem, start: Array) -> Minimum | None:
    if problem.y.size < len(start):
        return None
    # The careful solver takes smaller steps, and reports the error if it meets it too.
    with suppress(ValueError, ArithmeticError):
        params = _travel(problem, start)
        steps = differences.first_steps(params, start)
        for _ in range(_NEWTON_STEPS):
            local = linearize(problem, params, steps)
            newton = _newton_step(problem, local)
            if newton is None:
                break
            if _is_last(problem, local, newton):
                return Minimum.strict(newton, local)
            if local.distance(newton) > _residual_size(problem, local):
                break
            params, steps = newton, local.steps
    return None


def _travel(problem: CurveProblem, start: Array) -> Array:
    """MINPACK knows no bounds, so it is shown a curve that is constant beyond them."""
    clip = problem.space.clip

    def residuals(params: Array) -> Array:
        return _stacked(problem, clip(params))

    def jacobian(params: Array) -> Array:
        inside = clip(params)
        rows = problem.weighted(problem.whiten(problem.curve.given_jacobian(inside)))
        if not problem.prior.is_flat:
            rows = np.hstack([rows, problem.free_prior.whitener.T])
        rows[inside != params] = 0
        return -rows

    has_jac = problem.curve.jac is not None
    budget = _TRAVEL_STEPS * (1 if has_jac else len(start) + 1)
    params, *_ = leastsq(
        residuals,
        start,
        Dfun=jacobian if has_jac else None,
        col_deriv=True,
        full_output=True,  # without which it warns where it stops short
        ftol=_TRAVEL_TOLERANCE,
        xtol=CONVERGED,
        maxfev=min(budget, problem.max_evaluations),
    )
    return clip(params)


def _newton_step(problem: CurveProblem, local: Linearization) -> Array | None:
    """The next parameters, or None if this is not plainly the bowl of a strict minimum."""
    if local.axes.null.size:
        return None
    curvature = Curvature(problem, local.params, local.axes.seen, _gaussian_influence)
    if not curvature.is_measurable:
        return local.gauss_newton(problem.space)
    values, vectors, failed = lapack.dsyev(curvature.hessian())
    if failed or not values[0] > _WELL_CURVED:
        return None
    move = local.axes.seen @ (vectors @ (local.descent @ vectors / values))
    return problem.space.clip(local.params + move)


def _gaussian_influence(residuals: Array) -> Array:
    return residuals


def _subsample(problem: CurveProblem, start: Array) -> CurveProblem | None:
    """Of long data whose curve can be evaluated on some rows at a time."""
    n_rows = problem.y.shape[1]
    if n_rows < _LONG_ROWS or not isinstance(problem.whitening, ErrorBars):
        return None
    size = max(_SUBSAMPLE_ROWS, int(_SUBSAMPLE_SHARE * n_rows))
    few = problem.part(spread_rows(n_rows, size))
    some = slice(size // 4, size // 2, 2)
    try:
        whole, part = few.curve(start)[:, some], few.curve.part(some)(start)
    except Exception:  # a model that is tied to the whole of `x` may fail in any way
        return None
    if not np.abs(whole - part).max() <= ROUNDING * np.abs(whole).max():
        return None
    if problem.prior.is_flat:
        return few
    weight = np.ones(size) if few.weight is None else few.weight
    return replace(few, weight=weight * (problem.n_rows / few.n_rows))


def _from_subsample(problem: CurveProblem, few: CurveProblem, start: Array) -> Minimum | None:
    """Gauss-Newton steps on all the rows, from the subsample's strict minimum.

    They shrink fast if that minimum is the data's. If it is only the subsample's, which
    may have missed a narrow feature, they do not.
    """
    rough = _quickly(few, start)
    if rough is None:
        return None
    params, steps, previous = rough.params, rough.local.steps, math.inf
    differentiate = differences.forward
    with suppress(ValueError):
        for _ in range(_NEWTON_STEPS):
            local = linearize_by(differentiate, problem, params, steps)
            params = local.gauss_newton(problem.space)
            if differentiate is differences.central and _is_last(problem, local, params):
                return None if local.axes.null.size else Minimum.strict(params, local)
            distance, size = local.distance(params), _residual_size(problem, local)
            if distance > max(_CONTRACTION * previous, size):
                break
            if distance <= size or _is_last(problem, local, params):
                differentiate = differences.central
            previous = distance
    return None


def _blocks_agree(problem: CurveProblem, minimum: Minimum, residuals: Array) -> bool:
    """Whether the curve on all rows at once has the squares that its blocks added up to.

    The start can hide that a model ties its rows together, as where a parameter is zero.
    """
    local = minimum.local
    whole = float(np.linalg.norm(problem.weighted(problem.whiten(residuals))))
    if not problem.prior.is_flat:
        whole = math.hypot(whole, *problem.free_prior.residuals(minimum.params))
    in_blocks = np.linalg.norm(local.upper @ np.append(local.params - minimum.params, 1))
    rounding = ROUNDING * column_norms(local.upper[:, :-1]) @ np.abs(local.params)
    return bool(abs(whole - in_blocks) <= NEGLIGIBLE * whole + rounding)


def _carefully(problem: CurveProblem, start: Array) -> Minimum:
    params, steps = start, differences.first_steps(start, start)
    for _ in range(_RESTARTS):
        params, steps, finished = _trust_region(problem, params, steps)
        local = _polished(problem, linearize(problem, params, steps))
        params, steps = local.params, local.steps
        # A kink in the model leaves a slope at the minimum, but under one standard error.
        target = local.gauss_newton(problem.space)
        is_near = local.distance(target) <= _residual_size(problem, local)
        stationary = is_near or _is_last(problem, local, target)
        if stationary or not finished:
            break
    not_strict = Curvature(problem, params, local.axes.seen, _gaussian_influence).not_strict()
    return Minimum(params, local, not_strict, finished and stationary)


def _trust_region(
    problem: CurveProblem, start: Array, steps: Array
) -> tuple[Array, Array, bool]:
    """The parameters, the steps, and whether it finished within its evaluations.

    SciPy is shown the problem rotated so that the residuals lie along the first axis, in
    which it has one row more than parameters. It works in units of the start's own size, as
    its tolerances are on a norm.
    """
    units = np.exp2(np.round(np.log2(or_one(np.abs(start)))))
    size = float(np.linalg.norm(_stacked(problem, start))) or 1.0
    first_axis = np.eye(1, len(start) + 1)[0]

    def residuals(scaled: Array) -> Array:
        return first_axis * (np.linalg.norm(_stacked(problem, scaled * units)) / size)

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
        distance, residuals = local.distance(params), _stacked(problem, params)
        if not residuals @ residuals <= local.squares * (1 + NEGLIGIBLE):
            break
        trial = linearize(problem, params, local.steps)
        params = trial.gauss_newton(problem.space)
        if not trial.distance(params) <= distance:
            break
        local = trial
        if (
            local.distance(params)
            <= NEGLIGIBLE * _residual_size(problem, local) + EPS * distance
        ):
            break
    return local

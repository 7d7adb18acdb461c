"""A curve under Gaussian noise: nonlinear least squares, and the noise's covariance.

Levenberg-Marquardt (MINPACK; Moré, 1978) runs first, and is trusted only at a strict minimum
of full rank. Otherwise SciPy's trust-region reflective method takes over (Branch, Coleman and
Li, 1999). Long data is fitted on a subsample first, and then read a block at a time.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import least_squares, leastsq

from ..common import Array, or_one
from ..inference.estimates import gaussian_log_likelihood
from ..linalg import column_norms, triangle
from ..rows.sample import ErrorBars
from ..solvers.rowwise import spread_rows
from ..tolerances import CONVERGED, DISTINCT, NEGLIGIBLE, ROUNDING
from . import differences
from .linearization import (
    Curvature,
    Differences,
    Linearization,
    Minimum,
    gaussian_influence,
    linearize,
    linearize_by,
)
from .problem import CurveProblem, Solution, invertible

_MAX_ROUNDS = 200
# Residuals within this many times the variance of rounding are an exact fit.
_EXACT = 100

_LONG_ROWS = 8000
_SUBSAMPLE_ROWS, _SUBSAMPLE_SHARE = 1500, 1 / 64
_PASSES = 8
# Each step on all the rows must be under this share of the one before.
_CONTRACTION = 0.25

# MINPACK stops at this relative fall in the squares, after which one step is usually enough.
_TRAVEL_TOLERANCE = 1e-11
_TRAVEL_STEPS, _NEWTON_STEPS = 100, 6
# A parameter has travelled if it is this many steps of the differences from its start.
_TRAVELLED = 100
# The most that the last step may leave, by a bound that is about ten times too high.
_LEFT_OVER = 10 * NEGLIGIBLE
# The Hessian must be at least this share of the Gauss-Newton one, in every direction.
_WELL_CURVED = 0.1

_POLISHING_STEPS, _RESTARTS = 30, 3
_KINK = 10  # the most that a step across one adds to the squares, in noise variances


def fit_gaussian(problem: CurveProblem, start: Array) -> Solution:
    if len(problem.y) == 1 and problem.prior.is_flat:  # the noise does not move the optimum
        return _solution(problem, *minimize(problem, start))
    if problem.noise_cov is not None:
        whitened = problem.in_units_of(problem.noise_cov)
        return _solution(whitened, *minimize(whitened, start))
    return _alternate(problem, start)


def _alternate(problem: CurveProblem, params: Array) -> Solution:
    """Least squares and the noise's covariance in turn (Oberhofer and Kmenta, 1974)."""
    rounding = problem.rounding_variances(problem.y)
    # Start from little noise, so that a prior does not pass the signal off as noise.
    noise_cov = np.diag(problem.total_squares() / problem.n_rows) / 100
    for _ in range(_MAX_ROUNDS):
        whitened = problem.in_units_of(invertible(noise_cov, rounding))
        solution = _solution(whitened, *minimize(whitened, params))
        sizes = np.sqrt(invertible(solution.noise_cov, rounding).diagonal())
        change = np.abs(solution.noise_cov - noise_cov) / np.outer(sizes, sizes)
        if solution.cost == -math.inf or change.max() < NEGLIGIBLE:
            return solution
        params, noise_cov = solution.params, solution.noise_cov
    return replace(solution, converged=False)


def _solution(problem: CurveProblem, minimum: Minimum, residuals: Array) -> Solution:
    noise_cov, floored, log_likelihood = _noise(problem, problem.scatter(residuals))
    axes, n_fitted = minimum.local.axes, float(minimum.local.axes.seen.shape[1])
    root = axes.seen
    if problem.output_whitener is None:
        root = root * math.sqrt(floored[0, 0])
    if not problem.prior.is_flat:
        n_fitted -= np.square(problem.free_prior.whitener @ root).sum()
    dof = problem.noise_dof(n_fitted)
    inflation = problem.n_rows / dof if 0 < dof < math.inf else 1.0
    return Solution(
        belief=axes.belief(minimum.params, root * math.sqrt(inflation), dof),
        unidentified=minimum.not_strict | axes.unidentified,
        n_fitted=n_fitted,
        noise=problem.noise,
        noise_cov=noise_cov,
        inflation=inflation,
        residuals=residuals,
        cost=problem.prior_cost(minimum.params) - log_likelihood,
        converged=minimum.converged,
        steps=minimum.local.steps,
    )


def _noise(problem: CurveProblem, scatter: Array) -> tuple[Array, Array, float]:
    """Its covariance, the same made invertible, and the log-likelihood."""
    n_rows, given = problem.n_rows, problem.noise_cov
    if given is not None:
        return given, given, gaussian_log_likelihood(scatter, given, n_rows)
    learned, rounding = scatter / n_rows, problem.rounding_variances(problem.y)
    floored = invertible(learned, rounding)
    if all(learned.diagonal() <= _EXACT * rounding):
        return learned, floored, math.inf
    return learned, floored, gaussian_log_likelihood(scatter, floored, n_rows)


def minimize(problem: CurveProblem, start: Array) -> tuple[Minimum, Array]:
    """With the residuals there, of shape (outputs, rows)."""
    if not len(start):
        problem.require_defined(start)
        minimum = Minimum.strict(start, linearize(problem, start, start))
        return minimum, problem.y - problem.curve(start)
    few = _subsample(problem, start)
    if few is not None:
        in_blocks = replace(problem, in_blocks=True)
        minimum = _from_subsample(in_blocks, few, start) or minimize_carefully(in_blocks, start)
        residuals = problem.y - problem.curve.view(minimum.params)
        if _blocks_agree(problem, minimum, residuals):
            return minimum, residuals
    minimum = minimize_quickly(problem, start) or minimize_carefully(problem, start)
    return minimum, problem.y - problem.curve.view(minimum.params)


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
    rough = minimize_quickly(few, start)
    if rough is None:
        return None
    params, previous = rough.params, math.inf
    with suppress(ValueError):
        differentiate = _cheapest_differences(few, rough.local)
        for _ in range(_PASSES):
            local = linearize_by(differentiate, problem, params, rough.local.steps)
            params = local.gauss_newton(problem.space)
            if local.is_close_to(params):
                return None if local.axes.null.size else Minimum.strict(params, local)
            if local.distance(params) > max(_CONTRACTION * previous, local.error_size):
                break
            previous = local.distance(params)
    return None


def _cheapest_differences(few: CurveProblem, central: Linearization) -> Differences:
    """Forward ones, if on the subsample they give the same optimum and the same errors."""
    if few.curve.jac is None:
        forward = linearize_by(differences.forward, few, central.params, central.steps)
        loadings = forward.upper[:-1, :-1] @ central.axes.seen
        mismatch = np.abs(loadings.T @ loadings - np.eye(len(loadings))).max()
        shift = forward.gauss_newton(few.space) - central.gauss_newton(few.space)
        if mismatch < DISTINCT and central.is_close_to(central.params + shift, margin=10):
            return differences.forward
    return differences.central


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

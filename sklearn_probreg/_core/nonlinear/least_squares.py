"""A curve under Gaussian noise: nonlinear least squares, and the noise's covariance.

Levenberg-Marquardt (MINPACK; Moré, 1978) runs first, and is trusted only at a strict minimum
of full rank. Otherwise SciPy's trust-region reflective method takes over (Branch, Coleman and
Li, 1999). Long data is fitted on a subsample first, and then read a block at a time.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import least_squares, leastsq

from ..common import Array, or_one
from ..inference.estimates import gaussian_log_likelihood
from ..linalg import column_norms, triangle
from ..rows.sample import ErrorBars
from ..solvers.rowwise import spread_rows
from ..tolerances import CONVERGED, DISTINCT, NEGLIGIBLE, ROUNDING
from . import differences
from .linearization import Curvature, Differences, Linearization, linearize, linearize_by
from .problem import CurveProblem, Solution, invertible

MAX_ROUNDS = 200
# Residuals within this many times the variance of rounding are an exact fit.
_EXACT = 100

_LONG_ROWS = 8000
_SUBSAMPLE_ROWS, _SUBSAMPLE_SHARE = 1500, 1 / 64

# MINPACK stops at this relative fall in the squares, after which one step is usually enough.
_MINPACK_TOLERANCE = 1e-11
_MINPACK_STEPS = 100
# A parameter has moved if it is this many finite-difference steps from its start.
_MOVED_STEPS = 100
# The last step may leave this much error, by a bound that is about ten times too high.
_LEFT_OVER = 10 * NEGLIGIBLE

_REFINING_STEPS, _RESTARTS = 30, 3
_KINK = 10  # A step across a kink adds at most this many noise variances to the squares.

type Linearizer = Callable[[CurveProblem, Array, Array], Linearization]


@dataclass(frozen=True)
class Minimum:
    params: Array
    local: Linearization  # The linearisation at `params`, or one last step before.
    # Which parameters move along a direction in which the cost does not rise.
    not_strict: Array
    converged: bool = True

    @classmethod
    def strict(cls, params: Array, local: Linearization) -> Minimum:
        return cls(params, local, np.zeros(len(params), dtype=bool))


def fit_gaussian(problem: CurveProblem, start: Array) -> Solution:
    if len(problem.y) == 1 and problem.prior.is_flat:  # The noise does not move the optimum.
        return _solution(problem, *minimize(problem, start))
    if problem.noise_cov is not None:
        whitened = problem.in_units_of(problem.noise_cov)
        return _solution(whitened, *minimize(whitened, start))
    return _alternate(problem, start)


def _alternate(problem: CurveProblem, params: Array) -> Solution:
    """Fit least squares and the noise's covariance in turn (Oberhofer and Kmenta, 1974)."""
    rounding = problem.rounding_variances(problem.y)
    # Start from little noise, so that a prior does not pass the signal off as noise.
    noise_cov = np.diag(problem.total_squares() / problem.n_rows) / 100
    for _ in range(MAX_ROUNDS):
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
    """Return the noise's covariance, the same made invertible, and the log-likelihood."""
    n_rows, given = problem.n_rows, problem.noise_cov
    if given is not None:
        return given, given, gaussian_log_likelihood(scatter, given, n_rows)
    learned, rounding = scatter / n_rows, problem.rounding_variances(problem.y)
    floored = invertible(learned, rounding)
    if all(learned.diagonal() <= _EXACT * rounding):
        return learned, floored, math.inf
    return learned, floored, gaussian_log_likelihood(scatter, floored, n_rows)


def minimize(problem: CurveProblem, start: Array) -> tuple[Minimum, Array]:
    """Return the least-squares minimum, and the residuals there, of shape (outputs, rows)."""
    if not len(start):
        problem.require_defined(start)
        minimum = Minimum.strict(start, linearize(problem, start, start))
        return minimum, problem.y - problem.curve(start)
    subsample = _subsample(problem, start)
    if subsample is not None:
        in_blocks = replace(problem, in_blocks=True)
        refined = _from_subsample(in_blocks, subsample, start)
        minimum = refined or _by_trust_region(in_blocks, start)
        residuals = problem.y - problem.curve.view(minimum.params)
        if _blocks_agree(problem, minimum, residuals):
            return minimum, residuals
    minimum = _by_minpack(problem, start) or _by_trust_region(problem, start)
    return minimum, problem.y - problem.curve.view(minimum.params)


def _subsample(problem: CurveProblem, start: Array) -> CurveProblem | None:
    """Return a subsample of long data, if the curve can be evaluated on some rows at a time."""
    n_rows = problem.y.shape[1]
    if n_rows < _LONG_ROWS or not isinstance(problem.whitening, ErrorBars):
        return None
    size = max(_SUBSAMPLE_ROWS, int(_SUBSAMPLE_SHARE * n_rows))
    subsample = problem.part(spread_rows(n_rows, size))
    some = slice(size // 4, size // 2, 2)
    try:
        whole, part = subsample.curve(start)[:, some], subsample.curve.part(some)(start)
    except Exception:  # A model that is tied to the whole of `x` may fail in any way.
        return None
    if not np.abs(whole - part).max() <= ROUNDING * np.abs(whole).max():
        return None
    if problem.prior.is_flat:
        return subsample
    weight = np.ones(size) if subsample.weight is None else subsample.weight
    return replace(subsample, weight=weight * (problem.n_rows / subsample.n_rows))


def _from_subsample(problem: CurveProblem, part: CurveProblem, start: Array) -> Minimum | None:
    """Refine the subsample's strict minimum on all the rows, or return None if that fails."""
    rough = _by_minpack(part, start)
    if rough is None:
        return None
    with suppress(ValueError):
        relinearize = partial(linearize_by, _cheapest_differences(part, rough.local))
        local = relinearize(problem, rough.params, rough.local.steps)
        params, local = refine(problem, local, relinearize)
        if _is_strict_minimum(problem, params, local):
            return Minimum.strict(params, local)
    return None


def _cheapest_differences(subsample: CurveProblem, central: Linearization) -> Differences:
    """Choose forward differences if they give the subsample the same optimum and errors."""
    if subsample.curve.jac is None:
        forward = linearize_by(differences.forward, subsample, central.params, central.steps)
        loadings = forward.upper[:-1, :-1] @ central.axes.seen
        mismatch = np.abs(loadings.T @ loadings - np.eye(len(loadings))).max()
        shift = forward.gauss_newton(subsample.space) - central.gauss_newton(subsample.space)
        if mismatch < DISTINCT and central.is_close_to(central.params + shift, margin=10):
            return differences.forward
    return differences.central


def _blocks_agree(problem: CurveProblem, minimum: Minimum, residuals: Array) -> bool:
    """Whether evaluating all rows at once gives the blockwise sum of squares.

    The start can hide that a model ties its rows together, as where a parameter is zero.
    """
    local = minimum.local
    whole = float(np.linalg.norm(problem.weighted(problem.whiten(residuals))))
    if not problem.prior.is_flat:
        whole = math.hypot(whole, *problem.free_prior.residuals(minimum.params))
    in_blocks = np.linalg.norm(local.upper @ np.append(local.params - minimum.params, 1))
    rounding = ROUNDING * column_norms(local.upper[:, :-1]) @ np.abs(local.params)
    return bool(abs(whole - in_blocks) <= NEGLIGIBLE * whole + rounding)


class _OutOfEvaluations(Exception):
    """MINPACK has used up its evaluations."""


def refine(
    problem: CurveProblem, local: Linearization, relinearize: Linearizer = linearize
) -> tuple[Array, Linearization]:
    """Take Gauss-Newton steps until one leaves no error to speak of, or they stop shrinking.

    A solver that stops on the cost alone has only half of the parameters' digits. This returns
    the parameters, and the linearisation at them or one last step before.
    """
    params = local.gauss_newton(problem.space)
    for _ in range(_REFINING_STEPS):
        if _is_last_step(local, params):
            return params, local
        try:
            trial = relinearize(problem, params, local.steps)
        except ValueError:  # The step has left the model's domain.
            break
        if not trial.squares <= local.squares * (1 + NEGLIGIBLE):
            break
        ahead = trial.gauss_newton(problem.space)
        if not trial.distance(ahead) <= local.distance(params):
            break
        params, local = ahead, trial
    return local.params, local


def _is_last_step(local: Linearization, params: Array) -> bool:
    """Whether the step to `params` is short, and leaves a negligible error.

    Gauss-Newton leaves about the step times the standard error, both in the curve's scale.
    """
    in_steps = max((np.abs(params - local.params) / local.steps).tolist())
    move = in_steps * differences.RELATIVE_STEP
    is_accurate = move**2 * local.error_size <= _LEFT_OVER * local.distance(params)
    return is_accurate and local.is_close_to(params)


def _is_strict_minimum(problem: CurveProblem, params: Array, local: Linearization) -> bool:
    """Judge the result of `refine`, which stays at `local` only if its steps stalled."""
    close = params is not local.params or local.is_close_to(local.gauss_newton(problem.space))
    return close and not local.axes.null.size


def _by_minpack(problem: CurveProblem, start: Array) -> Minimum | None:
    """Run MINPACK, and return None unless it reaches a strict minimum of full rank."""
    if problem.y.size < len(start):
        return None
    # The trust region takes smaller steps, and reports the error if it meets it too.
    with suppress(ValueError, ArithmeticError, _OutOfEvaluations):
        params = _levenberg_marquardt(problem, start)
        local = linearize(problem, params, differences.first_steps(params, start))
        params, local = refine(problem, local)
        if not _is_strict_minimum(problem, params, local):
            return None
        # Saddle points repel descent, unless a symmetry holds a parameter where it started.
        has_moved = min((np.abs(params - start) / local.steps).tolist()) >= _MOVED_STEPS
        if has_moved or not Curvature(problem, params, local.axes.seen).not_strict().any():
            return Minimum.strict(params, local)
    return None


def _levenberg_marquardt(problem: CurveProblem, start: Array) -> Array:
    """Run MINPACK. It knows no bounds, so it is shown a curve that is constant beyond them."""
    clip, has_jac = problem.space.clip, problem.curve.jac is not None
    budget = min(_MINPACK_STEPS * (1 if has_jac else len(start) + 1), problem.max_evaluations)
    calls = itertools.count()
    at_start, first = start.tobytes(), problem.stacked(start)

    def residuals(params: Array) -> Array:
        if next(calls) == budget:  # Before SciPy's own limit, at which it would warn.
            raise _OutOfEvaluations
        # SciPy asks for the start three times.
        return first.copy() if params.tobytes() == at_start else problem.stacked(clip(params))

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
        ftol=_MINPACK_TOLERANCE,
        xtol=CONVERGED,
        gtol=ROUNDING,
        maxfev=2 * budget,
    )
    return clip(params)


def _by_trust_region(problem: CurveProblem, start: Array) -> Minimum:
    problem.require_defined(start)
    params, steps = start, differences.first_steps(start, start)
    for _ in range(_RESTARTS):
        params, steps, finished = _trust_region(problem, params, steps)
        params, local = refine(problem, linearize(problem, params, steps))
        steps = local.steps
        not_strict = Curvature(problem, params, local.axes.seen).not_strict()
        is_stationary = _is_stationary(problem, local, is_flat=bool(not_strict.any()))
        if is_stationary or not finished:
            break
    return Minimum(params, local, not_strict, finished and is_stationary)


def _is_stationary(problem: CurveProblem, local: Linearization, is_flat: bool) -> bool:
    """Whether the gradient vanishes.

    The trust region also stops where its steps are too small.
    """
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
    """Run SciPy's trust region. Return the parameters, the steps, and whether it finished.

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

"""The driver of curve fits, under any noise and from any number of starts.

Under non-Gaussian noise it is Levenberg-Marquardt, in which each step is a linear fit under
the same noise (Osborne and Watson, 1971, for absolute deviations).
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Seed, as_random, or_one
from ..distributions.noise import Noise
from ..inference.sandwich import RobustRows
from ..non_gaussian.scale import REFITS, ROWS_PER_COEFFICIENT, ResidualCheck, changes_scale
from ..non_gaussian.uncertainty import Assessment, assess
from ..prior import Prior
from ..solvers.outliers import bulk_size, clip_outliers, pulled_in, typical_size
from ..solvers.rowwise import Optimum, RowwiseFit
from ..tolerances import CONVERGED, DISTINCT
from .differences import first_steps
from .least_squares import MAX_ROUNDS, fit_gaussian
from .linearization import Curvature, Tangent
from .problem import Curve, CurveProblem, ParameterSpace, Solution, no_bounds

SCOUTING_EVALUATIONS = 200  # This is the budget of a start that may well lead nowhere.


# Damping is a share of the Gauss-Newton curvature. A step that fails is damped by the second of
# these at least.
_FIRST_DAMPING, _FIRM_DAMPING, _MAX_DAMPING = 1e-8, 1e-2, 1e14


@np.errstate(all="ignore")  # The way to an optimum may pass where the model overflows.
def solve(problem: CurveProblem, start: Array) -> Solution:
    """Fit a curve under any noise, from `start`, of shape (free parameters,)."""
    if problem.noise.has_closed_form:
        return fit_gaussian(problem, start)
    initial = replace(problem, noise=problem.noise.initial)
    gaussian = fit_gaussian(initial, start)
    if gaussian.cost == -math.inf:
        return gaussian
    mode = _robust_mode(initial, start, gaussian)
    leverage = len(start) / problem.n_observations
    # The residuals of a crowded or a tied fit say nothing of the noise's shape.
    learns_shape = problem.noise is not initial.noise and leverage <= 1 / ROWS_PER_COEFFICIENT
    if learns_shape and not _residual_check(initial, mode).is_tied:
        noise = problem.noise.choose(lambda n: _refit(problem, n, mode).cost, leverage)
        initial, mode = replace(problem, noise=noise), _refit(problem, noise, mode)
    mode = _with_finite_likelihood(initial, mode)
    return solution_at(initial, _with_resistant_scale(initial, mode))


def _residual_check(problem: CurveProblem, mode: Mode) -> ResidualCheck:
    fit, _ = Tangent.at_optimum(problem, mode.params, mode.steps, mode.noise_cov).linear_fit()
    return ResidualCheck(fit, np.zeros(fit.size))


def _with_finite_likelihood(problem: CurveProblem, mode: Mode) -> Mode:
    """If ties let a learned scale shrink for ever, match the variance, as a linear fit does."""
    noise = problem.noise
    if not noise.is_smooth or problem.noise_cov is not None or mode.cost == -math.inf:
        return mode
    check = _residual_check(problem, mode)
    if noise.find_mode(check.fit, check.start, None).converged:
        return mode
    residuals = problem.y - problem.curve(mode.params)
    variances = problem.scatter(residuals).diagonal() / problem.n_rows
    cost = _cost(problem.in_units_of(np.diag(variances)), mode.params, noise.variance**-0.5)
    cost += problem.n_rows * np.log(variances).sum() / 2
    return replace(mode, noise_cov=np.diag(variances), cost=cost, converged=False)


def _cost(problem: CurveProblem, params: Array, scale: float) -> float:
    """Return the negative log of likelihood times prior, for the whitened residuals."""
    losses = np.log(scale) - problem.noise.logpdf(problem.residuals(params) / scale)
    total = problem.observation_weights() @ losses + problem.prior_cost(params)
    return math.inf if np.isnan(total) else float(total)


@np.errstate(all="ignore")
def solve_near(problem: CurveProblem, start: Array, like: Solution) -> Solution | Mode:
    """Fit a problem that differs little from `like`'s, with no search for a better basin."""
    if problem.noise.has_closed_form:
        return fit_gaussian(problem, start)
    return find_mode(problem, like.noise_cov.diagonal(), start, first_steps(start, start))


def _refit(problem: CurveProblem, noise: Noise, mode: Mode) -> Mode:
    """Find the mode again, under another member of the family."""
    if mode.cost == -math.inf:
        return mode
    variances = (mode.noise_cov if problem.noise_cov is None else problem.noise_cov).diagonal()
    return find_mode(replace(problem, noise=noise), variances, mode.params, mode.steps)


def _robust_mode(problem: CurveProblem, start: Array, gaussian: Solution) -> Mode:
    """Descend from `start` and from least squares, and keep the better mode.

    Least squares mends a poor start, but an outlier can lead it away from a good one.
    """
    variances, modes = gaussian.noise_cov.diagonal(), []
    for params in (start, gaussian.params):
        try:
            modes.append(find_mode(problem, variances, params, first_steps(params, start)))
        except ValueError as error:
            failure = error
    if not modes:
        raise failure
    return _better(problem, modes[0], modes[-1])


def _better(problem: CurveProblem, first: Mode, second: Mode) -> Mode:
    """Return the likelier fit, unless its median residual is over twice the other's."""
    winner, loser = (second, first) if second.cost < first.cost - DISTINCT else (first, second)

    def miss(mode: Mode) -> float:
        return float(np.median(np.abs(problem.y - problem.curve(mode.params))))

    return loser if loser.converged and miss(winner) > 2 * miss(loser) else winner


def best_solution(problem: CurveProblem, first: Array, others: Iterable[Array]) -> Solution:
    """Fit a curve from several starts, and keep the best fit.

    Parameters
    ----------
    problem : CurveProblem
        The curve and its data. `y` has shape (outputs, rows).
    first : ndarray of shape (free parameters,)
        The main start. An error from it is raised.
    others : iterable of ndarray
        Further starts, which get fewer evaluations, and may fail.

    Returns
    -------
    solution : Solution
        The optimum of least cost, with its uncertainty.
    """
    best = solve(problem, first)
    for start in others:
        with suppress(ValueError):  # The model may be undefined there, or on the way.
            found = solve(replace(problem, max_evaluations=SCOUTING_EVALUATIONS), start)
            if found.cost < best.cost:
                best = found if found.converged else solve(problem, found.params)
    return best


def random_starts(
    space: ParameterSpace, first: Array, count: int, seed: Seed
) -> Iterator[Array]:
    """Yield starts: uniform within a parameter's bounds, or else log-normal about `first`."""
    if not count:
        return
    random, boxed = as_random(seed), np.isfinite(space.high - space.low)
    for _ in range(count):
        logs, for_zeros = random.standard_normal((2, len(first)))
        start = space.clip(np.where(first == 0, for_zeros, first * np.exp(logs)))
        start[boxed] = random.uniform(space.low[boxed], space.high[boxed])
        yield start


@np.errstate(all="ignore")
def beats_a_constant(problem: CurveProblem, solution: Solution) -> bool:
    """Whether it fits better than one level per output, under the same noise."""
    n_outputs = len(problem.y)
    if solution.cost == -math.inf:
        return True
    problem, cost = replace(problem, noise=solution.noise), solution.cost
    if not problem.noise.has_closed_form:
        problem = without_outliers(problem, solution.params)
        cost = solve_near(problem, solution.params, solution).cost

    def constant(x: Array, *levels: float) -> Array:
        return np.tile(levels, (x.shape[-1], 1))

    space = ParameterSpace(no_bounds(n_outputs))
    curve = Curve(constant, None, problem.curve.x, problem.y.T.shape, space)
    flat = Prior(np.zeros(n_outputs), None)
    rival = replace(problem, curve=curve, prior=flat)
    gain = solve(rival, np.median(problem.y, axis=1)).cost
    gain -= cost - problem.prior_cost(solution.params)
    margin = DISTINCT + CONVERGED * problem.n_rows
    # A model with no more parameters than the constant may well be that constant.
    return gain > (margin if len(solution.params) > n_outputs else -margin)


def _with_resistant_scale(problem: CurveProblem, mode: Mode) -> Mode:
    """Learn the noise with outliers pulled in, where its size weighs a prior or the outputs."""
    noise, weight = problem.noise, problem.observation_weights()
    is_weighed = len(problem.y) > 1 or not problem.prior.is_flat
    # One-sided noise needs every residual positive, so no row may be moved.
    if not is_weighed or noise.lower > -math.inf or problem.noise_cov is not None:
        return mode
    resistant, previous = mode, problem.residuals(mode.params)
    for _ in range(REFITS):
        pulled = with_outliers_pulled_in(problem, resistant.params)
        if not changes_scale(previous, previous := pulled.residuals(resistant.params), weight):
            break
        variances = pulled.scatter(pulled.y - pulled.curve(resistant.params)).diagonal()
        resistant = find_mode(pulled, or_one(variances), resistant.params, resistant.steps)
    if resistant is mode or resistant.cost == -math.inf:
        return mode
    return _refit(replace(problem, noise_cov=resistant.noise_cov), noise, resistant)


def with_outliers_pulled_in(problem: CurveProblem, params: Array) -> CurveProblem:
    """Return the problem with each outlier of the curve at `params` moved toward that curve."""
    fitted, weight = problem.curve(params), problem.row_weights()
    residuals, y = problem.y - fitted, problem.y.copy()
    for output, whitened in enumerate(problem.whitening.whiten(residuals)):
        pulled = pulled_in(whitened, bulk_size(whitened, problem.target_size, weight))
        moved = output, pulled != whitened
        y[moved] = fitted[moved] + residuals[moved] * (pulled / or_one(whitened))[moved[1]]
    return replace(problem, y=y)


@dataclass(frozen=True)
class Mode:
    params: Array
    noise_cov: Array
    cost: float  # See `Solution`.
    converged: bool
    steps: Array


def find_mode(problem: CurveProblem, variances: Array, params: Array, steps: Array) -> Mode:
    """Descend from `params`, on clipped residuals first if they are huge.

    `variances` are the outputs'. If the noise is learned, only their ratios count.
    """
    if (clipped := without_outliers(problem, params)) is not problem:
        params = _descend(clipped, variances, params, steps).params
    return _descend(problem, variances, params, steps)


def without_outliers(problem: CurveProblem, params: Array) -> CurveProblem:
    """Clip the huge residuals, beside which the other rows' loss would have no digits."""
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

    scales = [unit_scale, known_scale or typical_size(problem.residuals(params))]
    cost, scale = min((_cost(problem, params, scale), scale) for scale in scales)
    converged, damping = False, _FIRST_DAMPING
    tangent = Tangent.at(problem, params, steps)
    for _ in range(MAX_ROUNDS):
        trial, trial_scale = _damped_step(tangent, known_scale, damping / scale**2)
        trial_cost = _cost(problem, trial, trial_scale) if trial_scale else -math.inf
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
    """Take one damped step. A parameter that is pushed past its bound is held there."""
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
        assessment = assess_at(problem, fit, n_fitted, mode.converged)
        root, inflation = root @ assessment.root, assessment.scale**2 * noise.variance
        if noise.is_smooth:
            unit_root = root / inflation**0.5
            curvature = Curvature(tangent.problem, mode.params, unit_root, influence)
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
    problem: CurveProblem,
    fit: RowwiseFit,
    n_fitted: float,
    converged: bool,
    sandwich_of: tuple[RobustRows, Array] | None = None,
) -> Assessment:
    """Assess the mode by its tangent, `fit`, which is in units of the noise."""
    optimum = Optimum(np.zeros(fit.size), problem.noise.variance**-0.5, converged)
    residual_dof = fit.dof - n_fitted if problem.noise_cov is None else None
    check, precision = ResidualCheck(fit, optimum.b), fit.penalty.precision
    return assess(check, problem.noise, optimum, precision, residual_dof, sandwich_of)

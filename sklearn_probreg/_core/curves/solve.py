"""The one driver of curve fits, under any noise and from any number of starts."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..common import Array, Seed, as_random
from ..distributions.noise import Noise
from ..prior import Prior
from ..tolerances import CONVERGED, DISTINCT
from .curve import Curve, ParameterSpace, no_bounds
from .differences import first_steps
from .gaussian import fit_gaussian
from .marquardt import Mode, find_mode, solution_at, without_outliers
from .problem import CurveProblem, Solution

SCOUTING_EVALUATIONS = 200  # for a start that may well lead nowhere
_ROWS_FOR_SHAPE = 3  # per parameter. The residuals of fewer say nothing of the noise's shape.


def solve(problem: CurveProblem, start: Array) -> Solution:
    """`start` holds the free parameters."""
    with np.errstate(all="ignore"):  # the way to an optimum may pass where the model overflows
        if problem.noise.has_closed_form:
            return fit_gaussian(problem, start)
        initial = replace(problem, noise=problem.noise.initial)
        gaussian = fit_gaussian(initial, start)
        if gaussian.cost == -math.inf:
            return gaussian
        mode = _robust_mode(initial, start, gaussian)
        noise, leverage = initial.noise, len(start) / (problem.n_rows * len(problem.y))
        if leverage <= 1 / _ROWS_FOR_SHAPE:
            noise = problem.noise.choose(lambda n: _refit(problem, n, mode).cost, leverage)
        if noise != initial.noise:
            mode = _refit(problem, noise, mode)
        return solution_at(replace(problem, noise=noise), mode)


def solve_near(problem: CurveProblem, start: Array, like: Solution) -> Solution | Mode:
    """With no search for a better basin, for a problem that differs little from `like`'s."""
    with np.errstate(all="ignore"):
        if problem.noise.has_closed_form:
            return fit_gaussian(problem, start)
        return find_mode(problem, like.noise_cov.diagonal(), start, first_steps(start, start))


def _refit(problem: CurveProblem, noise: Noise, mode: Mode) -> Mode:
    """Under another member of the family."""
    if mode.cost == -math.inf:
        return mode
    variances = (mode.noise_cov if problem.noise_cov is None else problem.noise_cov).diagonal()
    return find_mode(replace(problem, noise=noise), variances, mode.params, mode.steps)


def _robust_mode(problem: CurveProblem, start: Array, gaussian: Solution) -> Mode:
    """Least squares mends a poor start, but an outlier can lead it away from a good one."""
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
    """The likelier fit, unless it buys a few outliers at the cost of most other rows."""
    winner, loser = (second, first) if second.cost < first.cost - DISTINCT else (first, second)

    def miss(mode: Mode) -> float:
        return float(np.median(np.abs(problem.y - problem.curve(mode.params))))

    return loser if loser.converged and miss(winner) > 2 * miss(loser) else winner


def best_solution(problem: CurveProblem, first: Array, others: Iterable[Array]) -> Solution:
    best = solve(problem, first)
    for start in others:
        with suppress(ValueError):  # the model may be undefined there, or on the way
            found = solve(replace(problem, max_evaluations=SCOUTING_EVALUATIONS), start)
            if found.cost < best.cost:
                best = found if found.converged else solve(problem, found.params)
    return best


def random_starts(
    space: ParameterSpace, first: Array, count: int, seed: Seed
) -> Iterator[Array]:
    """Uniform between a parameter's bounds, or else log-normal about the first start."""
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

    curve = Curve(
        constant, None, problem.curve.x, problem.y.T.shape, ParameterSpace(no_bounds(n_outputs))
    )
    flat = Prior(np.zeros(n_outputs), None)
    rival = replace(problem, curve=curve, prior=flat)
    gain = solve(rival, np.median(problem.y, axis=1)).cost
    gain -= cost - problem.prior_cost(solution.params)
    margin = DISTINCT + CONVERGED * problem.n_rows
    # A model with no more parameters than the constant may well be that constant.
    return gain > (margin if len(solution.params) > n_outputs else -margin)

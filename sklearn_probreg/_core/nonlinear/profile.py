"""Profile intervals: the values of a parameter at which the best fit is still good enough.

With the others refitted at each value, the root of twice the rise in the cost is about a
standard normal variable, however the curve is parameterised (Bates and Watts, Nonlinear
Regression Analysis and Its Applications, 1988, chapter 6).
"""

import math
import warnings
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from ..common import Array
from ..tolerances import DISTINCT
from .model import NonlinearModel, log_likelihood
from .problem import CurveProblem, Solution
from .solve import SCOUTING_EVALUATIONS, solve, solve_near, with_outliers_pulled_in

# The reach doubles this often. A profile that is still low by then has levelled off.
_MAX_DOUBLINGS = 24
# A fall in the cost of this many nats is a different fit, and not the same one refined.
_BETTER_FIT = 0.01


def profile_intervals(problem: CurveProblem, model: NonlinearModel, coverage: float) -> Array:
    """Find each parameter's profile likelihood interval.

    Under a sandwich, the critical value is multiplied by each parameter's design effect.

    Parameters
    ----------
    problem, model
        The curve with its data, and the model that was fitted to them.
    coverage : float
        Each interval's probability.

    Returns
    -------
    intervals : ndarray of shape (parameters, 2)
        The lower and upper ends.
    """
    free = problem.space.free
    problem, best = _solved_again(problem, model)
    estimates = model.estimates()
    quantiles = estimates.critical_values(coverage) + np.zeros(len(model.params))
    if model.belief.replication:
        quantiles[estimates.dof == 0] = np.inf
    statistics = quantiles[free] ** 2 * model.design_effects
    profiles = [Profile(problem, best, j) for j in range(len(free))]
    intervals = model.bounds.T.copy()
    for position, profile, statistic in zip(free, profiles, statistics):
        intervals[position] = profile.interval(_allowed_rise(problem, best, statistic))
    if any(min(profile.rises.values()) < -_BETTER_FIT for profile in profiles):
        warnings.warn(
            "A profile came upon a better fit, so the model is at a local optimum and these "
            "intervals are too wide. Refit with another p0, or more n_starts.",
            stacklevel=3,
        )
    return intervals


def _solved_again(
    problem: CurveProblem, model: NonlinearModel
) -> tuple[CurveProblem, Solution]:
    """Return the problem with any outliers pulled in, and its solution."""
    if len(problem.y) == len(model.noise_cov):
        solutions = [solve(problem, model.params[problem.space.free])]
        if not problem.noise.has_closed_form and problem.noise.lower == -math.inf:
            problem = with_outliers_pulled_in(problem, solutions[0].params)
            solutions.append(solve(problem, solutions[0].params))
        # A stored model may hold the likelihood with its fill values pulled in.
        found = [log_likelihood(problem, s, model.has_sigma) for s in solutions]
        is_same = np.isclose(found, model.log_likelihood, rtol=DISTINCT, atol=_BETTER_FIT).any()
        # Ties can leave a heavy-tailed likelihood with no maximum for a profile to start from.
        if is_same and (problem.noise.has_closed_form or solutions[-1].converged):
            return problem, solutions[-1]
    raise ValueError(
        "The fitted parameters are not the optimum for these rows. Pass the X, y, "
        "sample_weight and sigma that fit was given, and refit if it did not converge or a "
        "setting has changed."
    )


def _allowed_rise(problem: CurveProblem, best: Solution, statistic: float) -> float:
    """Return the rise in the cost at which F (χ², if the noise is given) equals `statistic`."""
    if problem.noise_cov is not None:
        return statistic / 2
    if not best.belief.dof:
        return math.inf
    n_observations = problem.n_observations
    return n_observations / 2 * math.log1p(statistic / (n_observations - best.n_fitted))


class Profile:
    """The profile of the `j`th free parameter. Each of its fits starts from the nearest one."""

    def __init__(self, problem: CurveProblem, best: Solution, j: int) -> None:
        self.problem = replace(problem, max_evaluations=SCOUTING_EVALUATIONS)
        self.best, self.j, self.estimate = best, j, float(best.params[j])
        self.rises = {self.estimate: 0.0}
        self.starts = {self.estimate: np.delete(best.params, j)}

    def rise(self, value: float) -> float:
        """The rise in the cost at `value`, which is infinite where the model is undefined."""
        if value not in self.rises:
            problem = self.problem.fixing(self.j, value)
            try:
                found = solve_near(problem, self._start(problem, value), self.best)
            except ValueError:
                self.rises[value] = math.inf
            else:
                self.rises[value] = found.cost - self.best.cost
                self.starts[value] = found.params
        return self.rises[value]

    @np.errstate(all="ignore")
    def _start(self, problem: CurveProblem, value: float) -> Array:
        """Return the nearest fit, or where the valley leads from there if that fits better.

        A fit further out may have left the valley, so it is never a start.
        """
        low, high = sorted([self.estimate, value])
        between = sorted((abs(k - value), k) for k in self.starts if low <= k <= high)
        nearest = between[0][1]
        if len(between) > 1:
            second = between[1][1]
            slopes = (self.starts[nearest] - self.starts[second]) / (nearest - second)
        else:
            covariances = self.best.belief.root @ self.best.belief.root[self.j]
            slopes = np.delete(covariances, self.j) / covariances[self.j]
        ahead = problem.space.clip(self.starts[nearest] + slopes * (value - nearest))
        misses = [np.abs(problem.stacked(p)).sum() for p in (ahead, self.starts[nearest])]
        return ahead if misses[0] < misses[1] else self.starts[nearest]

    def interval(self, allowed: float) -> tuple[float, float]:
        space, j = self.problem.space, self.j
        if allowed == math.inf:
            return space.low[j], space.high[j]
        if self.best.cost == -math.inf and not self.best.unidentified[j]:
            return self.estimate, self.estimate
        return self._end(space.low[j], -1, allowed), self._end(space.high[j], 1, allowed)

    def _end(self, bound: float, side: int, allowed: float) -> float:
        def excess(value: float) -> float:
            """This is finite, about linear in the value, and zero at the interval's end."""
            return math.sqrt(min(max(self.rise(value), 0) / allowed, 100)) - 1

        inner, reach = self.estimate, self._first_reach(allowed)
        for _ in range(_MAX_DOUBLINGS):
            outer = self.estimate + side * reach
            if side * (outer - bound) >= 0:  # The model may be degenerate on the bound itself.
                outer = bound + DISTINCT * (inner - bound)
                if excess(outer) <= 0:
                    return bound
            if excess(outer) > 0:
                tolerance = DISTINCT * abs(outer - inner)
                return brentq(excess, inner, outer, xtol=tolerance)
            inner, reach = outer, 2 * reach
        return bound

    def _first_reach(self, allowed: float) -> float:
        """Return a little over half of the linearised interval's reach, where there is one."""
        error = float(np.linalg.norm(self.best.belief.root[self.j]))
        if error and not self.best.unidentified[self.j]:
            return 0.6 * error * math.sqrt(2 * allowed)
        return abs(self.estimate) / 4 or 1.0

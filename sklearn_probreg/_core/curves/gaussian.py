"""A curve under Gaussian noise: least squares, and the noise's covariance."""

import math
from dataclasses import replace

import numpy as np

from ..common import Array
from ..inference.likelihood import gaussian_log_likelihood
from ..tolerances import NEGLIGIBLE
from .least_squares import minimize
from .linearization import Minimum
from .problem import CurveProblem, Solution, invertible

_MAX_ROUNDS = 200
# Residuals within this many times the variance of rounding are an exact fit.
_EXACT = 100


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

"""Fill values, such as 999999 for "missing", under non-Gaussian noise.

One leaves a median where it was, but sets Laplace noise's scale, and with it the width of
every interval and the weight of the prior.
"""

from dataclasses import replace

import numpy as np

from ..common import Array
from ..solvers.outliers import FILL_RATIO, bulk_size
from .problem import CurveProblem, Solution
from .solve import solve

_ROUNDS = 4  # each moves the pulled-in rows with the fit, and they soon come to rest


def without_fills(problem: CurveProblem, solution: Solution) -> tuple[CurveProblem, Solution]:
    """If they inflate a learned scale, refit with them pulled in to the other rows' size."""
    noise = problem.noise
    # An envelope must heed every row.
    if noise.has_closed_form or noise.lower > -np.inf or problem.noise_cov is not None:
        return problem, solution
    sizes, bulks = _sizes(problem, solution.residuals)
    is_inflated = solution.noise_cov.diagonal()[:, None] > solution.noise.variance * bulks**2
    is_fill = is_inflated & (sizes > FILL_RATIO * bulks)
    pulled_in = problem
    for _ in range(_ROUNDS if is_fill.any() else 0):
        fitted = problem.curve(solution.params)
        sizes, bulks = _sizes(problem, problem.y - fitted)
        shares = np.divide(bulks, sizes, out=np.ones_like(sizes), where=is_fill)
        y = np.where(is_fill, fitted + (problem.y - fitted) * shares, problem.y)
        pulled_in = replace(problem, y=y)
        solution = solve(pulled_in, solution.params)
    return pulled_in, solution


def _sizes(problem: CurveProblem, residuals: Array) -> tuple[Array, Array]:
    """Of each residual in its error bar, and of each output's bulk, as a column."""
    whitened, targets = (problem.whitening.whiten(part) for part in (residuals, problem.y))
    weight = np.ones(whitened.shape[1]) if problem.weight is None else problem.weight
    bulks = [[bulk_size(row, target, weight)] for row, target in zip(whitened, targets)]
    return np.abs(whitened), np.array(bulks)

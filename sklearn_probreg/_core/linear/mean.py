"""The coefficients alone, where one solve gives them. Their uncertainty can wait to be read."""

import math
from contextlib import nullcontext

import numpy as np
from scipy.linalg import lapack

from ..common import Array
from ..linalg import gram_of, safe_cholesky, solve_triangle
from ..solvers.lasso import lasso
from ..threads import serial_blas
from .flat import is_regular
from .problem import ReducedLeastSquares
from .settings import Settings

# Up to this order, SciPy's threads gain less than they lose to NumPy's, which still spin.
_SERIAL_ORDER = 1000


def direct_estimate(problem: ReducedLeastSquares, settings: Settings) -> Array | None:
    """The working coefficients of each target, or None if they need the whole posterior."""
    prior_var, noise_var = settings.prior_var, settings.noise_var
    if not (isinstance(prior_var, float) and isinstance(problem.reduced, np.ndarray)):
        return None
    if prior_var == math.inf:
        coef = _least_squares(problem)
    elif noise_var is None or problem.basis.degree != 1:
        return None
    else:
        coef = _at_given_variances(problem, settings, prior_var, noise_var)
    if coef is None:
        return None
    return np.array([problem.working_coef(values, t) for t, values in enumerate(coef)])


def _least_squares(problem: ReducedLeastSquares) -> Array | None:
    size = problem.n_terms
    if not (size and is_regular(problem)):
        return None
    return solve_triangle(problem.design[:size], problem.targets[:size]).T


def _at_given_variances(
    problem: ReducedLeastSquares, settings: Settings, prior_var: float, noise_var: Array
) -> Array | None:
    mean = settings.prior_mean + np.zeros(problem.n_terms)
    if settings.sparse_prior:
        deviations = np.full(len(mean), math.sqrt(prior_var))
        return np.array(
            [lasso_coef(problem, t, mean, deviations, v) for t, v in enumerate(noise_var)]
        )
    shifts = _ridge_shifts(problem, mean, noise_var / prior_var)
    return None if shifts is None else mean + shifts


def _ridge_shifts(problem: ReducedLeastSquares, mean: Array, penalties: Array) -> Array | None:
    """From the prior's mean, by one Cholesky solve in the columns or, if fewer, the rows."""
    if len(set(penalties.tolist())) > 1:
        return None
    design = problem.design
    targets = problem.targets - (design @ mean)[:, None]
    if len(design) >= len(mean):
        return _solve_penalised(gram_of(design), penalties[0], design.T @ targets)
    gram = design @ design.T
    with serial_blas() if len(gram) <= _SERIAL_ORDER else nullcontext():
        duals = _solve_penalised(gram, penalties[0], targets)
    return None if duals is None else duals @ design


def _solve_penalised(gram: Array, penalty: float, right: Array) -> Array | None:
    """One solution per row. `gram` is overwritten."""
    gram.flat[:: len(gram) + 1] += penalty
    upper = safe_cholesky(gram)
    return None if upper is None else lapack.dpotrs(upper, right)[0].T


def lasso_coef(
    problem: ReducedLeastSquares, target: int, mean: Array, deviations: Array, noise_var: float
) -> Array:
    """The mode under Laplace priors. A deviation of 0 pins a coefficient to its mean."""
    coef, free = mean.copy(), deviations > 0
    gap = problem.targets[:, target] - problem.design @ mean
    penalties = noise_var * math.sqrt(2) / deviations[free]
    coef[free] += lasso(problem.design[:, free], gap, penalties)
    return coef

"""The coefficients alone, at given variances. Their uncertainty can wait until it is read."""

import math

import numpy as np
from scipy.linalg import lapack

from ..common import Array
from ..linalg import gram_of, safe_cholesky
from ..solvers.lasso import lasso
from .problem import ReducedLeastSquares
from .settings import Settings


def direct_estimate(problem: ReducedLeastSquares, settings: Settings) -> Array | None:
    """The working coefficients of each target, or None if they need the whole posterior."""
    prior_var, noise_var = settings.prior_var, settings.noise_var
    if noise_var is None or not (isinstance(prior_var, float) and prior_var < math.inf):
        return None
    if problem.basis.degree != 1 or not isinstance(problem.reduced, np.ndarray):
        return None
    mean = settings.prior_mean + np.zeros(problem.n_terms)
    if settings.sparse_prior:
        deviations = np.full(len(mean), math.sqrt(prior_var))
        coef = [lasso_coef(problem, t, mean, deviations, v) for t, v in enumerate(noise_var)]
    elif (shifts := _ridge_shifts(problem, mean, noise_var / prior_var)) is not None:
        coef = list(mean + shifts)
    else:
        return None
    return np.array([problem.working_coef(values, t) for t, values in enumerate(coef)])


def _ridge_shifts(problem: ReducedLeastSquares, mean: Array, penalties: Array) -> Array | None:
    """From the prior's mean, by one Cholesky solve in the columns or, if fewer, the rows."""
    if len(set(penalties.tolist())) > 1:
        return None
    design = problem.design
    targets = problem.targets - (design @ mean)[:, None]
    is_wide = len(design) < len(mean)
    gram = gram_of(design.T if is_wide else design)
    gram.flat[:: len(gram) + 1] += penalties[0]
    upper = safe_cholesky(gram)
    if upper is None:
        return None
    if is_wide:
        return lapack.dpotrs(upper, targets)[0].T @ design
    return lapack.dpotrs(upper, design.T @ targets)[0].T


def lasso_coef(
    problem: ReducedLeastSquares, target: int, mean: Array, deviations: Array, noise_var: float
) -> Array:
    """The mode under Laplace priors. A deviation of 0 pins a coefficient to its mean."""
    coef, free = mean.copy(), deviations > 0
    gap = problem.targets[:, target] - problem.design @ mean
    penalties = noise_var * math.sqrt(2) / deviations[free]
    coef[free] += lasso(problem.design[:, free], gap, penalties)
    return coef

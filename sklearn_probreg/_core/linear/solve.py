"""From a least-squares problem and the user's settings to one posterior per target."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ..common import Array
from ..linalg import column_squares, gram_of, ridge_cholesky, solve_triangle
from ..prior import Prior
from ..solvers.lasso import lasso
from ..threads import serial_blas
from .ard import Relevance
from .prior import prior_scale, prior_shape
from .problem import ReducedLeastSquares, Settings
from .ridge import Posterior, Ridge, SparseRidge, Variances, is_regular, suits_sparse

# Up to this order, SciPy's threads gain less than they lose to NumPy's, which still spin.
_SERIAL_ORDER = 1000


def make_ridge(
    problem: ReducedLeastSquares, settings: Settings, prior: Prior | None = None
) -> Ridge:
    """Return the problem under this shape of prior, or by default that of the settings."""
    prior = prior or prior_shape(problem, settings)
    return (SparseRidge if suits_sparse(problem, settings, prior) else Ridge)(problem, prior)


def solve(problem: ReducedLeastSquares, settings: Settings) -> tuple[Posterior, ...]:
    """Find the posterior under Gaussian noise, and learn any variance that is not given.

    Parameters
    ----------
    problem : ReducedLeastSquares
        Its design has shape (reduced rows, terms), and its targets (reduced rows,
        targets).
    settings : Settings
        The prior and the noise.

    Returns
    -------
    posteriors : tuple of Posterior
        One per target.
    """
    return solve_ridge(make_ridge(problem, settings), settings)


def solve_ridge(ridge: Ridge, settings: Settings) -> tuple[Posterior, ...]:
    """Return each target's posterior, or under a Laplace prior its mode."""
    scale, noise_var = prior_scale(settings.prior_var), settings.noise_var
    if scale is not None and noise_var is not None and (noise_var == noise_var[0]).all():
        posteriors = ridge.direct_posteriors(Variances(scale, float(noise_var[0])))
    else:
        posteriors = gaussian_posteriors(ridge, settings)
    if settings.sparse_prior:
        return tuple(_lasso_mode(ridge, p, target) for target, p in enumerate(posteriors))
    return tuple(posteriors)


def gaussian_posteriors(ridge: Ridge, settings: Settings) -> list[Posterior]:
    """Return each target's posterior, with any Laplace prior taken as Gaussian."""
    return [solve_candidates(ridge, [settings], t)[0] for t in range(ridge.targets.shape[1])]


def solve_candidates(
    ridge: Ridge, candidates: Sequence[Settings], target: int
) -> list[Posterior]:
    """Return one target's posterior under each candidate. They share their prior's shape."""
    first = candidates[0]
    given = [(prior_scale(c.prior_var), c.noise_of(target)) for c in candidates]
    variances = [ridge.learn(target, *pair, first.standardises_terms) for pair in given]
    posteriors = ridge.posteriors(target, variances)
    if first.prior_is("ard"):
        posteriors = [_pruned(ridge, shared, target) for shared in posteriors]
    if first.pruned_is_zero:
        return [replace(posterior, if_kept=None) for posterior in posteriors]
    return posteriors


def _pruned(ridge: Ridge, shared: Posterior, target: int) -> Posterior:
    """Return the posterior under one variance per term, starting from the `shared` one."""
    if not (0 < shared.noise_var < math.inf and shared.prior_scale and ridge.problem.n_terms):
        return shared
    known = shared.noise_var if shared.noise_dof == math.inf else None
    # The data cannot judge an indicator that was active in less than one row in all.
    row_precision = ridge.problem.total_precision / ridge.problem.n_rows
    judged = column_squares(ridge.design) >= row_precision * min(ridge.problem.n_rows / 2, 1)
    design = np.where(judged, ridge.design, 0.0)
    search = Relevance(design, ridge.targets[:, target], ridge.spectrum(target).dof, known)
    state = search.learn(float(shared.prior_scale) / shared.noise_var)
    unjudged = np.where(ridge.root > 0, shared.prior_scale, 0.0)
    scales = np.where(judged, state.ratios * state.noise_var, unjudged)
    prior = Prior(ridge.prior.mean, ridge.root * np.sqrt(scales))
    variances = Variances(1.0, state.noise_var, shared.noise_dof)
    pruned = Ridge(ridge.problem, prior).direct_posteriors(variances)[target]
    if_kept = state.if_kept(max(scales.max(), float(shared.prior_scale)) / state.noise_var)
    if_kept = np.where(scales == 0, if_kept * ridge.root, 0.0)
    return replace(pruned, prior_scale=scales, term_scales=ridge.root, if_kept=if_kept)


def prior_deviations(prior: Prior, posterior: Posterior) -> Array:
    """Return each coefficient's standard deviation under a diagonal prior."""
    root = np.zeros(len(prior.mean)) if prior.root is None else prior.root
    deviations = root * np.sqrt(posterior.prior_scale)
    return deviations if prior.flat is None else np.where(prior.flat, np.inf, deviations)


def _lasso_mode(ridge: Ridge, gaussian: Posterior, target: int) -> Posterior:
    """Return the mode under Laplace priors with the variances of the Gaussian ones."""
    if ridge.prior.root is None or not 0 < gaussian.noise_var < math.inf:
        return gaussian
    problem, deviations = ridge.problem, prior_deviations(ridge.prior, gaussian)
    coef = lasso_coef(problem, target, ridge.prior.mean, deviations, gaussian.noise_var)
    residual = problem.targets[:, target] - problem.design @ coef
    belief = replace(gaussian.belief, mean=problem.working_coef(coef, target))
    squares = float(residual @ residual)
    return replace(gaussian, belief=belief, residual_squares=squares, log_evidence=None)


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
        modes = [lasso_coef(problem, t, mean, deviations, v) for t, v in enumerate(noise_var)]
        return np.array(modes)
    shifts = _ridge_shifts(problem, mean, noise_var / prior_var)
    return None if shifts is None else mean + shifts


def _ridge_shifts(problem: ReducedLeastSquares, mean: Array, penalties: Array) -> Array | None:
    """The shifts from the prior's mean, by Cholesky in the columns or, if fewer, the rows."""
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
    """Solve the ridge equations, with one solution per row. `gram` is overwritten."""
    upper = ridge_cholesky(gram, penalty)
    return None if upper is None else lapack.dpotrs(upper, right)[0].T


def lasso_coef(
    problem: ReducedLeastSquares, target: int, mean: Array, deviations: Array, noise_var: float
) -> Array:
    """Return the mode under Laplace priors. A deviation of 0 pins a coefficient to its mean."""
    coef, free = mean.copy(), deviations > 0
    gap = problem.targets[:, target] - problem.design @ mean
    penalties = noise_var * math.sqrt(2) / deviations[free]
    coef[free] += lasso(problem.design[:, free], gap, penalties)
    return coef

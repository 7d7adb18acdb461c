"""From a statistic and the user's settings to one posterior per target."""

import math
from dataclasses import replace

import numpy as np

from ..common import Array, or_one
from ..prior import Prior
from .ard import Relevance
from .lasso import lasso
from .posterior import Posterior
from .prior import make_prior, prior_scale
from .problem import ReducedLeastSquares
from .ridge import Ridge
from .settings import Settings


def make_ridge(problem: ReducedLeastSquares, settings: Settings) -> Ridge:
    return Ridge(problem, make_prior(problem, settings.prior_var, settings.prior_mean))


def solve(problem: ReducedLeastSquares, settings: Settings) -> tuple[Posterior, ...]:
    """The posteriors under Gaussian noise."""
    ridge = make_ridge(problem, settings)
    scale = prior_scale(settings.prior_var)
    noise_var = settings.noise_var
    if scale is not None and noise_var is not None and (noise_var == noise_var[0]).all():
        posteriors = ridge.direct_posteriors(scale, float(noise_var[0]))
    else:
        posteriors = list(solve_ridge(ridge, settings))
    if settings.sparse_prior:
        return tuple(_lasso_mode(ridge, p, t) for t, p in enumerate(posteriors))
    return tuple(posteriors)


def solve_ridge(ridge: Ridge, settings: Settings) -> tuple[Posterior, ...]:
    """Like `solve`, on a decomposition that other settings may share."""
    scale = prior_scale(settings.prior_var)
    centred = not settings.prior_is("isotropic")
    posteriors = [
        ridge.posterior(t, scale, settings.noise_of(t), centred and scale is None)
        for t in range(ridge.targets.shape[1])
    ]
    if settings.prior_is("ard"):
        return tuple(_pruned(ridge, p, t) for t, p in enumerate(posteriors))
    return tuple(posteriors)


def _pruned(ridge: Ridge, shared: Posterior, target: int) -> Posterior:
    """The posterior under one variance per term, starting from the `shared` one."""
    if not 0 < shared.noise_var < math.inf:
        return shared
    known = shared.noise_var if shared.noise_dof == math.inf else None
    dof = ridge.spectrum(target).dof
    search = Relevance(ridge.design, ridge.targets[:, target], dof, known)
    scales, noise_var = search.learn(float(shared.prior_scale) / shared.noise_var)
    prior = Prior(ridge.prior.mean, ridge.root * np.sqrt(scales))
    pruned = Ridge(ridge.problem, prior).direct_posteriors(1.0, noise_var)[target]
    belief = replace(pruned.belief, dof=shared.noise_dof)
    return replace(pruned, belief=belief, noise_dof=shared.noise_dof, prior_scale=scales)


def prior_deviations(prior: Prior, posterior: Posterior) -> Array:
    """Each coefficient's standard deviation under a diagonal prior."""
    root = np.zeros(len(prior.mean)) if prior.root is None else prior.root
    deviations = root * np.sqrt(posterior.prior_scale)
    return deviations if prior.flat is None else np.where(prior.flat, np.inf, deviations)


def _lasso_mode(ridge: Ridge, gaussian: Posterior, target: int) -> Posterior:
    """The mode under Laplace priors with the variances of the Gaussian ones."""
    problem, coef = ridge.problem, ridge.prior.mean.copy()
    deviations = prior_deviations(ridge.prior, gaussian)
    if ridge.prior.root is None or not 0 < gaussian.noise_var < math.inf:
        return gaussian
    free = deviations > 0
    penalties = gaussian.noise_var * math.sqrt(2) / or_one(deviations)
    gap = problem.targets[:, target] - problem.design @ coef
    coef[free] += lasso(problem.design[:, free], gap, penalties[free])
    residual = problem.targets[:, target] - problem.design @ coef
    return replace(
        gaussian,
        belief=replace(gaussian.belief, mean=problem.working_coef(coef, target)),
        residual_squares=float(residual @ residual),
        log_evidence=None,
    )

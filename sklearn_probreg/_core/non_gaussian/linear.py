"""Linear models with non-Gaussian noise: from each target's mode to its posterior."""

import math
import warnings
from dataclasses import replace

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief
from ..inference.doubts import robust_excess
from ..inference.prediction import extreme_residuals
from ..inference.sandwich import RobustRows
from ..linear.model import LinearModel
from ..linear.problem import ReducedLeastSquares
from ..linear.ridge import Posterior
from ..linear.solve import gaussian_posteriors, make_ridge
from ..rows.sample import Sample
from ..solvers import outliers
from ..solvers.rowwise import Optimum
from .scale import REFITS, changes_scale
from .target import TargetProblem, residuals_of
from .uncertainty import assess


def fit_iteratively(model: LinearModel, sample: Sample) -> tuple[LinearModel, bool]:
    """Solve a linear model under non-Gaussian noise, one target at a time.

    Parameters
    ----------
    model : LinearModel
        The unsolved model. Its Gaussian fit gives the start, and any prior that is
        learned.
    sample : Sample
        The rows behind its statistic.

    Returns
    -------
    model : LinearModel
        With the Laplace approximation at each target's mode as its solution.
    converged : bool
        Whether every target converged.
    """
    sample, settings = sample.subset(), model.settings
    ridge = make_ridge(model.problem, settings)
    problems = [
        _with_clipped_start(TargetProblem(model, sample, target, ridge, gaussian, target))
        for target, gaussian in enumerate(gaussian_posteriors(ridge, settings))
    ]
    noise = _choose_noise(model.noise, problems)
    posteriors, converged = zip(*(_solve_target(problem, noise) for problem in problems))
    if caveat := noise.caveat(model.problem.n_rows, posteriors[0].n_effective):
        warnings.warn(caveat, stacklevel=5)
    if noise is not model.noise:
        model = replace(model, settings=replace(settings, noise=noise))
    return model.solved(posteriors), all(converged)


def _choose_noise(noise: Noise, problems: list[TargetProblem]) -> Noise:
    """Learn any parameter of the noise family, from the targets whose residuals can show it.

    The residuals of an exact, a crowded or a tied fit say nothing of the noise's shape.
    """
    if noise.initial is noise:
        return noise
    usable = [p for p in problems if not (p.has_no_scale or p.is_crowded or p.check.is_tied)]
    if not usable:
        return noise.initial
    leverage = max(1 - p.residual_dof / p.model.problem.n_rows for p in usable)
    return noise.choose(lambda family: sum(p.cost(family) for p in usable), leverage)


def _with_clipped_start(problem: TargetProblem) -> TargetProblem:
    """Start from the Gaussian fit to clipped targets, if an outlier has swamped the others."""
    y = problem.y
    subsample = y[:: len(y) // outliers.SUBSAMPLE_ROWS + 1]
    center = np.sort(subsample)[len(subsample) // 2]
    rms = math.sqrt(problem.gaussian.residual_squares / problem.ridge.problem.total_precision)
    if rms <= outliers.OUTLIER_RATIO * (size := outliers.typical_size(subsample - center)):
        return problem
    return problem.with_prior_of(problem.with_y(center + outliers.winsorized(y - center, size)))


def _solve_target(problem: TargetProblem, noise: Noise) -> tuple[Posterior, bool]:
    if problem.has_no_scale:
        return _without_scale(problem), True
    optimum = problem.find_mode(noise)
    # One-sided noise needs every residual positive, so no row may be moved. A fit that did
    # not converge passes through most rows, so its residuals have no bulk.
    if problem.has_prior and noise.lower == -math.inf and optimum.converged:
        problem, optimum = _with_resistant_prior(problem, noise, optimum)
    return _posterior(problem, noise, optimum), optimum.converged


def _with_resistant_prior(
    problem: TargetProblem, noise: Noise, optimum: Optimum
) -> tuple[TargetProblem, Optimum]:
    """Learn the prior and the scale with outliers pulled in, and find the mode under those."""
    sample, features, resistant = problem.sample, problem.model.features, problem
    previous = residuals = problem.fit.residuals(optimum.b)
    for _ in range(REFITS):
        pulled = outliers.pulled_in(residuals, resistant.check.bulk(optimum.b, residuals))
        if not changes_scale(previous, pulled, problem.fit.weight):
            break
        moved, y = pulled != residuals, problem.y.astype(np.float64)
        rows = sample.part_of(np.arange(len(y)))[moved]
        fitted = features.combine(resistant.axes.working_coef(optimum.b)[None], sample.X[rows])
        sigma = 1.0 if sample.sigma is None else sample.sigma[rows]
        y[rows] = fitted[:, 0] + pulled[moved] * sigma
        resistant, previous = problem.with_y(y), pulled
        optimum = resistant.find_mode(noise)
        working_coef = resistant.axes.working_coef(optimum.b)
        residuals = residuals_of(sample, features, working_coef, problem.index)
    if resistant is problem:
        return problem, optimum
    problem = problem.with_prior_of(resistant)
    return problem, noise.find_mode(problem.fit, problem.axes.start, optimum.scale)


def _posterior(problem: TargetProblem, noise: Noise, optimum: Optimum) -> Posterior:
    gaussian, axes, reduced = problem.gaussian, problem.axes, problem.model.problem
    # A Laplace prior has no curvature, so a Gaussian one of its variance stands in.
    precision = np.diag(axes.deviations**-2.0)
    residual_dof = problem.residual_dof if problem.learns_scale else None
    too_few_residuals = problem.has_prior and problem.is_crowded
    settings, sandwich_of = problem.model.settings, None
    if settings.has_sandwich and not too_few_residuals:
        contrasts = problem.model.features.raw(axes.directions.T).T
        sandwich_of = RobustRows(problem.sample, settings.cov_type), contrasts
    assessment = assess(problem.check, noise, optimum, precision, residual_dof, sandwich_of)
    scale = assessment.scale
    noise_dof = problem.residual_dof if problem.learns_scale else gaussian.noise_dof
    belief = ParameterBelief.of_root(
        axes.working_coef(optimum.b),
        axes.directions @ assessment.root,
        min(noise_dof, assessment.dof),
        () if problem.is_termwise else gaussian.belief.null_spaces,
    )
    belief, excess = replace(belief, replication=assessment.replication), None
    residuals = problem.fit.residuals(optimum.b)
    if settings.noise_var is not None:
        excess = robust_excess(residuals / scale, problem.fit.weight, noise)
    if problem.borrows_scale:
        belief = _moved(gaussian.belief, belief.mean)
        scale = problem.check.covering_scale(noise, optimum.b, scale)
    return replace(
        gaussian,
        belief=belief,
        noise_var=scale**2 * noise.variance,
        noise_dof=noise_dof,
        point_noise_var=optimum.scale**2 * noise.variance,
        residual_squares=_residual_squares(reduced, belief.mean, problem.index),
        excess=excess,
        extremes=extreme_residuals(residuals),
        log_evidence=None,
        log_likelihood=assessment.log_likelihood - reduced.log_sigma,
    )


def _without_scale(problem: TargetProblem) -> Posterior:
    """Return the posterior of an exact fit, which is the Gaussian one under every family."""
    gaussian = problem.gaussian
    interpolates = problem.model.is_maximum_likelihood and not gaussian.noise_dof
    variance = 0.0 if interpolates else gaussian.noise_var
    return replace(gaussian, point_noise_var=variance, log_evidence=None, log_likelihood=np.inf)


def _moved(gaussian: ParameterBelief, mode: Array) -> ParameterBelief:
    """Recentre the Gaussian fit's belief at `mode`, and add the shift to its covariance.

    So few rows neither show the noise's shape nor repay a fit that relies on it. The intercept
    estimates another quantile of the noise, so its shift is left out.
    """
    change = np.append(0.0, (mode - gaussian.mean)[1:])
    directions = np.column_stack([gaussian.directions, change])
    variances = np.append(gaussian.variances, 1.0)
    return replace(gaussian, mean=mode, directions=directions, variances=variances)


def _residual_squares(problem: ReducedLeastSquares, working_coef: Array, target: int) -> float:
    """Return the residuals' sum of squares, from the statistic alone."""
    level, coef = working_coef[0], working_coef[1:]
    residuals = problem.targets[:, target] - problem.design @ coef
    shift = level - problem.working_coef(coef, target)[0]
    return float(residuals @ residuals + problem.total_precision * shift**2)

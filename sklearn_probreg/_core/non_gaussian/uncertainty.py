"""The uncertainty around the mode of a row-wise fit, under any noise."""

import math
from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..inference.belief import Replication
from ..inference.sandwich import Meat, RobustRows, Sandwich
from ..linalg import covariance_root
from ..rows.blocks import fill_blocks
from ..solvers.newton import positive_root
from ..solvers.outliers import exact_rows
from ..solvers.rowwise import Optimum, Rowwise
from .scale import ResidualCheck

# From this many rows per parameter, a learned scale is under 5% too small, and the errors
# are the textbook's, as other libraries report them.
_ASYMPTOTIC_ROWS = 20
# A row that alone decides a parameter has a leverage of 1, and no residual to scale up.
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Assessment:
    """The uncertainty around a mode."""

    root: Array  # The covariance of `b` is `root @ root.T`.
    scale: float  # The noise's scale for intervals, where the mode has its point estimate.
    log_likelihood: float  # Without the constant that `sigma` adds.
    dof: float = math.inf  # The degrees of freedom behind `root`, if a sandwich limits them.
    replication: Replication | None = None


def assess(
    check: ResidualCheck,
    noise: Noise,
    optimum: Optimum,
    precision: Array,
    residual_dof: float | None,
    sandwich_of: tuple[RobustRows, Array] | None = None,
) -> Assessment:
    """Find the uncertainty of a linear or nonlinear fit, by the Laplace approximation.

    Parameters
    ----------
    check : ResidualCheck
        It holds the fit. A curve's is its tangent at the mode.
    noise, optimum
        The noise family, and the mode under it.
    precision : ndarray of shape (size, size)
        The precision of a Gaussian prior on `b`.
    residual_dof : float or None
        The rows less the fitted parameters, or None if the scale was not learned.
    sandwich_of : tuple or None
        For errors that do not trust the noise family: the rows, and the user's parameters as
        combinations of `b`, of shape (parameters, size).
    """
    fit, size, scale = check.fit, check.fit.size, optimum.scale
    if not scale:
        return Assessment(np.zeros((size, 0)), 0.0, math.inf)
    at = noise.information(fit, optimum)
    log_likelihood = float((fit.dof - fit.weight.sum()) * math.log(scale) - at.loss)
    inflation, usual_scale, interval_scale = 1.0, scale, scale
    if residual_dof is not None:
        inflation = _inflation(fit.dof, residual_dof, at.hessian, scale**2 * precision) ** 0.5
        usual_scale = check.winsorized_scale(noise, optimum)
        interval_scale = check.covering_scale(noise, optimum.b, usual_scale * inflation)
    if not size:
        return Assessment(np.zeros((0, 0)), interval_scale, log_likelihood)

    hessian = at.hessian if sandwich_of is None else noise.robust_curvature(fit, optimum)
    # A learned scale is integrated out, by taking its share from the curvature and scores.
    coupling = np.zeros(size) if residual_dof is None else hessian[-1, :-1] / hessian[-1, -1]
    curvature = hessian[:-1, :-1] - np.outer(coupling, hessian[-1, :-1])
    root = scale * positive_root(curvature + scale**2 * precision)[1]
    if sandwich_of is None:
        root *= inflation * min(usual_scale / scale, 1)
        return Assessment(root, interval_scale, log_likelihood)
    meat, bread = _meat(fit, noise, optimum, root, coupling, *sandwich_of), root @ root.T
    parts = [meat.root, covariance_root(precision)] if precision.any() else [meat.root]
    bound = meat.unreplicated * (interval_scale * noise.variance**0.5)
    root = np.hstack([bread @ np.hstack(parts), bound])
    return Assessment(root, interval_scale, log_likelihood, meat.dof, meat.replication)


def _inflation(counted: float, residual_dof: float, hessian: Array, precision: Array) -> float:
    """Return the factor on a variance that was learned as if `counted` rows were all free.

    Only `residual_dof` are. This is one Newton step on the restricted likelihood, in the
    logarithm of the scale. It is exact for Gaussian and for Laplace noise.
    """
    if not 0 < residual_dof <= counted * (1 - 1 / _ASYMPTOTIC_ROWS):
        return 1.0
    inverse = positive_root(hessian + np.pad(precision, (0, 1)))[1]
    information = 1 / (inverse[-1] @ inverse[-1])
    # Ties can leave no information, where one step would be far too long.
    return (counted / residual_dof) ** (2 * counted / max(information, counted))


def _meat(
    fit: Rowwise,
    noise: Noise,
    optimum: Optimum,
    root: Array,
    coupling: Array,
    robust: RobustRows,
    contrasts: Array,
) -> Meat:
    """Return the spread of the loss's gradient in `b`."""
    scale, total, sample = optimum.scale, fit.weight.sum(), robust.sample
    known = noise.known_slope(fit.size / total) if robust.is_hc3 else None
    if known and not sample.weight_summary.is_relative:  # This needs no pass over the rows.
        spread = covariance_root(fit.gram) * (known / scale)
        return Meat(spread, total - fit.size, np.zeros((fit.size, 0)))
    z = fit.residuals(optimum.b) / scale
    slopes, curvatures = noise.derivatives(z)
    # At a corner, the slope could have either sign.
    slopes = np.where(exact_rows(z, fit.target_size / scale), 0.0, slopes)
    factors = np.full(len(z), 1 / scale)
    sandwich = Sandwich(robust, total / sample.weights().sum())
    if known:
        slopes = np.full(len(z), known)
    elif robust.is_hc3 or noise.lower > -math.inf:
        # A few rows carry an envelope, which the design's own leverage does not show.
        factors /= 1 - _leverages(fit, root / scale, curvatures, sandwich)

    def design_and_scores(rows: slice | Array) -> tuple[Array, Array]:
        design, of_scale = fit.block(rows), slopes[rows] * z[rows] - fit.dof / total
        return design, (design * slopes[rows] + np.outer(coupling, of_scale)) * factors[rows]

    if not robust.is_cr2:
        return sandwich.meat(design_and_scores, contrasts)
    upper, whitener = positive_root(fit.gram)

    def whitened(rows: slice | Array) -> tuple[Array, Array]:
        design, scores = design_and_scores(rows)
        return whitener.T @ design, whitener.T @ scores

    meat = sandwich.meat(whitened, contrasts @ whitener)
    return meat._replace(root=upper.T @ meat.root, unreplicated=whitener @ meat.unreplicated)


def _leverages(fit: Rowwise, root: Array, curvatures: Array, sandwich: Sandwich) -> Array:
    """Return each observation's leverage, or its cluster's, for the correction of HC3."""

    def of_block(rows: slice) -> Array:
        return sandwich.leverages(np.dot(root.T, fit.block(rows)), rows) * curvatures[rows]

    leverages = fill_blocks(of_block, np.empty(len(curvatures)), fit.block_rows)
    if (clusters := sandwich.clusters) is not None:
        leverages = np.bincount(clusters, leverages)[clusters]
    return leverages.clip(0, _MOST_LEVERAGE)

"""The uncertainty around the mode of a row-wise fit, under any noise."""

import math
from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief
from ..inference.sandwich import Sandwich
from ..linalg import column_squares, covariance_root
from ..rows.blocks import fill_blocks
from ..rows.sample import Sample
from ..solvers.newton import positive_root
from ..solvers.outliers import exact_rows
from ..solvers.rowwise import Optimum, Rowwise

# From this many rows per parameter, a learned scale is under 5% too small, and the errors
# are the textbook's, as other libraries report them.
_ASYMPTOTIC_ROWS = 20
# A row that alone decides a parameter has a leverage of 1, and no residual to scale up.
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Assessment:
    root: Array  # of the covariance of `b`, with the inflation in it
    inflation: float  # the factor on the learned noise variance, for all uncertainty
    log_likelihood: float  # without the constant that `sigma` adds
    dof: float = math.inf  # behind `root`, if a sandwich limits them


def assess(
    fit: Rowwise,
    noise: Noise,
    optimum: Optimum,
    precision: Array,
    unspent: float | None,
    sandwich_of: Sample | None = None,
) -> Assessment:
    """By the Laplace approximation, under a prior of this `precision`.

    `unspent` is the rows less the fitted parameters, or None if the scale was given. Pass
    the sample, with its weights and clusters, for errors that do not trust the noise.
    """
    size, scale = fit.size, optimum.scale
    if not scale:
        return Assessment(np.zeros((size, 0)), 1.0, math.inf)
    at = noise.information(fit, optimum)
    log_likelihood = float((fit.dof - fit.weight.sum()) * math.log(scale) - at.loss)
    inflation = 1.0
    if unspent is not None:
        inflation = _inflation(fit.dof, unspent, at.hessian, scale**2 * precision)
    if not size:
        return Assessment(np.zeros((0, 0)), inflation, log_likelihood)
    hessian = at.hessian if sandwich_of is None else noise.robust_curvature(fit, optimum)
    # A learned scale is integrated out, by taking its share from the curvature and scores.
    coupling = np.zeros(size) if unspent is None else hessian[-1, :-1] / hessian[-1, -1]
    curvature = hessian[:-1, :-1] - np.outer(coupling, hessian[-1, :-1])
    root = scale * positive_root(curvature + scale**2 * precision)[1]
    if sandwich_of is None:
        return Assessment(root * math.sqrt(inflation), inflation, log_likelihood)
    meat, bread = _meat(fit, noise, optimum, root, coupling, sandwich_of), root @ root.T
    parts = [meat.root, covariance_root(precision)] if precision.any() else [meat.root]
    return Assessment(bread @ np.hstack(parts), inflation, log_likelihood, meat.dof)


def _inflation(counted: float, unspent: float, hessian: Array, precision: Array) -> float:
    """A scale learned as if `counted` rows were free is too small where only `unspent` are.

    This is one Newton step on the restricted likelihood, in the logarithm of the scale. It is
    exact for Gaussian and for Laplace noise.
    """
    if not 0 < unspent <= counted * (1 - 1 / _ASYMPTOTIC_ROWS):
        return 1.0
    inverse = positive_root(hessian + np.pad(precision, (0, 1)))[1]
    information = 1 / (inverse[-1] @ inverse[-1])
    # Ties can leave no information, where one step would be far too long.
    return (counted / unspent) ** (2 * counted / max(information, counted))


def _meat(
    fit: Rowwise, noise: Noise, optimum: Optimum, root: Array, coupling: Array, sample: Sample
) -> ParameterBelief:
    """The spread of the loss's gradient, as a sandwich whose bread is the identity."""
    scale, total, is_relative = optimum.scale, fit.weight.sum(), sample.tally().is_relative
    known = None if sample.clusters is not None else noise.known_slope(fit.size / total)
    if known and not is_relative:  # which needs no pass over the rows
        spread = covariance_root(fit.gram) * (known / scale)
        return ParameterBelief.of_root(optimum.b, spread, total - fit.size)
    z = fit.residuals(optimum.b) / scale
    slopes, curvatures = noise.derivatives(z)
    # At a corner, the slope could have either sign.
    slopes = np.where(exact_rows(z, fit.target / scale), 0.0, slopes)
    factors = np.full(len(z), 1 / scale)
    if known:
        slopes = np.full(len(z), known)
    elif sample.clusters is None or noise.lower > -math.inf:
        # Clustered errors leave leverage out, as is usual, unless a few rows carry an envelope.
        factors /= 1 - _leverages(fit, root / scale, curvatures, sample)

    def scores(rows: slice) -> Array:
        of_scale = slopes[rows] * z[rows] - fit.dof / total
        return (fit.block(rows) * slopes[rows] + np.outer(coupling, of_scale)) * factors[rows]

    identity = np.eye(fit.size)
    sandwich = Sandwich(sample, identity, total / sample.weights().sum())
    return sandwich.belief(ParameterBelief.of_root(optimum.b, identity, math.inf), scores)


def _leverages(fit: Rowwise, root: Array, curvatures: Array, sample: Sample) -> Array:
    """Of each observation, or of its cluster. As in HC3, they show the fit without it."""

    def of_block(rows: slice) -> Array:
        return column_squares(np.dot(root.T, fit.block(rows))) * curvatures[rows]

    leverages = fill_blocks(of_block, np.empty(len(curvatures)), fit.block_rows)
    if sample.clusters is not None:
        clusters = sample.part_of(sample.clusters)
        leverages = np.bincount(clusters, leverages * fit.weight)[clusters]
    elif sample.tally().is_relative:  # otherwise a weight counts several observations
        leverages *= fit.weight
    return leverages.clip(0, _MOST_LEVERAGE)

"""The uncertainty around the mode of a row-wise fit, under any noise."""

import math
from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief
from ..inference.sandwich import Sandwich
from ..linalg import column_squares, covariance_root
from ..rows.sample import Sample
from ..solvers.expansion import positive_root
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
    belief = _sandwich(fit, noise, optimum, root, coupling, sandwich_of)
    if precision.any():  # the prior's part of the meat
        root = np.hstack([belief.root, root @ (root.T @ covariance_root(precision))])
        return Assessment(root, inflation, log_likelihood, belief.dof)
    return Assessment(belief.root, inflation, log_likelihood, belief.dof)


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


def _sandwich(
    fit: Rowwise, noise: Noise, optimum: Optimum, root: Array, coupling: Array, sample: Sample
) -> ParameterBelief:
    scale, total = optimum.scale, fit.weight.sum()
    z = fit.residuals(optimum.b) / scale
    z[exact_rows(z, fit.target / scale)] = 0.0
    own_weight = fit.weight if sample.tally().is_relative else np.ones(len(z))
    whitener = positive_root(fit.gram)[1].T

    def scores(rows: slice) -> Array:
        block = fit.block(rows)
        if sample.clusters is None:
            leverage = column_squares(whitener @ block) * own_weight[rows]
            slopes = noise.robust_slopes(z[rows], np.minimum(leverage, _MOST_LEVERAGE))
        else:
            slopes = np.where(z[rows] == 0, 0.0, noise.derivatives(z[rows])[0])
        of_scale = slopes * z[rows] - fit.dof / total
        return root.T @ (block * slopes + np.outer(coupling, of_scale)) / scale

    sandwich = Sandwich(sample, root, total / sample.weights().sum())
    return sandwich.belief(ParameterBelief.of_root(optimum.b, root, math.inf), scores)

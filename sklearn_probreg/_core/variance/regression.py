"""Regress the log of a variance on some terms, given one squared residual per row.

This is the dispersion step of a double generalised linear model (Smyth, 1989), by Fisher
scoring. The residuals are taken as Student-t, so that one outlier cannot decide a term;
with infinite degrees of freedom it would be the usual gamma regression. The slopes share
one Gaussian prior. At each step its variance maximises the evidence of the quadratic
approximation, as in Schall (1991), so terms that explain nothing are shrunk away.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..common import Array
from ..maximize import maximize
from ..tolerances import NEGLIGIBLE, ROUGH
from .residuals import Residuals

_DF = 8.0  # on real tables, anything from 4 up does about as well
# Of one row about its log variance. It is the same everywhere, so one factorisation serves.
_INFORMATION = _DF / (_DF + 3) / 2
_MEAN_LOG_SQUARE = -1.27  # of a standard normal variable
_MOST_PRIOR_VAR = 100.0  # a term then changes the noise by a factor of 150
_SETTLED = 0.02  # in any row's log variance: 1% of its noise
_MAX_STEPS = 50
_INFORMED = 0.1  # the share of a degree of freedom with which a row's residual counts
_OUTLIER = 5.0  # in units of the row's own scale
_HEADROOM = 3.0  # in the log variance: a factor of 4.5 in the noise
# Past these, the quadratic approximation says too little about a row to be followed.
_MOST_VARIANCE, _LEAST_SHARE = 4.0, 0.1


@dataclass(frozen=True)
class VarianceFit:
    """The log variance at each row, relative to a typical row's."""

    intercept: float
    coef: Array
    bounds: Array
    fitted: Array  # `intercept + coef @ terms`, clipped to the bounds
    variances: Array  # of each of those, under the posterior
    left_out: Array  # what each would be, had its row not been seen


def regress_log_variance(terms: Array, residuals: Residuals) -> VarianceFit:
    """`terms` has a column per row, and no residual is 0."""
    squares, dof = residuals.detrended_squares, residuals.dof
    rotation, information, components = _decorrelate(terms, dof)
    slopes, prior_var, log_variance = _fisher_scoring(components, information, squares, dof)
    coef = rotation @ slopes
    intercept = -float(np.average(coef @ terms, weights=dof))
    fitted = intercept + coef @ terms
    bounds = _supported_range(fitted, residuals.kept, np.log(squares) - log_variance)
    fitted = fitted.clip(*bounds)

    slope_vars, level_var = 1 / (information + 1 / prior_var), 1 / (_INFORMATION * dof.sum())
    variances = np.minimum(slope_vars @ components**2 + level_var, _MOST_VARIANCE)
    # Leaving a row out is one scoring step away.
    own_dof = residuals.own_weight * residuals.kept
    others_share = np.maximum(1 - _INFORMATION * own_dof * variances, _LEAST_SHARE)
    influence = own_dof * _score(squares, log_variance) * variances / others_share
    return VarianceFit(intercept, coef, bounds, fitted, variances, fitted - influence)


def _supported_range(fitted: Array, kept: Array, log_ratios: Array) -> Array:
    """Nothing holds back the log variance of an outlier, or of a row that is fitted exactly.

    With stray values in its columns, such a row could take all the weight of the next fit.
    So it is never taken to be quieter than the other rows, and only so much noisier.
    `log_ratios` are those of each row's squared residual to its squared scale.
    """
    candidates = kept >= _INFORMED * kept.max()
    is_usual = log_ratios <= max(2 * math.log(_OUTLIER), log_ratios[candidates].min())
    informed = fitted[candidates & is_usual]
    return np.array([informed.min(), min(fitted.max(), informed.max() + _HEADROOM)])


def _fisher_scoring(
    components: Array, information: Array, squares: Array, dof: Array
) -> tuple[Array, float, Array]:
    """The slopes, their prior variance, and the log of each row's squared scale."""

    def cost(slopes: Array, log_variance: Array) -> float:
        return dof @ _loss(squares, log_variance) + slopes @ slopes / (2 * prior_var)

    slopes = np.zeros(len(information))
    level = np.average(np.log(squares), weights=dof) - _MEAN_LOG_SQUARE
    log_variance = np.full(len(dof), level)
    for _ in range(_MAX_STEPS):
        gradient = dof * _score(squares, log_variance)
        signals = information * slopes + components @ gradient
        prior_var = _best_prior_var(information, signals)
        step = signals / (information + 1 / prior_var) - slopes
        change = gradient.sum() / (_INFORMATION * dof.sum()) + step @ components
        before = cost(slopes, log_variance)
        while np.abs(change).max() >= _SETTLED:
            if cost(slopes + step, log_variance + change) <= before:
                break
            step, change = step / 2, change / 2
        slopes, log_variance = slopes + step, log_variance + change
        if np.abs(change).max() < _SETTLED:
            break
    return slopes, prior_var, log_variance


def _decorrelate(terms: Array, dof: Array) -> tuple[Array, Array, Array]:
    """The slopes' principal directions, and the information and the terms along each."""
    centred = terms - (terms @ dof / dof.sum())[:, None]
    weighted = centred * np.sqrt(_INFORMATION * dof)
    if len(terms) <= len(dof):
        information, rotation = np.linalg.eigh(weighted @ weighted.T)
    else:
        rotation, singular_values, _ = np.linalg.svd(weighted, full_matrices=False)
        information = singular_values**2
    seen = information > NEGLIGIBLE * dof.sum()
    return rotation[:, seen], information[seen], rotation[:, seen].T @ centred


def _loss(squares: Array, log_variance: Array) -> Array:
    """Minus the Student-t log density, up to a constant."""
    misfit = np.logaddexp(0, np.log(squares / _DF) - log_variance)
    return (log_variance + (_DF + 1) * misfit) / 2


def _score(squares: Array, log_variance: Array) -> Array:
    """Minus the slope of `_loss`. It is bounded, which limits an outlier's influence."""
    return ((_DF + 1) * expit(np.log(squares / _DF) - log_variance) - 1) / 2


def _best_prior_var(information: Array, signals: Array) -> float:
    """Along each direction, the signal's variance is `information * (1 + gain)`."""

    def log_evidence(log_prior_var: Array) -> Array:
        prior_var = np.exp(log_prior_var)[:, None]
        gains = prior_var * information
        return (signals**2 * prior_var / (1 + gains) - np.log1p(gains)).sum(axis=1) / 2

    least = ROUGH / (information.sum() + 1)
    return math.exp(maximize(log_evidence, math.log(least), math.log(_MOST_PRIOR_VAR)))

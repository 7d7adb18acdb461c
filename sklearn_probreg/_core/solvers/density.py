"""The residuals' density at a fitted quantile, which sets that quantile's precision.

Powell's (1991) kernel estimate with the bandwidth of Hall and Sheather (1988). See Koenker,
*Quantile Regression* (2005), sections 3.4 and 4.10.
"""

import math

import numpy as np
from scipy import special

from ..common import Array, or_one
from ..tolerances import TINY
from .outliers import exact_rows, weighted_quantiles
from .rowwise import Optimum, RowwiseFit

_NORMAL_975 = 1.96  # the bandwidth is the best one for 95% intervals
# On a few dozen rows their bandwidth spans the tails too, which understates the density.
_WIDEST = 0.25
# The rows near the fit are pooled with so many per coordinate, of a constant density.
_POOL = (2, 4)
_LONELY = 0.05  # less shrinkage than this is not worth gathering a row for


def density_weighted_gram(fit: RowwiseFit, optimum: Optimum, quantile: float) -> Array:
    """The Gram matrix, with each row weighted by its residual's density at zero."""
    residuals = fit.residuals(optimum.b)
    on_fit = exact_rows(residuals, fit.target)
    residuals[on_fit] = 0.0
    weight = _without_vertex(fit, on_fit)
    if on_fit.all():
        return fit.gram * (2 * quantile * (1 - quantile) / optimum.scale)
    share, width = _window(residuals[weight > 0], weight[weight > 0], quantile)
    kernel = weight * np.maximum(1 - np.square(residuals.clip(-width, width) / width), 0)
    return _pooled_gram(fit, kernel) * (share / width)


def _pooled_gram(fit: RowwiseFit, kernel: Array) -> Array:
    """With rows weighted by `kernel`, scaled to the same total, and shrunk to the plain one.

    The rows in the kernel may be too few to show how the density varies in every direction.
    That holds most for a row with few like it, such as one of a small category.
    """
    n_near, total = kernel.sum(), fit.weight.sum()
    pooled = np.clip(fit.size / 4, *_POOL) * max(fit.size, 1)
    shrinkage = pooled / (n_near + pooled)
    leverages = np.einsum("i,ij,ij->j", 1 / or_one(fit.gram.diagonal()), fit.design, fit.design)
    # A half, where the kernel can expect half a row like this one.
    loneliness = leverages / (leverages + 2 * n_near / total + TINY)
    extra = np.where(loneliness > _LONELY, np.maximum(loneliness - shrinkage, 0), 0.0)
    weight = (1 - shrinkage - extra) * kernel * (total / (n_near or 1)) + extra * fit.weight
    rows = np.flatnonzero(weight > 0)
    rooted = fit.block(rows) * np.sqrt(weight[rows])
    return rooted @ rooted.T + shrinkage * fit.gram


def _without_vertex(fit: RowwiseFit, on_fit: Array) -> Array:
    """The weights, less one row per coordinate: the fit passes through those by design."""
    n_on_fit = fit.weight[on_fit].sum()
    kept = 1 - fit.size / max(n_on_fit, fit.size, 1)
    return np.where(on_fit, kept * fit.weight, fit.weight)


def _hall_sheather(n_rows: float, quantile: float) -> float:
    z = special.ndtri(quantile)
    squared_density = math.exp(-z * z) / (2 * math.pi)
    return (_NORMAL_975**2 * 1.5 * squared_density / (2 * z * z + 1) / n_rows) ** (1 / 3)


def _window(residuals: Array, weight: Array, quantile: float) -> tuple[float, float]:
    """The share of the rows between two neighbouring quantiles, and the distance between."""
    bandwidth = min(_hall_sheather(weight.sum(), quantile), _WIDEST)
    while True:
        levels = np.clip([quantile - bandwidth, quantile + bandwidth], 0, 1)
        low, high = weighted_quantiles(residuals, weight, levels)
        if width := max(high, 0) - min(low, 0):
            return levels[1] - levels[0], width
        bandwidth *= 2  # the rows in it are tied

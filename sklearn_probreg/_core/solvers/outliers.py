"""Robust measures of the size of residuals, and the clipping of those that are too large."""

import math

import numpy as np

from ..common import Array
from ..tolerances import CONVERGED, DISTINCT, NEGLIGIBLE

# Beside a value this many times the typical size, the others' squares lose half their digits.
OUTLIER_RATIO = 1e4
WINSOR_LIMIT = 10  # In units of the bulk. Laplace noise goes so far once in 1e10 rows.
SUBSAMPLE_ROWS = 2000  # These place a quantile of the residuals to a few percent.


def typical_size(values: Array) -> float:
    """Return the median size of the non-zero values, from an evenly spaced subsample."""
    sizes = np.sort(np.abs(values[:: len(values) // SUBSAMPLE_ROWS + 1]))
    sizes = sizes[sizes > 0]
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else math.inf


def clip_outliers(residuals: Array) -> Array:
    """Clip the values that are so large, as a file's fill value is, that they cost digits."""
    limit = OUTLIER_RATIO * typical_size(residuals)
    return residuals.clip(-limit, limit)


def exact_rows(residuals: Array, target_size: float) -> Array:
    """Mark the rows that lie on the fit, to a solver's precision on targets of this size."""
    tolerance = max(DISTINCT * typical_size(residuals), NEGLIGIBLE * target_size)
    return np.abs(residuals) <= tolerance


def bulk_size(residuals: Array, target_size: float, weight: Array) -> float:
    """Return the 90th percentile of the absolute residuals of the rows off the fit."""
    off = ~exact_rows(residuals, target_size)
    return upper_quantile(np.abs(residuals[off]), weight[off], 0.9) or math.inf


def may_have_outliers(residuals: Array) -> bool:
    """Test cheaply whether any residual can be past the limit: the bulk exceeds the median."""
    return bool(np.abs(residuals).max() > WINSOR_LIMIT * typical_size(residuals))


def winsorized(residuals: Array, bulk: float) -> Array:
    return residuals.clip(-WINSOR_LIMIT * bulk, WINSOR_LIMIT * bulk)


def pulled_in(residuals: Array, bulk: float) -> Array:
    """Shrink outliers to the bulk, by a redescending function with no jump (Hampel's).

    Residuals within the limit stay as they are. Winsorising would leave a fill value at the
    limit, where on few rows it still inflates the scale that weighs a prior.
    """
    sizes = np.abs(residuals)
    descent = np.maximum(2 * WINSOR_LIMIT * bulk - sizes, bulk)
    return np.copysign(np.minimum(sizes, descent), residuals)


def upper_quantile(values: Array, weight: Array, level: float) -> float | None:
    """Return the quantile one row below `level`, so that a single outlier cannot set it.

    The result is None for fewer than three rows.
    """
    total = weight.sum()
    return float(weighted_quantiles(values, weight, level - 1 / total)) if total >= 3 else None


def weighted_quantiles(values: Array, weight: Array, levels: Array | float) -> Array:
    """Return quantiles that are among the values, so that a weight acts as a repeat."""
    # A level that falls on a step of the cdf takes the lower value, whatever the rounding.
    levels = np.asarray(levels - CONVERGED).clip(0, 1)
    if weight.min() == weight.max():  # np.quantile's overhead is a tenth of a small fit.
        ranks = (levels * len(values)).astype(np.intp).clip(max=len(values) - 1)
        return np.partition(values, ranks.ravel())[ranks]
    return np.quantile(values, levels, method="inverted_cdf", weights=weight)

"""The sizes of residuals: the typical, the wild, and those that are zero but for rounding."""

import math

import numpy as np

from ..common import Array
from ..tolerances import DISTINCT, NEGLIGIBLE

# Beside a value this many times the typical size, the others' squares lose half their digits.
OUTLIER_RATIO = 1e4
# Even incomes rarely go this many times past the bulk, but codes for "missing" do.
FILL_RATIO = 1000
_ENOUGH_VALUES = 1000


def typical_size(values: Array) -> float:
    """The median size of those that are not zero, from a spread of them."""
    sizes = np.sort(np.abs(values[:: len(values) // _ENOUGH_VALUES + 1]))
    sizes = sizes[sizes > 0]
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else math.inf


def clip_outliers(residuals: Array) -> Array:
    """Without wild values, such as a file's fill value, which would set every tolerance."""
    limit = OUTLIER_RATIO * typical_size(residuals)
    return residuals.clip(-limit, limit)


def exact_rows(residuals: Array, target: Array) -> Array:
    """Which rows lie on the fit, as nearly as a solver can tell."""
    reach = max(DISTINCT * typical_size(residuals), NEGLIGIBLE * typical_size(target))
    return np.abs(residuals) <= reach


def bulk_size(residuals: Array, target: Array, weight: Array) -> float:
    """The size that nine in ten of the rows off the fit stay within."""
    off = ~exact_rows(residuals, target)
    return upper_quantile(np.abs(residuals[off]), weight[off], 0.9) or math.inf


def upper_quantile(values: Array, weight: Array, level: float) -> float | None:
    """One that a single outlier cannot set, however few the rows. None if they are too few."""
    total = weight.sum()
    return float(weighted_quantiles(values, weight, level - 1 / total)) if total >= 3 else None


def weighted_quantiles(values: Array, weight: Array, levels: Array | float) -> Array:
    """Each is one of the values, so that a weight and a repeat give the same."""
    if weight.min() == weight.max():
        ranks = np.ceil(np.maximum(levels * len(values) - NEGLIGIBLE, 1)).astype(np.intp) - 1
        return np.partition(values, ranks)[ranks]
    order = np.argsort(values)
    totals = np.cumsum(weight[order])
    return values[
        order[
            np.searchsorted(totals, levels * totals[-1] - NEGLIGIBLE).clip(max=len(order) - 1)
        ]
    ]

"""Wild values, such as a file's fill value, which would otherwise set every tolerance."""

import math

import numpy as np

from ..common import Array

# Beside a value this many times the typical size, the others' squares lose half their digits.
OUTLIER_RATIO = 1e4
_ENOUGH_VALUES = 1000


def typical_size(values: Array) -> float:
    """The median size of those that are not zero, from a spread of them."""
    sizes = np.sort(np.abs(values[:: len(values) // _ENOUGH_VALUES + 1]))
    sizes = sizes[sizes > 0]
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else math.inf


def clip_outliers(residuals: Array) -> Array:
    limit = OUTLIER_RATIO * typical_size(residuals)
    return residuals.clip(-limit, limit)

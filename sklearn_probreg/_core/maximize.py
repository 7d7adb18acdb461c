"""The global maximum of a smooth function of a logarithm, from one vectorised call."""

import math
from collections.abc import Callable

import numpy as np

from .common import Array

# Evidence curves are analytic within pi of the real axis, so a polynomial through
# thirteen points this close places a peak to about nine digits.
_STEP = 0.2
_REACH = 6
_PEAKS_REFINED = 3
_INTERPOLATE = np.linalg.inv(np.vander(np.linspace(-1, 1, 2 * _REACH + 1)))


def maximize(function: Callable[[Array], Array], low: float, high: float) -> float:
    """Where `function` is highest between `low` and (about) `high`."""
    n_points = math.ceil(max(high - low, 0) / _STEP) + 1
    values = function(low + _STEP * np.arange(-_REACH, n_points + _REACH))
    rises = values[_REACH + 1 : -_REACH] > values[_REACH : -_REACH - 1]
    turns = (rises[:-1] > rises[1:]).nonzero()[0] + 1
    peaks = sorted([0, n_points - 1, *turns.tolist()], key=lambda i: -values[i + _REACH])
    _, best = max(_refine(values, i, n_points) for i in peaks[:_PEAKS_REFINED])
    return low + _STEP * best


def _refine(values: Array, peak: int, n_points: int) -> tuple[float, float]:
    """The height and place of the interpolating polynomial's peak, by Newton."""
    height = float(values[peak + _REACH])
    if peak in (0, n_points - 1):
        return height, peak
    window = values[peak : peak + 2 * _REACH + 1] - height
    coefficients = (_INTERPOLATE @ window).tolist()
    place = 0.0
    for _ in range(5):
        value = slope = curvature = 0.0
        for coefficient in coefficients:
            curvature = curvature * place + 2 * slope
            slope = slope * place + value
            value = value * place + coefficient
        if curvature >= 0 or abs(place - slope / curvature) * _REACH > 1:
            break
        place -= slope / curvature
    return height + value, peak + place * _REACH

"""Where to evaluate a curve, so that straight segments between the points follow it."""

import math
from collections.abc import Callable

import numpy as np

from ..._core.common import Array
from ..._core.numbers import Kind, UserData, as_numbers
from ..._core.tolerances import NEGLIGIBLE
from .features import Feature

_GRID_POINTS, _MAX_GRID_POINTS, _REFINEMENTS, _PIXELS = 200, 10_000, 6, 400
# Segments are probed at two irrational fractions, which fall in step with no period.
_SPLITS = np.array([(3 - math.sqrt(5)) / 2, 1 / math.sqrt(2)])


def first_grid(x: Feature, x_range: tuple[UserData, UserData] | None) -> Array:
    """Even steps, the data's quantiles, and even ratios where those differ from steps."""
    if not x.is_quantity:
        raise ValueError(f"PredictiveDisplay draws along numbers or dates, not {x.name!r}.")
    values = x.values[np.isfinite(x.values)]
    low, high = (values.min(), values.max()) if x_range is None else _range(x, x_range)
    quantiles = np.quantile(values, np.linspace(0, 1, _GRID_POINTS))
    grid = np.append(
        np.linspace(low, high, _GRID_POINTS), quantiles[(low < quantiles) & (quantiles < high)]
    )
    if low >= 0 and high > 0:
        least = min(grid[grid > 0].min(), values[values > low].min(initial=high))
        if high > 10 * least:
            grid = np.append(grid, np.geomspace(least, high, _GRID_POINTS))
    return np.unique(grid)


def _range(x: Feature, x_range: tuple[UserData, UserData]) -> Array:
    is_text = x.kind is Kind.DATE and isinstance(x_range[0], str)
    ends = np.array(x_range, "M8[us]") if is_text else list(x_range)
    return np.sort(as_numbers(ends, "x_range").astype(np.float64))


def refine(grid: Array, curves: Callable[[Array], Array]) -> Array:
    """Split in three the segments that miss the curves, as they do where a period is short."""
    values, suspects = curves(grid), np.arange(len(grid) - 1)
    for _ in range(_REFINEMENTS):
        if not len(suspects) or len(grid) > _MAX_GRID_POINTS:
            break
        points = grid[suspects, None] + _SPLITS * np.diff(grid)[suspects, None]
        found = curves(points.ravel()).reshape(len(values), *points.shape)
        with np.errstate(invalid="ignore"):
            straight = values[:, suspects, None] + _SPLITS * np.diff(values)[:, suspects, None]
            missed = (np.abs(found - straight) > _pixel(values)).any(axis=(0, 2))
        places = np.repeat(suspects[missed] + 1, len(_SPLITS))
        grid = np.insert(grid, places, points[missed].ravel())
        values = np.insert(values, places, found[:, missed].reshape(len(values), -1), axis=1)
        added = places + np.arange(len(places))
        suspects = np.union1d(added - 1, added)
    return grid


def _pixel(values: Array) -> float:
    """About the height of a pixel, in a plot of these values. Rounding is never one."""
    finite = values[np.isfinite(values)]
    return (
        max(np.ptp(finite) / _PIXELS, NEGLIGIBLE * np.abs(finite).max()) if finite.size else 0
    )

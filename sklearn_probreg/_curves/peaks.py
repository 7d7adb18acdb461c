"""Peaks on a constant background."""

from dataclasses import dataclass

import numpy as np

from .._core.common import Array
from .base import SumOfComponents, as_jacobian, averaged
from .search import Layout, Search

_PER_WIDTH = 3  # the highest peaks, and the deepest dips, that are tried at each width
# A box matches a Gaussian best if it is this many standard deviations long.
_BOX_WIDTHS = 2.8


@dataclass(frozen=True)
class GaussianPeaks(SumOfComponents):
    """``offset + sum(height * exp(-(x - center)**2 / (2 * width**2)))``.

    The parameters are ``offset``, then ``height1``, ``center1``, ``width1`` and so on, from
    left to right. A dip has a negative height. A width is a standard deviation: the full
    width at half maximum is 2.355 times it.

    Parameters
    ----------
    n_components : int, default=1
        The number of peaks.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import GaussianPeaks
    >>> nm = np.linspace(580, 600, 400)
    >>> y = GaussianPeaks(2)(nm, 1, 8, 589.0, 0.2, 4, 589.6, 0.2) + 0.01 * np.sin(70 * nm)
    >>> NonlinearRegressor(GaussianPeaks(2)).fit(nm[:, None], y).params_[2::3].round(2)
    array([589. , 589.6])
    """

    _layout = Layout(("offset",), ("height",), ("center", "width"))
    _positive = ("width",)

    def __call__(self, x: Array, offset: float, *params: float) -> Array:
        peaks = (h * _bell((x - center) / width) for h, center, width in self._each(params))
        return np.asarray(sum(peaks, offset))

    def jacobian(self, x: Array, offset: float, *params: float) -> Array:
        """The derivatives, of shape (n_samples, 1 + 3 * n_components)."""
        columns: list[Array | float] = [1]
        for height, center, width in self._each(params):
            z = (x - center) / width
            unit = _bell(z)
            by_center = unit * z * (height / width)
            columns += [unit, by_center, by_center * z]
        return as_jacobian(x, columns)

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        center, width = nonlinear
        return [_bell((x - center) / width)]

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        """A peak and a dip can mimic two peaks that overlap, so then try one sign for all."""
        data, bounds = averaged(x, y, weight), bounds.copy()
        # A peak that falls between two rows fits one of them, at any height.
        bounds[0, 3::3] = np.clip(np.diff(np.unique(x)).min() / 4, *bounds[:, 3::3])
        best = Search(self, *data, bounds).best()
        heights, widths = best.params[1::3], best.params[3::3]
        if len(heights) == 1 or heights.min() < 0 < heights.max():
            # On few rows, one broad peak can also pass for a dip beside it.
            is_up = heights[0] < 0 if len(heights) == 1 else heights @ widths > 0
            signed, side = bounds.copy(), 0 if is_up else 1
            signed[side, 1::3] = np.clip(0, *bounds[:, 1::3])
            best = min(best, Search(self, *data, signed).best(), key=lambda t: t.squares)
        return best.params

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        """The runs of 2, 4, 8... rows whose residuals stand out most, up or down."""
        sums, totals = (np.append(0, np.cumsum(v)) for v in (weight * residuals, weight))
        gap, (low, high) = np.median(np.diff(np.unique(x))), bounds[:, 0]
        points = []
        for length in (2**k for k in range(1, len(x).bit_length())):
            firsts, lasts = x[: len(x) - length + 1], x[length - 1 :]
            centers, widths = (firsts + lasts) / 2, (lasts - firsts + gap) / _BOX_WIDTHS
            scores = (sums[length:] - sums[:-length]) / np.sqrt(
                totals[length:] - totals[:-length]
            )
            is_outside = (lasts < low) | (firsts > high)
            for sign in (1, -1):
                best = _highest(np.where(is_outside, -np.inf, sign * scores), length)
                points.append([centers[best], widths[best]])
        return np.hstack(points)


def _bell(z: Array) -> Array:
    return np.exp(-0.5 * z * z)


def _highest(scores: Array, apart: int) -> list[int]:
    """The places of a few high scores, none near another. `scores` is overwritten."""
    places = []
    for _ in range(_PER_WIDTH):
        places.append(place := int(scores.argmax()))
        scores[max(place - apart, 0) : place + apart] = -np.inf
        if scores.max() == -np.inf:
            break
    return places

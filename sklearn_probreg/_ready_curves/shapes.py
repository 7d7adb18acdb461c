"""The ready curves that are not periodic: decays, saturating curves and peaks."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._core.common import Array, or_one
from .._core.tolerances import SMALLEST
from .base import ReadyCurve, SumOfComponents, as_jacobian, averaged
from .search import Layout, Search

_PER_WIDTH = 3  # The highest peaks, and the deepest dips, that are tried at each width.
# A box matches a Gaussian best if it is this many standard deviations long.
_BOX_WIDTHS = 2.8


@dataclass(frozen=True)
class Exponential(SumOfComponents):
    """``offset + sum(amplitude * exp(-rate * x))``. A negative rate is growth.

    The parameters are ``offset``, then ``amplitude1``, ``rate1`` and so on, from the lowest
    rate up. An amplitude is the component's value at ``x = 0``.

    Parameters
    ----------
    n_components : int, default=1
        The number of exponentials.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import Exponential
    >>> t = np.linspace(0, 20, 100)
    >>> y = 2 * np.exp(-0.2 * t) + 5 * np.exp(-3 * t) + 0.002 * np.sin(9 * t)
    >>> model = NonlinearRegressor(Exponential(2), fixed={"offset": 0}).fit(t[:, None], y)
    >>> model.params_.round(1).tolist()
    [0.0, 2.0, 0.2, 5.0, 3.0]
    """

    _layout = Layout(("offset",), ("amplitude",), ("rate",))

    def __call__(self, x: Array, offset: float, *params: float) -> Array:
        decays = (a * np.exp(-rate * x) for a, rate in self._each(params))
        return np.asarray(sum(decays, offset))

    def jacobian(self, x: Array, offset: float, *params: float) -> Array:
        """The derivatives, of shape (n_samples, 1 + 2 * n_components)."""
        columns: list[Array | float] = [1]
        for amplitude, rate in self._each(params):
            unit = np.exp(-rate * x)
            columns += [unit, -amplitude * unit * x]
        return as_jacobian(x, columns)

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        return [np.exp(-nonlinear[0] * x)]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        span, first_gap = x[-1] - x[0], x[x > x[0]][0] - x[0]
        slowest, fastest = 0.1 / span, 2 / first_gap
        decays = np.geomspace(slowest, fastest, math.ceil(1.5 * math.log2(fastest / slowest)))
        return np.append(decays, -np.geomspace(slowest, 50 / span, 10))[None]

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        """Measure `x` from its first value, if far from zero the terms would overflow."""
        if np.abs(x[[0, -1]]).min() <= x[-1] - x[0]:
            return super()._search(x, y, weight, bounds)
        moved = bounds.copy()  # The amplitudes keep only the bounds on their signs.
        moved[0, 1::2] = np.where(bounds[0, 1::2] >= 0, 0, -np.inf)
        moved[1, 1::2] = np.where(bounds[1, 1::2] <= 0, 0, np.inf)
        params = super()._search(x - x[0], y, weight, moved)
        logs = params[2::2] * x[0]
        if np.abs(logs).max() > -math.log(SMALLEST):
            raise ValueError(
                f"Exponential's amplitude is its value at x = 0, and X starts at {x[0]:g}, too "
                "far away for float64 to hold it. Subtract that first value from X."
            )
        params[1::2] *= np.exp(logs)
        return params


@dataclass(frozen=True)
class PowerLaw(ReadyCurve):
    """``scale * x ** exponent``, for ``x >= 0``.

    The noise adds to ``y``. If it grows in proportion to ``y``, pass ``sigma``.

    Examples
    --------
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import PowerLaw
    >>> distance = [[0.387], [0.723], [1], [1.524], [5.203]]
    >>> years = [0.241, 0.615, 1, 1.881, 11.86]
    >>> NonlinearRegressor(PowerLaw()).fit(distance, years).params_.round(2).tolist()
    [1.0, 1.5]
    """

    _layout = Layout((), ("scale",), ("exponent",))
    _negative_x_remedy = "Shift X, or drop those rows."

    def __call__(self, x: Array, scale: float, exponent: float) -> Array:
        return scale * x**exponent

    def jacobian(self, x: Array, scale: float, exponent: float) -> Array:
        """The derivatives, of shape (n_samples, 2)."""
        unit = x**exponent
        return as_jacobian(x, [unit, scale * unit * np.log(or_one(x))])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        return [x ** nonlinear[0]]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        exponents = np.geomspace(0.1, 8, 14)
        return np.append(exponents, -exponents)[None]


def _sigmoid_grid(x: Array) -> Array:
    """Return rates of either sign, and midpoints that follow both the rows and their range."""
    span = x[-1] - x[0] or 1.0
    among_rows = x[np.linspace(0, len(x) - 1, 12).astype(int)]
    midpoints = np.unique(np.append(among_rows, np.linspace(x[0], x[-1], 10)[1:-1]))
    # From a rise that falls between two rows, there is no slope to follow to a gentler one.
    n_gaps = max(int(np.count_nonzero(np.diff(x))), 1)
    rates = 3 * np.geomspace(1, min(n_gaps, 30), 4) / span
    return np.reshape(np.meshgrid(np.append(rates, -rates), midpoints), (2, -1))


@dataclass(frozen=True)
class Logistic(ReadyCurve):
    """One sigmoid unit: ``offset + height / (1 + exp(-rate * (x - midpoint)))``.

    The start has a positive ``rate``, so a falling curve has a negative ``height``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import Logistic
    >>> years = np.arange(1990.0, 2030)
    >>> y = 5 + 80 / (1 + np.exp(-0.4 * (years - 2012))) + 0.01 * np.sin(years)
    >>> NonlinearRegressor(Logistic()).fit(years[:, None], y).params_.round(1).tolist()
    [5.0, 80.0, 0.4, 2012.0]
    """

    _layout = Layout(("offset",), ("height",), ("rate", "midpoint"))

    def __call__(
        self, x: Array, offset: float, height: float, rate: float, midpoint: float
    ) -> Array:
        return offset + height * expit(rate * (x - midpoint))

    def jacobian(
        self, x: Array, offset: float, height: float, rate: float, midpoint: float
    ) -> Array:
        """The derivatives, of shape (n_samples, 4)."""
        unit = expit(rate * (x - midpoint))
        slope = height * unit * expit(rate * (midpoint - x))
        return as_jacobian(x, [1, unit, slope * (x - midpoint), -rate * slope])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        rate, midpoint = nonlinear
        return [expit(rate * (x - midpoint))]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        return _sigmoid_grid(x)

    def _conventional(self, params: Array) -> Array:
        offset, height, rate, midpoint = params
        return params if rate >= 0 else np.array([offset + height, -height, -rate, midpoint])


@dataclass(frozen=True)
class Hill(ReadyCurve):
    """Dose response: ``bottom + (top - bottom) / (1 + (ec50 / x) ** slope)``, for ``x >= 0``.

    This is the four-parameter logistic curve, on doses and not on their logarithms. The
    start has ``top`` above ``bottom``, so a falling curve has a negative ``slope``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import Hill
    >>> molar = np.array([0, 1e-9, 1e-8, 3e-8, 1e-7, 3e-7, 1e-6, 1e-5])
    >>> alive = [101, 98, 92, 76, 49, 26, 8, 1]
    >>> model = NonlinearRegressor(Hill(), fixed={"bottom": 0}).fit(molar[:, None], alive)
    >>> print("{2:.1e} {3:.1f}".format(*model.params_))
    9.7e-08 -1.0
    """

    _layout = Layout((), ("bottom", "top"), ("ec50", "slope"))
    _positive = ("ec50",)
    _negative_x_remedy = "For the logarithms of doses, use Logistic."

    def __call__(self, x: Array, bottom: float, top: float, ec50: float, slope: float) -> Array:
        return bottom + (top - bottom) * _occupancy(x, ec50, slope)

    def jacobian(self, x: Array, bottom: float, top: float, ec50: float, slope: float) -> Array:
        """The derivatives, of shape (n_samples, 4)."""
        unit = _occupancy(x, ec50, slope)
        steepness, ec50 = (top - bottom) * unit * (1 - unit), ec50 or 1.0
        by_slope = steepness * np.log(or_one(x / ec50))
        return as_jacobian(x, [1 - unit, unit, steepness * (-slope / ec50), by_slope])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        unit = _occupancy(x, *nonlinear)
        return [1 - unit, unit]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        slopes, log_doses = _sigmoid_grid(np.log(x[x > 0]))
        return np.array([np.exp(log_doses), slopes])

    def _conventional(self, params: Array) -> Array:
        bottom, top, ec50, slope = params
        return params if top >= bottom else np.array([top, bottom, ec50, -slope])


@np.errstate(divide="ignore", over="ignore")
def _occupancy(x: Array, ec50: float | Array, slope: float | Array) -> Array:
    return 1 / (1 + np.divide(ec50, x) ** slope)


@dataclass(frozen=True)
class MichaelisMenten(ReadyCurve):
    """Enzyme kinetics, or binding at one site: ``vmax * x / (km + x)``, for ``x >= 0``.

    Examples
    --------
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import MichaelisMenten
    >>> substrate, rate = [[0.5], [1], [2], [4], [8], [16]], [2.0, 3.4, 4.9, 6.7, 8.0, 8.9]
    >>> NonlinearRegressor(MichaelisMenten()).fit(substrate, rate).params_.round(1).tolist()
    [10.0, 2.0]
    """

    _layout = Layout((), ("vmax",), ("km",))
    _positive = ("km",)
    _negative_x_remedy = "Shift X, or drop those rows."

    def __call__(self, x: Array, vmax: float, km: float) -> Array:
        return vmax * x / or_one(km + x)

    def jacobian(self, x: Array, vmax: float, km: float) -> Array:
        """The derivatives, of shape (n_samples, 2)."""
        total = or_one(km + x)
        unit = x / total
        return as_jacobian(x, [unit, -vmax * unit / total])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        return [x / or_one(nonlinear[0] + x)]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        return np.geomspace(x[x > 0][0] / 10, 10 * x[-1], 24)[None]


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
        """Also try one sign for all, as a peak and a dip can mimic two peaks that overlap."""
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
        """Return the runs of 2, 4, 8... rows whose residuals stand out most, up or down."""
        sums, totals = (np.append(0, np.cumsum(v)) for v in (weight * residuals, weight))
        gap, (low, high) = np.median(np.diff(np.unique(x))), bounds[:, 0]
        points = []
        for length in (2**k for k in range(1, len(x).bit_length())):
            firsts, lasts = x[: len(x) - length + 1], x[length - 1 :]
            centers, widths = (firsts + lasts) / 2, (lasts - firsts + gap) / _BOX_WIDTHS
            errors = np.sqrt(totals[length:] - totals[:-length])
            scores = (sums[length:] - sums[:-length]) / errors
            is_outside = (lasts < low) | (firsts > high)
            for sign in (1, -1):
                best = _highest(np.where(is_outside, -np.inf, sign * scores), length)
                points.append([centers[best], widths[best]])
        return np.hstack(points)


def _bell(z: Array) -> Array:
    return np.exp(-0.5 * z * z)


def _highest(scores: Array, apart: int) -> list[int]:
    """Return the places of a few high scores, none near another. `scores` is overwritten."""
    places = []
    for _ in range(_PER_WIDTH):
        places.append(place := int(scores.argmax()))
        scores[max(place - apart, 0) : place + apart] = -np.inf
        if scores.max() == -np.inf:
            break
    return places

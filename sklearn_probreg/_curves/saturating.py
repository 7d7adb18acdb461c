"""Curves that rise, or fall, to a plateau."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._core.common import Array, or_one
from .base import ReadyCurve, as_jacobian
from .search import Layout


def _sigmoid_grid(x: Array) -> Array:
    """Rates of either sign, and midpoints that follow both the rows and their range."""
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

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        self._require_not_negative(x, "For the logarithms of doses, use Logistic.")
        return super()._search(x, y, weight, bounds)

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

    def __call__(self, x: Array, vmax: float, km: float) -> Array:
        return vmax * x / or_one(km + x)

    def jacobian(self, x: Array, vmax: float, km: float) -> Array:
        """The derivatives, of shape (n_samples, 2)."""
        total = or_one(km + x)
        unit = x / total
        return as_jacobian(x, [unit, -vmax * unit / total])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        return [x / or_one(nonlinear[0] + x)]

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        self._require_not_negative(x)
        return super()._search(x, y, weight, bounds)

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        return np.geomspace(x[x > 0][0] / 10, 10 * x[-1], 24)[None]

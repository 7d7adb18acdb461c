"""Curves of decay and growth."""

import math
from dataclasses import dataclass

import numpy as np

from .._core.common import Array, or_one
from .._core.tolerances import SMALLEST
from .base import ReadyCurve, SumOfComponents, as_jacobian
from .search import Layout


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
        return np.asarray(
            sum((a * np.exp(-rate * x) for a, rate in self._each(params)), offset)
        )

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
        """Far from zero the terms would overflow, so search with `x` from its first value."""
        if np.abs(x[[0, -1]]).min() <= x[-1] - x[0]:
            return super()._search(x, y, weight, bounds)
        moved = bounds.copy()  # in which the amplitudes keep only the bounds on their signs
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

    def __call__(self, x: Array, scale: float, exponent: float) -> Array:
        return scale * x**exponent

    def jacobian(self, x: Array, scale: float, exponent: float) -> Array:
        """The derivatives, of shape (n_samples, 2)."""
        unit = x**exponent
        return as_jacobian(x, [unit, scale * unit * np.log(or_one(x))])

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        return [x ** nonlinear[0]]

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        self._require_not_negative(x)
        return super()._search(x, y, weight, bounds)

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        exponents = np.geomspace(0.1, 8, 14)
        return np.append(exponents, -exponents)[None]

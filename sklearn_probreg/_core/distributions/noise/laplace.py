"""Laplace noise, whose fit is quantile regression."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ...common import Array
from ...solvers.interior_point import minimize_pinball
from ...solvers.newton import expand
from ...solvers.rowwise import Expansion, Optimum, RowwiseFit
from .base import Noise, ScipyDistribution


@dataclass(frozen=True)
class Laplace(Noise):
    """Laplace noise: least absolute deviations, or quantile regression.

    Parameters
    ----------
    quantile : float, default=0.5
        The share of the noise below zero, and so the quantile that is fitted and
        that ``predict`` returns.

    Examples
    --------
    >>> from sklearn_probreg.noise import Laplace
    >>> print(Laplace(quantile=0.9).cdf(0.0).round(1))
    0.9
    """

    quantile: float = 0.5
    point = 0.0
    is_smooth = False
    default_cov_type = "robust"  # it is chosen for its quantile, and not from belief

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise ValueError(
                f"quantile must be strictly between 0 and 1, not {self.quantile!r}."
            )

    @property
    def mean(self) -> float:
        below, above = self.quantile, 1 - self.quantile
        return (above - below) / (2 * below * above)

    @property
    def variance(self) -> float:
        return (self.quantile**-2 + (1 - self.quantile) ** -2) / 4

    def _slope(self, z: Array) -> Array:
        return 2 * (self.quantile - (z < 0))

    def logpdf(self, z: Array) -> Array:
        return math.log(2 * self.quantile * (1 - self.quantile)) - self._slope(z) * z

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """The slope, and the expected curvature: all of it is in the kink."""
        curvature = 4 * self.quantile * (1 - self.quantile)
        return self._slope(z), np.full(np.shape(z), curvature)

    def _tail(self, z: Array) -> Array:
        """The mass beyond `z`, on its side of zero."""
        return np.abs(self.quantile - (z >= 0)) * np.exp(-self._slope(z) * z)

    def cdf(self, z: Array) -> Array:
        return np.where(z < 0, self._tail(z), 1 - self._tail(z))

    def sf(self, z: Array) -> Array:
        return np.where(z < 0, 1 - self._tail(z), self._tail(z))

    def ppf(self, q: Array) -> Array:
        below, above = self.quantile, 1 - self.quantile
        with np.errstate(divide="ignore"):
            left, right = np.log(q / below), np.log((1 - q) / above)
        return np.where(q < below, left / (2 * above), -right / (2 * below))

    def crps(self, z: Array) -> Array:
        below, above = self.quantile, 1 - self.quantile
        passed = np.where(z < 0, below, above) - self._tail(z)
        at_zero = (below**2 / above + above**2 / below) / 4
        return np.abs(z) - 2 * passed / np.abs(self._slope(z)) + at_zero

    def find_mode(self, fit: RowwiseFit, start: Array, scale: float | None) -> Optimum:
        return minimize_pinball(fit, self.quantile, start, scale)

    def information(self, fit: RowwiseFit, optimum: Optimum) -> Expansion:
        """The expected information, in which the scale is apart from the coefficients."""
        at = expand(fit, self, optimum.b, optimum.scale)
        at.hessian[-1] = at.hessian[:, -1] = 0.0
        at.hessian[-1, -1] = fit.dof
        return at

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        below, above = self.quantile, 1 - self.quantile
        width = scale / (2 * math.sqrt(below * above))
        return stats.laplace_asymmetric(math.sqrt(below / above), loc, width)

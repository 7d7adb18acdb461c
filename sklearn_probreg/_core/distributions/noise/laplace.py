"""Laplace noise, whose fit is quantile regression."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from ...common import Array, Random
from ...solvers.density import density_weighted_gram
from ...solvers.interior_point import minimize_pinball
from ...solvers.rowwise import Expansion, Optimum, Rowwise
from .base import Noise, ScipyDistribution, Widened, inverse_chi_draws

# Outside the quartiles, the normal approximation needs this many rows beyond the quantile.
_CENTRAL, _ROWS_BEYOND = 0.25, 10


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

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        below, above = self.quantile, 1 - self.quantile
        width = scale / (2 * math.sqrt(below * above))
        return stats.laplace_asymmetric(math.sqrt(below / above), loc, width)

    def find_mode(self, fit: Rowwise, start: Array, scale: float | None) -> Optimum:
        return minimize_pinball(fit.loaded, self.quantile, start, scale)

    def information(self, fit: Rowwise, optimum: Optimum) -> Expansion:
        """The expected information, in which the scale is apart from the coefficients."""
        loaded, scale = fit.loaded, optimum.scale
        log_density = loaded.weight @ self.logpdf(loaded.residuals(optimum.b) / scale)
        curvature = 4 * self.quantile * (1 - self.quantile) * loaded.gram
        loss = fit.dof * math.log(scale) - log_density
        return Expansion(loss, np.zeros(fit.size + 1), linalg.block_diag(curvature, fit.dof))

    def robust_curvature(self, fit: Rowwise, optimum: Optimum) -> Array:
        """The slope jumps by 2 at zero, so the curvature is twice the density there."""
        gram = density_weighted_gram(fit.loaded, optimum, self.quantile)
        return linalg.block_diag(2 * optimum.scale * gram, fit.dof)

    def known_slope(self, leverage: float) -> float:
        """A row lies below the true quantile with that probability.

        The fit passes through a share ``leverage`` of the rows, which then pull less.
        """
        return 2 * math.sqrt(self.quantile * (1 - self.quantile) * (1 - min(leverage, 1) / 2))

    def caveat(self, n_rows: float, n_parameters: float) -> str | None:
        tail = min(self.quantile, 1 - self.quantile)
        needed = max(_ROWS_BEYOND, 2 * n_parameters)
        if tail >= _CENTRAL or tail * n_rows > needed - 0.5:
            return None
        return (
            f"Only about {tail * n_rows:.2g} of the {n_rows:.0f} rows lie beyond quantile "
            f"{self.quantile:g}, so the fit and its standard errors are unreliable. Use "
            f"{needed / tail:,.0f} rows or more, or a quantile nearer the median."
        )

    def widened(self, dof: float) -> Noise:
        return WidenedLaplace(self, dof) if 0 < dof < math.inf else self

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        """A mean of `dof` exponentials has the distribution of a mean of `2 * dof` squares."""
        return inverse_chi_draws(random, 2 * dof, size) ** 2


@dataclass(frozen=True)
class WidenedLaplace(Widened):
    """Laplace noise whose scale is inverse-gamma: a Lomax tail on each side of zero."""

    base: Laplace
    point = 0.0

    @property
    def mean(self) -> float:
        if self.dof <= 1:
            return self.base.mean and math.copysign(math.inf, self.base.mean)
        return self.base.mean * self.dof / (self.dof - 1)

    @property
    def variance(self) -> float:
        if self.dof <= 2:
            return math.inf
        squared_scale = self.dof**2 / ((self.dof - 1) * (self.dof - 2))
        return squared_scale * (self.base.variance + self.base.mean**2) - self.mean**2

    def _equivalent(self, z: Array) -> Array:
        """The point of the base family that has the same tail."""
        reach = self.dof / self.base._slope(z)
        return reach * np.log1p(z / reach)

    def logpdf(self, z: Array) -> Array:
        return self.base.logpdf(self._equivalent(z) * (1 + 1 / self.dof))

    def cdf(self, z: Array) -> Array:
        return self.base.cdf(self._equivalent(z))

    def sf(self, z: Array) -> Array:
        return self.base.sf(self._equivalent(z))

    def ppf(self, q: Array) -> Array:
        z = self.base.ppf(q)
        reach = self.dof / self.base._slope(z)
        with np.errstate(over="ignore"):
            return reach * np.expm1(z / reach)

    def crps(self, z: Array) -> Array:
        if self.dof < 2:  # the closed form has a pole at 1
            return super().crps(z) if self.dof > 0.5 else np.full(np.shape(z), np.inf)
        dof, below, above = self.dof, self.base.quantile, 1 - self.base.quantile
        mass = np.where(z < 0, below, above)
        passed = mass - self.base._tail(self._equivalent(z) * (1 - 1 / dof))
        at_zero = (below**2 / above + above**2 / below) * dof / (4 * dof - 2)
        return np.abs(z) - 2 * passed / np.abs(self.base._slope(z)) * dof / (dof - 1) + at_zero

"""The noise families that can be skewed: Laplace (quantile regression) and Rayleigh."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from ..common import Array, Random
from ..solvers.quantile import density_weighted_gram, minimize_pinball
from ..solvers.rowwise import Expansion, Optimum, Rowwise
from ..tolerances import SMALLEST
from .noise import Noise, ScipyDistribution, StudentT, Widened, inverse_chi_draws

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
    default_cov_type = "robust"  # It is chosen for its quantile, and not from belief.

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
        """Return the mass beyond `z`, on its side of zero."""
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
        """Return the point of the base family that has the same tail."""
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
        if self.dof < 2:  # The closed form has a pole at 1.
            return super().crps(z) if self.dof > 0.5 else np.full(np.shape(z), np.inf)
        dof, below, above = self.dof, self.base.quantile, 1 - self.base.quantile
        mass = np.where(z < 0, below, above)
        passed = mass - self.base._tail(self._equivalent(z) * (1 - 1 / dof))
        at_zero = (below**2 / above + above**2 / below) * dof / (4 * dof - 2)
        return np.abs(z) - 2 * passed / np.abs(self.base._slope(z)) * dof / (dof - 1) + at_zero


@dataclass(frozen=True)
class Rayleigh(Noise):
    """Rayleigh noise: one-sided, so that the fitted function is a lower envelope.

    Examples
    --------
    >>> from sklearn_probreg.noise import Rayleigh
    >>> round(Rayleigh().mean, 3)
    1.253
    """

    variance = 2 - math.pi / 2
    mean = math.sqrt(math.pi / 2)
    mode = 1.0
    lower = 0.0

    def logpdf(self, z: Array) -> Array:
        inside = np.clip(z, 0, 1 / SMALLEST)
        with np.errstate(divide="ignore"):
            return np.log(inside) - 0.5 * inside * inside

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        inverse = 1 / z
        return z - inverse, 1 + inverse * inverse

    def cdf(self, z: Array) -> Array:
        return -np.expm1(-0.5 * np.maximum(z, 0) ** 2)

    def sf(self, z: Array) -> Array:
        return np.exp(-0.5 * np.maximum(z, 0) ** 2)

    def ppf(self, q: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.sqrt(-2 * np.log1p(-q))

    def crps(self, z: Array) -> Array:
        passed = special.erf(np.maximum(z, 0) / math.sqrt(2))
        return np.abs(z) - 2 * self.mean * passed + math.sqrt(math.pi) / 2

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        return stats.rayleigh(loc, scale)

    def widened(self, dof: float) -> Noise:
        if dof <= 2:  # So few rows cannot show that the noise is one-sided.
            return StudentT(dof) if dof else self
        return WidenedRayleigh(self, dof) if dof < math.inf else self

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        return inverse_chi_draws(random, dof, size)


@dataclass(frozen=True)
class WidenedRayleigh(Widened):
    """Rayleigh noise whose scale and floor are both uncertain.

    Mixing over the scale gives the Burr distribution, `sf = (1 + z**2 / dof)**(-dof / 2)`.
    A new row is the lowest of all with a probability of about `1 / dof`. That share of the
    density, left of `_knee`, becomes a Lomax tail, so that no row is impossible.
    """

    @property
    def _share(self) -> float:
        return 1 / (self.dof + 2)

    @property
    def _knee(self) -> float:
        return float(self._burr_ppf(np.array(self._share)))

    @property
    def _decay(self) -> float:
        """The tail's length, which keeps the density continuous."""
        return self._share / math.exp(self._burr_logpdf(np.array(self._knee)))

    @property
    def _depth(self) -> float:
        """The tail's mean distance from the knee."""
        return self._decay * self.dof / (self.dof - 1)

    @property
    def mode(self) -> float:
        return math.sqrt(self.dof / (self.dof + 1))

    @property
    def mean(self) -> float:
        return self._share * (self._knee - self._depth) + self._burr_moment(1)

    @property
    def variance(self) -> float:
        tail = (self._knee - self._depth) ** 2 + self._depth**2 * self.dof / (self.dof - 2)
        return self._share * tail + self._burr_moment(2) - self.mean**2

    def logpdf(self, z: Array) -> Array:
        body = self._burr_logpdf(np.clip(z, self._knee, 1 / SMALLEST))
        return body + self._log_fall(z) * (1 + 1 / self.dof)

    def cdf(self, z: Array) -> Array:
        body = -np.expm1(self._burr_logsf(np.maximum(z, self._knee)))
        return body * np.exp(self._log_fall(z))

    def sf(self, z: Array) -> Array:
        return np.where(z < self._knee, 1 - self.cdf(z), np.exp(self._burr_logsf(z)))

    def ppf(self, q: Array) -> Array:
        with np.errstate(divide="ignore"):
            depth = self.dof * np.expm1(np.log(self._share / q) / self.dof)
            tail = self._knee - self._decay * depth
            return np.where(q < self._share, tail, self._burr_ppf(q))

    def _log_fall(self, z: Array) -> Array:
        """Return the change in the log cdf from the knee down to `z`."""
        return -self.dof * np.log1p(np.maximum(self._knee - z, 0) / (self._decay * self.dof))

    def _burr_logsf(self, z: Array) -> Array:
        return -self.dof / 2 * np.log1p(z * z / self.dof)

    def _burr_logpdf(self, z: Array) -> Array:
        return np.log(z) + self._burr_logsf(z) * (1 + 2 / self.dof)

    def _burr_ppf(self, q: Array) -> Array:
        return np.sqrt(self.dof * np.expm1(-2 / self.dof * np.log1p(-q)))

    def _burr_moment(self, order: int) -> float:
        """Return the part of a moment that lies right of the knee."""
        a, b = 1 + order / 2, (self.dof - order) / 2
        whole = self.dof**a / 2 * special.beta(a, b)
        return whole * special.betaincc(a, b, self._knee**2 / (self.dof + self._knee**2))

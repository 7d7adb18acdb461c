"""Rayleigh noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ...common import Array, Random
from ...tolerances import SMALLEST
from .base import Noise, ScipyDistribution, Widened, inverse_chi_draws
from .student import StudentT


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
        if dof <= 2:  # too few to show that the noise is one-sided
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
            tail = self._knee - self._decay * self.dof * np.expm1(
                np.log(self._share / q) / self.dof
            )
            return np.where(q < self._share, tail, self._burr_ppf(q))

    def _log_fall(self, z: Array) -> Array:
        """Of the cdf, from the knee down to `z`."""
        return -self.dof * np.log1p(np.maximum(self._knee - z, 0) / (self._decay * self.dof))

    def _burr_logsf(self, z: Array) -> Array:
        return -self.dof / 2 * np.log1p(z * z / self.dof)

    def _burr_logpdf(self, z: Array) -> Array:
        return np.log(z) + self._burr_logsf(z) * (1 + 2 / self.dof)

    def _burr_ppf(self, q: Array) -> Array:
        return np.sqrt(self.dof * np.expm1(-2 / self.dof * np.log1p(-q)))

    def _burr_moment(self, order: int) -> float:
        """The part of it that lies right of the knee."""
        a, b = 1 + order / 2, (self.dof - order) / 2
        whole = self.dof**a / 2 * special.beta(a, b)
        return whole * special.betaincc(a, b, self._knee**2 / (self.dof + self._knee**2))

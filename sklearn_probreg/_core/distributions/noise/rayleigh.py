"""Rayleigh noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ...common import Array
from ...tolerances import SMALLEST
from .base import Noise, ScipyDistribution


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

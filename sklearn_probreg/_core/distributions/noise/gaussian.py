"""Gaussian noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ...common import LOG_2PI, Array, Random
from .base import Noise, ScipyDistribution, inverse_chi_draws
from .student import StudentT


@dataclass(frozen=True)
class Gaussian(Noise):
    """Gaussian noise: least squares.

    Examples
    --------
    >>> from sklearn_probreg.noise import Gaussian
    >>> print(Gaussian().ppf(0.975).round(2))
    1.96
    """

    variance = 1.0
    has_closed_form = True

    def logpdf(self, z: Array) -> Array:
        return -0.5 * (z * z + LOG_2PI)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return z, np.ones_like(z)

    def cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def sf(self, z: Array) -> Array:
        return special.ndtr(-z)

    def ppf(self, q: Array) -> Array:
        return special.ndtri(q)

    def crps(self, z: Array) -> Array:
        density = np.exp(self.logpdf(z))
        return z * special.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        return random.standard_normal(size)

    def widened(self, dof: float) -> Noise:
        return gaussian_or_t(dof)

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        return inverse_chi_draws(random, dof, size)

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        return stats.norm(loc, scale)


def gaussian_or_t(df: float) -> Noise:
    """The predictive family of Gaussian noise whose variance has `df` behind it."""
    return StudentT(df) if 0 < df < math.inf else Gaussian()

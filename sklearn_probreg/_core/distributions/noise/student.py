"""Student-t noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ...common import Array, Random
from ...tolerances import SMALLEST
from .base import Noise, ScipyDistribution


@dataclass(frozen=True)
class StudentT(Noise):
    """Student-t noise: robust to outliers.

    Parameters
    ----------
    df : float, default=4
        Degrees of freedom. A fit needs more than 2, so that the variance exists.

    Examples
    --------
    >>> from sklearn_probreg.noise import StudentT
    >>> StudentT(df=3).variance
    3.0
    """

    df: float = 4

    def __post_init__(self) -> None:
        if not 0 < self.df < math.inf:
            raise ValueError(f"df must be positive and finite, not {self.df!r}.")

    @property
    def variance(self) -> float:
        return self.df / (self.df - 2) if self.df > 2 else math.inf

    def logpdf(self, z: Array) -> Array:
        df = self.df
        constant = 0.5 * math.log(df) + special.betaln(0.5, df / 2)
        return np.log1p(z * z / df) * (-(df + 1) / 2) - constant

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        inverse = 1 / (self.df + z * z)
        weight = (self.df + 1) * inverse
        return weight * z, weight * (2 * self.df * inverse - 1)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self.df, z)

    def sf(self, z: Array) -> Array:
        return special.stdtr(self.df, -z)

    def ppf(self, q: Array) -> Array:
        ends = np.where(q == 0, -np.inf, np.inf)
        return np.where((q == 0) | (q == 1), ends, special.stdtrit(self.df, q))

    def crps(self, z: Array) -> Array:
        df = self.df
        if df <= 1:
            return super().crps(z) if df > 0.5 else np.full(np.shape(z), np.inf)
        betas = special.betaln(0.5, df - 0.5) - 2 * special.betaln(0.5, df / 2)
        near = np.clip(z, -1 / SMALLEST, 1 / SMALLEST)
        tails = np.exp(self.logpdf(near)) * (df + near * near) - math.sqrt(df) * math.exp(betas)
        return z * (2 * self.cdf(z) - 1) + 2 * tails / (df - 1)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        return random.standard_t(self.df, size)

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        return stats.t(self.df, loc, scale)

"""Student-t noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
from scipy import optimize, special, stats

from ...common import Array, Random
from ...tolerances import ROUGH, SMALLEST
from .base import Noise, ScipyDistribution, inverse_chi_draws

# A learned df keeps the variance finite, and stops where the noise is as good as Gaussian.
_LEAST_DF, _MOST_DF = 2.1, 1000.0


@dataclass(frozen=True)
class StudentT(Noise):
    """Student-t noise: robust to outliers.

    Parameters
    ----------
    df : float or "auto", default=4
        Degrees of freedom. A fit needs more than 2, so that the variance exists. With
        "auto", the fit learns them by maximum likelihood, between 2.1 and 1000, and the
        estimator's ``noise_`` holds the result. Several targets share one value. With under
        three rows per coefficient, or mostly tied rows, it stays at 4.

    Examples
    --------
    >>> from sklearn_probreg.noise import StudentT
    >>> StudentT(df=3).variance
    3.0
    """

    df: float | Literal["auto"] = 4

    def __post_init__(self) -> None:
        is_number = isinstance(self.df, Real) and 0 < float(self.df) < math.inf
        if not (is_number or self.df == "auto"):
            raise ValueError(f"df must be 'auto', or positive and finite, not {self.df!r}.")

    @property
    def _df(self) -> float:
        if self.df == "auto":
            raise ValueError(
                "StudentT(df='auto') is no distribution until a fit has learned df. Use the "
                "fitted estimator's noise_, or give df a number."
            )
        return self.df

    @property
    def variance(self) -> float:
        return self._df / (self._df - 2) if self._df > 2 else math.inf

    def logpdf(self, z: Array) -> Array:
        df = self._df
        constant = 0.5 * math.log(df) + special.betaln(0.5, df / 2)
        return np.log1p(z * z / df) * (-(df + 1) / 2) - constant

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        df = self._df
        weight = (df + 1) / (df + z * z)
        return weight * z, weight * (2 * df / (df + 1) * weight - 1)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self._df, z)

    def sf(self, z: Array) -> Array:
        return special.stdtr(self._df, -z)

    def ppf(self, q: Array) -> Array:
        if np.ndim(q) == 0 and 0 < float(q) < 1:  # as in every interval
            return special.stdtrit(self._df, q)
        ends = np.where(q == 0, -np.inf, np.inf)
        return np.where((q == 0) | (q == 1), ends, special.stdtrit(self._df, q))

    def crps(self, z: Array) -> Array:
        df = self._df
        if df <= 1:
            return super().crps(z) if df > 0.5 else np.full(np.shape(z), np.inf)
        betas = special.betaln(0.5, df - 0.5) - 2 * special.betaln(0.5, df / 2)
        near = np.clip(z, -1 / SMALLEST, 1 / SMALLEST)
        tails = np.exp(self.logpdf(near)) * (df + near * near) - math.sqrt(df) * math.exp(betas)
        return z * (2 * self.cdf(z) - 1) + 2 * tails / (df - 1)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        return random.standard_t(self._df, size)

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        return stats.t(self._df, loc, scale)

    @property
    def initial(self) -> Noise:
        return StudentT() if self.df == "auto" else self

    def choose(self, cost: Callable[[Noise], float], leverage: float = 0.0) -> Noise:
        """The profile likelihood is searched in ``1 / df``, where it is about a parabola.

        A fit passes near as many rows as it has coefficients, which mimics heavy tails. So
        the least ``df`` rises with those, to 4 at three rows per coefficient.
        """
        if self.df != "auto":
            return self
        best = optimize.minimize_scalar(
            lambda inverse: cost(StudentT(1 / inverse)),
            bounds=(1 / _MOST_DF, 1 / max(_LEAST_DF, 2 + 6 * leverage)),
            options={"xatol": ROUGH},
        )
        return StudentT(float(1 / best.x))

    def widened(self, dof: float) -> Noise:
        """The Student-t that has the variance of the mixture over scales."""
        if not 0 < dof < math.inf:
            return self
        return StudentT(self._df * dof / (self._df + dof - 2) if dof > 2 else dof)

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        return inverse_chi_draws(random, dof, size)

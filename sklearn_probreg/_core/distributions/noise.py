"""Noise families. Each describes its standard member, of location 0 and scale 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from ..common import LOG_2PI, Array, Random
from .quadrature import crps_from_quantiles


class Noise(ABC):
    """Base class of the noise families.

    A family describes its standard member, of location 0 and scale 1. The loss that
    the estimators minimise is ``-logpdf(residual / scale)``. To add a smooth family,
    define ``variance``, ``logpdf``, ``derivatives``, ``cdf`` and ``ppf``; every other
    method has a default that follows from these.

    Attributes
    ----------
    variance : float
        Variance of the standard member.
    mean, mode : float, default=0.0
        Mean and mode of the standard member.
    lower : float, default=-inf
        Lower end of its support.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import expit, logit
    >>> from sklearn_probreg import MLERegressor
    >>> from sklearn_probreg.noise import Noise
    >>> class Logistic(Noise):
    ...     variance = np.pi**2 / 3
    ...     def logpdf(self, z): return -z - 2 * np.logaddexp(0, -z)
    ...     def derivatives(self, z): return np.tanh(z / 2), 2 * expit(z) * expit(-z)
    ...     def cdf(self, z): return expit(z)
    ...     def ppf(self, q): return logit(q)
    >>> model = MLERegressor(noise=Logistic()).fit([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> model.coef_.round(1)
    array([0.8])
    """

    @property
    @abstractmethod
    def variance(self) -> float:
        """Variance of the standard member."""

    @property
    def mean(self) -> float:
        """Mean of the standard member."""
        return 0.0

    @property
    def mode(self) -> float:
        """Mode of the standard member."""
        return 0.0

    @property
    def lower(self) -> float:
        """Lower end of the support."""
        return -math.inf

    @property
    def point(self) -> float:
        """The point of the standard member that ``predict`` returns: its mean."""
        return self.mean

    @abstractmethod
    def logpdf(self, z: Array) -> Array:
        """Log density."""

    @abstractmethod
    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """First and second derivatives of the loss, ``-logpdf``."""

    @abstractmethod
    def cdf(self, z: Array) -> Array:
        """Cumulative distribution function."""

    @abstractmethod
    def ppf(self, q: Array) -> Array:
        """Quantile function."""

    def sf(self, z: Array) -> Array:
        """Survival function."""
        return 1 - self.cdf(z)

    def crps(self, z: Array) -> Array:
        """Continuous ranked probability score of an observation at ``z``."""
        return crps_from_quantiles(self.ppf, self.cdf(z), z)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        """Independent draws."""
        return self.ppf(random.uniform(size=size))

    def widened(self, dof: float) -> "Noise":
        """The predictive family, if the scale was learned from `dof` degrees of freedom."""
        return self

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        """Draws of the true scale over the learned one, which turn it into `widened`."""
        return np.ones(size)

    def to_scipy(self, loc: Array, scale: Array) -> Any:
        """The frozen SciPy distribution at this location and scale."""
        methods = {
            "_logpdf": lambda _, z: self.logpdf(z),
            "_pdf": lambda _, z: np.exp(self.logpdf(z)),
            "_cdf": lambda _, z: self.cdf(z),
            "_ppf": lambda _, q: self.ppf(q),
        }
        family = type(type(self).__name__, (stats.rv_continuous,), methods)
        return family(a=self.lower)(loc, scale)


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
        return np.ones(size) if dof == math.inf else np.sqrt(dof / random.chisquare(dof, size))

    def to_scipy(self, loc: Array, scale: Array) -> Any:
        return stats.norm(loc, scale)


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
        near = np.clip(z, -1e150, 1e150)
        tails = np.exp(self.logpdf(near)) * (df + near * near) - math.sqrt(df) * math.exp(betas)
        return z * (2 * self.cdf(z) - 1) + 2 * tails / (df - 1)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        return random.standard_t(self.df, size)

    def to_scipy(self, loc: Array, scale: Array) -> Any:
        return stats.t(self.df, loc, scale)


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

    def to_scipy(self, loc: Array, scale: Array) -> Any:
        below, above = self.quantile, 1 - self.quantile
        width = scale / (2 * math.sqrt(below * above))
        return stats.laplace_asymmetric(math.sqrt(below / above), loc, width)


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
        inside = np.clip(z, 0, 1e150)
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

    def to_scipy(self, loc: Array, scale: Array) -> Any:
        return stats.rayleigh(loc, scale)


def gaussian_or_t(df: float) -> Noise:
    """The predictive family of Gaussian noise whose variance has `df` behind it."""
    return StudentT(df) if 0 < df < math.inf else Gaussian()

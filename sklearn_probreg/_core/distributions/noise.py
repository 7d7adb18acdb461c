"""The base class of noise families, with the Gaussian and the Student-t.

A family describes its standard member, which has location 0 and scale 1.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy import optimize, special, stats

from ..common import LOG_2PI, Array, Random
from ..solvers.newton import expand, minimize_smooth
from ..solvers.rowwise import Expansion, Optimum, Rowwise
from ..tolerances import ROUGH, SMALLEST
from .quadrature import crps_from_quantiles

type ScipyDistribution = Any  # SciPy does not export the type of a frozen one.

# A learned df keeps the variance finite, and stops where the noise is as good as Gaussian.
_LEAST_DF, MOST_DF = 2.1, 1000.0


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

    has_closed_form = False  # Whether least squares fits it, from the statistic alone.
    is_smooth = True  # Whether the loss is differentiable at the optimum.
    default_cov_type = "model"  # What cov_type="auto" stands for.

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

    def to_scipy(self, loc: Array, scale: Array) -> ScipyDistribution:
        """The frozen SciPy distribution at this location and scale."""
        methods = {
            "_logpdf": lambda _, z: self.logpdf(z),
            "_pdf": lambda _, z: np.exp(self.logpdf(z)),
            "_cdf": lambda _, z: self.cdf(z),
            "_ppf": lambda _, q: self.ppf(q),
        }
        family = type(type(self).__name__, (stats.rv_continuous,), methods)
        return family(a=self.lower)(loc, scale)

    # The estimators call the methods below. Their defaults suit any smooth family.

    @property
    def initial(self) -> Noise:
        """This family, with a first guess for any parameter that is to be learned."""
        return self

    def choose(self, cost: Callable[[Noise], float], leverage: float = 0.0) -> Noise:
        """This family, with any parameter that is to be learned set to minimise ``cost``.

        ``leverage`` is the number of fitted coefficients per row.
        """
        return self

    def find_mode(self, fit: Rowwise, start: Array, scale: float | None) -> Optimum:
        """Solve a linear fit under this noise, with the scale learned too if it is None."""
        return minimize_smooth(fit, self, start, scale)

    def information(self, fit: Rowwise, optimum: Optimum) -> Expansion:
        """The loss and its curvature at the mode: by default, the observed information."""
        return optimum.expansion or expand(fit, self, optimum.b, optimum.scale)

    def robust_curvature(self, fit: Rowwise, optimum: Optimum) -> Array:
        """The same curvature, estimated without trusting the family: a sandwich's bread."""
        return self.information(fit, optimum).hessian

    def known_slope(self, leverage: float) -> float | None:
        """The root mean square of the loss's slope, if it is the same whatever the true noise.

        ``leverage`` is the rows' mean. Otherwise a sandwich takes each slope from its residual.
        """
        return None

    def caveat(self, n_rows: float, n_parameters: float) -> str | None:
        """Why standard errors from so few rows cannot be trusted, if that is so."""
        return None

    def widened(self, dof: float) -> Noise:
        """The predictive family, if the scale was learned from ``dof`` degrees of freedom."""
        return self

    def scale_draws(self, random: Random, dof: float, size: tuple[int, ...]) -> Array:
        """Draws of the true scale over the learned one, which turn it into ``widened``."""
        return np.ones(size)


@dataclass(frozen=True)
class Widened(Noise):
    """A family mixed over its uncertain scale. It describes predictions, and is not fitted."""

    base: Noise
    dof: float

    def __reduce__(self) -> tuple[Callable[[float], Noise], tuple[float]]:
        return self.base.widened, (self.dof,)  # Which names no private class.

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        raise ValueError(f"{self} describes a prediction. To fit, use noise={self.base}.")


def inverse_chi_draws(random: Random, dof: float, size: tuple[int, ...]) -> Array:
    """Return the true scale over one that was learned from a sum of `dof` squares."""
    return np.ones(size) if dof == math.inf else np.sqrt(dof / random.chisquare(dof, size))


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
    """Return the predictive family of Gaussian noise whose variance has `df` behind it."""
    return StudentT(df) if 0 < df < math.inf else Gaussian()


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
        if np.ndim(q) == 0 and 0 < float(q) < 1:  # This is the fast path of every interval.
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
            bounds=(1 / MOST_DF, 1 / max(_LEAST_DF, 2 + 6 * leverage)),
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

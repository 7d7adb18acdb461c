"""What a noise family defines, and what follows from that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ...common import Array, Random
from ...solvers.expansion import expand
from ...solvers.newton import minimize_smooth
from ...solvers.rowwise import Expansion, Optimum, Rowwise
from ..quadrature import crps_from_quantiles

type ScipyDistribution = Any  # SciPy does not export the type of a frozen one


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

    has_closed_form = False  # whether least squares fits it, from the statistic alone
    is_smooth = True  # whether the optimum is a bowl, and not a corner
    default_cov_type = "model"  # what cov_type="auto" stands for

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

    # What the estimators ask of a family. The defaults suit any smooth one.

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
        return self.base.widened, (self.dof,)  # which names no private class

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        raise ValueError(f"{self} describes a prediction. To fit, use noise={self.base}.")


def inverse_chi_draws(random: Random, dof: float, size: tuple[int, ...]) -> Array:
    """The true scale over one that was learned from a sum of `dof` squares."""
    return np.ones(size) if dof == math.inf else np.sqrt(dof / random.chisquare(dof, size))

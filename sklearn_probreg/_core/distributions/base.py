"""The base class of predictive distributions, and an adapter for other libraries' ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ..common import Array, Random, Seed, as_random, require_room
from ..numbers import as_numbers
from ..rows.blocks import BLOCK_CELLS
from .quadrature import crps_from_quantiles

type _Axis = int | slice | list[int] | Array | EllipsisType | None
type Index = _Axis | tuple[_Axis, ...]
type Size = int | tuple[int, ...] | None

GAUSSIAN_IQR = 2 * float(ndtri(0.75))


class Distribution(ABC):
    """Base class of what ``predict_dist`` returns: one distribution per row and target.

    Methods have the names of SciPy's frozen distributions and broadcast as they do.
    To add a distribution, define ``shape``, indexing, ``logpdf``, ``cdf``, ``ppf``,
    ``mean`` and ``std``; every other method has a default that follows from these.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import Distribution
    >>> class Exponential(Distribution):
    ...     def __init__(self, means): self.means = np.asarray(means)
    ...     shape = property(lambda self: self.means.shape)
    ...     def __getitem__(self, rows): return Exponential(self.means[rows])
    ...     def logpdf(self, y): return -y / self.means - np.log(self.means)
    ...     def cdf(self, y): return -np.expm1(-y / self.means)
    ...     def ppf(self, q): return -self.means * np.log1p(-q)
    ...     def mean(self): return self.means
    ...     def std(self): return self.means
    >>> Exponential([1.0, 4.0]).crps(0.0).round(3)
    array([0.5, 2. ])
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """``(n_samples,)``, or ``(n_samples, n_targets)``."""

    @abstractmethod
    def __getitem__(self, rows: Index) -> Self: ...

    @abstractmethod
    def logpdf(self, y: ArrayLike) -> Array:
        """Log density at ``y``."""

    @abstractmethod
    def cdf(self, y: ArrayLike) -> Array:
        """Probability of ``y`` or less."""

    @abstractmethod
    def ppf(self, q: ArrayLike) -> Array:
        """Quantile at level ``q``."""

    @abstractmethod
    def mean(self) -> Array:
        """Mean."""

    @abstractmethod
    def std(self) -> Array:
        """Standard deviation."""

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("The distribution of a single value has no len().")
        return self.shape[0]

    def var(self) -> Array:
        """Variance."""
        return self.std() ** 2

    def median(self) -> Array:
        """Median."""
        return self.ppf(0.5)

    def pdf(self, y: ArrayLike) -> Array:
        """Density at ``y``."""
        return np.exp(self.logpdf(y))

    def sf(self, y: ArrayLike) -> Array:
        """Probability of more than ``y``."""
        return 1 - self.cdf(y)

    def quantiles(self, levels: ArrayLike) -> Array:
        """The quantiles at several levels, of shape ``(n_samples, n_levels)``."""
        return np.stack([self.ppf(q) for q in np.atleast_1d(levels)], axis=-1)

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Array, Array]:
        """Lower and upper ends of the central interval with this probability."""
        tail = (1 - as_levels(confidence, "The coverage")) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def crps(self, y: ArrayLike) -> Array:
        """Continuous ranked probability score of ``y``, in its units. Low is good."""
        y = self._observations(y)
        return crps_from_quantiles(self.ppf, self.cdf(y), y)

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        """Independent draws: the Gibbs predictor.

        ``size`` is the shape of the result, as in SciPy: one draw per row by default,
        and ``(k, n_samples)`` for ``k`` of them.
        """
        shape = self.shape if size is None else tuple(np.atleast_1d(size).tolist())
        ending = shape[len(shape) - len(self.shape) :]
        if math.prod(self.shape) > 1 and ending != self.shape:
            raise ValueError(
                f"size is the shape of the result, so it must end in {self.shape}: "
                f"for k draws per row, pass size=(k, {str(self.shape)[1:]}."
            )
        require_room(math.prod(shape), f"Draws of shape {shape}", "Ask for fewer at a time.")
        return self._draw(as_random(random_state), shape)

    def expect(
        self, func: Callable[[Array], ArrayLike], n_draws: int = 1000, random_state: Seed = None
    ) -> tuple[Array, Array]:
        """Monte Carlo estimate of each row's ``E[func(y)]``, and its standard error.

        ``func`` gets arrays of shape ``(k, n_samples)``, which hold ``k`` draws per row.
        """
        if n_draws < 2:
            raise ValueError(f"n_draws must be at least 2, not {n_draws!r}.")
        random = as_random(random_state)
        step = max(BLOCK_CELLS // max(math.prod(self.shape), 1), 1)
        origin = sums = squares = np.zeros(())
        for start in range(0, n_draws, step):
            draws = self.rvs((min(step, n_draws - start), *self.shape), random)
            values = np.asarray(func(draws), dtype=np.float64)
            if start == 0:
                origin = values[0]  # Sums about one of the values lose no digits.
            sums = sums + (values - origin).sum(axis=0)
            squares = squares + ((values - origin) ** 2).sum(axis=0)
        variance = np.abs(squares - sums**2 / n_draws) / (n_draws - 1)
        return origin + sums / n_draws, np.sqrt(variance / n_draws)

    def _draw(self, random: Random, shape: tuple[int, ...]) -> Array:
        return self.ppf(random.uniform(size=shape))

    def _interquartile_range(self) -> Array:
        lower, upper = self.interval(0.5)
        return upper - lower

    def _at_score(self, score: Array, n_rows: float) -> Array:
        """Return the quantile at a normal score, with no more tail than `n_rows` rows can show.

        Past a level of `1 / (2 n_rows)` it goes on as a Gaussian of the same quartiles.
        """
        last = -ndtri(min(0.5 / n_rows, 0.25))
        inner = score.clip(-last, last)
        spread = np.nan_to_num(self._interquartile_range(), posinf=0) / GAUSSIAN_IQR
        return self.ppf(ndtr(inner)) + (score - inner) * spread

    def _affine(self, image: Callable[[Array], Array], slope: Array) -> Distribution | None:
        """The distribution of `image(y)` for a line of this slope, if it has a closed form."""
        return None

    def _observations(self, y: ArrayLike) -> Array:
        """Return `y` as numbers. One value per row pairs with the rows, as a column or not."""
        values = as_numbers(y, "y").astype(np.float64, copy=False)
        if np.isnan(values).any():
            raise ValueError("y contains NaN.")
        n = values.size
        if n > 1 and {values.shape, self.shape} == {(n,), (n, 1)}:
            return values.reshape(self.shape)
        return values


def as_levels(q: ArrayLike, name: str = "A quantile's level") -> Array:
    levels = np.asarray(q, dtype=np.float64)
    inside = ((levels >= 0) & (levels <= 1)).all() if levels.ndim else 0 <= float(levels) <= 1
    if not inside:
        raise ValueError(f"{name} must be between 0 and 1, not {q!r}.")
    return levels


@dataclass(frozen=True, eq=False)
class ExternalDistribution(Distribution):
    """Another library's distribution. It needs `ppf`, and otherwise only the methods in use."""

    inner: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.ppf(0.5).shape

    def __getitem__(self, rows: Index) -> Self:
        return type(self)(self.inner[rows])

    def logpdf(self, y: ArrayLike) -> Array:
        return np.asarray(self.inner.logpdf(self._observations(y)))

    def cdf(self, y: ArrayLike) -> Array:
        return np.asarray(self.inner.cdf(self._observations(y)))

    def sf(self, y: ArrayLike) -> Array:
        return np.asarray(getattr(self.inner, "sf", super().sf)(self._observations(y)))

    def ppf(self, q: ArrayLike) -> Array:
        return np.asarray(self.inner.ppf(q))

    def mean(self) -> Array:
        return np.asarray(self.inner.mean())

    def std(self) -> Array:
        return np.asarray(self.inner.std())

    def crps(self, y: ArrayLike) -> Array:
        return np.asarray(getattr(self.inner, "crps", super().crps)(self._observations(y)))

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        draw = getattr(self.inner, "rvs", super().rvs)
        return np.asarray(draw(size=size, random_state=random_state))


def as_distribution(dist: object) -> Distribution:
    return dist if isinstance(dist, Distribution) else ExternalDistribution(dist)

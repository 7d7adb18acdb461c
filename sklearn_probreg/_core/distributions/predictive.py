"""Location-scale distributions: one shape, which each row shifts and stretches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Random, read_only
from ..tolerances import NEGLIGIBLE
from .base import Distribution, Index, as_levels
from .noise import Gaussian, Noise


class Standard(Protocol):
    """The member of a family with location 0 and scale 1."""

    @property
    def mean(self) -> float | Array: ...

    @property
    def variance(self) -> float | Array: ...

    def logpdf(self, z: Array) -> Array: ...

    def cdf(self, z: Array) -> Array: ...

    def sf(self, z: Array) -> Array: ...

    def ppf(self, q: Array) -> Array: ...

    def crps(self, z: Array) -> Array: ...

    def draw(self, random: Random, size: tuple[int, ...]) -> Array: ...


@dataclass(frozen=True, eq=False)
class LocationScale[Family: Standard](Distribution):
    """`loc + scale * noise`. A scale of 0 is a point mass, and `inf` knows nothing."""

    loc: Array
    scale: Array
    noise: Family

    def __post_init__(self) -> None:
        loc = np.array(self.loc, dtype=np.float64)
        scale = np.empty_like(loc)
        scale[...] = self.scale
        if not (np.isfinite(loc).all() and scale.min(initial=0) >= 0):
            raise ValueError("loc must be finite, and scale must be 0 or more.")
        vars(self).update(loc=read_only(loc), scale=read_only(scale))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.loc.shape

    def mean(self) -> Array:
        return self._at(self.noise.mean)

    def std(self) -> Array:
        return self.scale * np.where(self.scale, np.sqrt(self.noise.variance), 0)

    def logpdf(self, y: ArrayLike) -> Array:
        y = self._observations(y)
        z = self._standardize(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            density = self.noise.logpdf(z) - np.log(self.scale)
        if np.isfinite(z).all():
            return density
        at_point_mass = np.where(y == self.loc, np.inf, -np.inf)
        return np.where(np.isfinite(z), density, at_point_mass)

    def cdf(self, y: ArrayLike) -> Array:
        return self.noise.cdf(self._standardize(self._observations(y)))

    def sf(self, y: ArrayLike) -> Array:
        return self.noise.sf(self._standardize(self._observations(y)))

    def ppf(self, q: ArrayLike) -> Array:
        return self._at(self.noise.ppf(as_levels(q)))

    def crps(self, y: ArrayLike) -> Array:
        y = self._observations(y)
        z = self._standardize(y)
        finite = np.isfinite(z)
        if finite.all():
            return self.scale * self.noise.crps(z)
        with np.errstate(invalid="ignore"):
            spread = self.scale * self.noise.crps(np.where(finite, z, 0))
        return np.where(finite, spread, np.abs(y - self.loc))

    def _draw(self, random: Random, shape: tuple[int, ...]) -> Array:
        return self._at(self.noise.draw(random, shape))

    def _interquartile_range(self) -> Array:
        """Compute it without `loc`, whose size could cost it all its digits."""
        return self.scale * (self.noise.ppf(np.array(0.75)) - self.noise.ppf(np.array(0.25)))

    def _at(self, z: ArrayLike) -> Array:
        """Return `loc + scale * z`, where zero times infinity is zero."""
        z = np.asarray(z)
        if not z.ndim and 0 < abs(float(z)) < np.inf:
            return self.loc + self.scale * z
        with np.errstate(invalid="ignore"):
            values = self.scale * z
        undefined = np.isnan(values)
        values = np.where(undefined, 0.0, values) if undefined.any() else values
        values += self.loc
        return values

    def _standardize(self, y: Array) -> Array:
        gap = y - self.loc
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            z = gap / self.scale
        undefined = np.isnan(z)
        if undefined.any():
            return np.where(undefined, np.where(gap < 0, -np.inf, np.inf), z)
        return z


@dataclass(frozen=True, eq=False)
class Predictive(LocationScale[Noise]):
    """The distribution of ``loc + scale * noise``, with one entry per row.

    It has the methods of a :class:`Distribution`, ``len`` and indexing, and is immutable.

    Parameters
    ----------
    loc : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Location.
    scale : ndarray, broadcast to the shape of ``loc``
        Scale. Zero is a point mass, and ``inf`` says that nothing is known.
    noise : Noise, default=Gaussian()
        The family.

    Examples
    --------
    >>> from sklearn_probreg import Predictive
    >>> dist = Predictive([0.0, 10.0], [1.0, 2.0])
    >>> dist.quantiles([0.025, 0.975]).round(2)
    array([[-1.96,  1.96],
           [ 6.08, 13.92]])
    >>> estimate, error = dist.expect(lambda y: y > 10, 10_000, random_state=0)
    >>> estimate.round(1)
    array([0. , 0.5])
    """

    noise: Noise = Gaussian()  # noqa: RUF009 (it is immutable)

    def __getitem__(self, rows: Index) -> Self:
        return type(self)(self.loc[rows], self.scale[rows], self.noise)

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Array, Array]:
        tail = (1 - as_levels(confidence, "The coverage")[()]) / 2
        # One call costs less than two.
        lower, upper = self.noise.ppf(np.array([tail, 1 - tail]))
        return self._at(lower), self._at(upper)

    def mode(self) -> Array:
        """The most probable value: the Bayes predictor."""
        return self._at(self.noise.mode)

    def to_scipy(self) -> Any:
        """The same distribution, as a frozen one of ``scipy.stats``."""
        return self.noise.to_scipy(self.loc, self.scale)

    def _affine(self, image: Callable[[Array], Array], slope: Array) -> Distribution | None:
        if (slope < 0).any() and not self._is_symmetric():
            return None
        return replace(self, loc=image(self.loc), scale=self.scale * np.abs(slope))

    def _is_symmetric(self) -> bool:
        lower, upper = self.noise.ppf(np.array([[0.01, 0.25], [0.99, 0.75]]))
        return bool((np.abs(lower + upper) <= NEGLIGIBLE * (upper - lower)).all())

"""Distributions of one shape, which each row shifts and stretches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Random, read_only
from .base import Distribution, as_levels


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
        """Without `loc`, whose size could cost it all its digits."""
        return self.scale * (self.noise.ppf(np.array(0.75)) - self.noise.ppf(np.array(0.25)))

    def _affine(self, image: Callable[[Array], Array], slope: Array) -> Distribution | None:
        if (slope < 0).any() and not self._is_symmetric():
            return None
        return replace(self, loc=image(self.loc), scale=self.scale * np.abs(slope))

    def _is_symmetric(self) -> bool:
        return False

    def _at(self, z: ArrayLike) -> Array:
        """`loc + scale * z`, where zero times infinity is zero."""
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
        return (
            np.where(undefined, np.where(gap < 0, -np.inf, np.inf), z) if undefined.any() else z
        )

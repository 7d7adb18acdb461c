"""A distribution from elsewhere, such as a frozen one of SciPy's, with our methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Seed
from .base import Distribution, Index, Size


@dataclass(frozen=True, eq=False)
class Foreign(Distribution):
    """It needs `ppf`, and beyond that only the methods that get called."""

    inner: Any

    @cached_property
    def _median(self) -> Array:
        return self.ppf(0.5)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._median.shape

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
    return dist if isinstance(dist, Distribution) else Foreign(dist)

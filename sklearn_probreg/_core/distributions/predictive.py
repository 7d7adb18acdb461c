"""The location-scale predictive distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Random, read_only
from .base import Distribution, Index, as_levels
from .noise import Gaussian, Noise


@dataclass(frozen=True, eq=False)
class Predictive(Distribution):
    """The distribution of ``loc + scale * noise``, with one entry per row.

    Methods have the names of SciPy's frozen distributions and broadcast as they do.
    The object is immutable, and has ``len`` and indexing.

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

    loc: Array
    scale: Array
    noise: Noise = Gaussian()  # noqa: RUF009 (it is immutable)

    def __post_init__(self) -> None:
        loc = np.array(self.loc, dtype=np.float64)
        scale = np.empty_like(loc)
        scale[...] = self.scale
        if not (np.isfinite(loc).all() and (scale >= 0).all()):
            raise ValueError("loc must be finite, and scale must be 0 or more.")
        vars(self).update(loc=read_only(loc), scale=read_only(scale))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(vars(self).values())

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.loc.shape

    def __getitem__(self, rows: Index) -> "Predictive":
        return Predictive(self.loc[rows], self.scale[rows], self.noise)

    def _at(self, z: ArrayLike) -> Array:
        """`loc + scale * z`, where zero times infinity is zero."""
        z = np.asarray(z)
        if not z.ndim and 0 < abs(float(z)) < np.inf:
            return self.loc + self.scale * z
        return self.loc + np.where(z == 0, 0, self.scale) * np.where(self.scale, z, 0)

    def _standardize(self, y: Array) -> Array:
        gap = y - self.loc
        with np.errstate(divide="ignore", invalid="ignore"):
            z = gap / self.scale
        return np.where(np.isnan(z), np.where(gap < 0, -np.inf, np.inf), z)

    def mean(self) -> Array:
        return self._at(self.noise.mean)

    def std(self) -> Array:
        return self.scale * np.where(self.scale, np.sqrt(self.noise.variance), 0)

    def mode(self) -> Array:
        """The most probable value: the Bayes predictor."""
        return self._at(self.noise.mode)

    def logpdf(self, y: ArrayLike) -> Array:
        y = self._observations(y)
        z = self._standardize(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            density = self.noise.logpdf(z) - np.log(self.scale)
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
        spread = self.scale * self.noise.crps(np.where(np.isfinite(z), z, 0))
        return np.where(np.isfinite(z), spread, np.abs(y - self.loc))

    def _draw(self, random: Random, shape: tuple[int, ...]) -> Array:
        return self._at(self.noise.draw(random, shape))

    def to_scipy(self) -> Any:
        """The same distribution, as a frozen one of ``scipy.stats``."""
        return self.noise.to_scipy(self.loc, self.scale)

"""The predictive distribution: one location-scale distribution a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Seed, as_random, read_only
from ..numbers import as_numbers
from .noise import Gaussian, Noise

_DRAWS_AT_ONCE = 2**20


def as_observations(y: ArrayLike) -> Array:
    values = as_numbers(y, "y").astype(np.float64, copy=False)
    if np.isnan(values).any():
        raise ValueError("y contains NaN.")
    return values


def _probabilities(q: ArrayLike, name: str) -> Array:
    levels = np.asarray(q, dtype=np.float64)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"{name} must be between 0 and 1, not {q!r}.")
    return levels


@dataclass(frozen=True, eq=False)
class Predictive:
    """The distribution of ``loc + scale * noise``, with one entry a row.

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

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __len__(self) -> int:
        return len(self.loc)

    def __getitem__(self, rows: Any) -> "Predictive":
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
        """Mean."""
        return self._at(self.noise.mean)

    def std(self) -> Array:
        """Standard deviation."""
        return self.scale * np.where(self.scale, np.sqrt(self.noise.variance), 0)

    def var(self) -> Array:
        """Variance."""
        return self.std() ** 2

    def median(self) -> Array:
        """Median."""
        return self.ppf(0.5)

    def mode(self) -> Array:
        """The most probable value: the Bayes predictor."""
        return self._at(self.noise.mode)

    def logpdf(self, y: ArrayLike) -> Array:
        """Log density at ``y``."""
        y = as_observations(y)
        z = self._standardize(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            density = self.noise.logpdf(z) - np.log(self.scale)
        at_point_mass = np.where(y == self.loc, np.inf, -np.inf)
        return np.where(np.isfinite(z), density, at_point_mass)

    def pdf(self, y: ArrayLike) -> Array:
        """Density at ``y``."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: ArrayLike) -> Array:
        """Probability of ``y`` or less."""
        return self.noise.cdf(self._standardize(as_observations(y)))

    def sf(self, y: ArrayLike) -> Array:
        """Probability of more than ``y``."""
        return self.noise.sf(self._standardize(as_observations(y)))

    def ppf(self, q: ArrayLike) -> Array:
        """Quantile at level ``q``."""
        return self._quantile(_probabilities(q, "A quantile's level"))

    def _quantile(self, q: Array) -> Array:
        return self._at(self.noise.ppf(q))

    def quantiles(self, levels: ArrayLike) -> Array:
        """The quantiles at several levels, of shape ``(n_samples, n_levels)``."""
        return np.stack([self.ppf(q) for q in np.atleast_1d(levels)], axis=-1)

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Array, Array]:
        """Lower and upper ends of the central interval with this probability."""
        tail = (1 - _probabilities(confidence, "The coverage")) / 2
        return self._quantile(tail), self._quantile(1 - tail)

    def crps(self, y: ArrayLike) -> Array:
        """Continuous ranked probability score of ``y``, in its units. Low is good."""
        y = as_observations(y)
        z = self._standardize(y)
        spread = self.scale * self.noise.crps(np.where(np.isfinite(z), z, 0))
        return np.where(np.isfinite(z), spread, np.abs(y - self.loc))

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: Seed = None
    ) -> Array:
        """Independent draws: the Gibbs predictor.

        ``size`` is the shape of the result, as in SciPy: one draw a row by default,
        and ``(k, n_samples)`` for ``k`` of them.
        """
        shape = self.loc.shape if size is None else tuple(np.atleast_1d(size))
        ending = shape[len(shape) - self.loc.ndim :]
        if self.loc.size > 1 and ending != self.loc.shape:
            raise ValueError(
                f"size is the shape of the result, so it must end in {self.loc.shape}: "
                f"for k draws a row, pass size=(k, {str(self.loc.shape)[1:]}."
            )
        return self._at(self.noise.draw(as_random(random_state), shape))

    def expect(
        self, func: Callable[[Array], ArrayLike], n_draws: int = 1000, random_state: Seed = None
    ) -> tuple[Array, Array]:
        """Monte Carlo estimate of each row's ``E[func(y)]``, and its standard error.

        ``func`` gets arrays of shape ``(k, n_samples)``, with one draw a row.
        """
        if n_draws < 2:
            raise ValueError(f"n_draws must be at least 2, not {n_draws!r}.")
        random = as_random(random_state)
        step = max(_DRAWS_AT_ONCE // max(self.loc.size, 1), 1)
        origin = sums = squares = np.zeros(())
        for start in range(0, n_draws, step):
            draws = self.rvs((min(step, n_draws - start), *self.loc.shape), random)
            values = np.asarray(func(draws), dtype=np.float64)
            origin = origin if start else values[0]
            sums = sums + (values - origin).sum(axis=0)
            squares = squares + ((values - origin) ** 2).sum(axis=0)
        variance = np.abs(squares - sums**2 / n_draws) / (n_draws - 1)
        return origin + sums / n_draws, np.sqrt(variance / n_draws)

    def to_scipy(self) -> Any:
        """The same distribution, as a frozen one of ``scipy.stats``."""
        return self.noise.to_scipy(self.loc, self.scale)

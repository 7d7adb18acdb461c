"""The predictive distribution of a noise family."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..common import Array
from ..tolerances import NEGLIGIBLE
from .base import Index, as_levels
from .location_scale import LocationScale
from .noise import Gaussian, Noise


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
        lower, upper = self.noise.ppf(np.array([tail, 1 - tail]))  # one call costs less
        return self._at(lower), self._at(upper)

    def mode(self) -> Array:
        """The most probable value: the Bayes predictor."""
        return self._at(self.noise.mode)

    def to_scipy(self) -> Any:
        """The same distribution, as a frozen one of ``scipy.stats``."""
        return self.noise.to_scipy(self.loc, self.scale)

    def _is_symmetric(self) -> bool:
        lower, upper = self.noise.ppf(np.array([[0.01, 0.25], [0.99, 0.75]]))
        return bool((np.abs(lower + upper) <= NEGLIGIBLE * (upper - lower)).all())

    def _at_score(self, score: Array) -> Array:
        if not self._is_symmetric():
            return super()._at_score(score)
        return self._at(np.copysign(self.noise.ppf(ndtr(-np.abs(score))), score))

"""A predictive distribution seen through a monotone map of the target."""

from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, Random
from .base import Distribution, Index, as_levels
from .monotone import MonotoneMap, TargetMap, affine_slope
from .noise import Noise
from .predictive import Predictive
from .quadrature import expectation


def transform(base: Distribution, target_map: TargetMap) -> Distribution:
    """The distribution of `target_map.inverse(z)`, for `z` from `base`."""
    typical = _typical(base, target_map)
    slope = affine_slope(target_map, typical)
    if slope is not None and (exact := base._affine(target_map.inverse, slope)) is not None:
        return exact
    kind = TransformedPredictive if type(base) is Predictive else Transformed
    return kind.of(base, MonotoneMap.around(target_map, typical), _targets(base, target_map))


def _typical(base: Distribution, target_map: TargetMap) -> Array:
    medians = np.nan_to_num(base.median(), posinf=0, neginf=0).reshape(-1, target_map.n_targets)
    return np.median(medians, axis=0) if len(medians) else np.zeros(target_map.n_targets)


def _targets(base: Distribution, target_map: TargetMap) -> Array:
    numbers = np.arange(target_map.n_targets) if target_map.n_targets > 1 else 0
    return np.broadcast_to(numbers, base.shape)


@dataclass(frozen=True, eq=False)
class Transformed(Distribution):
    """The distribution of `y = map.inverse(z)`, for `z` from `base`.

    Where the map is flat or has ended, `y` has a point mass. `logpdf` there is the log
    of that mass, as in the likelihood of a censored model.
    """

    base: Distribution
    map: MonotoneMap
    targets: Array  # the number of each entry's target

    @classmethod
    def of(cls, base: Distribution, map: MonotoneMap, targets: Array) -> Self:
        dist = object.__new__(cls)
        vars(dist).update(base=base, map=map, targets=targets)
        return dist

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def __getitem__(self, rows: Index) -> Self:
        return self.of(self.base[rows], self.map, np.asarray(self.targets[rows]))

    def logpdf(self, y: ArrayLike) -> Array:
        first, last, slope = self._preimage(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            density = self.base.logpdf(first) - np.log(slope)
            if not np.isnan(slope).any():
                return density
            # Each difference loses its digits in one tail, where it rounds to zero.
            from_below = self.base.cdf(last) - self.base.cdf(first)
            from_above = self.base.sf(first) - self.base.sf(last)
            mass = np.where(first < self.base.median(), from_below, from_above)
            return np.where(np.isnan(slope), np.log(np.maximum(mass, 0)), density)

    def cdf(self, y: ArrayLike) -> Array:
        first, last, _ = self._preimage(y)
        if self._rising.all():
            return self.base.cdf(last)
        return np.where(self._rising, self.base.cdf(last), self.base.sf(first))

    def sf(self, y: ArrayLike) -> Array:
        first, last, _ = self._preimage(y)
        if self._rising.all():
            return self.base.sf(last)
        return np.where(self._rising, self.base.sf(last), self.base.cdf(first))

    def ppf(self, q: ArrayLike) -> Array:
        q = as_levels(q)
        return self._image(self.base.ppf(np.where(self._rising, q, 1 - q)))

    def mean(self) -> Array:
        median = self.median()
        offset = expectation(lambda s: self._image(self.base._at_score(s)) - median, self.shape)
        return median + _require_finite(offset, "mean")

    def std(self) -> Array:
        mean = self.mean()
        var = expectation(
            lambda s: (self._image(self.base._at_score(s)) - mean) ** 2, self.shape
        )
        return np.sqrt(_require_finite(var, "standard deviation"))

    def crps(self, y: ArrayLike) -> Array:
        return _require_finite(super().crps(y), "CRPS")

    @property
    def _rising(self) -> Array:
        """One flag if the targets agree, so that rows can share the levels they ask for."""
        rising = self.map.sign > 0
        return rising[0] if (rising == rising[0]).all() else rising[self.targets]

    def _draw(self, random: Random, shape: tuple[int, ...]) -> Array:
        return self._image(self.base.rvs(shape, random))

    def _image(self, z: Array) -> Array:
        return self.map.inverse(np.asarray(z), self.targets)

    def _preimage(self, y: ArrayLike) -> tuple[Array, Array, Array]:
        y = np.asarray(self._observations(y) + np.zeros(self.shape))
        return self.map.preimage(y, self.targets, self.base._interquartile_range())


@Predictive.register
class TransformedPredictive(Transformed):
    """`loc` and `scale` are on the scale that the model was fitted on."""

    base: Predictive

    def __init__(self, loc: Array, scale: Array, noise: Noise, target_map: TargetMap) -> None:
        """Stored distributions of release 0.1 call this, from this module."""
        base = Predictive(loc, scale, noise)
        monotone = MonotoneMap.around(target_map, _typical(base, target_map))
        vars(self).update(base=base, map=monotone, targets=_targets(base, target_map))

    @property
    def loc(self) -> Array:
        return self.base.loc

    @property
    def scale(self) -> Array:
        return self.base.scale

    @property
    def noise(self) -> Noise:
        return self.base.noise

    def mode(self) -> NoReturn:
        raise ValueError("A non-affine target map moves the mode. Use median().")

    def to_scipy(self) -> NoReturn:
        raise ValueError("SciPy has no distribution for a non-affine target map.")


def _require_finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"Through this target map the distribution has no finite moments: the {name} of "
            f"{np.count_nonzero(~np.isfinite(values)):,} of {values.size:,} predictions "
            "depends on where the far tails are cut. That happens with few rows, far from the "
            "data, or where the inverse map has a pole, as a negative power does. Use "
            "median(), quantiles() or logpdf(), or a milder map."
        )
    return values

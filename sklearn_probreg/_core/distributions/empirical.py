"""The distribution of a new residual, given held-out ones: conformal prediction.

A new residual falls below the `i`th smallest of `n` with probability `i / (n + 1)`,
whatever their distribution (Vovk, Gammerman and Shafer, 2005). The cdf here passes
through those points at some ranks, and is a monotone cubic in between, so that it has a
smooth density. The `1 / (n + 1)` beyond each extreme is a Pareto tail.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtr, ndtri

from ..common import LOG_2PI, Array, Random, or_one
from ..records import stored
from ..tolerances import DISTINCT, ROUGH, ROUNDING, SMALLEST
from .base import Distribution, Index
from .predictive import LocationScale

# The cubic is kept as this many straight pieces, over which the density moves about 1%.
_PIECES = 2048
# Two residuals give a spread, but no tail with a mean.
MIN_RESIDUALS = 3
_OUTWARD = np.array([-1.0, 1.0])  # The direction of the lower tail, and of the upper.


@stored("residual_shape")
@dataclass(frozen=True, eq=False)
class ResidualShape:
    """One target's noise. The mass at `x` past an extreme is `(1 + x / scale) ** -power`."""

    count: int
    quantiles: Array  # The quantiles at `levels`, from the least residual to the greatest.
    tail_scales: Array  # The scales of the lower and the upper tail.
    tail_power: int
    # These are in the target's units: its `resolution`, the least and the greatest held-out
    # error, and the greatest scale that went with any of them.
    resolution: float = 0.0
    error_range: tuple[float, float] = (-math.inf, math.inf)
    greatest_scale: float = math.inf

    @classmethod
    def fit(cls, residuals: Array, weights: Array, count: int) -> Self:
        """Fit the shape to `residuals`, whose `weights` are shares of `count` residuals."""
        order = np.argsort(residuals)
        ordered, cumulative = residuals[order], np.cumsum(weights[order])
        cumulative *= count / cumulative[-1]

        def at(ranks: Array) -> Array:
            return ordered[np.searchsorted(cumulative, ranks - 0.5)]

        power = math.ceil(math.sqrt(count))
        inward = np.arange(power + 1)
        median = at(np.array(count // 2 + 1))
        deviation = np.average(np.abs(residuals - median), weights=weights)
        extremes = np.array([-at(1 + inward), at(count - inward)])
        tail_scales = _tail_scales(extremes, deviation)
        ranks = _knots(ordered, cumulative, count)
        scores = ndtri(ranks / (count + 1))
        density = math.exp(-(scores[0] ** 2 + LOG_2PI) / 2)
        curve = _monotone_cubic(scores, at(ranks), tail_scales / power * density * (count + 1))
        grid = np.linspace(scores[0], scores[-1], _PIECES + 1)
        quantiles = np.maximum.accumulate(curve(grid))
        return cls(count, quantiles, tail_scales, power)

    def in_units(self, factor: float) -> Self:
        """Return the shape for a target that is this positive multiple of its own."""
        low, high = self.error_range
        return replace(
            self,
            resolution=factor * self.resolution,
            error_range=(factor * low, factor * high),
            greatest_scale=factor * self.greatest_scale,
        )

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def levels(self) -> Array:
        lowest = ndtri(1 / (self.count + 1))
        return ndtr(np.linspace(lowest, -lowest, len(self.quantiles)))

    @cached_property
    def mean(self) -> float:
        middles = (self.quantiles[1:] + self.quantiles[:-1]) / 2
        tails = self.quantiles[[0, -1]] + _OUTWARD * self.tail_scales / (self.tail_power - 1)
        return float(np.diff(self.levels) @ middles + self.levels[0] * tails.sum())

    @cached_property
    def variance(self) -> float:
        power = self.tail_power
        if power <= 2:
            return math.inf
        z = self.quantiles - self.mean
        body = np.diff(self.levels) @ (z[1:] ** 2 + z[1:] * z[:-1] + z[:-1] ** 2) / 3
        excess = self.tail_scales / (power - 1)
        tails = (z[[0, -1]] + _OUTWARD * excess) ** 2 + excess**2 * power / (power - 2)
        return float(body + self.levels[0] * tails.sum())

    def logpdf(self, z: Array) -> Array:
        """Return the log density or, at a point mass, the log of that mass."""
        piece, distance, scale = self._locate(z)
        with np.errstate(divide="ignore"):
            body = -np.log(self._slopes[piece])
        tail = np.log(self.levels[0] * self.tail_power / scale)
        tail = tail - (self.tail_power + 1) * np.log1p(distance / scale)
        mass = self._point_mass(z)
        return np.where(mass > 0, np.log(or_one(mass)), np.where(distance > 0, tail, body))

    def _point_mass(self, z: Array) -> Array:
        """Return the span of the levels whose quantile is `z`, but for rounding."""
        slack = ROUNDING * np.ptp(self.ppf(np.array([0.25, 0.75])))
        first = np.searchsorted(self.quantiles[:-1], z - slack)
        last = np.searchsorted(self.quantiles[1:], z + slack, side="right")
        return np.maximum(self.levels[last] - self.levels[first], 0)

    def cdf(self, z: Array) -> Array:
        body, tail = np.interp(z, self.quantiles, self.levels), self._tail_mass(z)
        above = np.where(z > self.quantiles[-1], 1 - tail, body)
        return np.where(z < self.quantiles[0], tail, above)

    def sf(self, z: Array) -> Array:
        return np.where(z > self.quantiles[-1], self._tail_mass(z), 1 - self.cdf(z))

    def ppf(self, q: Array) -> Array:
        levels, lowest = np.clip(q, self.levels[0], self.levels[-1]), ndtri(self.levels[0])
        # The levels are evenly spaced in normal score, which finds a piece with no search.
        n_pieces = len(self.levels) - 1
        position = (1 - ndtri(levels) / lowest) * (n_pieces / 2)
        piece = position.astype(np.intp).clip(0, n_pieces - 1)
        rise = (levels - self.levels[piece]) * self._slopes[piece]
        z = np.array(self.quantiles[piece] + rise)
        for mass, scale in zip((q, 1 - q), _OUTWARD * self.tail_scales):
            beyond = mass < self.levels[0]
            if beyond.any():
                with np.errstate(divide="ignore"):
                    ratio = self.levels[0] / mass[beyond]
                    z[beyond] += scale * (ratio ** (1 / self.tail_power) - 1)
        return z

    def crps(self, z: Array) -> Array:
        """Integrate the CRPS's derivative, `2 cdf - 1`, from the nearest quantile below."""
        piece, distance, scale = self._locate(z)
        inside = np.clip(z, self.quantiles[0], self.quantiles[-1])
        slope = self.levels[piece] + np.interp(inside, self.quantiles, self.levels) - 1
        body = self._crps_at_quantiles[piece] + (inside - self.quantiles[piece]) * slope
        passed = 1 - (1 + distance / scale) ** (1 - self.tail_power)
        return body + distance - 2 * self.levels[0] * scale * passed / (self.tail_power - 1)

    @cached_property
    def _slopes(self) -> Array:
        return np.diff(self.quantiles) / np.diff(self.levels)

    @cached_property
    def _crps_at_quantiles(self) -> Array:
        widths, sf = np.diff(self.quantiles), 1 - self.levels
        tails = self.levels[0] ** 2 * self.tail_scales.sum() / (2 * self.tail_power - 1)
        first = tails + widths @ (sf[1:] ** 2 + sf[1:] * sf[:-1] + sf[:-1] ** 2) / 3
        return first + np.append(0, np.cumsum(widths * (1 - sf[1:] - sf[:-1])))

    def _locate(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the piece that holds each `z`, and what `_beyond` says of it."""
        return np.searchsorted(self.quantiles[1:-1], z, side="right"), *self._beyond(z)

    def _beyond(self, z: Array) -> tuple[Array, Array]:
        """Return how far each `z` is past the extremes, and the scale of that tail."""
        excess = z - np.clip(z, self.quantiles[0], self.quantiles[-1])
        return np.abs(excess), np.where(excess < 0, self.tail_scales[0], self.tail_scales[1])

    def _tail_mass(self, z: Array) -> Array:
        distance, scale = self._beyond(z)
        return self.levels[0] * (1 + distance / scale) ** -self.tail_power


def resolution(values: Array, counts: Array) -> float:
    """Return the width that tied values stand for, which falls to 0 as the ties get few.

    A value counts as it passes the square root of all the rows, as a few repeats are no sign of
    rounding. Its width is the way to the nearest others that hold a quarter as many rows, or
    half of all those on their side. For whole numbers that is 1.
    """
    least = math.sqrt(counts.sum())
    if counts.max() * np.unique_counts(values).counts.max() <= least:
        return 0.0
    distinct, codes = np.unique(values, return_inverse=True)
    masses = np.bincount(codes, counts)
    ends, starts = masses.cumsum(), masses.cumsum() - masses
    above = np.searchsorted(ends, ends + np.minimum(masses / 4, (ends[-1] - ends) / 2))
    below = np.searchsorted(ends, starts - np.minimum(masses / 4, starts / 2))
    gaps = np.array([distinct[above] - distinct, distinct - distinct[below]])
    # A fill value is far from all the others, and says nothing of their rounding.
    widest = np.ptp(np.quantile(distinct, [0.25, 0.75], method="inverted_cdf"))
    widths = np.where(gaps > 0, gaps, np.inf).min(axis=0).clip(max=widest)
    return float((masses * (masses / least - 1).clip(0, 1)) @ widths / ends[-1])


def _tail_scales(extremes: Array, deviation: float) -> Array:
    """The tails' scales, from each side's `k + 1` most extreme residuals, outermost first.

    If the tail is exponential, a new residual passes the extreme by `t` times the sum of
    the `k` excesses with probability `prod(1 + t i / (i + 1) for i in 1..k) ** -1`. The
    factors' geometric mean bounds that from above, and makes it a Pareto tail of power `k`.
    """
    k = extremes.shape[1] - 1
    total = (extremes - extremes[:, -1:]).sum(axis=1)
    floor = max(ROUGH * k * deviation, SMALLEST)  # Tied extremes rule out nothing beyond.
    return np.maximum(total * (k + 1) ** (1 / k), floor)


def _knots(ordered: Array, cumulative: Array, count: int) -> Array:
    """Return ranks evenly spread in normal score, as many as a histogram would have bins.

    The second from each end is one too, as a skewed tail bends most there. A value that many
    residuals share is a point mass, so it gets a knot at each end.
    """
    lowest = ndtri(1 / (count + 1))
    spread = ndtr(np.linspace(lowest, -lowest, round(2 * count ** (1 / 3)) + 1)) * (count + 1)
    last = np.round(cumulative[np.append(ordered[1:] > ordered[:-1], True)])
    first = np.append(0, last[:-1]) + 1
    tied = last - first >= math.sqrt(count)
    return np.unique(
        np.concatenate([np.round(spread), [2, count - 1], first[tied], last[tied]])
    )


def _monotone_cubic(x: Array, y: Array, end_slopes: Array) -> CubicHermiteSpline:
    """Interpolate, with slopes that are harmonic means of the secants (Butland, 1980).

    It leaves each end gently, so that no tail holds more than its share.
    """
    secants = np.diff(y) / np.diff(x)
    before, after = secants[:-1], secants[1:]
    inner = 2 * before * (after / or_one(before + after))
    first, last = np.minimum(end_slopes, secants[[0, -1]] / 2)
    return CubicHermiteSpline(x, y, np.concatenate([[first], inner, [last]]))


@dataclass(frozen=True, eq=False)
class EmpiricalNoise:
    """Empirical noise of several targets. Each entry follows the shape of its own target."""

    shapes: tuple[ResidualShape, ...]
    targets: Array  # The number of each entry's target.

    @property
    def mean(self) -> Array:
        return np.array([shape.mean for shape in self.shapes])[self.targets]

    @property
    def variance(self) -> Array:
        return np.array([shape.variance for shape in self.shapes])[self.targets]

    @property
    def resolution(self) -> Array:
        return np.array([shape.resolution for shape in self.shapes])[self.targets]

    def logpdf(self, z: Array) -> Array:
        return self._each(ResidualShape.logpdf, z)

    def cdf(self, z: Array) -> Array:
        return self._each(ResidualShape.cdf, z)

    def sf(self, z: Array) -> Array:
        return self._each(ResidualShape.sf, z)

    def ppf(self, q: Array) -> Array:
        return self._each(ResidualShape.ppf, q)

    def crps(self, z: Array) -> Array:
        return self._each(ResidualShape.crps, z)

    def draw(self, random: Random, size: tuple[int, ...]) -> Array:
        return self.ppf(np.asarray(random.uniform(size=size)))

    def _each(self, method: Callable[[ResidualShape, Array], Array], values: Array) -> Array:
        if len(self.shapes) == 1:
            return method(self.shapes[0], values)
        values, targets = np.broadcast_arrays(values, self.targets)
        results = np.empty(values.shape)
        for j, shape in enumerate(self.shapes):
            results[targets == j] = method(shape, values[targets == j])
        return results


class Empirical(LocationScale[EmpiricalNoise]):
    """`loc + scale * residual`, where the residual is like those that were held out."""

    @classmethod
    def of(cls, loc: Array, scale: Array, shapes: tuple[ResidualShape, ...]) -> Self:
        targets = np.broadcast_to(np.arange(len(shapes)), loc.shape)
        return cls(loc, scale, EmpiricalNoise(shapes, targets))

    def __getitem__(self, rows: Index) -> Self:
        noise = replace(self.noise, targets=self.noise.targets[rows])
        return type(self)(self.loc[rows], self.scale[rows], noise)

    def logpdf(self, y: ArrayLike) -> Array:
        """Average the density over the target's resolution, so that a tie earns no spike."""
        y, steps = self._observations(y), self.noise.resolution
        if not steps.any():
            return super().logpdf(y)
        below, above = y - steps / 2, y + steps / 2
        # Each difference loses its digits in one tail.
        from_below = self.cdf(above) - self.cdf(below)
        from_above = self.sf(below) - self.sf(above)
        mass = np.where(y < self.loc, from_below, from_above)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(
                steps > DISTINCT * self.scale, np.log(mass / steps), super().logpdf(y)
            )

    def _affine(self, image: Callable[[Array], Array], slope: Array) -> Distribution | None:
        if (slope < 0).any():
            return None
        shapes = tuple(map(ResidualShape.in_units, self.noise.shapes, slope))
        return type(self)(
            image(self.loc), self.scale * slope, replace(self.noise, shapes=shapes)
        )

    def _at_score(self, score: Array, n_rows: float) -> Array:
        """Give each residual an equal share and the tails none: the smearing of Duan (1983).

        The fold that lacked an outlier had a smaller scale, so its residual overstates it. No
        error counts as larger than those seen, unless the row's scale is larger too.
        """
        shapes, targets = self.noise.shapes, self.noise.targets
        count = min(shape.count for shape in shapes)
        z = self.ppf(np.clip(count * ndtr(score) + 0.5, 1, count) / (count + 1))
        seen = np.array([(*shape.error_range, shape.greatest_scale) for shape in shapes])
        low, high, greatest = seen.T[:, targets]
        with np.errstate(invalid="ignore"):
            growth = np.fmax(self.scale / greatest, 1)
            return np.fmin(np.fmax(z, self.loc + low * growth), self.loc + high * growth)

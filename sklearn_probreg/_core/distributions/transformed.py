"""A predictive distribution seen through a monotone map of the target.

`y` is the target as the user has it, and `z` is the target that the model was fitted on. The
map is a black box, so its direction, its ends and its flat stretches are found by probing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, NoReturn, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..common import Array, Random, or_one
from ..tolerances import CONVERGED, DISTINCT, NEGLIGIBLE, ROUNDING
from .base import GAUSSIAN_IQR, Distribution, Index, as_levels
from .noise import Noise
from .predictive import Predictive
from .quadrature import crps_from_quantiles, expectation

# These are distances from a point inside the map's domain, in units of that point's size.
_LADDER = np.append(0, 2 ** np.arange(-40, 140, 0.25))
# Each zoom narrows a bracket 64 times, and each bisection twice: both end at rounding.
_ZOOMS, _ZOOM_POINTS, _BISECTIONS = 9, 129, 60
# A central difference this wide, relative to the spread, keeps about eight digits.
_STEP = 1e-4
# Over the last nine decades before an end, even a logarithm grows by this factor.
_STILL_GROWING = 1.2
_LAST_SCORE = 12.5  # The quadrature has a shell to spare beyond this.


class Reach(NamedTuple):
    """How far into its tails a model's training rows have seen.

    A heavy tail through `exp` has no moments, and one that is cut far out has absurd ones. So
    moments through a map use only what the rows support.
    """

    n_rows: float = 500.0  # Another library's model does not say.
    below: Array | float = math.inf  # The farthest that each `z` may be under its median.
    above: Array | float = math.inf


class TargetMap(Protocol):
    """A map of the target.

    Its methods take a column per target, and give NaN where undefined.
    """

    @property
    def n_targets(self) -> int: ...

    def forward(self, y: Array) -> Array: ...

    def inverse(self, z: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class MonotoneMap:
    """The inverse of a target map, over the stretch of `z` on which it is monotone.

    Past an end of that stretch (0, for a square root) every `z` lands on the end's limit.
    Methods take an array of values and the number of each one's target.
    """

    functions: TargetMap
    anchor: Array  # A z inside the stretch, of shape (targets,).
    sign: Array  # 1 where y rises with z, and -1 where it falls, of shape (targets,).
    ends: Array  # The least and the greatest z, of shape (2, targets).
    limits: Array  # The y at those ends, which is infinite at a pole, of shape (2, targets).

    @classmethod
    def around(cls, functions: TargetMap, z: Array) -> Self:
        """Survey each target's map, starting near a typical `z` of that target."""
        anchor = _inside(functions, z)
        signs, ends, limits = zip(*(_survey(functions, anchor, j) for j in range(len(z))))
        return cls(functions, anchor, np.array(signs), np.transpose(ends), np.transpose(limits))

    def inverse(self, z: Array, targets: Array) -> Array:
        y = _elementwise(self.functions.inverse, z, targets, self.anchor)
        low, high = self.ends[:, targets]
        for beyond, limit in zip((z <= low, z >= high), self.limits):
            y = np.where(beyond, limit[targets], y) if beyond.any() else y
        return y

    def preimage(self, y: Array, targets: Array, spread: Array) -> tuple[Array, Array, Array]:
        """The least and the greatest `z` that give `y`, and `|dy/dz|` where they are one.

        `spread` is that of `z`, which sets the step of the central difference.
        """
        filler = self.functions.inverse(self.anchor[None])[0]
        z = _elementwise(self.functions.forward, y, targets, filler)
        sign = self.sign[targets]
        with np.errstate(all="ignore"):
            step = self._step(z, targets, spread)
            below, above = (sign * self.inverse(z + d, targets) for d in (-step, step))
            slack = ROUNDING * np.abs(y)
            regular = (below < sign * y - slack) & (sign * y + slack < above) & (step > 0)
            slope = np.where(regular, (above - below) / (2 * step), np.nan)
        first, last = np.array(z), np.array(z)
        if not regular.all():
            others = np.broadcast_to(targets, z.shape)[~regular]
            first[~regular], last[~regular] = self._stretch(y[~regular], others)
        return first, last, slope

    def _step(self, z: Array, targets: Array, spread: Array) -> Array:
        """A step that is small beside the spread and the way to an end, but above rounding."""
        low, high = self.ends[:, targets]
        size = np.clip(spread, _STEP * np.abs(z), np.maximum(np.abs(z), 1))
        return _STEP * np.minimum(or_one(size), np.minimum(z - low, high - z))

    def _stretch(self, y: Array, targets: Array) -> Array:
        """Return both ends of the `z` that give `y`, by bisection.

        They are infinite past a limit.
        """
        pairs, copies = np.unique(np.stack([y, targets]), axis=1, return_inverse=True)
        y, targets = pairs[0], pairs[1].astype(np.intp)
        sign, anchor = self.sign[targets], self.anchor[targets]
        slack = ROUNDING * np.abs(np.where(np.isfinite(y), y, 0))
        goals = np.stack([np.nextafter(sign * y - slack, -np.inf), sign * y + slack])
        lowest, highest = sign * self.limits[:, targets]
        unit = or_one(np.abs(anchor))
        low, high = np.arcsinh((self.ends[:, targets] - anchor) / unit)
        outside = (goals < lowest) | (goals >= highest)
        for _ in range(0 if outside.all() else _BISECTIONS):
            middle = (low + high) / 2 + np.zeros_like(goals)
            short = sign * self.inverse(anchor + unit * np.sinh(middle), targets) <= goals
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        beyond = np.where(goals < lowest, -np.inf, np.inf)
        return np.where(outside, beyond, anchor + unit * np.sinh(low))[:, copies.ravel()]


def affine_slope(functions: TargetMap, z: Array) -> Array | None:
    """Return each target's `dy/dz`, if the map is a straight line far around `z`."""
    reach = (np.abs(z) + 1) / DISTINCT
    steps = np.outer([-1, -_STEP, -DISTINCT, 0, DISTINCT, _STEP, 1], reach)
    images = functions.inverse(z + steps)
    with np.errstate(all="ignore"):
        slope = (images[-1] - images[0]) / (2 * reach)
        miss = np.abs(images - images[3] - slope * steps)
        size = np.abs(images[3]) + np.abs(slope) * (np.abs(steps) + np.abs(z) + 1)
        straight = miss <= CONVERGED * size
    return slope if straight.all() and np.isfinite(slope).all() and slope.all() else None


def _elementwise(
    function: Callable[[Array], Array], values: Array, targets: Array, filler: Array
) -> Array:
    """Call a function of tables on values of any shape, each in its target's column."""
    n_targets = len(filler)
    columns = np.broadcast_to(targets, values.shape).ravel()
    if n_targets == 1 or not values.size:
        return function(values.reshape(-1, n_targets)).reshape(values.shape)
    order = np.argsort(columns, kind="stable")
    rows = np.empty_like(order)
    rows[order] = np.arange(len(order)) - np.searchsorted(columns[order], columns[order])
    table = np.tile(filler, (rows.max() + 1, 1))
    table[rows, columns] = values.ravel()
    return function(table)[rows, columns].reshape(values.shape)


def _inside(functions: TargetMap, z: Array) -> Array:
    """Return a `z` that some `y` maps to.

    A prediction need not be one: it can be a negative root.
    """
    guesses = np.vstack([functions.inverse(z[None]), np.outer([1, 0.5, -1], np.ones(len(z)))])
    found = functions.forward(guesses)
    usable = np.isfinite(found)
    if not usable.any(axis=0).all():
        raise ValueError(f"The target map has no inverse near the predictions, {z.tolist()}.")
    return found[usable.argmax(axis=0), range(len(z))]


def _survey(functions: TargetMap, anchor: Array, j: int) -> tuple[float, Array, Array]:
    """Return the sign, the ends and the limits of target `j`."""

    def image(z: Array) -> Array:
        return _elementwise(functions.inverse, z, np.array(j), anchor)

    ladders = anchor[j] + np.outer([-1, 1], _LADDER) * or_one(np.abs(anchor[j]))
    images = image(ladders)
    with np.errstate(all="ignore"):
        # The nearest step that moves y tells the direction, even from a flat stretch.
        rises = np.column_stack([images[1] - images[1, 0], images[0, 0] - images[0]]).ravel()
        sign = np.sign(rises[np.argmax(np.abs(rises) > NEGLIGIBLE * abs(images[0, 0]))]) or 1.0
        down = _walk(image, ladders[0], images[0], -sign)
        up = _walk(image, ladders[1], images[1], sign)
    ends, limits = np.transpose([down, up])
    return sign, ends, limits


def _walk(
    image: Callable[[Array], Array], z: Array, y: Array, heading: float
) -> tuple[float, float]:
    """The last `z` before `y` turns back from its heading or is undefined, and the limit."""
    start, origin = z[0], y[0]
    best = _turn(heading * y)
    if best is None:
        end, limit, nearby = z[-1], y[-1], y[np.searchsorted(_LADDER, NEGLIGIBLE * _LADDER[-1])]
    else:
        for _ in range(_ZOOMS):
            z = np.linspace(z[max(best - 1, 0)], z[min(best + 1, len(z) - 1)], _ZOOM_POINTS)
            y = image(z)
            turn = _turn(heading * y)
            best = int(np.nanargmax(heading * y)) if turn is None else turn
        end, limit = z[best], y[best]
        nearby = image(np.array([end + NEGLIGIBLE * (start - end)]))[0]
    if not abs(limit - origin) <= _STILL_GROWING * abs(nearby - origin):
        return end, heading * np.inf
    return end, 0.0 if abs(limit) < ROUNDING * abs(origin) else limit


def _turn(values: Array) -> int | None:
    """Return the position of the peak before the values first fall or are NaN, if they do."""
    peaks = np.maximum.accumulate(values)
    rising = (values == peaks) | (values >= peaks - NEGLIGIBLE * np.abs(peaks))
    return None if rising.all() else int(np.argmax(values[: max(rising.argmin(), 1)]))


def transform(
    base: Distribution, target_map: TargetMap, reach: Callable[[], Reach] = Reach
) -> Distribution:
    """Map a predictive distribution back to the units of the target.

    Parameters
    ----------
    base : Distribution
        The distribution of `z`, of shape (rows,) or (rows, targets).
    target_map : TargetMap
        A monotone map of each target alone.
    reach : callable
        It returns the model's `Reach` at these rows. An affine map does not need it.

    Returns
    -------
    dist : Distribution
        The distribution of `target_map.inverse(z)`, in closed form if the map is
        affine.
    """
    typical = _typical(base, target_map)
    slope = affine_slope(target_map, typical)
    if slope is not None and (exact := base._affine(target_map.inverse, slope)) is not None:
        return exact
    kind = TransformedPredictive if type(base) is Predictive else Transformed
    monotone, (n_rows, *limits) = MonotoneMap.around(target_map, typical), reach()
    below, above = (np.broadcast_to(limit, base.shape) for limit in limits)
    return kind.of(base, monotone, _targets(base, target_map), n_rows, below, above)


def map_draws(base: Distribution, target_map: TargetMap, draws: Array) -> Array:
    """Map draws from `base`, along the last axis, as `transform` maps its quantiles."""
    monotone = MonotoneMap.around(target_map, _typical(base, target_map))
    return monotone.inverse(draws, _targets(base, target_map)[..., None])


def _margin(way: Array, spread: Array) -> Array:
    """Return how far short of a pole the moments stop, given the `way` there from the median.

    It is one spread, kept between a quarter and a half of the way, and never next to nothing.
    """
    return np.maximum(np.clip(spread, way / 4, way / 2), spread / 10)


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
    targets: Array  # The number of each entry's target.
    # These are the fields of a `Reach`, which cut the tails for the moments and the CRPS.
    n_rows: float = Reach().n_rows
    below: Array | float = math.inf
    above: Array | float = math.inf

    @classmethod
    def of(cls, *values: object) -> Self:
        dist = object.__new__(cls)
        vars(dist).update(zip((field.name for field in fields(cls)), values))
        return dist

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def __getitem__(self, rows: Index) -> Self:
        by_entry = np.broadcast_arrays(self.targets, self.below, self.above)
        targets, below, above = (np.asarray(values[rows]) for values in by_entry)
        return self.of(self.base[rows], self.map, targets, self.n_rows, below, above)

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
        at_score = self._with_cut_tails()
        middle = at_score(np.zeros(()))
        return middle + expectation(lambda s: at_score(s) - middle, self.shape)

    def std(self) -> Array:
        mean, at_score = self.mean(), self._with_cut_tails()
        return np.sqrt(expectation(lambda s: (at_score(s) - mean) ** 2, self.shape))

    def crps(self, y: ArrayLike) -> Array:
        y, at_score = self._observations(y), self._with_cut_tails()
        least, greatest = (at_score(np.array(end)) for end in (-_LAST_SCORE, _LAST_SCORE))
        level = np.where(y < least, 0.0, np.where(y > greatest, 1.0, self.cdf(y)))
        return crps_from_quantiles(lambda q: at_score(ndtri(q)), level, y)

    def _with_cut_tails(self) -> Callable[[Array], Array]:
        """Return `y` as a function of its normal score, in reach and short of any pole."""
        median, spread = self.base.median(), self.base._interquartile_range() / GAUSSIAN_IQR
        poles = np.where(np.isinf(self.map.limits), self.map.ends, [[-np.inf], [np.inf]])
        low, high = poles[:, self.targets]
        with np.errstate(invalid="ignore"):  # With no pole, these are NaN.
            low, high = (
                low + _margin(median - low, spread),
                high - _margin(high - median, spread),
            )
        is_known = np.isfinite(spread)
        low, high = (np.where(is_known, end, np.nan) for end in (low, high))

        def at_score(score: Array) -> Array:
            score = np.where(self._rising, score, -score).clip(-_LAST_SCORE, _LAST_SCORE)
            z = self.base._at_score(score, self.n_rows).clip(
                median - self.below, median + self.above
            )
            return self._image(np.fmin(np.fmax(z, low), high))

        return at_score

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
    """A transformed `Predictive`.

    `loc` and `scale` are on the scale that the model was fitted on.
    """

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

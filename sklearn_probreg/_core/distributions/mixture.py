"""A weighted mixture of distributions, as averaging over models gives."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..common import LOG_2PI, Array, Random, or_one, read_only
from ..tolerances import DISTINCT, ROUNDING
from .base import Distribution, Index, as_levels
from .quadrature import adaptive_integrals

# This stands in for an infinite end of a bracket.
_HUGE = 1e150
# These steps can bisect the widest bracket down to rounding, at every other step.
_MAX_STEPS = 200
# The CRPS integrates the square of a tail's probability, which is rounding at this level.
_FAR_LEVEL = 1e-8
# The integrals of this many rows are worked on together, at about a hundred points each.
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False, init=False)
class Mixture(Distribution):
    """Each row follows `components[k]` with probability `weights[k]`.

    The components have one shape. The weights are scaled to sum to 1.
    """

    components: tuple[Distribution, ...]
    weights: Array

    def __init__(self, components: Sequence[Distribution], weights: ArrayLike) -> None:
        shares = np.asarray(weights, dtype=np.float64)
        if shares.shape != (len(components),) or len({c.shape for c in components}) != 1:
            raise ValueError("A mixture needs components of one shape, and a weight for each.")
        if not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise ValueError(
                f"weights must be 0 or more, with a positive sum, not {weights!r}."
            )
        kept = tuple(c for c, share in zip(components, shares) if share)
        vars(self).update(components=kept, weights=read_only(shares[shares > 0] / shares.sum()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components[0].shape

    def __getitem__(self, rows: Index) -> Self:
        return type(self)([c[rows] for c in self.components], self.weights)

    def logpdf(self, y: ArrayLike) -> Array:
        y, total = self._observations(y), np.array(-np.inf)
        for weight, component in zip(self.weights, self.components):
            total = np.logaddexp(total, math.log(weight) + component.logpdf(y))
        return total

    def cdf(self, y: ArrayLike) -> Array:
        y = self._observations(y)
        return np.minimum(self._average(c.cdf(y) for c in self.components), 1)

    def sf(self, y: ArrayLike) -> Array:
        y = self._observations(y)
        return np.minimum(self._average(c.sf(y) for c in self.components), 1)

    def mean(self) -> Array:
        return self._average(c.mean() for c in self.components)

    def std(self) -> Array:
        mean = self.mean()
        return np.sqrt(self._average(c.var() + (c.mean() - mean) ** 2 for c in self.components))

    def ppf(self, q: ArrayLike) -> Array:
        q = as_levels(q)
        own = np.array([c.ppf(q) for c in self.components])
        # The mixture's quantile lies between those of its components.
        low, high = own.min(axis=0), own.max(axis=0)
        result, open_ = np.where(q == 1, high, low), (low < high) & (q > 0) & (q < 1)
        start = self._average(np.where(np.isfinite(own), own, 0))
        levels = np.broadcast_to(q, result.shape)
        for upper, side in ((False, open_ & (q <= 0.5)), (True, open_ & (q > 0.5))):
            if side.any():
                entries = _select(self, np.flatnonzero(side), side.shape)
                bracket = low[side], high[side]
                result[side] = entries._solve(levels[side], start[side], *bracket, upper)
        return result

    def crps(self, y: ArrayLike) -> Array:
        """The components' average score, less their disagreement, which `y` does not affect.

        That is the ambiguity decomposition of a squared error (Krogh and Vedelsby, 1995).
        """
        y = self._observations(y)
        average = self._average(c.crps(y) for c in self.components)
        if len(self.components) == 1 or not average.size:
            return average
        flat = _select(self, np.arange(math.prod(self.shape)), self.shape)
        starts = range(0, len(flat), _ROWS_AT_ONCE)
        parts = [flat[start : start + _ROWS_AT_ONCE]._disagreement() for start in starts]
        return average - np.concatenate(parts).reshape(self.shape)

    def _draw(self, random: Random, shape: tuple[int, ...]) -> Array:
        shape = np.broadcast_shapes(shape, self.shape)
        levels, chosen = random.uniform(size=shape), np.zeros(shape, dtype=np.intp)
        for bound in np.cumsum(self.weights)[:-1]:
            chosen += levels >= bound
        draws = np.empty(chosen.size)
        for k, component in enumerate(self.components):
            places = np.flatnonzero(chosen == k)
            draws[places] = _select(component, places, shape).rvs(random_state=random)
        return draws.reshape(shape)

    def _affine(self, image: Callable[[Array], Array], slope: Array) -> Distribution | None:
        moved = [c._affine(image, slope) for c in self.components]
        exact = [c for c in moved if c is not None]
        return Mixture(exact, self.weights) if len(exact) == len(moved) else None

    def _average(self, values: Iterable[Array]) -> Array:
        return np.asarray(sum(weight * value for weight, value in zip(self.weights, values)))

    def _solve(self, q: Array, start: Array, low: Array, high: Array, upper: bool) -> Array:
        """Find quantiles by Newton's method on the cdf's normal score, which is near linear.

        A step that leaves the bracket, or follows one that did not halve the error, is
        replaced by bisection on a logarithmic scale, since tails may be very heavy.
        """
        goal, result, rows = ndtri(q), np.empty_like(q), np.arange(len(q))
        low, high = np.maximum(low, -_HUGE), np.minimum(high, _HUGE)
        unit = or_one(np.minimum(np.abs(start), high - low))
        y, previous, dist = np.clip(start, low, high), np.full(len(q), np.inf), self
        for _ in range(_MAX_STEPS):
            with np.errstate(all="ignore"):
                score = -ndtri(dist.sf(y)) if upper else ndtri(dist.cdf(y))
                error = score - goal
                newton = y - error * np.exp(-(score**2 + LOG_2PI) / 2 - dist.logpdf(y))
            low, high = np.where(error < 0, y, low), np.where(error < 0, high, y)
            inside = (low <= newton) & (newton <= high)
            converged = inside & (np.abs(error) < DISTINCT)  # The step squares the error.
            result[rows] = np.where(converged, newton, high)
            going = ~converged & (high - low > ROUNDING * np.maximum(np.abs(y), unit))
            if not going.any():
                break
            trusted = inside & (np.abs(error) < previous / 2)
            y = newton if trusted.all() else np.where(trusted, newton, _middle(low, high, unit))
            previous = np.abs(error)
            if not going.all():
                state = (rows, goal, y, low, high, unit, previous)
                rows, goal, y, low, high, unit, previous = (part[going] for part in state)
                dist = dist[going]
        return np.where(np.abs(result) > _HUGE / 2, np.copysign(np.inf, result), result)

    def _disagreement(self) -> Array:
        """The integral over `x` of the variance of the components' cdfs, for a 1-D mixture.

        The variable is `t`, with `x = center + unit * sinh(t)`, which tames heavy tails
        and resolves the narrowest component. `size` is about the least that a score can be.
        """
        levels = np.array([_FAR_LEVEL, 0.25, 0.5, 0.75, 1 - _FAR_LEVEL])[:, None]
        quantiles = np.array([c.ppf(levels) for c in self.components])
        # Where a component knows nothing, the average score is infinite already.
        quantiles[..., ~np.isfinite(quantiles).all(axis=(0, 1))] = 0
        lowest, lower, median, upper, highest = quantiles.transpose(1, 0, 2)
        spread = upper - lower
        center = np.take_along_axis(median, spread.argmin(axis=0)[None], axis=0)[0]
        size = or_one(self.weights**2 @ (spread + np.abs(median - self.weights @ median)))
        unit = np.maximum(spread.min(axis=0), DISTINCT * size)

        def integrand(rows: Array, t: Array) -> Array:
            x = center[rows] + unit[rows] * np.sinh(t)
            cdfs = [c[rows].cdf(x) for c in self.components]
            mean = self._average(cdfs)
            return self._average((cdf - mean) ** 2 for cdf in cdfs) * unit[rows] * np.cosh(t)

        start, stop = np.arcsinh(([lowest.min(axis=0), highest.max(axis=0)] - center) / unit)
        return adaptive_integrals(integrand, start, stop, size)


def _select[Kind: Distribution](dist: Kind, places: Array, shape: tuple[int, ...]) -> Kind:
    """The entries at these places of the distribution, broadcast to `shape` and flattened."""
    dist = dist if dist.shape else dist[None]
    numbers = np.arange(math.prod(dist.shape)).reshape(dist.shape)
    chosen = np.broadcast_to(numbers, shape or (1,)).ravel()[places]
    return dist[chosen if numbers.ndim == 1 else np.unravel_index(chosen, dist.shape)]


def _middle(low: Array, high: Array, unit: Array) -> Array:
    """Bisect on a scale that is linear over about `unit`, and logarithmic beyond."""
    origin = np.clip(0, low, high)
    unit = np.maximum(unit, np.abs(origin))
    ends = np.arcsinh((np.array([low, high]) - origin) / unit)
    return origin + unit * np.sinh(ends.mean(axis=0))

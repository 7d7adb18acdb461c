"""A trend whose slope is a random walk: the smooth trend of Harvey (1989).

Within the training span the slope steps at evenly spaced knots, which makes the trend a
sum of hinges with independent Gaussian coefficients. Outside it, the walk goes on exactly.
"""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Random
from ..records import stored

# The variance of the mean slope of a walk that starts from rest and lasts one span.
_MEAN_SLOPE_VARIANCE = 1 / 3


@stored("drift")
@dataclass(frozen=True)
class Drift:
    """Its methods measure time in spans, and are for a slope of unit variance per span."""

    start: float
    span: float
    n_knots: int

    @property
    def n_terms(self) -> int:
        return self.n_knots + 1

    def terms(self, times: Array) -> Array:
        """Of shape (terms, rows): the hinges, and last a straight line.

        Each hinge bends both ways, so that time has no direction, and averages zero over
        the span, which leaves the level to the intercept.
        """
        place = (times - self.start) / self.span
        knots = (np.arange(self.n_knots)[:, None] + 0.5) / self.n_knots
        out = np.empty((self.n_terms, len(times)))
        hinges = np.subtract(place, knots, out=out[:-1])
        np.abs(hinges, out=hinges)
        hinges -= (knots**2 + (1 - knots) ** 2) / 2
        hinges *= 0.5 / self.n_knots**0.5
        out[-1] = (place - 0.5) * _MEAN_SLOPE_VARIANCE**0.5
        return out

    def horizons(self, times: Array) -> Array:
        """How far each time is before the span, and how far after it: (2, rows)."""
        place = (times - self.start) / self.span
        return np.maximum([-place, place - 1], 0)

    def outside_variance(self, times: Array) -> Array:
        return self.horizons(times).sum(axis=0) ** 3 / 3

    def outside_covariance(self, times: Array) -> Array:
        out = np.zeros((len(times), len(times)))
        for horizon in self.horizons(times):
            near, far = np.minimum.outer(horizon, horizon), np.maximum.outer(horizon, horizon)
            out += near**2 * (3 * far - near) / 6
        return out

    def outside_draws(self, times: Array, random: Random, n_draws: int) -> Array:
        """Of shape (rows, draws)."""
        out = np.zeros((len(times), n_draws))
        for horizon in self.horizons(times):
            rows = np.flatnonzero(horizon)
            rows = rows[np.argsort(horizon[rows], kind="stable")]
            out[rows] = _integrated_walk(horizon[rows], random, n_draws)
        return out


def _integrated_walk(times: Array, random: Random, n_draws: int) -> Array:
    """Draws of the integral of a standard Brownian motion, at sorted positive times."""
    gaps = np.diff(times, prepend=0)[:, None]
    turns, wobbles = random.standard_normal((2, len(times), n_draws)) * np.sqrt(gaps)
    # Given its two ends, the slope's mean over a gap is their mean, with variance gap / 12.
    mean_slopes = np.cumsum(turns, axis=0) - turns / 2 + wobbles / 12**0.5
    return np.cumsum(gaps * mean_slopes, axis=0)

"""A trend whose slope is a random walk: the smooth trend of Harvey (1989).

Over the training span, a random walk less its mean is a sum of cosines with independent
Gaussian coefficients: its Karhunen-Loève series. The drift is the integral of the first
few, and leaves the faster ones to the serial process. Outside the span the walk goes on.
"""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Random
from ..records import stored

# This is the variance of the mean slope of a walk that starts from rest and lasts one span.
_MEAN_SLOPE_VARIANCE = 1 / 3


@stored("drift")
@dataclass(frozen=True)
class Drift:
    """The drift's basis.

    Time is measured in spans, and the slope gains unit variance per span.
    """

    start: float
    span: float
    n_waves: int
    has_line: bool  # Without a line, the drift's mean slope over the span is zero.

    @property
    def n_terms(self) -> int:
        return self.n_waves + int(self.has_line)

    def terms(self, times: Array) -> Array:
        """Return the waves, which go straight on outside the span, and any line: (terms, rows).

        Each averages zero over the span, which leaves the level to the intercept.
        """
        place = (times - self.start) / self.span
        frequencies = self._frequencies()[:, None]
        end_cosines = np.cos(frequencies)
        before, after = self._horizons(times)
        waves = np.sin(frequencies * place.clip(0, 1)) - (1 - end_cosines) / frequencies
        if before.any() or after.any():
            waves += frequencies * (end_cosines * after - before)
        waves *= 2**0.5 / frequencies**2
        if not self.has_line:
            return waves
        return np.vstack([waves, (place - 0.5) * _MEAN_SLOPE_VARIANCE**0.5])

    def outside_variance(self, times: Array) -> Array:
        """Return the variance of what the terms leave out, which is zero within the span."""
        horizon = self._horizons(times).sum(axis=0)
        return horizon**2 * (horizon / 3 + self._unseen_slope_variance())

    def outside_covariance(self, times: Array) -> Array:
        out = np.zeros((len(times), len(times)))
        for horizon in self._horizons(times):
            near, far = np.minimum.outer(horizon, horizon), np.maximum.outer(horizon, horizon)
            out += near**2 * (3 * far - near) / 6 + near * far * self._unseen_slope_variance()
        return out

    def outside_draws(self, times: Array, random: Random, n_draws: int) -> Array:
        """Draw what the terms leave out, of shape (rows, draws)."""
        out = np.zeros((len(times), n_draws))
        for horizon in self._horizons(times):
            rows = np.flatnonzero(horizon)
            rows = rows[np.argsort(horizon[rows], kind="stable")]
            slopes = random.normal(0, self._unseen_slope_variance() ** 0.5, n_draws)
            out[rows] = _integrated_walk(horizon[rows], slopes, random)
        return out

    def _frequencies(self) -> Array:
        return np.pi * np.arange(1, self.n_waves + 1)

    def _horizons(self, times: Array) -> Array:
        """Return how far each time is before the span, and how far after it: (2, rows)."""
        place = (times - self.start) / self.span
        return np.maximum([-place, place - 1], 0)

    def _unseen_slope_variance(self) -> float:
        """Return what the faster waves add to the slope at either end. All of them make 1/3."""
        return float(1 / 3 - (2 / self._frequencies() ** 2).sum())


def _integrated_walk(times: Array, starts: Array, random: Random) -> Array:
    """Draw the integral of a standard Brownian motion, at sorted positive times."""
    gaps = np.diff(times, prepend=0)[:, None]
    turns, wobbles = random.standard_normal((2, len(times), len(starts))) * np.sqrt(gaps)
    # Given its two ends, the slope's mean over a gap is their mean, with variance gap / 12.
    mean_slopes = starts + np.cumsum(turns, axis=0) - turns / 2 + wobbles / 12**0.5
    return np.cumsum(gaps * mean_slopes, axis=0)

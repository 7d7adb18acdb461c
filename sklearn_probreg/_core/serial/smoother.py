"""The serial process at new times, given the noise at the training rows.

Given the data it is still a Markov chain, which runs backward in time: each value is
`gain` times the next, plus an independent part (Rauch, Tung and Striebel, 1965).
"""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Random, or_one
from .filter import SerialFilter, SerialProcess, run_recursion


class Smoother:
    def __init__(self, process: SerialProcess, times: Array, white: Array) -> None:
        self.process = process
        self.filter = SerialFilter(process, np.diff(times), white)
        # A row at each infinity, which says nothing, gives every time two neighbours.
        self.times = np.concatenate([[-np.inf], times, [np.inf]])
        self.filtered = np.pad(self.filter.filtered_variances(), 1)

    def interpolate(self, smoothed: Array, times: Array) -> Array:
        """The mean at these times, from that at the training rows (the last axis)."""
        process, left = self.process, self._left_of(times)
        before, after = times - self.times[left], self.times[left + 1] - times
        bridge = process.renewal(before + after)
        from_left = process.decay(before) * process.renewal(after) / bridge
        from_right = process.decay(after) * process.renewal(before) / bridge
        left_values = smoothed.take(left - 1, axis=-1, mode="clip")
        return from_left * left_values + from_right * smoothed.take(left, axis=-1, mode="clip")

    def chain(self, times: Array) -> Chain:
        """The deviations from that mean, jointly."""
        order = np.argsort(times, kind="stable")
        times = times[order]
        left = self._left_of(times)
        since = times - self.times[left]
        filtered = self.process.decay(since) ** 2 * self.filtered[left]
        filtered += self.process.renewal(since)
        # The rows before the first new time matter only through its filtered variance.
        later, places = slice(left[0] + 1, None), left - left[0]
        gains, variances = self._backward(
            np.insert(self.times[later], places, times),
            np.insert(self.filtered[later], places, filtered),
        )
        new = places + np.arange(len(times))
        return Chain(order, np.multiply.reduceat(gains, new)[:-1], variances[new])

    def _left_of(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, side="right") - 1

    def _backward(self, times: Array, filtered: Array) -> tuple[Array, Array]:
        """The gain and the smoothed variance at each of these times but the last."""
        gaps, filtered = np.diff(times), filtered[:-1]
        decay, renewal = self.process.decay(gaps), self.process.renewal(gaps)
        share = filtered / or_one(decay**2 * filtered + renewal)
        gains = share * decay
        return gains, _run_backward(gains[:-1] ** 2, share * renewal)


@dataclass(frozen=True)
class Chain:
    """A Gaussian Markov chain of mean zero. Its results are in the order of the rows."""

    order: Array  # the rows, by time
    gains: Array  # the regression of each value on the next
    sorted_variances: Array

    def variances(self) -> Array:
        return self._by_row(self.sorted_variances)

    def covariance(self) -> Array:
        lower = _run_backward(self.gains, np.diag(self.sorted_variances))
        return self._by_row(self._by_row(lower + np.tril(lower, -1).T).T)

    def draw(self, random: Random, n_draws: int) -> Array:
        """Of shape (rows, draws)."""
        own = self.sorted_variances.copy()
        own[:-1] -= self.gains**2 * self.sorted_variances[1:]
        steps = random.standard_normal((n_draws, len(own))) * np.sqrt(np.maximum(own, 0))
        return self._by_row(_run_backward(self.gains, steps).T)

    def _by_row(self, values: Array) -> Array:
        out = np.empty(values.shape)
        out[self.order] = values
        return out


def _run_backward(gains: Array, values: Array) -> Array:
    return run_recursion(gains[::-1], values[..., ::-1])[..., ::-1]

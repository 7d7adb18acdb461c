"""White noise plus an Ornstein-Uhlenbeck process: its filter and its smoother, in linear time.

The process's correlation is `exp(-gap / time_scale)`, which for one gap is its `decay`.
Subtracting `decay` times the row before leaves a tridiagonal covariance (Ansley, 1979,
*An algorithm for the exact likelihood of a mixed autoregressive-moving average process*).
Its pivots are the innovation variances of the Kalman filter.

Given the data the process is still a Markov chain, which runs backward in time: each value is
`gain` times the next, plus an independent part (Rauch, Tung and Striebel, 1965).

All variances in this folder are ratios to `noise_var`, the white noise's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..common import Array, Random, or_one
from ..records import stored


@stored("serial process")
@dataclass(frozen=True)
class SerialProcess:
    variance: float
    time_scale: float

    def decay(self, gaps: Array) -> Array:
        return np.exp(gaps / -self.time_scale)

    def renewal(self, gaps: Array) -> Array:
        """Return the variance that is new after each gap: `variance * (1 - decay**2)`."""
        return -self.variance * np.expm1(gaps * (-2 / self.time_scale))


class SerialFilter:
    """A `Whitening` of rows that are sorted by time. `white` is each row's `sigma**2`."""

    def __init__(self, process: SerialProcess, gaps: Array, white: Array) -> None:
        self.white, self.decay = white, process.decay(gaps)
        carried = self.decay * white[:-1]
        diagonal = white.copy()
        diagonal[0] += process.variance
        diagonal[1:] += process.renewal(gaps) + self.decay * carried
        self.pivots, self.multipliers, _ = lapack.dpttrf(diagonal, -carried)

    def whiten(self, values: Array) -> Array:
        innovations = run_recursion(-self.multipliers, self._differenced(values))
        innovations *= self.pivots**-0.5
        return innovations

    def log_determinant(self, sample_weight: Array) -> float:
        return float(sample_weight @ np.log(self.pivots)) / 2

    def smooth(self, values: Array) -> Array:
        """Return the process's mean at each row, if the noise was seen to be `values`."""
        differenced = self._differenced(values).T
        solved = lapack.dpttrs(self.pivots, self.multipliers, differenced, True)[0].T
        solved[..., :-1] -= self.decay * solved[..., 1:]
        return values - self.white * solved

    def filtered_variances(self) -> Array:
        """Return the process's variance at each row, given the rows up to that one."""
        return self.white * np.maximum(1 - self.white / self.pivots, 0)

    def _differenced(self, values: Array) -> Array:
        out = values.copy()
        out[..., 1:] -= self.decay * values[..., :-1]
        return out


def run_recursion(gains: Array, values: Array) -> Array:
    """Compute `out[i + 1] = values[i + 1] + gains[i] * out[i]`, along the last axis.

    This is a bidiagonal solve. `values` may be overwritten.
    """
    bands = np.ones((2, len(gains) + 1), order="F")
    bands[1, :-1] = -gains
    return lapack.dtbtrs(bands, values.T, uplo="L", diag="U", overwrite_b=True)[0].T


class Smoother:
    def __init__(self, process: SerialProcess, times: Array, white: Array) -> None:
        self.process = process
        self.filter = SerialFilter(process, np.diff(times), white)
        # A row at each infinity, which says nothing, gives every time two neighbours.
        self.times = np.concatenate([[-np.inf], times, [np.inf]])
        self.filtered = np.pad(self.filter.filtered_variances(), 1)

    def interpolate(self, smoothed: Array, times: Array) -> Array:
        """Return the mean at these times, from that at the training rows (the last axis)."""
        process, left = self.process, self._left_of(times)
        before, after = times - self.times[left], self.times[left + 1] - times
        bridge = process.renewal(before + after)
        from_left = process.decay(before) * process.renewal(after) / bridge
        from_right = process.decay(after) * process.renewal(before) / bridge
        left_values = smoothed.take(left - 1, axis=-1, mode="clip")
        return from_left * left_values + from_right * smoothed.take(left, axis=-1, mode="clip")

    def chain(self, times: Array) -> Chain:
        """Return the deviations from that mean, jointly."""
        order = np.argsort(times, kind="stable")
        times = times[order]
        left = self._left_of(times)
        since = times - self.times[left]
        filtered = self.process.decay(since) ** 2 * self.filtered[left]
        filtered += self.process.renewal(since)
        # The rows before the first new time matter only through its filtered variance.
        later, places = slice(left[0] + 1, None), left - left[0]
        all_times = np.insert(self.times[later], places, times)
        all_filtered = np.insert(self.filtered[later], places, filtered)
        gains, variances = self._backward(all_times, all_filtered)
        new = places + np.arange(len(times))
        return Chain(order, np.multiply.reduceat(gains, new)[:-1], variances[new])

    def _left_of(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, side="right") - 1

    def _backward(self, times: Array, filtered: Array) -> tuple[Array, Array]:
        """Return the gain and the smoothed variance at each of these times but the last."""
        gaps, filtered = np.diff(times), filtered[:-1]
        decay, renewal = self.process.decay(gaps), self.process.renewal(gaps)
        share = filtered / or_one(decay**2 * filtered + renewal)
        gains = share * decay
        return gains, _run_backward(gains[:-1] ** 2, share * renewal)


@dataclass(frozen=True)
class Chain:
    """A Gaussian Markov chain of mean zero. Its results are in the order of the rows."""

    order: Array  # The rows, by time.
    gains: Array  # The regression of each value on the next.
    sorted_variances: Array

    def variances(self) -> Array:
        return self._by_row(self.sorted_variances)

    def covariance(self) -> Array:
        lower = _run_backward(self.gains, np.diag(self.sorted_variances))
        return self._by_row(self._by_row(lower + np.tril(lower, -1).T).T)

    def draw(self, random: Random, n_draws: int) -> Array:
        """Draw the chain, of shape (rows, draws)."""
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

"""White noise plus an Ornstein-Uhlenbeck process, whitened in time linear in the rows.

The process's correlation is `exp(-gap / time_scale)`, which for one gap is its `decay`.
Subtracting `decay` times the row before leaves a tridiagonal covariance (Ansley, 1979,
*An algorithm for the exact likelihood of a mixed autoregressive-moving average process*).
Its pivots are the innovation variances of the Kalman filter.

All variances in this package are ratios to `noise_var`, the white noise's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..common import Array
from ..records import stored


@stored("serial process")
@dataclass(frozen=True)
class SerialProcess:
    variance: float
    time_scale: float

    def decay(self, gaps: Array) -> Array:
        return np.exp(gaps / -self.time_scale)

    def renewal(self, gaps: Array) -> Array:
        """The variance that is new after each gap: `variance * (1 - decay**2)`."""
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
        """The process's mean at each row, if the noise was seen to be `values`."""
        differenced = self._differenced(values).T
        solved = lapack.dpttrs(self.pivots, self.multipliers, differenced, True)[0].T
        solved[..., :-1] -= self.decay * solved[..., 1:]
        return values - self.white * solved

    def filtered_variances(self) -> Array:
        """The process's variance at each row, given the rows up to that one."""
        return self.white * np.maximum(1 - self.white / self.pivots, 0)

    def _differenced(self, values: Array) -> Array:
        out = values.copy()
        out[..., 1:] -= self.decay * values[..., :-1]
        return out


def run_recursion(gains: Array, values: Array) -> Array:
    """`out[i + 1] = values[i + 1] + gains[i] * out[i]`, along the last axis.

    This is a bidiagonal solve. `values` may be overwritten.
    """
    bands = np.ones((2, len(gains) + 1), order="F")
    bands[1, :-1] = -gains
    return lapack.dtbtrs(bands, values.T, uplo="L", diag="U", overwrite_b=True)[0].T

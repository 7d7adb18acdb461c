"""Student-t densities with the Gaussians' means as locations and covariances as scales.

At a squared Mahalanobis distance `q` in `d` columns, the log density falls by
`(df + d) / 2 * log(1 + q / df)`, where the Gaussian's falls by `q / 2`. See Kotz and
Nadarajah (2004), Multivariate t Distributions and Their Applications, chapter 1.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ..common import Array, Matrix, NonFiniteError, Random, require_finite
from ..rows.table import dense
from .additive import with_values
from .densities import Gaussians

# Enough to place an ellipse's share to a few parts in a thousand.
_RADIUS_DRAWS = 50_000


class JointT:
    """One multivariate t per class. Each of its marginals is a t with the same `df`."""

    def __init__(self, gaussians: Gaussians, df: float) -> None:
        self.gaussians, self.df, self.n_used = gaussians, df, int(gaussians.used.sum())

    def log_densities(self, X: Matrix, relative: bool = False) -> Array:
        X, peaks = dense(X), self.gaussians.constants[:, None]
        distances = 2 * (peaks - self.gaussians.of_complete(X))
        out = self._at(peaks, distances, self.n_used)
        if not np.isfinite(out.sum()):
            broken = ~np.isfinite(out).all(axis=0)
            n_seen = (self.gaussians.used & ~np.isnan(X[broken])).sum(axis=1)
            out[:, broken] = self._at(*self.gaussians.of_incomplete(X[broken]), n_seen)
        return out

    def _at(self, peaks: Array, distances: Array, d: Array | int) -> Array:
        falls = np.log1p(np.abs(distances) / self.df)
        falls *= (self.df + d) / 2
        return np.subtract(peaks + _log_peak_ratio(self.df, d), falls, out=falls)

    def squared_radius(self, coverage: float) -> float:
        return self.n_used * float(special.fdtri(self.n_used, self.df, coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        white = random.standard_normal((len(positions), len(self.gaussians.used)))
        white *= np.sqrt(self.df / random.chisquare(self.df, (len(positions), 1)))
        return self.gaussians.color(white, positions)


class IndependentT:
    """One t per class and column."""

    def __init__(self, gaussians: Gaussians, df: float) -> None:
        self.gaussians, self.df = gaussians, df
        self.scales, self.power = gaussians.whiteners / df**0.5, (df + 1) / 2
        ratios = np.where(gaussians.used, _log_peak_ratio(df, 1), 0.0)
        self.peaks = gaussians.column_constants + ratios
        self.falls_at_zero = _falls(gaussians.means * self.scales)
        self.at_zero = (self.peaks - self.power * self.falls_at_zero).sum(axis=1, keepdims=True)

    def log_densities(self, X: Matrix, relative: bool = False) -> Array:
        X = X.astype(np.float64, copy=False)
        return require_finite(self._dense(X) if isinstance(X, np.ndarray) else self._sparse(X))

    def _dense(self, X: Array) -> Array:
        columns = np.ascontiguousarray(X.T)
        gaps, falls = np.isnan(columns), np.empty((len(self.scales), len(X)))
        incomplete = gaps.any()
        for position, (mean, scale) in enumerate(zip(self.gaussians.means, self.scales)):
            residuals = columns - mean[:, None]
            residuals *= scale[:, None]
            if incomplete:
                residuals[gaps] = 0.0
            falls[position] = _falls(residuals).sum(axis=0)
        peaks = self.peaks @ ~gaps if incomplete else self.peaks.sum(axis=1, keepdims=True)
        return peaks - self.power * falls

    def _sparse(self, X: sparse.csr_array) -> Array:
        """The density of a row of zeros, and the change that each stored value makes."""
        if np.isinf(X.data).any():
            raise NonFiniteError
        out, columns = np.empty((len(self.scales), X.shape[0])), X.indices.astype(np.intp)
        gaps = np.flatnonzero(np.isnan(X.data))
        for position, (mean, scale) in enumerate(zip(self.gaussians.means, self.scales)):
            falls = _falls((X.data - mean[columns]) * scale[columns])
            falls[gaps] = self.peaks[position, columns[gaps]] / self.power
            falls -= self.falls_at_zero[position, columns]
            out[position] = with_values(X, falls).sum(axis=1)
        return self.at_zero - self.power * out

    def squared_radius(self, coverage: float) -> float:
        """A sum of squared t variables has no closed form."""
        shape = _RADIUS_DRAWS, int(self.gaussians.used.sum())
        draws = np.random.default_rng(0).standard_t(self.df, shape)
        return float(np.quantile(np.square(draws).sum(axis=1), coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        white = random.standard_t(self.df, (len(positions), len(self.gaussians.used)))
        return self.gaussians.color(white, positions)


def _falls(residuals: Array) -> Array:
    """`log(1 + residuals**2)`, in place."""
    return np.log1p(np.square(residuals, out=residuals), out=residuals)


def _log_peak_ratio(df: float, d: ArrayLike) -> Array:
    """The log of the t's density over the Gaussian's, at their centre.

    The beta function keeps the digits that a difference of `gammaln` loses at a large `df`.
    """
    half = np.maximum(d, 1) / 2
    ratio = special.gammaln(half) - special.betaln(df / 2, half) - half * np.log(df / 2)
    return np.where(d, ratio, 0.0)

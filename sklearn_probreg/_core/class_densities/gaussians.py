"""The Gaussian or Student-t log density of every class, at a block of rows.

A Student-t has the Gaussian's mean as its location, and its covariance as its scale. At a
squared Mahalanobis distance `q` in `d` columns, its log density falls by
`(df + d) / 2 * log(1 + q / df)`, where the Gaussian's falls by `q / 2`. See Kotz and
Nadarajah (2004), *Multivariate t Distributions and Their Applications*, chapter 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ..common import LOG_2PI, Array, Matrix, NonFiniteError, Random, or_one, require_finite
from ..linalg import SquaredNorms, covariance_root, times
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dense, dot, shifted, take_columns, values_of, with_values
from ..rows.sample import rows_by_class
from .missing import Conditional, MissingPattern

# A sum whose terms reach this size still gives its log density to 1e-10.
_LARGEST_TERMS = 1e5

# This many draws place an ellipse's share to a few parts in a thousand.
_RADIUS_DRAWS = 50_000


@stored("gaussians")
@dataclass(frozen=True)
class Gaussians:
    """One Gaussian per class.

    Diagonal matrices are held as vectors, and a tied one is held once. `(x - mean) @ whitener`
    is standard normal; a matrix whitener is upper triangular. The columns that are not `used`
    have zeros throughout.
    """

    means: Array
    covariances: Array
    whiteners: Array
    used: Array
    shrinkage: Array
    pooled_shrinkage: float = (
        1.0  # The share of its diagonal in the target of full covariances.
    )

    @property
    def is_diagonal(self) -> bool:
        return self.whiteners.ndim == 2

    @property
    def is_tied(self) -> bool:
        return not self.is_diagonal and len(self.whiteners) == 1

    def of_class(self, values: Array, position: int) -> Array:
        return values[position if len(values) > 1 else 0]

    @cached_property
    def precisions(self) -> Array:
        if self.is_diagonal:
            return self.whiteners**2
        return self.whiteners @ self.whiteners.transpose(0, 2, 1)

    @cached_property
    def column_constants(self) -> Array:
        """Each column's share of the log density at the mean."""
        whiteners = self.whiteners
        scales = whiteners if self.is_diagonal else whiteners.diagonal(axis1=1, axis2=2)
        return np.where(self.used, np.log(or_one(np.abs(scales))) - LOG_2PI / 2, 0.0)

    @cached_property
    def constants(self) -> Array:
        return self.column_constants.sum(axis=1) + np.zeros(len(self.means))

    @cached_property
    def _all_classes(self) -> _Polynomial | _Whitened:
        """The evaluator of all classes at once, about a common centre.

        That cancels digits for a class that is far from it, or very thin. Such a class
        is not marked `near`, and is computed alone.
        """
        return _Polynomial(self) if self.is_diagonal or self.is_tied else _Whitened(self)

    @cached_property
    def _of_sparse(self) -> _Sparse:
        return _Sparse(self)

    def log_densities(self, X: Matrix, relative: bool = False) -> Array:
        """Return the log densities, of shape (classes, rows).

        If `relative`, a constant may be left out of each row's densities.
        """
        if self.is_diagonal and not isinstance(X, np.ndarray):
            return self._of_sparse(X)
        X = dense(X)
        out = self.of_complete(X, relative)
        if not np.isfinite(out.sum()):
            broken = ~np.isfinite(out).all(axis=0)
            peaks, distances = self.of_incomplete(X[broken])
            out[:, broken] = peaks - distances / 2
        return out

    def of_complete(self, X: Array, relative: bool = False) -> Array:
        """Return the log densities, which are not finite for a row with a missing value."""
        all_classes = self._all_classes
        if all_classes.near.all():
            return all_classes(X, relative)
        out = np.empty((len(self.means), len(X)))
        out[all_classes.near] = all_classes(X, relative=False)
        for position in np.flatnonzero(~all_classes.near).tolist():
            distances = self.distances_of(position, shifted(X, self.means[position]).T)
            out[position] = self.constants[position] - distances / 2
        return out

    def of_incomplete(self, X: Array) -> tuple[Array, Array]:
        """The log density at the mean, and the squared distance, in the observed columns."""
        if np.isinf(X).any():
            raise NonFiniteError
        X = np.where(self.used, X, np.float64(0))
        peaks, distances = np.empty((2, len(self.means), len(X)))
        missing = np.isnan(X)
        if self.is_diagonal:
            seen = (~missing).T.astype(np.float64)
            filled = np.nan_to_num(X).T.copy()
            for position, mean in enumerate(self.means):
                residuals = (filled - mean[:, None]) * seen
                distances[position] = self.distances_of(position, residuals)
            return self.column_constants @ seen, require_finite(distances)
        pattern = MissingPattern(missing)
        for position, mean in enumerate(self.means):
            if position < len(self.precisions):  # Tied classes share the first's.
                given = Conditional(pattern, self.precisions[position])
            distances[position] = self.distances_of(position, given.complete(X - mean).T)
            peaks[position] = self.constants[position] - given.log_peaks
        return peaks, require_finite(distances)

    def distances_of(self, position: int, residuals: Array) -> Array:
        """Return squared Mahalanobis distances in one class. Each `x - mean` is a column."""
        if self.is_diagonal:
            return self.precisions[position] @ np.square(residuals)
        return SquaredNorms(self.of_class(self.whiteners, position)[None])(residuals)[0]

    def squared_radius(self, coverage: float) -> float:
        """Return the squared Mahalanobis distance within which this share of a class lies."""
        return float(special.chdtri(self.used.sum(), 1 - coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        """Draw one row from each of the classes at `positions`."""
        return self.color(random.standard_normal((len(positions), len(self.used))), positions)

    def color(self, white: Array, positions: Array) -> Array:
        """Give each row of `white` the mean and covariance of its class, in place."""
        for position, rows in enumerate(rows_by_class(positions, len(self.means))):
            if len(rows):
                root = self.of_class(self._roots, position)
                colored = times(white.take(rows, axis=0), root.T)
                colored += self.means[position]
                white[rows] = colored
        return white

    @cached_property
    def _roots(self) -> Array:
        if self.is_diagonal:
            return np.sqrt(self.covariances)
        return np.array([covariance_root(covariance) for covariance in self.covariances])


class _Polynomial:
    """Diagonal or tied Gaussians, as a quadratic whose cross terms all classes share."""

    def __init__(self, gaussians: Gaussians) -> None:
        self.gaussians, means, precisions = gaussians, gaussians.means, gaussians.precisions
        # A centre of zero, where it is near enough, spares a pass over the rows.
        for center in (np.zeros(means.shape[1]), np.median(means, axis=0)):
            offsets = means - center
            distances = np.abs(offsets)
            sizes = (distances * self._slopes(distances, np.abs(precisions))).sum(axis=1)
            self.center, self.near = center, sizes <= _LARGEST_TERMS
            if sizes.max() <= _LARGEST_TERMS / 100:
                break
        slopes = self._slopes(offsets, precisions)
        levels = gaussians.constants - (offsets * slopes).sum(axis=1) / 2
        self.slopes, self.levels = slopes[self.near], levels[self.near, None]
        self.curvatures = precisions[self.near] / -2 if gaussians.is_diagonal else None
        self.is_linear = not gaussians.is_diagonal or bool((precisions == precisions[0]).all())

    def _slopes(self, offsets: Array, precisions: Array) -> Array:
        return offsets * precisions if self.gaussians.is_diagonal else offsets @ precisions[0]

    def __call__(self, X: Array, relative: bool) -> Array:
        columns = shifted(X, self.center).T
        is_linear = relative and self.is_linear
        if is_linear and len(self.slopes) == 2:
            return self._log_odds(columns)
        out = dot(self.slopes, columns)
        out += self.levels
        if is_linear:
            return out
        if self.curvatures is None:
            return out - self.gaussians.distances_of(0, columns) / 2
        return out + dot(self.curvatures, np.square(columns))

    def _log_odds(self, columns: Array) -> Array:
        """Return the second of two tied classes against the first, which takes one product."""
        out = np.zeros((2, columns.shape[1]))
        np.dot(columns.T, self.slopes[1] - self.slopes[0], out=out[1])
        out[1] += self.levels[1] - self.levels[0]
        return out


class _Whitened:
    """Full Gaussians.

    Each class whitens `[1, x - center]`, whose first entry removes its mean.
    """

    def __init__(self, gaussians: Gaussians) -> None:
        whiteners = gaussians.whiteners * 0.5**0.5
        self.center = np.median(gaussians.means, axis=0)
        self.basis = Basis.raw(len(self.center))
        offsets = (gaussians.means - self.center)[:, None]
        self.near = (np.abs(offsets) @ np.abs(whiteners)).sum(axis=(1, 2)) <= _LARGEST_TERMS
        roots = np.concatenate([-offsets @ whiteners, whiteners], axis=1)
        self.norms = SquaredNorms(roots[self.near])
        self.levels = gaussians.constants[self.near, None]

    def __call__(self, X: Array, relative: bool) -> Array:
        norms = self.norms(self.basis.features(X, self.center))
        return np.subtract(self.levels, norms, out=norms)


class _Sparse:
    """Diagonal Gaussians on sparse rows: a quadratic about zero, where that keeps its digits.

    The other columns are far from zero in some class and hardly sparse, so they are made dense.
    """

    def __init__(self, gaussians: Gaussians) -> None:
        means, precisions = gaussians.means, gaussians.precisions
        slopes = means * precisions
        far = (means * slopes).max(axis=0) > _LARGEST_TERMS
        terms = gaussians.column_constants - means * slopes / 2, slopes, precisions / -2
        self.near = ColumnSum(*(np.where(far, 0.0, term) for term in terms))
        self.far_columns = np.flatnonzero(far)
        self.far = replace(
            gaussians,
            means=means[:, far],
            covariances=gaussians.covariances[:, far],
            whiteners=gaussians.whiteners[:, far],
            used=gaussians.used[far],
        )

    def __call__(self, X: Matrix) -> Array:
        out = self.near(X)
        if len(self.far_columns):
            far = take_columns(X, self.far_columns)
            step = block_rows(len(self.far_columns))
            for start in range(0, X.shape[0], step):
                rows = slice(start, start + step)
                out[:, rows] += self.far.log_densities(dense(far[rows]))
        return out


class ColumnSum:
    """The sum of `level + slope * x + curvature * x**2` over each row's observed columns.

    The coefficients have one row per class, and so has the result.
    """

    def __init__(self, levels: Array, slopes: Array, curvatures: Array | None = None) -> None:
        self.levels, self.total = np.asfortranarray(levels), levels.sum(axis=1, keepdims=True)
        # In this order, a sparse product reads them in place.
        self.slopes = np.asfortranarray(slopes)
        self.curvatures = None if curvatures is None else np.asfortranarray(curvatures)

    def __call__(self, X: Matrix) -> Array:
        X = X.astype(np.float64, copy=False)
        out = self._complete(X)
        if np.isfinite(out.sum()):
            return out
        values = values_of(X)
        if np.isinf(values).any():
            raise NonFiniteError
        missing = np.isnan(values)
        out = self._complete(with_values(X, np.where(missing, 0.0, values)))
        out -= dot(self.levels, with_values(X, missing.astype(np.float64)).T)
        return require_finite(out)

    def _complete(self, X: Matrix) -> Array:
        out = np.add(dot(self.slopes, X.T), self.total, order="C")
        if self.curvatures is not None:
            out += dot(self.curvatures, with_values(X, np.square(values_of(X))).T)
        return out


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
        missing, falls = np.isnan(columns), np.empty((len(self.scales), len(X)))
        incomplete = missing.any()
        for position, (mean, scale) in enumerate(zip(self.gaussians.means, self.scales)):
            residuals = columns - mean[:, None]
            residuals *= scale[:, None]
            if incomplete:
                residuals[missing] = 0.0
            falls[position] = _total_falls(residuals, self.df)
        peaks = self.peaks @ ~missing if incomplete else self.peaks.sum(axis=1, keepdims=True)
        return peaks - self.power * falls

    def _sparse(self, X: sparse.csr_array) -> Array:
        """Return the density of a row of zeros, and the change that each stored value makes."""
        if np.isinf(X.data).any():
            raise NonFiniteError
        out, columns = np.empty((len(self.scales), X.shape[0])), X.indices.astype(np.intp)
        missing = np.flatnonzero(np.isnan(X.data))
        for position, (mean, scale) in enumerate(zip(self.gaussians.means, self.scales)):
            falls = _falls((X.data - mean[columns]) * scale[columns])
            falls[missing] = self.peaks[position, columns[missing]] / self.power
            falls -= self.falls_at_zero[position, columns]
            out[position] = with_values(X, falls).sum(axis=1)
        return self.at_zero - self.power * out

    def squared_radius(self, coverage: float) -> float:
        """Simulate the radius, as a sum of squared t variables has no closed form."""
        shape = _RADIUS_DRAWS, int(self.gaussians.used.sum())
        draws = np.random.default_rng(0).standard_t(self.df, shape)
        return float(np.quantile(np.square(draws).sum(axis=1), coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        white = random.standard_t(self.df, (len(positions), len(self.gaussians.used)))
        return self.gaussians.color(white, positions)


def _falls(residuals: Array) -> Array:
    """Return `log(1 + residuals**2)`, in place."""
    return np.log1p(np.square(residuals, out=residuals), out=residuals)


def _total_falls(residuals: Array, df: float) -> Array:
    """Return the sum of `_falls` down each column. `residuals` is overwritten.

    The logarithm of a product is several times quicker than a sum of logarithms. Its error
    grows with `df`, and is about 1e-12 at a thousand.
    """
    if df > 1000:
        return _falls(residuals).sum(axis=0)
    factors = np.square(residuals, out=residuals)
    factors += 1
    totals = np.log(factors.prod(axis=0))
    if (overflowed := np.isinf(totals)).any():
        totals[overflowed] = np.log(factors[:, overflowed]).sum(axis=0)
    return totals


def _log_peak_ratio(df: float, d: ArrayLike) -> Array:
    """Return the log of the t's density over the Gaussian's, at their centre.

    The beta function keeps the digits that a difference of `gammaln` loses at a large `df`.
    """
    half = np.maximum(d, 1) / 2
    ratio = special.gammaln(half) - special.betaln(df / 2, half) - half * np.log(df / 2)
    return np.where(d, ratio, 0.0)

"""The log density of every class at a block of rows."""

from dataclasses import dataclass

import numpy as np

from ..common import LOG_2PI, Array, NonFiniteError, Random, cached, or_one
from ..linalg import covariance_root, times
from ..norms import SquaredNorms
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dot
from ..rows.table import shifted
from .gaps import Gaps

# A sum whose terms reach this size still gives its log density to 1e-10.
_LARGEST_TERMS = 1e5


@stored("gaussians")
@dataclass(frozen=True)
class Gaussians:
    """Diagonal matrices are held as vectors, and a tied one is held once.

    `(x - mean) @ whitener` is standard normal; a matrix whitener is upper triangular.
    The columns that are not `used` have zeros throughout.
    """

    means: Array
    covariances: Array
    whiteners: Array
    used: Array
    shrinkage: Array

    @property
    def is_diagonal(self) -> bool:
        return self.whiteners.ndim == 2

    @property
    def is_tied(self) -> bool:
        return not self.is_diagonal and len(self.whiteners) == 1

    def of_class(self, values: Array, position: int) -> Array:
        return values[position if len(values) > 1 else 0]

    @cached
    def precisions(self) -> Array:
        if self.is_diagonal:
            return self.whiteners**2
        return self.whiteners @ self.whiteners.transpose(0, 2, 1)

    @cached
    def _column_constants(self) -> Array:
        """Each column's share of the log density at the mean."""
        whiteners = self.whiteners
        scales = whiteners if self.is_diagonal else whiteners.diagonal(axis1=1, axis2=2)
        return (np.log(or_one(np.abs(scales))) - LOG_2PI / 2) * self.used

    @cached
    def constants(self) -> Array:
        return self._column_constants.sum(axis=1) + np.zeros(len(self.means))

    @cached
    def _together(self) -> "_Polynomial | _Whitened":
        """All classes at once, about a common centre.

        That cancels digits for a class that is far from it, or very thin. Such a class
        is not marked `near`, and is computed alone.
        """
        return _Polynomial(self) if self.is_diagonal or self.is_tied else _Whitened(self)

    @property
    def block_rows(self) -> int:
        return block_rows(sum(self.means.shape))

    def log_densities(self, X: Array, relative: bool = False) -> Array:
        """Of shape (classes, rows). If `relative`, up to a constant for each row."""
        together = self._together
        if together.near.all():
            out = together(X, relative)
        else:
            out = np.empty((len(self.means), len(X)))
            out[together.near] = together(X, relative=False)
            for position in np.flatnonzero(~together.near).tolist():
                out[position] = self.at_residuals(position, shifted(X, self.means[position]).T)
        if not np.isfinite(out.sum()):
            broken = ~np.isfinite(out).all(axis=0)
            out[:, broken] = self._with_gaps(X[broken])
        return out

    def at_residuals(self, position: int, residuals: Array) -> Array:
        """One class's log density, from one column of `x - mean` a row."""
        whitener = self.of_class(self.whiteners, position)
        if self.is_diagonal:
            return self.constants[position] - whitener**2 / 2 @ np.square(residuals)
        return self.constants[position] - SquaredNorms(whitener[None])(residuals)[0] / 2

    def _with_gaps(self, X: Array) -> Array:
        """The marginal densities of the observed columns."""
        if np.isinf(X).any():
            raise NonFiniteError
        X = np.where(self.used, X, np.float64(0))
        out, gaps = np.empty((len(self.means), len(X))), np.isnan(X)
        if self.is_diagonal:
            seen = (~gaps).T.astype(np.float64)
            filled = np.nan_to_num(X).T.copy()
            for position, mean in enumerate(self.means):
                out[position] = self.at_residuals(position, (filled - mean[:, None]) * seen)
            out -= self._column_constants @ gaps.T
        else:
            pattern = Gaps(gaps)
            for position, mean in enumerate(self.means):
                if not (position and self.is_tied):
                    given = pattern.given(self.precisions[position])
                out[position] = self.at_residuals(position, given.complete(X - mean).T)
                out[position] -= given.log_peaks
        if not np.isfinite(out).all():
            raise NonFiniteError
        return out

    def draw(self, positions: Array, random: Random) -> Array:
        """One row from each of these classes."""
        draws = random.standard_normal((len(positions), self.means.shape[1]))
        for position in np.unique(positions):
            covariance = self.of_class(self.covariances, position)
            rows = positions == position
            root = np.sqrt(covariance) if self.is_diagonal else covariance_root(covariance)
            draws[rows] = self.means[position] + times(draws[rows], root.T)
        return draws


class _Polynomial:
    """Diagonal or tied: the classes differ by a sum over the columns and their squares."""

    def __init__(self, gaussians: Gaussians) -> None:
        self.gaussians, means, precisions = gaussians, gaussians.means, gaussians.precisions
        # A centre of zero, where it is near enough, spares a pass over the rows.
        for center in (np.zeros(means.shape[1]), np.median(means, axis=0)):
            gaps = means - center
            sizes = (np.abs(gaps) * self._pulls(np.abs(gaps), np.abs(precisions))).sum(axis=1)
            self.center, self.near = center, sizes <= _LARGEST_TERMS
            if sizes.max() <= _LARGEST_TERMS / 100:
                break
        slopes = self._pulls(gaps, precisions)
        levels = gaussians.constants - (gaps * slopes).sum(axis=1) / 2
        self.slopes, self.levels = slopes[self.near], levels[self.near, None]
        self.bends = precisions[self.near] / -2 if gaussians.is_diagonal else None

    def _pulls(self, gaps: Array, precisions: Array) -> Array:
        return gaps * precisions if self.gaussians.is_diagonal else gaps @ precisions[0]

    def __call__(self, X: Array, relative: bool) -> Array:
        columns = shifted(X, self.center).T
        out = dot(self.slopes, columns)
        out += self.levels
        if self.bends is not None:
            out += dot(self.bends, np.square(columns))
        elif not relative:
            out += self.gaussians.at_residuals(0, columns) - self.gaussians.constants[0]
        return out


class _Whitened:
    """Full: each class whitens `[1, x - center]`, whose first entry removes its mean."""

    def __init__(self, gaussians: Gaussians) -> None:
        whiteners = gaussians.whiteners * 0.5**0.5
        self.center = np.median(gaussians.means, axis=0)
        self.basis = Basis.raw(len(self.center))
        gaps = (gaussians.means - self.center)[:, None]
        self.near = (np.abs(gaps) @ np.abs(whiteners)).sum(axis=(1, 2)) <= _LARGEST_TERMS
        roots = np.concatenate([-gaps @ whiteners, whiteners], axis=1)
        self.norms = SquaredNorms(roots[self.near])
        self.levels = gaussians.constants[self.near, None]

    def __call__(self, X: Array, relative: bool) -> Array:
        norms = self.norms(self.basis.features(X, self.center))
        return np.subtract(self.levels, norms, out=norms)

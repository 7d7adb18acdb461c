"""The log density of every class at a block of rows."""

from dataclasses import dataclass

import numpy as np

from ..common import LOG_2PI, Array, NonFiniteError, Random, cached, or_one
from ..linalg import covariance_root, times
from ..rows.basis import expand
from ..rows.blocks import block_rows
from .gaps import Gaps

# A polynomial whose terms reach this size still gives its log density to 1e-10.
_LARGEST_TERMS = 1e5
_PANEL = 32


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
    def _polynomial(self) -> "_Polynomial":
        return _Polynomial(self)

    @property
    def block_rows(self) -> int:
        return block_rows(self._polynomial.width + len(self.means))

    def log_densities(self, X: Array, relative: bool = False) -> Array:
        """Of shape (classes, rows). If `relative`, up to a constant for each row."""
        polynomial = self._polynomial
        if not len(polynomial.far):
            out = polynomial(X, relative)
        else:
            out = np.empty((len(self.means), len(X)))
            if len(polynomial.near):
                out[polynomial.near] = polynomial(X, relative=False)
            columns = np.ascontiguousarray(X.T)
            for position in polynomial.far.tolist():
                out[position] = self.at_residuals(
                    position, columns - self.means[position, :, None]
                )
        if not np.isfinite(out.sum()):
            broken = ~np.isfinite(out).all(axis=0)
            out[:, broken] = self._with_gaps(X[broken])
        return out

    def at_residuals(self, position: int, residuals: Array) -> Array:
        """One class's log density, from one column of `x - mean` a row."""
        whitener = self.of_class(self.whiteners, position)
        if self.is_diagonal:
            return self.constants[position] - whitener**2 / 2 @ np.square(residuals)
        whitened = np.empty_like(residuals)
        # Panels skip most of the triangle's zeros.
        step = max(_PANEL, len(whitener) // 8)
        for start in range(0, len(whitener), step):
            panel, stop = slice(start, start + step), start + step
            np.matmul(whitener[:stop, panel].T, residuals[:stop], out=whitened[panel])
        return self.constants[position] - np.einsum("ij,ij->j", whitened, whitened) / 2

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
    """All log densities as one matrix product, on the terms of `x - center`.

    Expanding about a common centre cancels digits for a class that is far from it, or
    very thin. Those are listed as `far`, and left to be computed one by one.
    """

    def __init__(self, gaussians: Gaussians) -> None:
        self.gaussians, means = gaussians, gaussians.means
        d = means.shape[1]
        self.center = np.median(means, axis=0)
        gaps, precisions = means - self.center, gaussians.precisions
        if gaussians.is_diagonal:
            slopes = gaps * precisions
            sizes, quadratic = (gaps * slopes).sum(axis=1), -precisions / 2
        else:
            slopes = (precisions @ gaps[:, :, None])[:, :, 0]
            sizes, quadratic = self._full_terms(gaps)
        near = sizes <= _LARGEST_TERMS
        self.near, self.far = np.flatnonzero(near), np.flatnonzero(~near)
        levels = gaussians.constants - (gaps * slopes).sum(axis=1) / 2
        self.weights = np.column_stack([levels, slopes, quadratic])[near]
        self.width = self.weights.shape[1] if near.any() else 2 * d

    def _full_terms(self, gaps: Array) -> tuple[Array, Array]:
        gaussians, (n_classes, d) = self.gaussians, gaps.shape
        none = np.zeros((n_classes, 0))
        # Forming every product of two columns pays only if many classes share them.
        if not gaussians.is_tied and d > 3 * n_classes:
            return np.full(n_classes, np.inf), none
        reach = np.abs(gaps)
        if not gaussians.is_tied:
            reach = reach + np.sqrt(gaussians.covariances.diagonal(axis1=1, axis2=2))
        sizes = (reach[:, None] @ np.abs(gaussians.precisions) @ reach[:, :, None]).ravel()
        if gaussians.is_tied:
            return sizes, none
        rows, columns = np.triu_indices(d)
        return sizes, gaussians.precisions[:, rows, columns] * np.where(
            rows == columns, -0.5, -1
        )

    def __call__(self, X: Array, relative: bool) -> Array:
        d, gaussians = len(self.center), self.gaussians
        terms = np.empty((self.weights.shape[1], len(X)))
        terms[0] = 1.0
        linear = np.subtract(X.T, self.center[:, None], out=terms[1 : d + 1])
        if gaussians.is_diagonal:
            np.square(linear, out=terms[d + 1 :])
        elif not gaussians.is_tied:
            expand(terms[1:], d, 2)
        out = self.weights @ terms
        if gaussians.is_tied and not relative:
            out += gaussians.at_residuals(0, linear) - gaussians.constants[0]
        return out

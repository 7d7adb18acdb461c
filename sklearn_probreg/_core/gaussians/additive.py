"""Log densities that are sums over the columns, so that a zero in sparse rows is free."""

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, NonFiniteError, Table, require_finite
from ..rows.blocks import dot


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
        gaps = np.isnan(values)
        out = self._complete(with_values(X, np.where(gaps, 0.0, values)))
        out -= dot(self.levels, with_values(X, gaps.astype(np.float64)).T)
        return require_finite(out)

    def _complete(self, X: Matrix) -> Array:
        out = np.add(dot(self.slopes, X.T), self.total, order="C")
        if self.curvatures is not None:
            out += dot(self.curvatures, with_values(X, np.square(values_of(X))).T)
        return out


def values_of(X: Matrix) -> Array:
    """All the values of a dense block, or the stored ones of a sparse block."""
    return X if isinstance(X, np.ndarray) else X.data


def with_values(X: Matrix, values: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return values
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)


def take_columns(X: Matrix, columns: Array) -> Matrix:
    """`X[:, columns]`, for ascending positions. A run of them is copied fastest."""
    if len(columns) == X.shape[1]:
        return X
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        run = X[:, columns[0] : columns[-1] + 1]
        return run.copy("K") if isinstance(run, np.ndarray) else run
    return X[:, columns]


def cells_per_row(X: Table) -> int:
    return X.nnz // X.shape[0] + 1 if isinstance(X, sparse.csr_array) else X.shape[1]

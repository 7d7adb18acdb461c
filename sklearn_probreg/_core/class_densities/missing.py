"""Conditioning a Gaussian on the observed part of each row.

Working from the precision matrix costs a small solve in the missing columns, once for
each distinct pattern, in place of a large one in the observed columns. With `P` the
precision and `r` the residuals, zero where missing, the missing part `m` has the
covariance `inv(P[m, m])` and the mean `-inv(P[m, m]) @ (P @ r)[m]`. See Bishop (2006),
Pattern Recognition and Machine Learning, section 2.3.1.
"""

from dataclasses import dataclass

import numpy as np

from ..common import LOG_2PI, Array

# Up to this order, LAPACK's cost per matrix exceeds that of sweeping them all together.
_SWEPT_ORDER = 8


@dataclass(frozen=True)
class _Group:
    """Rows that miss the same number of columns, `m`. Cells are flat indices."""

    rows: Array
    which: Array  # Each row's pattern: its set of missing columns.
    row_cells: Array  # The missing cells of the block, of shape (m, rows).
    # Their cells in a covariance or a precision, of shape (m, m, patterns).
    matrix_cells: Array


class MissingPattern:
    """Where a block's values are missing."""

    def __init__(self, missing: Array) -> None:
        self.n_rows, width = missing.shape
        self.cells = np.flatnonzero(missing)
        sizes = np.bincount(self.cells // width, minlength=self.n_rows)
        starts = sizes.cumsum() - sizes
        self.groups = []
        for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
            rows = np.flatnonzero(sizes == size)
            row_cells = self.cells[starts[rows] + np.arange(size)[:, None]]
            patterns, which = _distinct(row_cells - rows * width, width)
            matrix_cells = patterns[:, None] * width + patterns
            self.groups.append(_Group(rows, which, row_cells, matrix_cells))


class Conditional:
    """The distribution of the missing values, given the others."""

    def __init__(self, pattern: MissingPattern, precision: Array) -> None:
        self.pattern, self.precision = pattern, precision
        self.covariances = []
        # This is the conditional log density at its mean. The joint, less this, is the
        # marginal.
        self.log_peaks = np.zeros(pattern.n_rows)
        for group in pattern.groups:
            covariances, log_determinants = _invert(precision.take(group.matrix_cells))
            self.covariances.append(covariances)
            peaks = (log_determinants - len(covariances) * LOG_2PI) / 2
            self.log_peaks[group.rows] = peaks[group.which]

    def complete(self, residuals: Array) -> Array:
        """Impute the missing values of `x - mean` by conditional means, perhaps in place."""
        residuals = np.ascontiguousarray(residuals)
        flat = residuals.reshape(-1)
        flat[self.pattern.cells] = 0.0
        gradients = residuals @ -self.precision
        for group, covariances in zip(self.pattern.groups, self.covariances):
            of_rows = covariances.take(group.which, axis=2)
            at_missing = gradients.take(group.row_cells)
            flat[group.row_cells] = np.einsum("ijn,jn->in", of_rows, at_missing)
        return residuals

    def scatter(self, weight: Array) -> Array:
        """Return the weighted sum of the conditional covariances, which filling leaves out."""
        total = np.zeros(self.precision.size)
        for group, covariances in zip(self.pattern.groups, self.covariances):
            amounts = covariances * np.bincount(group.which, weight[group.rows])
            total += np.bincount(group.matrix_cells.ravel(), amounts.ravel(), len(total))
        return total.reshape(self.precision.shape)


def _distinct(patterns: Array, width: int) -> tuple[Array, Array]:
    """Return the distinct columns of `patterns`, and each column's position among them."""
    if width ** len(patterns) < 2**63:
        keys = width ** np.arange(len(patterns), dtype=np.int64) @ patterns
    else:
        keys = patterns.T.copy().view(f"V{patterns.itemsize * len(patterns)}").ravel()
    distinct, which = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[which] = np.arange(len(which))
    return patterns.take(examples, axis=1), which


def _invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite matrices, along the last axis.

    Small ones are overwritten, by Gauss-Jordan elimination.
    """
    if len(matrices) > _SWEPT_ORDER:
        stack = matrices.transpose(2, 0, 1)
        return np.linalg.inv(stack).transpose(1, 2, 0).copy(), np.linalg.slogdet(stack)[1]
    pivots = np.empty(matrices.shape[1:])
    for i in range(len(matrices)):
        pivots[i], column = matrices[i, i], matrices[:, i].copy()
        matrices[:, i], matrices[i, i] = 0.0, 1.0
        row = matrices[i] / pivots[i]
        matrices -= column[:, None] * row
        matrices[i] = row
    return matrices, np.asarray(np.log(np.abs(pivots)).sum(axis=0))

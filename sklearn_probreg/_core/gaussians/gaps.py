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


@dataclass(frozen=True)
class _Group:
    """Rows that miss the same number of columns."""

    rows: Array
    patterns: Array  # the distinct sets of missing columns
    which: Array  # each row's pattern


class Gaps:
    """Where a block's values are missing."""

    def __init__(self, missing: Array) -> None:
        self.missing = missing
        packed = np.ascontiguousarray(np.packbits(missing, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        sizes = missing.sum(axis=1)
        self.groups = []
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            _, first, which = np.unique(keys[rows], return_index=True, return_inverse=True)
            patterns = missing[rows[first]].nonzero()[1].reshape(-1, size)
            self.groups.append(_Group(rows, patterns, which))

    def given(self, precision: Array) -> "Conditional":
        return Conditional(self, precision)


class Conditional:
    """The distribution of the missing values, given the others."""

    def __init__(self, gaps: Gaps, precision: Array) -> None:
        self.gaps, self.precision = gaps, precision
        self.covariances = []
        # The conditional log density at its mean. The joint, less this, is the marginal.
        self.log_peaks = np.zeros(len(gaps.missing))
        for group in gaps.groups:
            blocks = precision[group.patterns[:, :, None], group.patterns[:, None, :]]
            self.covariances.append(np.linalg.inv(blocks))
            peaks = np.linalg.slogdet(blocks)[1] - blocks.shape[1] * LOG_2PI
            self.log_peaks[group.rows] = peaks[group.which] / 2

    def complete(self, residuals: Array) -> Array:
        """Fill the gaps in `x - mean` with their conditional means, in place."""
        residuals[self.gaps.missing] = 0.0
        gradients = residuals @ self.precision
        for group, covariances in zip(self.gaps.groups, self.covariances):
            cells = group.rows[:, None], group.patterns[group.which]
            residuals[cells] = -np.einsum(
                "ijk,ik->ij", covariances[group.which], gradients[cells]
            )
        return residuals

    def scatter(self, weight: Array) -> Array:
        """The weighted sum of the conditional covariances, which filling leaves out."""
        d = len(self.precision)
        total = np.zeros(d * d)
        for group, covariances in zip(self.gaps.groups, self.covariances):
            cells = group.patterns[:, :, None] * d + group.patterns[:, None, :]
            amounts = covariances * np.bincount(group.which, weight[group.rows])[:, None, None]
            total += np.bincount(cells.ravel(), amounts.ravel(), d * d)
        return total.reshape(d, d)

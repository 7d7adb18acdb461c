"""How far to blend a covariance with its target, by the inverse-Wishart evidence.

A scatter matrix `S` of `d` columns has `n` degrees of freedom, and its covariance has the
prior IW(k T, k + d + 1), whose mean is the target `T`. The evidence for the pseudo-count
`k` depends only on the eigenvalues of `S` against `T`. See Chen (1979), Bayesian
inference for a normal dispersion matrix, J. R. Stat. Soc. B 41, 235-248.
"""

import math
from operator import add

import numpy as np
from scipy.special import gammaln

from ..common import Array
from ..maximize import maximize
from ..rows.blocks import block_rows, reduce_blocks

# Past this many times the rows, a larger pseudo-count changes no covariance by over 1%.
_MOST_PER_ROW = 100
# Past this many eigenvalues, it pays to share the gamma terms of classes of one size.
_FEW = 20


def matrix_pseudo_count(
    eigenvalues: Array, dofs: Array, counted: Array, n_rows: float
) -> float:
    """A row of `eigenvalues` holds one matrix's. Only those `counted` are evidence."""
    ranks = counted.cumsum(axis=1)
    owners = counted.nonzero()[0]
    most = _MOST_PER_ROW * (n_rows + eigenvalues.shape[1])
    return _maximize(
        eigenvalues[counted], dofs[owners], ranks[counted], ranks[owners, -1], most
    )


def variance_pseudo_count(ratios: Array, dofs: Array, n_rows: float) -> float:
    """Each of `ratios` is a 1 x 1 scatter matrix. `dofs` broadcasts against them."""
    ones = np.ones(ratios.shape)
    most = _MOST_PER_ROW * (n_rows + 1)
    return _maximize(ratios.ravel(), (dofs * ones).ravel(), ones.ravel(), ones.ravel(), most)


def _maximize(values: Array, dofs: Array, ranks: Array, sizes: Array, most: float) -> float:
    """The best `k >= 1`. Each eigenvalue has its rank, from 1, in a matrix of its size."""
    if not dofs.any():
        return 1.0
    # The multivariate gamma functions, as a signed sum of `gammaln(k / 2 + shift)`.
    shifts = np.concatenate([ranks + 1 + dofs, ranks + 1]) / 2
    signs = np.repeat([1.0, -1.0], len(dofs))
    if len(dofs) > _FEW:
        shifts, which = np.unique(shifts, return_inverse=True)
        signs = np.bincount(which, signs)
    positive = values > 0
    values = values[positive]
    weights = np.array([np.ones(len(values)), (dofs + sizes + 1)[positive]]).T / 2

    def log_evidence(log_k: Array) -> Array:
        k = np.exp(log_k)

        def log_determinants(rows: slice) -> Array:
            return np.dot(np.log1p(values[rows] / k[:, None]), weights[rows])

        step = block_rows(len(k))
        per_k, fixed = reduce_blocks(log_determinants, add, max(len(values), 1), step).T
        gammas = gammaln(k[:, None] / 2 + shifts) @ signs
        return gammas - log_k * (dofs.sum() / 2) - k * per_k - fixed

    return math.exp(maximize(log_evidence, 0.0, math.log(most)))

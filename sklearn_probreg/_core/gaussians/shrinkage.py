"""How far to blend a covariance with its target, by the inverse-Wishart evidence.

A scatter matrix `S` of `d` columns has `n` degrees of freedom, and its covariance has the
prior IW(k T, k + d + 1), whose mean is the target `T`. The evidence for the pseudo-count
`k` depends only on the eigenvalues of `S` against `T`. See Chen (1979), Bayesian
inference for a normal dispersion matrix, J. R. Stat. Soc. B 41, 235-248.
"""

import math

import numpy as np
from scipy.special import gammaln

from ..common import Array
from ..maximize import maximize
from ..rows.blocks import block_rows

# Past this many times the rows, a larger pseudo-count changes no covariance by over 1%.
_MOST_PER_ROW = 100
# Past this many eigenvalues, it pays to share the gamma terms of classes of one size.
_FEW = 20


def matrix_pseudo_count(
    eigenvalues: Array, dofs: Array, n_rows: float, counted: Array | None = None
) -> float:
    """A row of `eigenvalues` holds one matrix's. Only those `counted` are evidence."""
    counted = np.ones(eigenvalues.shape, dtype=bool) if counted is None else counted
    owners, ranks = counted.nonzero()[0], counted.cumsum(axis=1)
    sizes, dofs, ranks = ranks[owners, -1], dofs[owners], ranks[counted]
    gammas = _GammaRatios((ranks + 1) / 2, dofs, repeats=1)
    most = _MOST_PER_ROW * (n_rows + eigenvalues.shape[1])
    return _maximize(gammas, eigenvalues[counted], dofs + sizes + 1, most)


def variance_pseudo_count(ratios: Array, dofs: Array, n_rows: float) -> float:
    """Each of `ratios` is a 1 x 1 scatter matrix. `dofs` broadcasts against them."""
    gammas = _GammaRatios(np.ones(dofs.size), dofs.ravel(), repeats=ratios.size // dofs.size)
    powers = np.broadcast_to(dofs + 2, ratios.shape)
    return _maximize(gammas, ratios, powers, _MOST_PER_ROW * (n_rows + 1))


class _GammaRatios:
    """The log of the product of `gamma((k + n) / 2 + start) / gamma(k / 2 + start)`."""

    def __init__(self, starts: Array, dofs: Array, repeats: int) -> None:
        self.total_dof = repeats * float(dofs.sum())
        self.shifts: Array = np.concatenate([starts + dofs / 2, starts])
        self.signs: Array = np.array([repeats, -repeats], dtype=np.float64).repeat(len(dofs))
        if len(dofs) > _FEW:
            self.shifts, which = np.unique(self.shifts, return_inverse=True)
            self.signs = np.bincount(which, self.signs)

    def __call__(self, k: Array) -> Array:
        return gammaln(k[:, None] / 2 + self.shifts) @ self.signs


def _maximize(gammas: _GammaRatios, eigenvalues: Array, powers: Array, most: float) -> float:
    """The best `k >= 1`. Each eigenvalue gives `(1 + eigenvalue / k) ** -((k + power) / 2)`."""
    if not gammas.total_dof:
        return 1.0
    positive = eigenvalues > 0
    eigenvalues, powers = eigenvalues[positive], powers[positive]

    def log_evidence(log_k: Array) -> Array:
        k, falls, step = np.exp(log_k), log_k * gammas.total_dof, block_rows(len(log_k))
        for start in range(0, len(powers), step):
            logs = np.log1p(eigenvalues[start : start + step] / k[:, None])
            falls += k * logs.sum(axis=1) + logs @ powers[start : start + step]
        return gammas(k) - falls / 2

    return math.exp(maximize(log_evidence, 0.0, math.log(most)))

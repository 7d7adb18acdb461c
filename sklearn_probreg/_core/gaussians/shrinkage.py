"""How far to blend a covariance with its target, by the inverse-Wishart evidence."""

import math

import numpy as np
from scipy.special import gammaln

from ..common import Array
from ..maximize import maximize

_SIGNS = np.array([1.0, -1.0])


def pseudo_count(eigenvalues: Array, counts: Array, dofs: Array, diagonal: bool) -> float:
    """The `k >= 1` that makes the scatter matrices most probable.

    Each has the prior IW(k * target, k + d + 1), whose mean is the target. A row of
    `eigenvalues` holds one scatter's, against the target; in the diagonal case each
    entry is a 1 x 1 scatter of its own. `dofs` broadcasts against `eigenvalues`.
    """
    d = 1 if diagonal else eigenvalues.shape[1]
    zeros = np.zeros(eigenvalues.shape)
    dofs = (np.maximum(dofs, 0) + zeros).ravel()
    halves = ((d + 1 - np.arange(d)) / 2 + zeros).ravel()
    halves, signs = np.concatenate([halves + dofs / 2, halves]), _SIGNS.repeat(len(dofs))
    if len(dofs) > 20:  # classes of one size share their gamma terms, which cost the most
        halves, which = np.unique(halves, return_inverse=True)
        signs = np.bincount(which, signs)
    values = np.maximum(eigenvalues, 0).ravel()
    weights = np.array([np.ones(len(dofs)), dofs + (d + 1)]).T / 2

    def log_evidence(log_k: Array) -> Array:
        k = np.exp(log_k)
        per_k, fixed = (np.log1p(values / k[:, None]) @ weights).T
        gammas = gammaln(k[:, None] / 2 + halves) @ signs
        return gammas - log_k * (dofs.sum() / 2) - k * per_k - fixed

    if not dofs.any():
        return 1.0
    return math.exp(maximize(log_evidence, 0.0, math.log(100 * (counts.max() + d))))

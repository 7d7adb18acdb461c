"""A prior on the raw coefficients, stated in working coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..common import Array, or_one
from ..linalg import covariance_root, times
from ..rows.basis import Basis
from ..rows.table import dense
from .problem import ReducedLeastSquares

LEARNED_PRIORS = ("auto", "isotropic", "ard")
# A name from LEARNED_PRIORS, a number, a vector or a covariance matrix.
PriorVar = str | float | Array


@dataclass(frozen=True)
class Prior:
    """`coef = mean + flat @ a + root @ b`, with `a` flat and `b ~ N(0, scale * I)`.

    A vector stands for a diagonal matrix, and None for no such part.
    """

    mean: Array
    root: Array | None
    flat: Array | None = None
    log_flat_volume: float = 0.0  # of `a`, for a unit volume of raw coefficients


def prior_scale(prior_var: PriorVar) -> float | None:
    """The factor on the prior's shape, or None if it is to be learned."""
    if isinstance(prior_var, str):
        return None
    return prior_var if isinstance(prior_var, float) and prior_var < np.inf else 1.0


def make_prior(problem: ReducedLeastSquares, prior_var: PriorVar, mean: float | Array) -> Prior:
    """The prior's shape. All numbers share one, and differ in `prior_scale`."""
    basis, mean = problem.basis, mean + np.zeros(problem.n_terms)
    if not problem.n_terms:
        return Prior(mean, None)
    if basis.degree > 1 and mean.any():
        mean = _from_raw(basis) @ mean
    if isinstance(prior_var, np.ndarray):
        return _of_array(basis, prior_var, mean)
    if prior_var in ("auto", "ard"):
        return Prior(mean, unit_scales(problem))
    if prior_var == np.inf:
        return Prior(mean, None, *_working_flat(basis, np.full(len(mean), True)))
    return Prior(mean, _working_root(basis, np.ones(len(mean))))


def _of_array(basis: Basis, variances: Array, mean: Array) -> Prior:
    if variances.ndim == 2:
        return Prior(mean, _working_root(basis, covariance_root(variances)))
    flat = np.isinf(variances)
    deviations = np.sqrt(np.where(flat, 0, variances))
    root = _working_root(basis, deviations) if deviations.any() else None
    return Prior(mean, root, *_working_flat(basis, flat)) if flat.any() else Prior(mean, root)


def unit_scales(problem: ReducedLeastSquares) -> Array:
    """What scales each term to unit variance; 0 for a constant one."""
    return (problem.sizes > 0) * np.sqrt(problem.weight) / or_one(problem.sizes)


def _from_raw(basis: Basis) -> Array:
    raw = Basis.raw(basis.n_inputs, basis.degree)
    return dense(basis.map_to(raw)[1:, 1:])


def _working_root(basis: Basis, root: Array) -> Array:
    """Far from the origin, raw monomials are nearly parallel and of wild sizes.

    Rotating the root leaves the prior as it is, and pivoted QR finds the rotation that
    leaves well-separated columns, which then differ in size alone.
    """
    if basis.degree <= 1:
        return root
    rows = times(_from_raw(basis), root).T
    rows = rows[np.argsort(-np.abs(rows).max(axis=1))]
    upper, pivots = linalg.qr(rows, mode="r", pivoting=True)
    return upper.T[np.argsort(pivots)]


def _working_flat(basis: Basis, flat: Array) -> tuple[Array, float]:
    if basis.degree <= 1:
        return flat.astype(np.float64), 0.0
    if flat.all():
        return np.ones(len(flat)), float((basis.powers() @ np.log(basis.scale)).sum())
    directions, upper = np.linalg.qr(_from_raw(basis)[:, flat])
    return directions, float(np.log(np.abs(upper.diagonal())).sum())

"""A prior on the raw coefficients, stated in working coordinates."""

import numpy as np
from scipy import linalg

from ..common import Array, or_one
from ..linalg import times
from ..prior import Prior
from ..rows.basis import Basis
from ..rows.table import dense
from .problem import ReducedLeastSquares
from .settings import PriorVar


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
        return _in_basis(basis, Prior.of(mean, prior_var))
    if prior_var in ("auto", "ard"):
        return Prior(mean, unit_scales(problem))
    return _in_basis(basis, Prior.of(mean, np.inf if prior_var == np.inf else 1.0))


def _in_basis(basis: Basis, raw: Prior) -> Prior:
    """The mean is in working coordinates already."""
    if basis.degree <= 1:
        return raw
    root = None if raw.root is None else _working_root(basis, raw.root)
    if raw.flat is None:
        return Prior(raw.mean, root)
    return Prior(raw.mean, root, *_working_flat(basis, raw.flat > 0))


def unit_scales(problem: ReducedLeastSquares) -> Array:
    """What scales each term to unit variance; 0 for a constant one."""
    return (problem.sizes > 0) * np.sqrt(problem.total_precision) / or_one(problem.sizes)


def _from_raw(basis: Basis) -> Array:
    raw = Basis.raw(basis.n_inputs, basis.degree)
    return dense(basis.map_to(raw)[1:, 1:])


def _working_root(basis: Basis, root: Array) -> Array:
    """Far from the origin, raw monomials are nearly parallel and of wild sizes.

    Rotating the root leaves the prior as it is, and pivoted QR finds the rotation that
    leaves well-separated columns, which then differ in size alone.
    """
    rows = times(_from_raw(basis), root).T
    rows = rows[np.argsort(-np.abs(rows).max(axis=1))]
    upper, pivots = linalg.qr(rows, mode="r", pivoting=True)
    return upper.T[np.argsort(pivots)]


def _working_flat(basis: Basis, flat: Array) -> tuple[Array, float]:
    if flat.all():
        return np.ones(len(flat)), float((basis.powers() @ np.log(basis.scale)).sum())
    directions, upper = np.linalg.qr(_from_raw(basis)[:, flat])
    return directions, float(np.log(np.abs(upper.diagonal())).sum())

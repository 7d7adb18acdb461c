"""A prior on the raw coefficients, stated in working coordinates."""

import numpy as np
from scipy import linalg

from ..common import Array
from ..linalg import times
from ..prior import Prior
from ..rows.basis import Basis
from ..rows.table import dense
from .problem import ReducedLeastSquares
from .scales import candidate_scales
from .settings import PriorVar, Settings


def prior_scale(prior_var: PriorVar) -> float | None:
    """The factor on the prior's shape, or None if it is to be learned."""
    if isinstance(prior_var, str):
        return None
    return prior_var if isinstance(prior_var, float) and prior_var < np.inf else 1.0


def candidate_priors(problem: ReducedLeastSquares, settings: Settings) -> list[Prior]:
    """The shapes that the prior may have. Numbers share one, and differ in `prior_scale`."""
    basis, prior_var = problem.basis, settings.prior_var
    mean = settings.prior_mean + np.zeros(problem.n_terms)
    if not problem.n_terms:
        return [Prior(mean, None)]
    if basis.degree > 1 and mean.any():
        mean = _from_raw(basis) @ mean
    if settings.standardises_terms:
        return [Prior(mean, scales) for scales in candidate_scales(problem)]
    if isinstance(prior_var, np.ndarray):
        return [_in_basis(basis, Prior.of(mean, prior_var))]
    if prior_var == np.inf:
        return [_in_basis(basis, Prior(mean, None, np.ones(len(mean))))]
    return [_in_basis(basis, Prior(mean, np.ones(len(mean))))]


def _in_basis(basis: Basis, raw: Prior) -> Prior:
    """The mean is in working coordinates already."""
    if basis.degree <= 1:
        return raw
    root = None if raw.root is None else _working_root(basis, raw.root)
    if raw.flat is None:
        return Prior(raw.mean, root)
    return Prior(raw.mean, root, *_working_flat(basis, raw.flat > 0))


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

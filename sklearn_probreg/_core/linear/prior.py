"""The prior on a linear model's coefficients, in working coordinates.

A learned prior gives each coefficient a standard deviation in inverse proportion to its
term's, so that units do not matter. Indicators (flags, one-hot levels, splines and bumps)
keep their natural scale instead. Standardised, one that is barely active in training would get
an enormous prior, and one that is never active would get none.
"""

import math

import numpy as np
from scipy import linalg

from ..common import Array
from ..linalg import times
from ..prior import Prior
from ..rows.basis import Basis
from ..rows.blocks import dense
from ..rows.moments import ColumnMoments
from ..tolerances import NEGLIGIBLE, ROUNDING
from .problem import PriorVar, ReducedLeastSquares, Settings
from .statistic import ANYWHERE, FLAG

INDICATOR_STD = 0.5  # This is the standard deviation of a flag that is on in half the rows.
_SLIGHT = 0.1  # A spline or a bump is faint if its root mean square is under this.


def prior_scale(prior_var: PriorVar) -> float | None:
    """Return the factor on the prior's shape, or None if it is to be learned."""
    if isinstance(prior_var, str):
        return None
    return prior_var if isinstance(prior_var, float) and prior_var < np.inf else 1.0


def candidate_priors(problem: ReducedLeastSquares, settings: Settings) -> list[Prior]:
    """Return the shapes that the prior may have.

    Numbers share one, and differ in `prior_scale`.
    """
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
    """Restate a prior on the raw coefficients in `basis`. Its mean is in that basis already."""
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
    """Return a well-conditioned root, in working coordinates, of a prior on raw coefficients.

    Far from the origin, raw monomials are nearly parallel and differ hugely in size. Rotating
    the root leaves the prior as it is, and pivoted QR finds the rotation that leaves
    well-separated columns, which then differ in size alone.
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


def own_scales(problem: ReducedLeastSquares) -> Array:
    """Return what scales each term to unit variance; 0 for a constant one."""
    return _inverse(problem.sizes / math.sqrt(problem.total_precision))


def candidate_scales(problem: ReducedLeastSquares) -> list[Array]:
    """The terms' scales with any indicators in their natural units, and then standardised."""
    problem = problem.unfiltered or problem
    scales, supports = own_scales(problem), problem.statistic.supports
    if supports is None or supports.min() == ANYWHERE or not problem.n_terms:
        return [scales]
    inputs = problem.statistic.inputs()
    indicators = find_indicators(supports, inputs)
    if not indicators.any():
        return [scales]
    # Even in its own units, a flag counts as seen at least once.
    flags = indicators & (supports == FLAG)
    seen_once = _with_std(problem, flags, min(problem.n_rows**-0.5, INDICATOR_STD))
    capped = np.where(scales > 0, np.minimum(scales, seen_once), seen_once)
    if (tails := find_tails(indicators & ~flags, inputs)).any():
        capped = np.minimum(capped, _with_std(problem, tails, INDICATOR_STD))
    return [_with_std(problem, indicators, INDICATOR_STD), capped]


def _with_std(problem: ReducedLeastSquares, columns: Array, std: float) -> Array:
    """The terms' scales if these columns had this spread, independently of the others."""
    basis = problem.basis
    spreads = problem.sizes / math.sqrt(problem.total_precision)
    if basis.degree == 1:
        return _inverse(np.where(columns, std, spreads))
    terms = basis.monomials()
    root_mean_squares = {(): 1.0} | dict(zip(terms, np.hypot(spreads, problem.origin)))
    for i, term in enumerate(terms):
        if chosen := [(j, power) for j, power in term if columns[j]]:
            rest = root_mean_squares[tuple(factor for factor in term if factor not in chosen)]
            spreads[i] = rest * math.prod(std / basis.scale[j] ** power for j, power in chosen)
    return _inverse(spreads)


def _inverse(spreads: Array) -> Array:
    return np.divide(1.0, spreads, out=np.zeros(len(spreads)), where=spreads > 0)


def find_indicators(supports: Array, inputs: ColumnMoments) -> Array:
    """Mark the columns in [0, 1] that are near 0 in half the rows or more."""
    is_sparse = inputs.mean**2 <= inputs.mean_squares / 2 * (1 + NEGLIGIBLE)
    # The mean of a flag that a stream has long forgotten is all rounding.
    is_forgotten = (supports == FLAG) & (inputs.mean <= ROUNDING)
    return (supports < ANYWHERE) & (is_sparse | is_forgotten)


def find_tails(graded: Array, inputs: ColumnMoments) -> Array:
    """Mark the splines and bumps that the rows barely reach, among the `graded` indicators.

    They are faint, beside others that show [0, 1] to be in use.
    """
    is_faint = inputs.mean_squares < _SLIGHT**2
    return graded & is_faint & (graded & ~is_faint).any()

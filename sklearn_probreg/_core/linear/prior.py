"""The prior on a linear model's coefficients, in working coordinates.

A learned prior is stated for standardised inputs, so that units do not matter. Above degree 1,
"auto" puts it on Legendre polynomials. On monomials, an ordinary curve such as a sine needs
huge coefficients that cancel, and on few rows the evidence would sooner call it all noise.
"""

import math
from functools import lru_cache
from itertools import product
from typing import cast

import numpy as np
from numpy.polynomial.legendre import leg2poly
from scipy import linalg

from ..common import Array
from ..linalg import column_norms, times
from ..prior import Prior
from ..rows.basis import Basis
from ..rows.blocks import dense, square_matrix
from .indicators import find_indicators
from .problem import PriorVar, ReducedLeastSquares, Settings

# Degree k gets a share of the prior's variance of k to this power, as a smooth curve's does.
_DECAY = -3.0
# Past this degree, rounding takes all the digits of a Legendre polynomial's monomials.
_LAST_DEGREE = 30


def prior_scale(prior_var: PriorVar) -> float | None:
    """Return the factor on the prior's shape, or None if it is to be learned."""
    if isinstance(prior_var, str):
        return None
    return prior_var if isinstance(prior_var, float) and prior_var < np.inf else 1.0


def prior_shape(problem: ReducedLeastSquares, settings: Settings) -> Prior:
    """Return the prior, up to the factor `prior_scale`."""
    basis, prior_var = problem.basis, settings.prior_var
    mean = settings.prior_mean + np.zeros(problem.n_terms)
    if not problem.n_terms:
        return Prior(mean, None)
    if basis.degree > 1 and mean.any():
        mean = _from_raw(basis) @ mean
    if settings.standardises_terms:
        return Prior(mean, learned_root(problem, settings))
    if isinstance(prior_var, np.ndarray):
        return _in_basis(basis, Prior.of(mean, prior_var))
    if prior_var == np.inf:
        return _in_basis(basis, Prior(mean, None, np.ones(len(mean))))
    return _in_basis(basis, Prior(mean, np.ones(len(mean))))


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


def learned_root(problem: ReducedLeastSquares, settings: Settings) -> Array:
    """Return a root of the shape of "auto" or "ard". A vector stands for a diagonal matrix."""
    problem = problem.unfiltered or problem
    basis, own = problem.basis, problem.sizes / math.sqrt(problem.total_precision)
    if not basis.degree:
        return own
    spreads, shares = own[: basis.n_inputs], np.zeros(basis.n_inputs)
    if indicators := find_indicators(problem.statistic):
        shares, steps = indicators
        spreads = _raised(spreads, steps / basis.scale / 2, shares)
    if basis.degree == 1:
        return _inverse(spreads)
    # Pruning, and the lasso's zeros, need one independent prior for each monomial.
    is_termwise = settings.sparse_prior or settings.prior_is("ard")
    if is_termwise or problem.statistic.fixed_indicators is not None:
        products = basis.products(spreads)
        return _inverse(_raised(own, products, 1 - basis.products(1 - shares)))
    return _on_legendre_polynomials(problem, spreads)


def _on_legendre_polynomials(problem: ReducedLeastSquares, spreads: Array) -> Array:
    basis = problem.basis
    # A uniform input with this spread would span the polynomials' interval, from -1 to 1.
    stretches = basis.products(_inverse(math.sqrt(3) * spreads))
    rows, columns, values, deviations = _legendre_products(basis.n_inputs, basis.degree)
    root = values * stretches[rows]
    if basis.degree > 2:  # Up to there, no polynomial has a second monomial but the constant.
        root = cast(Array, square_matrix(basis.n_terms, root, rows, columns))
    # A skewed input goes far beyond that interval. The evidence would take the huge values
    # there as the prior's claim, and call it all noise. So no term's spread is over 10.
    sizes = column_norms(times(problem.design, root)) / math.sqrt(problem.total_precision)
    root = root * (deviations / np.maximum(sizes / 10, 1))
    return root if isinstance(root, np.ndarray) else root.tocsr()


def _raised(spreads: Array, floors: Array, shares: Array) -> Array:
    return spreads + shares * np.maximum(floors - spreads, 0)


def _inverse(spreads: Array) -> Array:
    """Return what scales each spread to 1, or 0 for a spread of 0."""
    return np.divide(1.0, spreads, out=np.zeros(len(spreads)), where=spreads > 0)


@lru_cache(maxsize=8)
def _legendre_products(n_inputs: int, degree: int) -> tuple[Array, Array, Array, Array]:
    """Return the rows, columns and values of a sparse matrix, and each column's deviation.

    A column has the monomials of one product of Legendre polynomials of unit variance. The
    terms of one degree split its share of the prior evenly.
    """
    basis = Basis.raw(n_inputs, degree)
    position = {term: i for i, term in enumerate(basis.monomials())}
    polynomials = [leg2poly(np.eye(k + 1)[k]) * math.sqrt(2 * k + 1) for k in range(degree + 1)]
    entries = []
    for term, column in position.items():
        for powers in product(*(range(power % 2, power + 1, 2) for _, power in term)):
            factors = [polynomials[whole][part] for (_, whole), part in zip(term, powers)]
            if monomial := tuple((j, part) for (j, _), part in zip(term, powers) if part):
                entries.append((position[monomial], column, math.prod(factors)))
    rows, columns, values = map(np.array, zip(*entries))
    degrees = basis.powers().sum(axis=1)
    variances = degrees**_DECAY / np.bincount(degrees)[degrees] * (degrees <= _LAST_DEGREE)
    return rows, columns, values, np.sqrt(variances)

"""The standard deviation that a learned prior takes each term to have.

The prior on a coefficient is in inverse proportion to it, so that units do not matter.
"""

import math

import numpy as np

from ..common import Array
from ..rows.basis import monomials
from .indicators import ANYWHERE, FLAG, INDICATOR_STD, find_indicators, find_tails
from .problem import ReducedLeastSquares


def own_scales(problem: ReducedLeastSquares) -> Array:
    """What scales each term to unit variance; 0 for a constant one."""
    return _inverse(problem.sizes / math.sqrt(problem.total_precision))


def candidate_scales(problem: ReducedLeastSquares) -> list[Array]:
    """With indicators in their natural units, if there are any, and then in their own."""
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
    """The scales, if these columns had this spread, independently of the others."""
    basis = problem.basis
    spreads = problem.sizes / math.sqrt(problem.total_precision)
    if basis.degree == 1:
        return _inverse(np.where(columns, std, spreads))
    terms = monomials(basis.n_inputs, basis.degree)
    root_mean_squares = {(): 1.0} | dict(zip(terms, np.hypot(spreads, problem.origin)))
    for i, term in enumerate(terms):
        if chosen := [j for j in term if columns[j]]:
            rest = root_mean_squares[tuple(j for j in term if not columns[j])]
            spreads[i] = rest * std ** len(set(chosen)) / basis.scale[chosen].prod()
    return _inverse(spreads)


def _inverse(spreads: Array) -> Array:
    return np.divide(1.0, spreads, out=np.zeros(len(spreads)), where=spreads > 0)

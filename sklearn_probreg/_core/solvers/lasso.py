"""Least squares with a weighted L1 penalty, solved exactly, zeros and all.

A primal-dual active-set method (Hintermüller, Ito and Kunisch, 2002) runs first. Where it
cycles, the dual goes to least-distance programming (Lawson and Hanson, 1974, chapter 23).
"""

from operator import itemgetter

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from ..common import Array, or_one
from ..linalg import column_norms, safe_cholesky
from ..tolerances import CONVERGED, TINY

_SIGN_GUESSES = 12
# The dual loses its digits with the penalties, so tiny ones are first lifted to these.
_LIFTED_PENALTIES = (1e-4, 1e-6, 1e-8)


def lasso(design: Array, target: Array, penalties: Array) -> Array:
    """Minimise `|target - design @ x|**2 / 2 + penalties @ |x|`."""
    sizes = or_one(column_norms(design))
    length = float(np.linalg.norm(target))
    if not (length and design.size):
        return np.zeros(len(sizes))
    design, target = design / sizes, target / length
    penalties = penalties / (sizes * length)
    solution = _by_sign_guesses(design, target, penalties)
    if solution is None:
        solution = _by_continuation(design, target, penalties)
    return solution * length / sizes


def _by_sign_guesses(design: Array, target: Array, penalties: Array) -> Array | None:
    """Guess the signs, solve, and repeat. A guess that repeats is the exact optimum."""
    if len(design) < design.shape[1]:
        return None
    gram, rhs = design.T @ design, design.T @ target
    solution, signs = np.zeros((2, len(rhs)))
    for _ in range(_SIGN_GUESSES):
        proposal = solution + rhs - gram @ solution
        guess = np.sign(proposal) * (np.abs(proposal) > penalties)
        if np.array_equal(guess, signs):
            return solution
        signs, active = guess, np.flatnonzero(guess)
        upper = safe_cholesky(gram[active[:, None], active]) if len(active) else None
        if upper is None:
            return None
        solution = np.zeros(len(rhs))
        solution[active] = lapack.dpotrs(upper, (rhs - signs * penalties)[active])[0]
    return None


def _by_continuation(design: Array, target: Array, penalties: Array) -> Array:
    """The signs stop changing as the penalties near zero, so larger ones can reveal them."""
    largest = penalties.max() or 1.0
    factors = [lifted / largest for lifted in _LIFTED_PENALTIES if lifted > largest]
    tried = []
    for factor in [*factors, 1.0]:
        signs = np.sign(_by_least_distance(design, target, penalties * factor))
        solution = _with_signs(design, target, penalties, signs)
        tried.append((_violation(design, target, penalties, solution), solution))
        if tried[-1][0] <= CONVERGED * (1 + np.abs(solution).sum()):
            return solution
    return min(tried, key=itemgetter(0))[1]


def _with_signs(design: Array, target: Array, penalties: Array, signs: Array) -> Array:
    """The minimum if the signs are these. One that it does not keep was a zero."""
    active, solution = signs != 0, np.zeros(len(signs))
    inverse = np.linalg.pinv(design[:, active])
    solution[active] = inverse @ (target - (signs * penalties)[active] @ inverse)
    lost = active & (penalties > 0) & (signs * solution <= CONVERGED)
    if lost.any():
        return _with_signs(design, target, penalties, np.where(lost, 0, signs))
    return solution


def _violation(design: Array, target: Array, penalties: Array, solution: Array) -> float:
    """How far the optimality (Karush-Kuhn-Tucker) conditions are from holding."""
    correlations = (target - design @ solution) @ design
    at_zero = correlations.clip(-penalties, penalties)
    subgradient = np.where(solution == 0, at_zero, np.sign(solution) * penalties)
    return float(np.abs(correlations - subgradient).max())


def _by_least_distance(design: Array, target: Array, penalties: Array) -> Array:
    """The dual is a least-distance problem, which is non-negative least squares."""
    free = penalties == 0
    absorbed = np.linalg.lstsq(
        design[:, free], np.column_stack([design[:, ~free], target]), rcond=None
    )[0]
    rest = np.column_stack([design[:, ~free], target]) - design[:, free] @ absorbed
    solution = np.zeros(len(free))
    if not free.all():
        both = np.hstack([rest[:, :-1], -rest[:, :-1]])
        gains = rest[:, -1] @ both - np.tile(penalties[~free], 2)
        goal = np.append(np.zeros(len(both)), 1.0)
        shares = nnls(np.vstack([both, gains]), goal, maxiter=30 * len(gains))[0]
        solution[~free] = np.subtract(*np.split(shares, 2)) / max(1 - gains @ shares, TINY)
    solution[free] = absorbed[:, -1] - absorbed[:, :-1] @ solution[~free]
    return solution

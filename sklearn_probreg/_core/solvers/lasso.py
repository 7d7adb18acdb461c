"""Least squares with a weighted L1 penalty, solved exactly, zeros and all.

A primal-dual active-set method (Hintermüller, Ito and Kunisch, 2002) runs first. Where it
cycles, least-distance programming on the dual (Lawson and Hanson, 1974, chapter 23) gives
a start, and the active-set method of Osborne, Presnell and Turlach (2000) goes on from it
until the optimality conditions hold.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import nnls

from ..common import Array, or_one
from ..linalg import column_norms, safe_cholesky
from ..tolerances import CONVERGED, DISTINCT, EPS, NEGLIGIBLE, ROUNDING

_SIGN_GUESSES = 12
_STEPS_PER_COLUMN = 10


def lasso(design: Array, target: Array, penalties: Array) -> Array:
    """Minimise `|target - design @ x|**2 / 2 + penalties @ |x|`.

    Parameters
    ----------
    design : ndarray of shape (rows, columns)
        It may be wide, or collinear.
    target : ndarray of shape (rows,)
        The values to fit.
    penalties : ndarray of shape (columns,)
        Each is 0 or more.

    Returns
    -------
    x : ndarray of shape (columns,)
        The minimum, whose zeros are exact.
    """
    sizes = or_one(column_norms(design))
    length = float(np.linalg.norm(target))
    if not (length and design.size):
        return np.zeros(len(sizes))
    design, target = design / sizes, target / length
    penalties = penalties / (sizes * length)
    solution = _by_sign_guesses(design, target, penalties)
    if solution is None:
        solution = _without_free_columns(design, target, penalties)
    return solution * length / sizes


def _by_sign_guesses(design: Array, target: Array, penalties: Array) -> Array | None:
    """Guess the signs, solve, and repeat. A guess that repeats is the exact optimum."""
    if len(design) < design.shape[1]:
        return None
    gram, rhs = design.T @ design, design.T @ target
    solution, signs = np.zeros((2, len(rhs)))
    for _ in range(_SIGN_GUESSES):
        proposal = solution + rhs - gram @ solution
        guess = np.where(np.abs(proposal) > penalties, np.sign(proposal), 0.0)
        if (guess == signs).all():
            return solution
        signs, (active,) = guess, guess.nonzero()
        upper = safe_cholesky(gram[active[:, None], active]) if len(active) else None
        if upper is None:
            return None
        solution = np.zeros(len(rhs))
        solution[active] = lapack.dpotrs(upper, (rhs - signs * penalties)[active])[0]
    return None


def _without_free_columns(design: Array, target: Array, penalties: Array) -> Array:
    """Regress the columns that have no penalty out of the others, and solve for those."""
    free = penalties == 0
    others = np.column_stack([design[:, ~free], target])
    absorbed = np.linalg.lstsq(design[:, free], others, rcond=None)[0]
    rest = others - design[:, free] @ absorbed
    solution = np.zeros(len(free))
    if not free.all():
        problem = rest[:, :-1], rest[:, -1], penalties[~free]
        solution[~free] = _by_active_set(*problem, start=_by_least_distance(*problem))
    solution[free] = absorbed[:, -1] - absorbed[:, :-1] @ solution[~free]
    return solution


def _by_least_distance(design: Array, target: Array, penalties: Array) -> Array:
    """Solve the dual by non-negative least squares.

    Tiny penalties are raised to keep its digits.
    """
    penalties = penalties * max(DISTINCT / penalties.max(), 1)
    both = np.hstack([design, -design])
    gains = target @ both - np.tile(penalties, 2)
    goal = np.append(np.zeros(len(both)), 1.0)
    shares = nnls(np.vstack([both, gains]), goal, maxiter=30 * len(gains))[0]
    return np.subtract(*np.split(shares, 2)) / (1 - gains @ shares)


def _by_active_set(design: Array, target: Array, penalties: Array, start: Array) -> Array:
    """Run the active-set method from `start`, until the optimality conditions hold.

    The data's and the penalties' parts are kept apart, as either may be the far smaller.
    """
    solution, signs = start.copy(), np.sign(start)
    for _ in range(_STEPS_PER_COLUMN * len(signs)):
        (active,) = signs.nonzero()
        basis, upper = np.linalg.qr(design[:, active])
        along = target @ basis
        shrinkage = solve_triangular(upper, (signs * penalties)[active], trans="T")
        fitted = _above_rounding(solve_triangular(upper, along), CONVERGED)
        step = np.zeros(len(signs))
        step[active] = fitted - solve_triangular(upper, shrinkage) - solution[active]
        if _move(solution, signs, step, longest=1.0):
            continue
        correlations = _above_rounding((target - basis @ along) @ design, ROUNDING)
        correlations += basis @ shrinkage @ design
        excess = np.where(signs, 0.0, np.abs(correlations) - penalties * (1 + NEGLIGIBLE))
        if excess.max() <= 0:
            break
        new = excess.argmax()
        signs[new], inside = np.sign(correlations[new]), design[:, new] @ basis
        if np.linalg.norm(design[:, new] - basis @ inside) < NEGLIGIBLE:
            # It adds nothing to the fit, so it takes the place of a column that costs more.
            step[active], step[new] = -signs[new] * solve_triangular(upper, inside), signs[new]
            if not _move(solution, signs, _above_rounding(step, CONVERGED), longest=np.inf):
                break
    return _above_rounding(solution, EPS)


def _move(solution: Array, signs: Array, step: Array, longest: float) -> bool:
    """Step in place. If a coefficient reaches zero first, stop there, drop it, and say so."""
    (falling,) = np.nonzero(signs * step < 0)
    lengths = -solution[falling] / step[falling]
    if not (lengths < longest).any():
        solution += step if longest == 1 else 0.0
        return False
    solution += lengths.min() * step
    first = falling[lengths.argmin()]
    solution[first] = signs[first] = 0.0
    return True


def _above_rounding(values: Array, level: float) -> Array:
    return np.where(np.abs(values) > level, values, 0.0)

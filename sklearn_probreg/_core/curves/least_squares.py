"""The minimum of a curve's sum of squares: quickly if all goes well, and carefully if not.

Long data is first fitted on a subsample, and then read one block of rows at a time.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..common import Array
from ..linalg import column_norms
from ..rows.whitening import ErrorBars
from ..solvers.rowwise import spread_rows
from ..tolerances import DISTINCT, NEGLIGIBLE, ROUNDING
from . import differences
from .careful import minimize_carefully
from .linearization import Differences, Linearization, Minimum, linearize, linearize_by
from .problem import CurveProblem
from .quick import minimize_quickly

_LONG_ROWS = 8000
_SUBSAMPLE_ROWS, _SUBSAMPLE_SHARE = 1500, 1 / 64
_PASSES = 8
# Each step on all the rows must be under this share of the one before.
_CONTRACTION = 0.25


def minimize(problem: CurveProblem, start: Array) -> tuple[Minimum, Array]:
    """With the residuals there, of shape (outputs, rows)."""
    if not len(start):
        problem.require_defined(start)
        minimum = Minimum.strict(start, linearize(problem, start, start))
        return minimum, problem.y - problem.curve(start)
    few = _subsample(problem, start)
    if few is not None:
        in_blocks = replace(problem, in_blocks=True)
        minimum = _from_subsample(in_blocks, few, start) or minimize_carefully(in_blocks, start)
        residuals = problem.y - problem.curve.view(minimum.params)
        if _blocks_agree(problem, minimum, residuals):
            return minimum, residuals
    minimum = minimize_quickly(problem, start) or minimize_carefully(problem, start)
    return minimum, problem.y - problem.curve.view(minimum.params)


def _subsample(problem: CurveProblem, start: Array) -> CurveProblem | None:
    """Of long data whose curve can be evaluated on some rows at a time."""
    n_rows = problem.y.shape[1]
    if n_rows < _LONG_ROWS or not isinstance(problem.whitening, ErrorBars):
        return None
    size = max(_SUBSAMPLE_ROWS, int(_SUBSAMPLE_SHARE * n_rows))
    few = problem.part(spread_rows(n_rows, size))
    some = slice(size // 4, size // 2, 2)
    try:
        whole, part = few.curve(start)[:, some], few.curve.part(some)(start)
    except Exception:  # a model that is tied to the whole of `x` may fail in any way
        return None
    if not np.abs(whole - part).max() <= ROUNDING * np.abs(whole).max():
        return None
    if problem.prior.is_flat:
        return few
    weight = np.ones(size) if few.weight is None else few.weight
    return replace(few, weight=weight * (problem.n_rows / few.n_rows))


def _from_subsample(problem: CurveProblem, few: CurveProblem, start: Array) -> Minimum | None:
    """Gauss-Newton steps on all the rows, from the subsample's strict minimum.

    They shrink fast if that minimum is the data's. If it is only the subsample's, which
    may have missed a narrow feature, they do not.
    """
    rough = minimize_quickly(few, start)
    if rough is None:
        return None
    params, previous = rough.params, math.inf
    with suppress(ValueError):
        differentiate = _cheapest_differences(few, rough.local)
        for _ in range(_PASSES):
            local = linearize_by(differentiate, problem, params, rough.local.steps)
            params = local.gauss_newton(problem.space)
            if local.is_close_to(params):
                return None if local.axes.null.size else Minimum.strict(params, local)
            if local.distance(params) > max(_CONTRACTION * previous, local.error_size):
                break
            previous = local.distance(params)
    return None


def _cheapest_differences(few: CurveProblem, central: Linearization) -> Differences:
    """Forward ones, if on the subsample they give the same optimum and the same errors."""
    if few.curve.jac is None:
        forward = linearize_by(differences.forward, few, central.params, central.steps)
        loadings = forward.upper[:-1, :-1] @ central.axes.seen
        mismatch = np.abs(loadings.T @ loadings - np.eye(len(loadings))).max()
        shift = forward.gauss_newton(few.space) - central.gauss_newton(few.space)
        if mismatch < DISTINCT and central.is_close_to(central.params + shift, margin=10):
            return differences.forward
    return differences.central


def _blocks_agree(problem: CurveProblem, minimum: Minimum, residuals: Array) -> bool:
    """Whether the curve on all rows at once has the squares that its blocks added up to.

    The start can hide that a model ties its rows together, as where a parameter is zero.
    """
    local = minimum.local
    whole = float(np.linalg.norm(problem.weighted(problem.whiten(residuals))))
    if not problem.prior.is_flat:
        whole = math.hypot(whole, *problem.free_prior.residuals(minimum.params))
    in_blocks = np.linalg.norm(local.upper @ np.append(local.params - minimum.params, 1))
    rounding = ROUNDING * column_norms(local.upper[:, :-1]) @ np.abs(local.params)
    return bool(abs(whole - in_blocks) <= NEGLIGIBLE * whole + rounding)

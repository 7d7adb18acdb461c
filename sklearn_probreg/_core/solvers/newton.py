"""Damped Newton's method for smooth noise, in the coefficients and the scale together.

The variables are `b / scale` and the inverse scale relative to its present value. In these,
the loss of any log-concave noise is convex (Pratt, 1981). The line search is Armijo's: see
Boyd and Vandenberghe, *Convex Optimization* (2004), section 9.5.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linprog

from ..common import Array, or_one
from ..linalg import equilibrate
from ..prior import Penalty
from ..rows.blocks import fill_blocks, reduce_blocks
from ..tolerances import CONVERGED, DISTINCT, EPS, NEGLIGIBLE, ROUGH, ROUNDING, TINY
from . import rowwise
from .lasso import lasso
from .outliers import clip_outliers
from .rowwise import Expansion, Loss, Optimum, Rowwise, RowwiseFit

_MAX_STEPS, _MAX_HALVINGS = 300, 60
_SUFFICIENT_DECREASE = 0.1  # This is Armijo's share of the fall that a step promises.
_TO_BOUNDARY = 0.8  # The share of the way to the support's edge that a step may go.
# A subsample's mode is off by more than this decrement anyway.
_SUBSAMPLE_DECREMENT = 100.0


def minimize_smooth(
    fit: Rowwise, loss: Loss, start: Array, scale: float | None, tolerance: float = NEGLIGIBLE
) -> Optimum:
    """Find the mode of a linear fit under smooth noise, by damped Newton steps.

    Parameters
    ----------
    fit : Rowwise
        The design, of shape (size, rows), with its target, weights and penalty.
    loss : Loss
        The noise family.
    start : ndarray of shape (size,)
        The coordinates `b` to start from.
    scale : float or None
        The noise's scale, or None to learn it.
    tolerance : float
        A step whose Newton decrement is under this is taken in full, and is the last.

    Returns
    -------
    optimum : Optimum
        The coordinates, the scale, and whether the search converged.
    """
    learn = scale is None
    b, scale = (_start_from_subsample if fit.is_long else _start)(fit, loss, start, scale)
    if not scale:
        return Optimum(b, 0.0, True)
    here, size = expand(fit, loss, b, scale), fit.target_size
    least_scale = NEGLIGIBLE * (size if size < math.inf else scale)
    for _ in range(_MAX_STEPS):
        step, decrement = newton_step(fit.penalty, here, b, scale, learn)
        length, value = _longest_step(fit, loss, b, scale, step), here.loss + fit.penalty(b)
        settled = decrement < _settled_decrement(fit, loss)
        if (settled or decrement < tolerance) and length == 1:
            # The loss is flat in the scale.
            if learn and here.hessian[-1, -1] < ROUGH * fit.dof:
                return _without_maximum(fit, loss, b, least_scale)
            return Optimum(*_moved(b, scale, step), True, here if settled else None)
        for _ in range(_MAX_HALVINGS):
            trial, trial_scale = _moved(b, scale, length * step)
            there = expand(fit, loss, trial, trial_scale)
            fall = value - (there.loss + fit.penalty(trial))
            rounding = ROUNDING * (abs(value) + fit.dof)
            if fall >= _SUFFICIENT_DECREASE * length * decrement - rounding:
                break
            length /= 2
        else:
            return Optimum(b, scale, decrement < DISTINCT)
        b, scale, here = trial, trial_scale, there
        if learn and scale < least_scale:
            return _without_maximum(fit, loss, b, least_scale)
    return Optimum(b, scale, False)


def _settled_decrement(fit: Rowwise, loss: Loss) -> float:
    """Return the stopping tolerance: one more step gives the mode 12 digits.

    Near the edge of a support, the curvature comes from a few rows and not from all.
    """
    return CONVERGED * (fit.dof if loss.lower == -math.inf else 1.0)


def _moved(b: Array, scale: float, step: Array) -> tuple[Array, float]:
    """Return `b` and the scale after a step.

    A step to zero, as the lasso takes, arrives exactly.
    """
    moved = b + scale * step[:-1]
    return np.where(np.abs(moved) > 8 * EPS * np.abs(b), moved, 0.0), scale / (1 + step[-1])


def _longest_step(fit: Rowwise, loss: Loss, b: Array, scale: float, step: Array) -> float:
    """The longest step that stays clear of the support's edge, and of an infinite scale."""
    share = -step[-1]
    if loss.lower == 0:
        share = max(share, max_relative_step(fit, b, scale * step[:-1]))
    return _TO_BOUNDARY / max(share, _TO_BOUNDARY)


def _without_maximum(fit: Rowwise, loss: Loss, b: Array, least_scale: float) -> Optimum:
    """Handle a fit through so many rows that the likelihood has no maximum in the scale.

    A scale of zero would call the other rows impossible, so match their variance.
    """
    variance = fit.weight @ fit.residuals(b) ** 2 / fit.weight.sum()
    scale = math.sqrt(variance / loss.variance)
    return Optimum(b, scale, converged=scale <= least_scale / ROUGH)


def _start(fit: Rowwise, loss: Loss, b: Array, scale: float | None) -> tuple[Array, float]:
    if loss.lower > -math.inf:
        b = _feasible_start(fit, b)
    if scale:
        return b, scale
    typical = fit.weight @ np.abs(clip_outliers(fit.residuals(b))) / fit.weight.sum()
    return b, typical / (loss.mean or math.sqrt(loss.variance / 2))


def _start_from_subsample(
    fit: Rowwise, loss: Loss, start: Array, given: float | None
) -> tuple[Array, float]:
    """Fit a subsample, and then take chord steps: its Hessian, with every row's gradient.

    Each costs a third of a full Newton step. Most fits then need only one of those.
    """
    n_rows, one_sided = len(fit.target), loss.lower > -math.inf
    n_sampled = min(n_rows // 8, max(int(5 * n_rows ** (2 / 3)), 50 * fit.size))
    subsample, decisive = rowwise.representative(fit, n_sampled)
    rough = minimize_smooth(subsample, loss, start, given, _SUBSAMPLE_DECREMENT)
    if one_sided:
        decisive = decisive | lowest_rows(fit, rough.b, n_sampled // 2)
        subsample = rowwise.stratified(fit, decisive, n_sampled)
        rough = minimize_smooth(subsample, loss, rough.b, given, _SUBSAMPLE_DECREMENT)
    b, scale = rough.b, rough.scale
    if not scale:
        return _start(fit, loss, b, given)
    at, previous = expand(subsample, loss, b, scale), math.inf
    while True:
        at = replace(at, gradient=rough_gradient(fit, loss, b, scale))
        step, decrement = newton_step(fit.penalty, at, b, scale, given is None)
        if not 0 < decrement < previous / 4:
            break
        b, scale = _moved(b, scale, _longest_step(subsample, loss, b, scale, step) * step)
        # The decrements fall by a steady ratio, which foretells the next.
        if previous < math.inf and decrement**2 / previous < _settled_decrement(fit, loss):
            break
        if one_sided and decrement > ROUGH:  # The rows at the edge have moved.
            at = expand(subsample, loss, b, scale)
        previous = decrement
    return _start(fit, loss, b, scale)


def expand(fit: Rowwise, loss: Loss, b: Array, scale: float) -> Expansion:
    """Return the loss, its gradient and its Hessian, from one pass over the rows."""

    def of_block(rows: slice) -> Array:
        block, weight = fit.block(rows), fit.weight[rows]
        z = (fit.target[rows] - np.dot(b, block)) * (1 / scale)
        slope, curvature = loss.derivatives(z)
        slope, curvature = slope * weight, curvature * weight
        bent = curvature * z
        # These hold the Hessian's sums, and below them the gradient's and the log density.
        sums = np.zeros((fit.size + 3, fit.size + 1))
        sums[:-3, :-1] = np.dot(block * curvature, block.T)
        sums[-3, :-1], sums[-3, -1] = np.dot(block, bent), np.dot(bent, z)
        sums[-2, :-1], sums[-2, -1] = np.dot(block, slope), np.dot(slope, z)
        sums[-1, 0] = np.dot(loss.logpdf(z), weight)
        return sums

    sums = fit.total(of_block)
    hessian, slopes, log_density = sums[:-2], sums[-2], sums[-1, 0]
    hessian[-1, :-1] = hessian[:-1, -1] = -(hessian[-1, :-1] + slopes[:-1])
    hessian[-1, -1] += fit.dof
    return Expansion(fit.dof * math.log(scale) - log_density, _gradient(fit, slopes), hessian)


def rough_gradient(fit: Rowwise, loss: Loss, b: Array, scale: float) -> Array:
    """Return the gradient alone, in a fraction of the time and perhaps with fewer digits."""

    def of_block(rows: slice) -> Array:
        z = (fit.target[rows] - fit.fitted(b, rows)) * (1 / scale)
        slope = loss.derivatives(z)[0] * fit.weight[rows]
        return np.append(fit.project(slope, rows), np.dot(slope, z))

    return _gradient(fit, fit.total(of_block))


def _gradient(fit: Rowwise, slopes: Array) -> Array:
    return np.append(-slopes[:-1], slopes[-1] - fit.dof)


def positive_root(hessian: Array) -> tuple[Array, Array]:
    """Return `root` and its inverse.

    `root.T @ root` is the Hessian with positive eigenvalues.
    """
    positive = hessian.copy()
    np.fill_diagonal(positive, np.abs(hessian.diagonal()))
    unit, sizes = equilibrate(positive)
    values, vectors = np.linalg.eigh(unit)
    lengths, sizes = np.sqrt(np.maximum(np.abs(values), ROUNDING)), or_one(sizes)
    return (vectors * lengths).T * sizes, vectors / lengths / sizes[:, None]


def newton_step(
    penalty: Penalty, at: Expansion, b: Array, scale: float, learn: bool
) -> tuple[Array, float]:
    """Return the step, and its decrement: the fall in the objective that its slope promises.

    Under an L1 penalty this is a proximal Newton step (Lee, Sun and Saunders, 2014).
    """
    gradient, hessian = at.gradient.copy(), at.hessian.copy()
    gradient[:-1] += scale * (penalty.precision @ b - penalty.rhs)
    hessian[:-1, :-1] += scale**2 * penalty.precision
    free = slice(None) if learn else slice(-1)
    root, inverse = positive_root(hessian[free, free])
    descent, step = -inverse.T @ gradient[free], np.zeros(len(b) + 1)
    if not penalty.l1.any():
        step[free] = inverse @ descent
        return step, float(descent @ descent)
    here = np.append(b / scale, 0)[free]
    l1 = np.append(scale * penalty.l1, 0)[free]
    there = lasso(root, root @ here + descent, l1)
    step[free] = there - here
    return step, float(l1 @ (np.abs(here) - np.abs(there)) - gradient @ step)


def max_relative_step(fit: Rowwise, b: Array, move: Array) -> float:
    """Return the largest share of a residual that `move` would take away."""

    def of_block(rows: slice) -> float:
        return float((fit.fitted(move, rows) / (fit.target[rows] - fit.fitted(b, rows))).max())

    return reduce_blocks(of_block, max, len(fit.target), fit.block_rows)


def _feasible_start(fit: Rowwise, b: Array) -> Array:
    """Lower the function until every residual is positive, as one-sided noise needs."""
    residuals = fit.residuals(b)
    if residuals.min() > 0:
        return b
    spread = math.sqrt(fit.weight @ residuals**2 / fit.weight.sum()) or 1.0
    lift = np.eye(1, fit.size)[0]
    heights = _fitted(fit, lift)
    if not (heights > 0).all():
        return b + spread * _lifting_direction(fit.loaded, residuals / spread)
    margin = spread * 2 / math.sqrt(fit.weight.sum())
    return b - lift * float(((margin - residuals) / heights).max())


def _fitted(fit: Rowwise, b: Array) -> Array:
    return fill_blocks(partial(fit.fitted, b), np.empty(len(fit.target)), fit.block_rows)


def _lifting_direction(fit: RowwiseFit, residuals: Array) -> Array:
    """With no intercept, find the widest gap under the rows by a linear programme."""
    sizes = np.abs(fit.design).max(axis=1, initial=TINY)
    gaps = np.column_stack([fit.design.T / sizes, np.ones(len(residuals))])
    bounds = [(None, None)] * len(sizes) + [(None, 0.5)]
    best = linprog(np.append(np.zeros(len(sizes)), -1), gaps, residuals, bounds=bounds)
    if not best.success or best.x[-1] <= DISTINCT:
        raise ValueError(
            "One-sided noise needs a function that passes under every row, and this "
            "model has none. Give it an intercept, or use another noise."
        )
    return best.x[:-1] / sizes


def lowest_rows(fit: Rowwise, b: Array, n_rows: int) -> Array:
    """Mark about `n_rows` rows of least residual, which decide a one-sided fit."""
    residuals = fit.target - _fitted(fit, b)
    subsample = residuals[rowwise.spread_rows(len(residuals), n_rows)]
    return residuals <= np.quantile(subsample, n_rows / len(residuals))

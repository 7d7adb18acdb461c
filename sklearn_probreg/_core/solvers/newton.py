"""Damped Newton for smooth noise, in the coefficients and the inverse scale together."""

import math
from operator import iadd

import numpy as np
from scipy.optimize import linprog

from ..common import Array
from ..linalg import equilibrate
from ..prior import Penalty
from ..rows.blocks import reduce_blocks
from ..tolerances import EPS
from .lasso import lasso
from .loss import Loss
from .outliers import clip_outliers, typical_size
from .rowwise import Expansion, Optimum, Rowwise, RowwiseFit

_MAX_STEPS = 300
# Newton's step is taken in full, and is the last, once it promises this little.
_LAST_DECREMENT = 1e-9
# After a step that promises this little, the curvature is still right to six digits.
_SAME_CURVATURE = 1e-12
_WARM_START_ROWS = 20_000
_COLLAPSED = 1e-10


def minimize_smooth(
    fit: Rowwise,
    loss: Loss,
    start: Array,
    scale: float | None,
    last: float = _LAST_DECREMENT,
) -> Optimum:
    """The mode, with the scale learned too if it is None."""
    learn = scale is None
    b, scale = _warm_start(fit, loss, start, scale)
    if not scale:
        return Optimum(b, 0.0, True)
    here, size = expand(fit, loss, b, scale), typical_size(fit.target)
    least_scale = _COLLAPSED * (size if size < math.inf else scale)
    for _ in range(_MAX_STEPS):
        step, decrement = _newton_step(fit.penalty, here, b, scale, learn)
        move, value = scale * step[:-1], here.loss + fit.penalty(b)
        length = _longest_step(fit, loss, b, move, step[-1])
        if decrement < last and length == 1:
            known = here if decrement < _SAME_CURVATURE else None
            return Optimum(_land(b, move), scale / (1 + step[-1]), True, known)
        for _ in range(60):
            trial, new_scale = _land(b, length * move), scale / (1 + length * step[-1])
            there = expand(fit, loss, trial, new_scale)
            slack = 16 * EPS * (abs(value) + fit.dof)
            if there.loss + fit.penalty(trial) <= value - 0.1 * length * decrement + slack:
                break
            length /= 2
        else:
            return Optimum(b, scale, decrement < 1e-6)
        b, scale, here = trial, new_scale, there
        if learn and scale < least_scale:
            return _without_maximum(fit, loss, b, least_scale)
    return Optimum(b, scale, False)


def _without_maximum(fit: Rowwise, loss: Loss, b: Array, least_scale: float) -> Optimum:
    """So many rows lie exactly on the fit that the likelihood grows as the scale shrinks.

    A scale of zero would call the other rows impossible, so match their variance.
    """
    variance = fit.weight @ fit.residuals(b) ** 2 / fit.weight.sum()
    scale = math.sqrt(variance / loss.variance)
    return Optimum(b, scale, converged=scale <= 1e3 * least_scale)


def _warm_start(fit: Rowwise, loss: Loss, b: Array, scale: float | None) -> tuple[Array, float]:
    n_rows = len(fit.target)
    if n_rows > max(_WARM_START_ROWS, 400 * len(b)):
        rough = minimize_smooth(fit.thinned(n_rows // 8), loss, b, scale, last=100.0)
        b, scale = rough.b, rough.scale
    b = _inside_support(fit, loss, b)
    if scale:
        return b, scale
    typical = fit.weight @ np.abs(clip_outliers(fit.residuals(b))) / fit.weight.sum()
    return b, typical / (loss.mean or math.sqrt(loss.variance / 2))


def _land(b: Array, step: Array) -> Array:
    """`b + step`, where a step to zero arrives there exactly."""
    moved = b + step
    return moved * (np.abs(moved) > 8 * EPS * np.abs(b))


def _longest_step(fit: Rowwise, loss: Loss, b: Array, move: Array, rescale: float) -> float:
    """A step that stays clear of the edge of the support, and of an infinite scale."""

    def strain_of(rows: slice) -> float:
        fitted, change = np.array([b, move]) @ fit.block(rows)
        return float((change / (fit.target[rows] - fitted)).max())

    strain = -rescale
    if loss.lower == 0:
        strain = max(strain, reduce_blocks(strain_of, max, len(fit.target), fit.block_rows))
    return 0.8 / strain if strain > 0.8 else 1.0


def expand(fit: Rowwise, loss: Loss, b: Array, scale: float) -> Expansion:
    """One pass over the rows."""
    size = len(b)

    def of_block(rows: slice) -> Array:
        weight, columns = fit.weight[rows], np.empty((size + 1, rows.stop - rows.start))
        columns[:-1] = fit.block(rows)
        z = np.multiply(fit.target[rows] - np.dot(b, columns[:-1]), 1 / scale, out=columns[-1])
        slope, curvature = loss.derivatives(z)
        sums = np.empty((size + 3, size + 1))
        sums[:-2] = np.dot(columns * (curvature * weight), columns.T)
        sums[-2] = np.dot(columns, slope * weight)
        sums[-1] = np.dot(loss.logpdf(z), weight)
        return sums

    sums = reduce_blocks(of_block, iadd, len(fit.target), fit.block_rows)
    hessian, slopes = sums[:-2], sums[-2]
    hessian[-1, :-1] = hessian[:-1, -1] = -(hessian[-1, :-1] + slopes[:-1])
    hessian[-1, -1] += fit.dof
    gradient = np.append(-slopes[:-1], slopes[-1] - fit.dof)
    return Expansion(fit.dof * math.log(scale) - sums[-1, 0], gradient, hessian)


def positive_root(hessian: Array) -> tuple[Array, Array]:
    """`(root, inverse)`: `root.T @ root` is the Hessian, with its eigenvalues made positive."""
    signs = np.sign(hessian.diagonal())
    positive = hessian.copy()
    np.fill_diagonal(positive, signs * hessian.diagonal())
    unit, sizes = equilibrate(positive)
    values, vectors = np.linalg.eigh(unit)
    lengths = np.sqrt(np.maximum(np.abs(values), 1e-14))
    sizes = sizes + (sizes == 0)
    return (vectors * lengths).T * sizes, vectors / lengths / sizes[:, None]


def _newton_step(
    penalty: Penalty, at: Expansion, b: Array, scale: float, learn: bool
) -> tuple[Array, float]:
    """The step, and the fall in the objective that its slope promises."""
    gradient, hessian = at.gradient.copy(), at.hessian.copy()
    gradient[:-1] += scale * (penalty.precision @ b - penalty.rhs)
    hessian[:-1, :-1] += scale**2 * penalty.precision
    free = slice(len(b) + learn)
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


def _inside_support(fit: Rowwise, loss: Loss, b: Array) -> Array:
    """Lower the function until it is under every row, if the noise is one-sided."""
    if loss.lower == -math.inf:
        return b
    residuals = fit.residuals(b)
    if residuals.min() > 0:
        return b
    spread = float(np.sqrt(fit.weight @ residuals**2 / fit.weight.sum())) or 1.0
    lift = np.eye(1, len(b))[0] if len(b) else b
    heights = fit.fitted(lift, slice(None))
    if not (heights > 0).all():
        return b + spread * _lifting_direction(fit.loaded, residuals / spread)
    margin = spread * 2 / math.sqrt(fit.weight.sum())
    return b - lift * float(((margin - residuals) / heights).max())


def _lifting_direction(fit: RowwiseFit, residuals: Array) -> Array:
    """With no intercept, a linear programme finds the widest gap under the rows."""
    sizes = np.abs(fit.design).max(axis=1, initial=1e-300)
    gaps = np.column_stack([fit.design.T / sizes, np.ones(len(residuals))])
    bounds = [(None, None)] * len(sizes) + [(None, 0.5)]
    best = linprog(np.append(0 * sizes, -1), gaps, residuals, bounds=bounds)
    if not best.success or best.x[-1] <= 1e-7:
        raise ValueError(
            "One-sided noise needs a function that passes under every row, and this "
            "model has none. Give it an intercept, or use another noise."
        )
    return best.x[:-1] / sizes

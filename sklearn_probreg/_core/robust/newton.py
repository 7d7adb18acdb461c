"""Damped Newton for smooth noise, in the coefficients and the inverse scale together."""

import math
from operator import iadd

import numpy as np
from scipy.optimize import linprog

from ..common import Array
from ..distributions.noise import Noise
from ..linalg import equilibrate
from ..linear.lasso import lasso
from ..prior import Penalty
from ..rows.blocks import reduce_blocks
from ..tolerances import EPS
from .task import Expansion, Optimum, RowwiseFit, clip_outliers, typical_size

_MAX_STEPS = 300
# Newton's step is taken in full, and is the last, once it promises this little.
_LAST_DECREMENT = 1e-9
# After a step that promises this little, the curvature is still right to six digits.
_SAME_CURVATURE = 1e-12
_WARM_START_ROWS = 20_000
_COLLAPSED = 1e-10


def minimize_smooth(
    task: RowwiseFit,
    noise: Noise,
    start: Array,
    scale: float | None,
    last: float = _LAST_DECREMENT,
) -> Optimum:
    """The mode, with the scale learned too if it is None."""
    learn = scale is None
    b, scale = _warm_start(task, noise, start, scale)
    if not scale:
        return Optimum(b, 0.0, True)
    here, size = expand(task, noise, b, scale), typical_size(task.target)
    least_scale = _COLLAPSED * (size if size < math.inf else scale)
    for _ in range(_MAX_STEPS):
        step, decrement = _newton_step(task.penalty, here, b, scale, learn)
        move, value = scale * step[:-1], here.loss + task.penalty(b)
        length = _longest_step(task, noise, b, move, step[-1])
        if decrement < last and length == 1:
            known = here if decrement < _SAME_CURVATURE else None
            return Optimum(_land(b, move), scale / (1 + step[-1]), True, known)
        for _ in range(60):
            trial, new_scale = _land(b, length * move), scale / (1 + length * step[-1])
            there = expand(task, noise, trial, new_scale)
            slack = 16 * EPS * (abs(value) + task.dof)
            if there.loss + task.penalty(trial) <= value - 0.1 * length * decrement + slack:
                break
            length /= 2
        else:
            return Optimum(b, scale, decrement < 1e-6)
        b, scale, here = trial, new_scale, there
        if learn and scale < least_scale:
            return _without_maximum(task, noise, b, least_scale)
    return Optimum(b, scale, False)


def _without_maximum(task: RowwiseFit, noise: Noise, b: Array, least_scale: float) -> Optimum:
    """So many rows lie exactly on the fit that the likelihood grows as the scale shrinks.

    A scale of zero would call the other rows impossible, so match their variance.
    """
    variance = task.weight @ task.residuals(b) ** 2 / task.weight.sum()
    scale = math.sqrt(variance / noise.variance)
    return Optimum(b, scale, converged=scale <= 1e3 * least_scale)


def _warm_start(
    task: RowwiseFit, noise: Noise, b: Array, scale: float | None
) -> tuple[Array, float]:
    n_rows = len(task.target)
    if n_rows > max(_WARM_START_ROWS, 400 * len(b)):
        rough = minimize_smooth(task.thinned(n_rows // 8), noise, b, scale, last=100.0)
        b, scale = rough.b, rough.scale
    b = _inside_support(task, noise, b)
    if scale:
        return b, scale
    typical = task.weight @ np.abs(clip_outliers(task.residuals(b))) / task.weight.sum()
    return b, typical / (noise.mean or math.sqrt(noise.variance / 2))


def _land(b: Array, step: Array) -> Array:
    """`b + step`, where a step to zero arrives there exactly."""
    moved = b + step
    return moved * (np.abs(moved) > 8 * EPS * np.abs(b))


def _longest_step(
    task: RowwiseFit, noise: Noise, b: Array, move: Array, rescale: float
) -> float:
    """A step that stays clear of the edge of the support, and of an infinite scale."""

    def strain_of(rows: slice) -> float:
        fitted, change = np.array([b, move]) @ task.design[:, rows]
        return float((change / (task.target[rows] - fitted)).max())

    strain = -rescale
    if noise.lower == 0:
        strain = max(strain, reduce_blocks(strain_of, max, len(task.target), task.block_rows))
    return 0.8 / strain if strain > 0.8 else 1.0


def expand(task: RowwiseFit, noise: Noise, b: Array, scale: float) -> Expansion:
    """One pass over the rows."""
    size = len(b)

    def of_block(rows: slice) -> Array:
        weight, columns = task.weight[rows], np.empty((size + 1, rows.stop - rows.start))
        columns[:-1] = task.design[:, rows]
        z = np.multiply(task.target[rows] - np.dot(b, columns[:-1]), 1 / scale, out=columns[-1])
        slope, bend = noise.derivatives(z)
        sums = np.empty((size + 3, size + 1))
        sums[:-2] = np.dot(columns * (bend * weight), columns.T)
        sums[-2] = np.dot(columns, slope * weight)
        sums[-1] = np.dot(noise.logpdf(z), weight)
        return sums

    sums = reduce_blocks(of_block, iadd, len(task.target), task.block_rows)
    hessian, slopes = sums[:-2], sums[-2]
    hessian[-1, :-1] = hessian[:-1, -1] = -(hessian[-1, :-1] + slopes[:-1])
    hessian[-1, -1] += task.dof
    gradient = np.append(-slopes[:-1], slopes[-1] - task.dof)
    return Expansion(task.dof * math.log(scale) - sums[-1, 0], gradient, hessian)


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


def _inside_support(task: RowwiseFit, noise: Noise, b: Array) -> Array:
    """Lower the function until it is under every row, if the noise is one-sided."""
    if noise.lower == -math.inf:
        return b
    residuals = task.residuals(b)
    if residuals.min() > 0:
        return b
    spread = float(np.sqrt(task.weight @ residuals**2 / task.weight.sum())) or 1.0
    lift = np.eye(1, len(b))[0] if len(b) else b
    if not (lift @ task.design > 0).all():
        lift = _lifting_direction(task, residuals / spread)
        return b + spread * lift
    heights = lift @ task.design
    margin = spread * 2 / math.sqrt(task.weight.sum())
    return b - lift * float(((margin - residuals) / heights).max())


def _lifting_direction(task: RowwiseFit, residuals: Array) -> Array:
    """With no intercept, a linear programme finds the widest gap under the rows."""
    sizes = np.abs(task.design).max(axis=1, initial=1e-300)
    gaps = np.column_stack([task.design.T / sizes, np.ones(len(residuals))])
    bounds = [(None, None)] * len(sizes) + [(None, 0.5)]
    best = linprog(np.append(0 * sizes, -1), gaps, residuals, bounds=bounds)
    if not best.success or best.x[-1] <= 1e-7:
        raise ValueError(
            "One-sided noise needs a function that passes under every row, and this "
            "model has none. Give it an intercept, or use another noise."
        )
    return best.x[:-1] / sizes

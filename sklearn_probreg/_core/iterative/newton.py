"""Damped Newton for smooth noise, in the coefficients and the inverse scale together."""

import math
from operator import iadd

import numpy as np
from scipy.optimize import linprog

from ..common import EPS, Array
from ..distributions.noise import Noise
from ..linalg import equilibrate
from ..linear.lasso import lasso
from ..rows.blocks import block_rows, reduce_blocks
from .task import Optimum, Task

_MAX_STEPS = 300
# Newton's step is taken in full, and is the last, once it promises this little.
_LAST_DECREMENT = 1e-9
_WARM_START_ROWS = 20_000
_COLLAPSED = 1e-12


def minimize_smooth(task: Task, noise: Noise, start: Array, scale: float | None) -> Optimum:
    """The mode, with the scale learned too if it is None."""
    learn, n_rows = scale is None, len(task.target)
    b, first_scale = start, scale
    if n_rows > max(_WARM_START_ROWS, 400 * len(b)):
        rough = minimize_smooth(task.thinned(n_rows // 8), noise, start, scale)
        b, first_scale = rough.b, rough.scale
    b = _inside_support(task, noise, b)
    residuals = task.residuals(b)
    typical = task.weight @ np.abs(residuals) / task.weight.sum()
    scale = first_scale or typical / (noise.mean or math.sqrt(noise.variance / 2))
    if not scale:
        return Optimum(b, 0.0, True)
    value = _objective(task, noise, b, residuals, scale)
    for _ in range(_MAX_STEPS):
        step, decrement = _newton_step(task, noise, b, residuals, scale, learn)
        change = (scale * step[:-1]) @ task.design
        length = _longest_step(noise, residuals, change, step[-1])
        for _ in range(60):
            trial = (
                b + length * scale * step[:-1] if length < 1 else _land(b, scale * step[:-1])
            )
            moved = residuals - length * change
            new_scale = scale / (1 + length * step[-1])
            if decrement < _LAST_DECREMENT and length == 1:
                return Optimum(trial, new_scale, True)
            new_value = _objective(task, noise, trial, moved, new_scale)
            slack = 16 * EPS * (abs(value) + task.dof)
            if new_value <= value - 0.1 * length * decrement + slack:
                break
            length /= 2
        else:
            return Optimum(b, scale, decrement < 1e-6)
        b, residuals, scale, value = trial, moved, new_scale, new_value
        if learn and scale < _COLLAPSED * typical:
            return Optimum(b, 0.0, True)  # most rows lie exactly on the fit
    return Optimum(b, scale, False)


def _land(b: Array, step: Array) -> Array:
    """`b + step`, where a step to zero arrives there exactly."""
    moved = b + step
    return moved * (np.abs(moved) > 8 * EPS * np.abs(b))


def _objective(task: Task, noise: Noise, b: Array, residuals: Array, scale: float) -> float:
    def loss(rows: slice) -> float:
        return -float(task.weight[rows] @ noise.logpdf(residuals[rows] / scale))

    total = reduce_blocks(loss, iadd, len(residuals), block_rows(4))
    return total + task.dof * math.log(scale) + task.penalty(b)


def _longest_step(noise: Noise, residuals: Array, change: Array, rescale: float) -> float:
    """A step that stays clear of the edge of the support, and of an infinite scale."""
    strain = -rescale
    if noise.lower == 0:
        strain = max(strain, float((change / residuals).max()))
    return 0.8 / strain if strain > 0.8 else 1.0


def curvature(task: Task, noise: Noise, residuals: Array, scale: float) -> tuple[Array, Array]:
    """The loss's gradient and Hessian, in `b / scale` and the relative inverse scale."""
    size = len(task.design) + 1

    def of_block(rows: slice) -> Array:
        z = residuals[rows] / scale
        design = task.design[:, rows]
        weight = task.weight[rows]
        slope, bend = noise.derivatives(z)
        slope, bend = slope * weight, bend * weight
        sides = np.empty((size + 1, len(z)))
        np.multiply(design, bend, out=sides[:-2])
        sides[-2], sides[-1] = -(bend * z + slope), -slope
        out = np.zeros((size + 1, size))
        out[:, :-1] = sides @ design.T
        out[-2:, -1] = (bend * z) @ z, slope @ z
        return out

    sums = reduce_blocks(of_block, iadd, len(residuals), block_rows(2 * size))
    hessian, gradient = sums[:-1], sums[-1]
    hessian[:-1, -1] = hessian[-1, :-1]
    hessian[-1, -1] += task.dof
    gradient[-1] -= task.dof
    return gradient, hessian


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
    task: Task, noise: Noise, b: Array, residuals: Array, scale: float, learn: bool
) -> tuple[Array, float]:
    """The step, and the fall in the objective that its slope promises."""
    penalty = task.penalty
    gradient, hessian = curvature(task, noise, residuals, scale)
    gradient[:-1] += scale * (penalty.precision @ b - penalty.pull)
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


def _inside_support(task: Task, noise: Noise, b: Array) -> Array:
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


def _lifting_direction(task: Task, residuals: Array) -> Array:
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

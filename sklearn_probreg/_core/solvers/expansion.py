"""A smooth loss's derivatives at one point, and the Newton step that they give.

The variables are `b / scale` and the inverse scale relative to its present value. In these,
the loss of any log-concave noise is convex (Pratt, 1981).
"""

import math

import numpy as np

from ..common import Array, or_one
from ..linalg import equilibrate
from ..prior import Penalty
from ..tolerances import ROUNDING
from .lasso import lasso
from .loss import Loss
from .rowwise import Expansion, Rowwise


def expand(fit: Rowwise, loss: Loss, b: Array, scale: float) -> Expansion:
    """One pass over the rows."""

    def of_block(rows: slice) -> Array:
        block, weight = fit.block(rows), fit.weight[rows]
        z = (fit.target[rows] - np.dot(b, block)) * (1 / scale)
        slope, curvature = loss.derivatives(z)
        slope, curvature = slope * weight, curvature * weight
        bent = curvature * z
        # The Hessian's sums, and below them the gradient's and the log density.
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
    """The gradient alone, in a fraction of the time and perhaps with fewer digits."""

    def of_block(rows: slice) -> Array:
        z = (fit.target[rows] - fit.fitted(b, rows)) * (1 / scale)
        slope = loss.derivatives(z)[0] * fit.weight[rows]
        return np.append(fit.project(slope, rows), np.dot(slope, z))

    return _gradient(fit, fit.total(of_block))


def _gradient(fit: Rowwise, slopes: Array) -> Array:
    return np.append(-slopes[:-1], slopes[-1] - fit.dof)


def positive_root(hessian: Array) -> tuple[Array, Array]:
    """`(root, inverse)`: `root.T @ root` is the Hessian, with its eigenvalues made positive."""
    positive = hessian.copy()
    np.fill_diagonal(positive, np.abs(hessian.diagonal()))
    unit, sizes = equilibrate(positive)
    values, vectors = np.linalg.eigh(unit)
    lengths, sizes = np.sqrt(np.maximum(np.abs(values), ROUNDING)), or_one(sizes)
    return (vectors * lengths).T * sizes, vectors / lengths / sizes[:, None]


def newton_step(
    penalty: Penalty, at: Expansion, b: Array, scale: float, learn: bool
) -> tuple[Array, float]:
    """The step, and its decrement: the fall in the objective that its slope promises.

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

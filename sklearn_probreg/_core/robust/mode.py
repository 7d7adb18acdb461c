"""The mode of a linear task under any noise, and the uncertainty around it."""

import math

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..solvers.newton import positive_root
from ..solvers.rowwise import Optimum, RowwiseFit


def find_mode(task: RowwiseFit, noise: Noise, start: Array, scale: float | None) -> Optimum:
    return noise.find_mode(task, start, scale)


def assess(
    task: RowwiseFit, noise: Noise, optimum: Optimum, precision: Array, learned: bool
) -> tuple[Array, float]:
    """A root of the asymptotic covariance of `b`, and the log-likelihood.

    The first comes from the prior's `precision` and the observed information, with a
    learned scale integrated out. Laplace noise has only the expected information, in
    which the scale is apart. The second lacks the constant that `sigma` adds.
    """
    size, scale = len(optimum.b), optimum.scale
    if not scale:
        return np.zeros((size, 0)), math.inf
    at = noise.information(task, optimum)
    log_likelihood = float((task.dof - task.weight.sum()) * math.log(scale) - at.loss)
    if not size:
        return np.zeros((0, 0)), log_likelihood
    hessian = at.hessian.copy()
    hessian[:-1, :-1] += scale**2 * precision
    free = slice(size + learned)
    return scale * positive_root(hessian[free, free])[1][:size], log_likelihood

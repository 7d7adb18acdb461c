"""The mode of a linear task under any noise, and the uncertainty around it."""

import math

import numpy as np

from ..common import Array
from ..distributions.noise import Laplace, Noise
from .interior_point import minimize_laplace
from .newton import curvature, minimize_smooth, positive_root
from .task import Optimum, Task


def find_mode(task: Task, noise: Noise, start: Array, scale: float | None) -> Optimum:
    if isinstance(noise, Laplace):
        return minimize_laplace(task, noise.quantile, start, scale)
    return minimize_smooth(task, noise, start, scale)


def covariance_root_at(
    task: Task, noise: Noise, optimum: Optimum, precision: Array, learned: bool
) -> Array:
    """A root of the asymptotic covariance of `b`, given the prior's `precision`.

    It comes from the observed information, and a learned scale is integrated out.
    Laplace noise has only the expected information, in which the scale is apart.
    """
    size, scale = len(optimum.b), optimum.scale
    if not (scale and size):
        return np.zeros((size, 0))
    _, hessian = curvature(task, noise, task.residuals(optimum.b), scale)
    hessian[:-1, :-1] += scale**2 * precision
    free = slice(size + (learned and not isinstance(noise, Laplace)))
    return scale * positive_root(hessian[free, free])[1][:size]


def log_likelihood(task: Task, noise: Noise, optimum: Optimum) -> float:
    """Without the constant that `sigma` adds."""
    if not optimum.scale:
        return math.inf
    densities = noise.logpdf(task.residuals(optimum.b) / optimum.scale)
    return float(task.weight @ densities - task.weight.sum() * math.log(optimum.scale))

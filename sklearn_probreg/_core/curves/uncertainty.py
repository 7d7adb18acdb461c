"""The uncertainty of a nonlinear fit, and the check that its optimum is strict."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array
from ..distributions.noise import Gaussian, Laplace
from ..robust.mode import assess
from ..robust.task import Optimum
from .objective import CurveProblem, Estimate, Whitened, invertible, linearize


@dataclass(frozen=True)
class Uncertainty:
    steps: Array  # for the derivatives
    root: Array  # of the parameters' covariance, if the noise were as estimated
    blind: Array  # the directions that neither the data nor the prior sees
    weak: Array  # the parameters in which the optimum is not strict
    n_fitted: float


def uncertainty(objective: CurveProblem, fit: Estimate) -> Uncertainty:
    params, noise = fit.params, objective.noise
    steps = objective.curve.first_steps(params)
    fitted = replace(objective, y=objective.curve(params))  # which has no wild values
    problem = Whitened(objective, invertible(fitted, fit.noise_cov), steps)
    task, axes, blind = linearize(problem, params, np.ones(len(params), dtype=bool))
    weak = np.count_nonzero(blind, axis=1) > 0
    n_fitted = axes.shape[1] - np.trace(task.penalty.precision)
    if fit.cost == -math.inf:
        return Uncertainty(steps, axes, blind, weak, n_fitted)
    optimum = Optimum(np.zeros(axes.shape[1]), noise.variance**-0.5, True)
    if not isinstance(noise, Gaussian):
        learned = objective.noise_cov is None
        axes = axes @ assess(task, noise, optimum, task.penalty.precision, learned)[0]
    slopes = noise.derivatives(task.target / optimum.scale)[0] / optimum.scale
    if not isinstance(noise, Laplace):  # whose optimum is a corner, not a bowl
        weak = weak | _not_convex(problem, params, axes, slopes * task.weight)
    return Uncertainty(steps, axes, blind, weak, n_fitted)


def _not_convex(problem: Whitened, params: Array, axes: Array, pulls: Array) -> Array:
    """The second-order condition, with the term that Gauss-Newton leaves out.

    Along `axes` the Gauss-Newton Hessian is the identity. A bound may hold a
    parameter in place of curvature, so there the check does not apply.
    """
    low, high = problem.objective.curve.bounds
    values, eps = problem.objective.curve.rounding(params)
    size = np.linalg.norm(problem.whiten(values))
    step, count = max(1e-2, 1e3 * math.sqrt(eps * size)), axes.shape[1]
    reach = 2 * step * np.abs(axes).max(axis=1, initial=0)
    if ((params - reach < low) | (params + reach > high)).any():
        return np.zeros(len(params), dtype=bool)

    def bend(direction: Array) -> float:
        ends = (problem.objective.curve(params + s * direction) for s in (step, -step))
        return float(pulls @ problem.whiten(2 * values - sum(ends))) / step**2

    own = [bend(axis) for axis in axes.T]
    hessian = np.eye(count) + np.diag(own)
    for i, j in zip(*np.tril_indices(count, -1)):
        hessian[i, j] = (bend(axes[:, i] + axes[:, j]) - own[i] - own[j]) / 2
    bends, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    shares = (axes @ vectors[:, bends < 1e-3]) ** 2
    return shares.sum(axis=1) > 0.1 * (axes**2).sum(axis=1)

"""What a nonlinear fit minimises, and its linear approximation."""

from dataclasses import dataclass

import numpy as np

from ..common import Array, or_one
from ..distributions.noise import Noise
from ..linalg import column_norms
from ..prior import Prior
from ..robust.task import RowwiseFit
from ..rows.whitening import Whitening
from ..tolerances import EPS
from .curve import Curve

# Differences give about ten digits, so a singular value below this is zero.
_RANK_CUT = 1e-8


@dataclass(frozen=True)
class CurveProblem:
    """The data and the prior."""

    curve: Curve
    y: Array  # (rows, outputs)
    weight: Array
    whitening: Whitening
    prior: Prior
    noise: Noise
    noise_cov: Array | None  # (outputs, outputs), or None to learn it
    max_evaluations: int = 5000


@dataclass(frozen=True)
class Estimate:
    params: Array
    noise_cov: Array
    cost: float  # the negative log of likelihood times prior
    converged: bool


class Whitened:
    """Residuals in units of the noise, flattened, with a repeat's weight apart."""

    def __init__(self, objective: CurveProblem, noise_cov: Array, steps: Array) -> None:
        self.objective, self.steps = objective, steps
        self.whitener = np.linalg.inv(np.linalg.cholesky(noise_cov)).T
        self.weight = np.repeat(objective.weight, len(noise_cov))
        self.root_weight = np.sqrt(self.weight)

    def whiten(self, values: Array) -> Array:
        values = self.objective.whitening.whiten(values.swapaxes(-1, -2)).swapaxes(-1, -2)
        whitened = (
            values * self.whitener[0] if len(self.whitener) == 1 else values @ self.whitener
        )
        return whitened.reshape(*values.shape[:-2], -1)

    def residuals(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.whiten(self.objective.y - self.objective.curve(params))

    def slopes(self, params: Array) -> Array:
        slopes = self.whiten(self.objective.curve.jacobian(params, self.steps))
        if not np.isfinite(slopes).all():
            raise ValueError(
                f"The model's derivatives are NaN or infinite at {params}. Set bounds "
                "that keep the parameters where the model is defined."
            )
        return slopes

    def prior_residuals(self, params: Array) -> Array:
        return self.objective.prior.residuals(params)

    def stacked_residuals(self, params: Array) -> Array:
        data = self.residuals(params) * self.root_weight
        return np.concatenate([data, self.prior_residuals(params)])

    def stacked_slopes(self, params: Array) -> Array:
        data = self.slopes(params) * self.root_weight
        return np.hstack([data, self.objective.prior.whitener.T]).T


def principal_axes(slopes: Array) -> tuple[Array, Array]:
    """Directions that make `slopes` orthonormal, and those in which they are zero."""
    sizes = or_one(column_norms(slopes))
    _, values, right = np.linalg.svd(np.linalg.qr(slopes / sizes, mode="r"))
    rank = np.count_nonzero(values > _RANK_CUT)
    blind = right[rank:].T * (np.abs(right[rank:].T) > 1e-4)
    return right[:rank].T / values[:rank] / sizes[:, None], blind / sizes[:, None]


def scatter_of(objective: CurveProblem, residuals: Array) -> Array:
    residuals = objective.whitening.whiten(residuals.T).T
    return (residuals.T * objective.weight) @ residuals


def invertible(objective: CurveProblem, covariance: Array) -> Array:
    """Add the data's rounding error, so that an exact fit can still be whitened."""
    rounding = EPS**2 * scatter_of(objective, objective.y).diagonal() / objective.weight.sum()
    return covariance + np.diag(or_one(rounding + 1e-14 * covariance.diagonal()))


def linearize(problem: Whitened, params: Array, free: Array) -> tuple[RowwiseFit, Array, Array]:
    """The linear task for a step `axes @ b`, the axes, and the directions they miss."""
    slopes = problem.slopes(params)
    prior = problem.objective.prior
    stacked = np.hstack([slopes * problem.root_weight, prior.whitener.T]).T
    axes, missed = principal_axes(stacked * free)
    penalty = prior.penalty(params, axes)
    residuals, weight = problem.residuals(params), problem.weight
    return RowwiseFit(axes.T @ slopes, residuals, weight, penalty, weight.sum()), axes, missed

"""A curve made linear row by row, for what a triangle of its derivatives cannot give."""

from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..solvers.rowwise import RowwiseFit
from . import differences
from .linearization import Axes, require_derivatives, square_triangle
from .problem import CurveProblem, invertible


@dataclass(frozen=True)
class Tangent:
    problem: CurveProblem
    params: Array
    steps: Array
    jacobian: Array  # (parameters, observations), whitened
    residuals: Array

    @classmethod
    def at(cls, problem: CurveProblem, params: Array, steps: Array) -> Tangent:
        jacobian = np.empty((len(params), *problem.y.shape))
        here, steps = differences.tuned(problem.curve, params, steps, jacobian)
        require_derivatives(jacobian, problem.space.complete(params))
        residuals = problem.whiten(problem.y - here)
        return cls(problem, params, steps, problem.whiten(jacobian), residuals)

    @classmethod
    def at_optimum(
        cls, problem: CurveProblem, params: Array, steps: Array, noise_cov: Array
    ) -> Tangent:
        """In units of the noise. Rounding is judged on the curve, which has no outliers."""
        rounding = problem.rounding_variances(problem.curve(params))
        return cls.at(problem.in_units_of(invertible(noise_cov, rounding)), params, steps)

    def linear_fit(self, held: Array | None = None) -> tuple[RowwiseFit, Axes]:
        """The fit of a step `axes.seen @ b`, which leaves the `held` parameters alone."""
        problem, prior = self.problem, self.problem.free_prior
        columns = np.hstack([problem.weighted(self.jacobian), prior.whitener.T])
        if held is not None:
            columns[held] = 0
        axes, weight = Axes.of(square_triangle(columns.T)), problem.observation_weights()
        design, penalty = axes.seen.T @ self.jacobian, prior.penalty(self.params, axes.seen)
        return RowwiseFit(design, self.residuals, weight, penalty, weight.sum()), axes

"""The sandwich covariance of a curve's parameters."""

from dataclasses import replace

import numpy as np

from ..common import Array, or_one
from ..inference.belief import ParameterBelief
from ..inference.sandwich import Sandwich
from ..linalg import column_squares
from ..rows.sample import Sample
from .marquardt import assess_at
from .problem import CurveProblem, Solution
from .tangent import Tangent


@np.errstate(all="ignore")
def robust_belief(
    problem: CurveProblem, solution: Solution, sample: Sample
) -> tuple[ParameterBelief, Array]:
    """With each parameter's design effect: its variance over what the loss's curvature says.

    `sample` has the rows' weights and clusters, as they were given.
    """
    problem = replace(problem, noise=solution.noise)
    tangent = Tangent.at_optimum(problem, solution.params, solution.steps, solution.noise_cov)
    observations = _by_observation(sample, len(problem.y))
    sandwich = _of_least_squares if problem.noise.has_closed_form else _of_any_noise
    root, dof = sandwich(tangent, solution, observations)
    from_curvature = column_squares(solution.belief.root.T)
    if not problem.noise.is_smooth:
        # The model's variance is then the inverse of the meat, and the bread is the
        # geometric mean of that and the sandwich of independent rows.
        of_rows, _ = sandwich(tangent, solution, replace(observations, clusters=None))
        from_curvature = np.sqrt(from_curvature * column_squares(of_rows.T))
    belief = ParameterBelief.of_root(solution.params, root, dof, solution.belief.null_spaces)
    return belief, or_one(column_squares(root.T) / or_one(from_curvature))


def _by_observation(sample: Sample, n_outputs: int) -> Sample:
    """Each output of a row has that row's weight and cluster."""
    weight = np.tile(sample.weights(), n_outputs)
    clusters = sample.clusters
    if clusters is not None:
        clusters = np.tile(sample.part_of(clusters), n_outputs)
    return Sample(np.empty((len(weight), 0)), weight=weight, clusters=clusters)


def _of_least_squares(
    tangent: Tangent, solution: Solution, observations: Sample
) -> tuple[Array, float]:
    fit, axes = tangent.linear_fit()

    def linearized(rows: slice) -> tuple[Array, Array]:
        return tangent.jacobian[:, rows], tangent.residuals[rows]

    sandwich = Sandwich(observations, axes.seen, fit.dof / observations.weights().sum())
    belief = sandwich.least_squares(solution.belief, linearized, solution.inflation)
    of_prior = axes.seen @ (tangent.problem.free_prior.whitener @ axes.seen).T
    return np.hstack([belief.root, of_prior]), belief.dof


def _of_any_noise(
    tangent: Tangent, solution: Solution, observations: Sample
) -> tuple[Array, float]:
    fit, axes = tangent.linear_fit()
    assessment = assess_at(tangent.problem, fit, solution.n_fitted, observations)
    return axes.seen @ assessment.root, assessment.dof

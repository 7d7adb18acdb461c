"""From a solution to the fitted model: every parameter's belief, and the fit's figures."""

import math
from dataclasses import replace

import numpy as np

from ..common import Array
from ..inference.belief import ParameterBelief
from ..inference.estimates import Figures, chi_squared_test, goodness_of_fit
from ..inference.residuals import autocorrelation_of
from ..rows.sample import Sample
from .curve import ParameterSpace
from .model import NonlinearModel
from .problem import CurveProblem, Solution
from .robust_errors import robust_belief


def finish(
    problem: CurveProblem, solution: Solution, has_sigma: bool, sandwich_of: Sample | None
) -> NonlinearModel:
    """Pass the sample, with its weights and clusters, for a sandwich covariance."""
    curve, space, belief = problem.curve, problem.space, solution.belief
    design_effects: Array | float = 1.0
    has_residuals = (
        solution.cost > -math.inf and problem.n_rows * len(problem.y) > solution.n_fitted
    )
    if sandwich_of is not None and has_residuals and belief.directions.size:
        belief, design_effects = robust_belief(problem, solution, sandwich_of)
    is_clustered = sandwich_of is not None and sandwich_of.clusters is not None
    whitened = problem.whitening.whiten(solution.residuals)
    return NonlinearModel(
        model=curve.model,
        jac=curve.jac,
        bounds=space.bounds,
        interval_bounds=space.bounds,
        steps=solution.steps,
        belief=_with_fixed(belief, space),
        design_effects=design_effects,
        unidentified=space.embed(solution.unidentified),
        family=solution.noise,
        noise_cov=solution.noise_cov,
        inflation=solution.inflation,
        residual_dof=solution.belief.dof,
        in_error_bars=has_sigma,
        y_is_1d=len(curve.shape) == 1,
        n_rows=problem.n_rows,
        n_fitted=solution.n_fitted,
        log_likelihood=log_likelihood(problem, solution, has_sigma),
        is_maximum_likelihood=problem.prior.is_flat,
        goodness=_goodness(problem, solution, has_sigma),
        autocorrelation=None if is_clustered else autocorrelation_of(whitened),
    )


def log_likelihood(problem: CurveProblem, solution: Solution, has_sigma: bool) -> float:
    whitened = problem.prior_cost(solution.params) - solution.cost
    if not has_sigma:
        return whitened
    weight = np.ones(problem.y.shape[1]) if problem.weight is None else problem.weight
    return whitened - len(problem.y) * problem.whitening.log_determinant(weight)


def _with_fixed(belief: ParameterBelief, space: ParameterSpace) -> ParameterBelief:
    if not space.has_fixed:
        return belief
    return replace(
        belief,
        mean=space.complete(belief.mean),
        directions=space.embed(belief.directions),
        null_spaces=tuple(
            replace(null, root=space.embed(null.root), span=space.embed(null.span))
            for null in belief.null_spaces
        ),
    )


def _goodness(problem: CurveProblem, solution: Solution, has_sigma: bool) -> Figures:
    n_outputs, scatter = len(problem.y), problem.scatter(solution.residuals)
    dof = max(problem.n_rows - solution.n_fitted / n_outputs, 0.0)
    figures = goodness_of_fit(scatter.diagonal(), problem.total_squares(), dof)
    if not problem.noise.has_closed_form:
        return figures
    if problem.noise_cov is not None:
        chi_squared = np.trace(np.linalg.solve(problem.noise_cov, scatter))
        return figures | chi_squared_test(float(chi_squared), dof * n_outputs)
    if has_sigma:  # of error bars that are only relative, so there is nothing to test
        figures |= chi_squared_test(scatter.diagonal(), dof) | {"chi2_p_value": None}
    return figures

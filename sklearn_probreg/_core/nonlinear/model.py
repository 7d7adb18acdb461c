"""A fitted nonlinear model. Its uncertainty comes from linearising in the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Random, Table, or_one, require_finite
from ..distributions.noise import Noise
from ..inference import estimates
from ..inference.belief import ParameterBelief, predictive_variances
from ..inference.doubts import find_doubts, robust_excess
from ..inference.estimates import Estimates, Figures
from ..inference.prediction import AdditiveModel, extreme_residuals
from ..inference.sandwich import RobustRows, Sandwich
from ..linalg import column_squares, covariance_root
from ..records import stored
from ..rows.blocks import load
from ..rows.sample import Sample
from . import differences
from .linearization import Tangent
from .problem import Curve, CurveProblem, Function, ParameterSpace, Solution, as_argument
from .solve import assess_at


@stored("nonlinear model")
@dataclass(frozen=True)
class NonlinearModel(AdditiveModel):
    model: Function
    jac: Function | None
    bounds: Array  # Of shape (2, parameters). A fixed parameter's ends are equal.
    interval_bounds: Array | None  # No interval crosses these.
    steps: Array  # The steps of the finite differences, as tuned on the training rows.
    belief: ParameterBelief  # It covers every parameter, fixed or free.
    design_effects: Array | float  # Each free parameter's variance, over the likelihood's own.
    unidentified: Array  # The parameters in which the optimum is not strict.
    family: Noise
    noise_cov: Array  # The point estimate of the noise's covariance.
    inflation: float  # The factor on `noise_cov` that all uncertainty uses.
    # The degrees of freedom behind the noise's variance: infinite if it was given.
    residual_dof: float
    in_error_bars: bool
    y_is_1d: bool
    n_rows: float
    n_fitted: float
    log_likelihood: float
    is_maximum_likelihood: bool
    goodness: Figures
    autocorrelation: Array | None
    doubts: tuple[str, ...] = ()
    extremes: Array | None = None  # The `extreme_residuals`, unless the noise is Gaussian.

    @property
    def noise(self) -> Noise:
        return self.family

    @property
    def has_sigma(self) -> bool:
        return self.in_error_bars

    @property
    def is_exact(self) -> bool:
        return self.log_likelihood == np.inf and self.noise_dof > 0

    @property
    def noise_dof(self) -> float:
        return self.residual_dof

    @property
    def function_dof(self) -> float:
        return self.belief.dof

    @property
    def noise_vars(self) -> Array:
        variances = self.noise_cov.diagonal() * self.inflation
        return variances if self.noise_dof else np.full(len(variances), np.inf)

    @property
    def point_noise_vars(self) -> Array:
        return self.noise_cov.diagonal()

    # The parameters.

    @property
    def params(self) -> Array:
        return self.belief.mean

    @property
    def _has_no_error(self) -> Array:
        """The free parameters of which nothing can be said."""
        return self.unidentified | ((self.bounds[0] < self.bounds[1]) & (self.noise_dof == 0))

    @property
    def _dof(self) -> float | Array:
        return self.belief.replication.dofs if self.belief.replication else self.function_dof

    def params_covariance(self) -> Array:
        covariance = self.belief.covariance(np.eye(len(self.params)))
        unknown = self._has_no_error | (self._dof == 0 if self.belief.replication else False)
        covariance[unknown, unknown] = np.inf
        return covariance

    def estimates(self) -> Estimates:
        errors = np.sqrt(self.params_covariance().diagonal())
        found = Estimates(
            self.params, errors, ~self.unidentified, self._dof, self.interval_bounds
        )
        if not (self.is_maximum_likelihood and self.noise_dof):
            return found
        each = np.eye(len(errors))
        root, free, dof = self.belief.joint(each)
        return replace(
            found, joint=[(root, np.hstack([free, each[:, self.unidentified]]), dof)]
        )

    def derived(self, function: Callable[[Array], Array]) -> list[Estimates]:
        found = estimates.delta_method(function, self.belief)
        # The belief has the directions that change no prediction, but not those that only
        # the second derivatives showed to be flat.
        doubtful = self._has_no_error & ~self.belief.unidentified(np.eye(len(self.params)))
        if not doubtful.any():
            return [found]
        spreads = np.where(doubtful, np.linalg.norm(self.belief.root, axis=1), 0)
        independent = ParameterBelief.of_root(self.params, np.diag(spreads), np.inf)
        is_moved = estimates.delta_method(function, independent).errors > 0
        errors = np.where(is_moved, np.inf, found.errors)
        identified = found.identified & ~(is_moved & self.unidentified.any())
        return [replace(found, errors=errors, identified=identified)]

    def figures(self) -> Figures:
        figures: Figures = {"n_rows": self.n_rows, "noise_var": self.noise_cov.diagonal()}
        figures |= self.goodness
        if self.is_maximum_likelihood:
            # Gaussian noise learns the outputs' covariances too.
            n_outputs = len(self.noise_cov) if self.noise_dof < math.inf else 0
            n_variances = (
                math.comb(n_outputs + 1, 2) if self.noise.has_closed_form else n_outputs
            )
            figures |= estimates.information_criteria(
                self.log_likelihood, self.n_fitted, n_variances, self.n_rows
            )
        return figures | {"residual_autocorrelation": self.autocorrelation}

    # The function.

    def _curve(self, X: Table) -> Curve:
        shape = (X.shape[0],) if self.y_is_1d else (X.shape[0], len(self.noise_cov))
        x = as_argument(require_finite(load(X)))
        return Curve(self.model, self.jac, x, shape, ParameterSpace(self.bounds))

    @np.errstate(all="ignore")
    def function(self, X: Table) -> Array:
        curve = self._curve(X)
        return _defined(curve(self.params[curve.space.free]).T, "value")

    @np.errstate(all="ignore")
    def _gradients(self, X: Table) -> Array:
        """Return the gradients in the parameters, of shape (rows, outputs, parameters)."""
        curve = self._curve(X)
        params = self.params[curve.space.free]
        here = curve(params)
        jacobian = np.empty((len(params), *here.shape))
        differences.central(curve, params, here, self.steps, jacobian)
        return _defined(curve.space.embed(jacobian).T, "derivative")

    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        function = self.function(X)
        gradients = self._gradients(X).reshape(function.size, -1).T
        variance = predictive_variances([self.belief], gradients).reshape(function.shape)
        return function, variance if self.noise_dof else np.full_like(variance, np.inf)

    def function_covariance(self, X: Table) -> Array:
        by_output = self._gradients(X).transpose(1, 2, 0)
        return np.array([self.belief.covariance(gradients) for gradients in by_output])

    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        return self._gradients(X) @ self.belief.deviations(random, n_draws)

    def correlate(self, draws: Array) -> Array:
        sizes = or_one(np.sqrt(self.noise_cov.diagonal()))
        correlations = self.noise_cov / np.outer(sizes, sizes)
        if np.count_nonzero(correlations) <= len(sizes):
            return draws
        return covariance_root(correlations) @ draws


def _defined(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"The model's {what} is NaN or infinite at row {row} of X.")
    return values


def build_model(
    problem: CurveProblem, solution: Solution, has_sigma: bool, rows: RobustRows
) -> NonlinearModel:
    """Turn a solution into the fitted model, which keeps no rows.

    Parameters
    ----------
    problem, solution
        The curve with its data, and the optimum.
    has_sigma : bool
        Whether the noise is in units of each row's error bar.
    rows : RobustRows
        The rows' weights and clusters, and the kind of errors.

    Returns
    -------
    model : NonlinearModel
        Its belief covers the fixed parameters too.
    """
    curve, space, belief = problem.curve, problem.space, solution.belief
    design_effects: Array | float = 1.0
    has_residuals = solution.cost > -math.inf and problem.n_observations > solution.n_fitted
    is_clustered = rows.sample.clusters is not None
    if (is_clustered or rows.cov_type != "model") and has_residuals and belief.directions.size:
        belief, design_effects = robust_belief(problem, solution, rows)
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
        autocorrelation=None if is_clustered else estimates.autocorrelation_of(whitened),
        doubts=_doubts(problem, solution, whitened, rows.sample),
        extremes=None if problem.noise.has_closed_form else extreme_residuals(whitened),
    )


def _doubts(
    problem: CurveProblem, solution: Solution, whitened: Array, sample: Sample
) -> tuple[str, ...]:
    excess, noise = 1.0, solution.noise
    dof = problem.n_rows - solution.n_fitted / len(whitened)
    if problem.noise_cov is not None:
        weight = problem.row_weights()
        z = whitened / np.sqrt(problem.noise_cov.diagonal() / noise.variance)[:, None]
        if noise.has_closed_form:
            excess = (z**2 @ weight).max() / max(dof, 1)
        else:
            excess = max(robust_excess(of_output, weight, noise) for of_output in z)
    return find_doubts(sample.weight_summary, excess, dof)


def log_likelihood(problem: CurveProblem, solution: Solution, has_sigma: bool) -> float:
    whitened = problem.prior_cost(solution.params) - solution.cost
    if not has_sigma:
        return whitened
    return whitened - len(problem.y) * problem.whitening.log_determinant(problem.row_weights())


def _with_fixed(belief: ParameterBelief, space: ParameterSpace) -> ParameterBelief:
    if not space.has_fixed:
        return belief
    if replication := belief.replication:
        dofs = np.full(space.bounds.shape[1], np.inf)
        dofs[space.free] = replication.dofs
        replication = replace(
            replication, dofs=dofs, overlaps=space.embed(replication.overlaps)
        )
    return replace(
        belief,
        replication=replication,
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
    figures = estimates.goodness_of_fit(
        scatter.diagonal(), problem.total_squares(), problem.n_rows, dof
    )
    if not problem.noise.has_closed_form:
        return figures
    if problem.noise_cov is not None:
        chi_squared = np.trace(np.linalg.solve(problem.noise_cov, scatter))
        return figures | estimates.chi_squared_test(float(chi_squared), dof * n_outputs)
    if has_sigma:  # The error bars are only relative, so there is nothing to test.
        figures |= estimates.chi_squared_test(scatter.diagonal(), dof) | {"chi2_p_value": None}
    return figures


@np.errstate(all="ignore")
def robust_belief(
    problem: CurveProblem, solution: Solution, rows: RobustRows
) -> tuple[ParameterBelief, Array]:
    """Return the sandwich belief, and each variance's design effect: its ratio to the model's.

    `rows` has the weights and clusters as they were given.
    """
    problem = replace(problem, noise=solution.noise)
    tangent = Tangent.at_optimum(problem, solution.params, solution.steps, solution.noise_cov)
    observations = _by_observation(rows.sample, len(problem.y))
    belief = _sandwich(tangent, solution, rows._replace(sample=observations))
    from_curvature = column_squares(solution.belief.root.T)
    if not problem.noise.is_smooth:
        # The model's variance is then the inverse of the meat, and the bread is the
        # geometric mean of that and the sandwich of independent rows.
        independent = RobustRows(replace(observations, clusters=None), "robust")
        of_rows = _sandwich(tangent, solution, independent).root
        from_curvature = np.sqrt(from_curvature * column_squares(of_rows.T))
    return belief, or_one(column_squares(belief.root.T) / or_one(from_curvature))


def _by_observation(sample: Sample, n_outputs: int) -> Sample:
    """A sample with one entry per output of each row, with that row's weight and cluster."""
    weight = np.tile(sample.weights(), n_outputs)
    clusters = sample.clusters
    if clusters is not None:
        clusters = np.tile(sample.part_of(clusters), n_outputs)
    return Sample(
        np.empty((len(weight), 0)),
        weight=weight,
        clusters=clusters,
        weight_type=sample.weight_type,
    )


def _sandwich(tangent: Tangent, solution: Solution, rows: RobustRows) -> ParameterBelief:
    """Return the belief about the free parameters."""
    problem, (fit, axes), belief = tangent.problem, tangent.linear_fit(), solution.belief
    root = axes.seen
    if not problem.noise.has_closed_form:
        found = assess_at(problem, fit, solution.n_fitted, solution.converged, (rows, root))
        belief = replace(belief, dof=found.dof, replication=found.replication)
        directions = root @ found.root
    else:

        def linearized(rows: slice | Array) -> tuple[Array, Array]:
            return tangent.jacobian[:, rows], tangent.residuals[rows]

        sandwich = Sandwich(rows, fit.dof / rows.sample.weights().sum())
        belief = sandwich.least_squares(belief, root, linearized, solution.inflation, root)
        of_prior = root @ (problem.free_prior.whitener @ root).T
        directions = np.hstack([of_prior, belief.directions])
    return replace(belief, directions=directions, variances=np.ones(directions.shape[1]))

"""A fitted nonlinear model, and its predictions with the parameters linearised."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Random, Table, or_one, require_finite
from ..distributions.noise import Noise
from ..inference.additive import AdditiveModel
from ..inference.belief import ParameterBelief, predictive_variances
from ..inference.delta import delta_method
from ..inference.estimates import Estimates, Figures, information_criteria
from ..linalg import covariance_root
from ..records import stored
from ..rows.table import load
from . import differences
from .curve import Curve, Function, ParameterSpace, as_argument


@stored("nonlinear model")
@dataclass(frozen=True)
class NonlinearModel(AdditiveModel):
    model: Function
    jac: Function | None
    bounds: Array  # of shape (2, parameters), with equal ends for a fixed one
    interval_bounds: Array | None  # which no interval crosses
    steps: Array  # for the derivatives in the free parameters, as tuned on the training rows
    belief: ParameterBelief  # about every parameter
    design_effects: Array | float  # each free parameter's variance, over the likelihood's own
    unidentified: Array  # the parameters in which the optimum is not strict
    family: Noise
    noise_cov: Array  # its point estimate
    inflation: float  # makes a learned variance unbiased
    residual_dof: float  # behind the noise's variance: infinite if it was given
    in_error_bars: bool
    y_is_1d: bool
    n_rows: float
    n_fitted: float
    log_likelihood: float
    is_maximum_likelihood: bool
    goodness: Figures
    autocorrelation: Array | None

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

    def params_covariance(self) -> Array:
        covariance = self.belief.covariance(np.eye(len(self.params)))
        covariance[self._has_no_error, self._has_no_error] = np.inf
        return covariance

    def estimates(self) -> Estimates:
        errors = np.sqrt(self.params_covariance().diagonal())
        return Estimates(
            self.params, errors, ~self.unidentified, self.function_dof, self.interval_bounds
        )

    def derived(self, function: Callable[[Array], Array]) -> list[Estimates]:
        estimates = delta_method(function, self.belief)
        # The belief has the directions that change no prediction, but not those that only
        # the second derivatives showed to be flat.
        doubtful = self._has_no_error & ~self.belief.unidentified(np.eye(len(self.params)))
        if not doubtful.any():
            return [estimates]
        spreads = np.where(doubtful, np.linalg.norm(self.belief.root, axis=1), 0)
        is_moved = delta_method(function, self._independent(spreads)).errors > 0
        errors = np.where(is_moved, np.inf, estimates.errors)
        identified = estimates.identified & ~(is_moved & self.unidentified.any())
        return [replace(estimates, errors=errors, identified=identified)]

    def _independent(self, spreads: Array) -> ParameterBelief:
        return ParameterBelief.of_root(self.params, np.diag(spreads), np.inf)

    def figures(self) -> Figures:
        figures: Figures = {"n_rows": self.n_rows, "noise_var": self.noise_cov.diagonal()}
        figures |= self.goodness
        if self.is_maximum_likelihood:
            figures |= information_criteria(self.log_likelihood, self.n_fitted, self.n_rows)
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
        """Of shape (rows, outputs, parameters)."""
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
        return np.array(
            [self.belief.covariance(g) for g in self._gradients(X).transpose(1, 2, 0)]
        )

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

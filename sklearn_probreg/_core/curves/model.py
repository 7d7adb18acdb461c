"""A fitted nonlinear model, and its predictions with the parameters linearised."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Array, Random, Table, or_one, require_finite
from ..distributions.noise import Gaussian, Noise
from ..inference.additive import AdditiveModel
from ..inference.belief import NullSpace, ParameterBelief, predictive_variances
from ..inference.estimates import Estimates, Figures, information_criteria
from ..inference.residuals import lag_one_autocorrelation
from ..linalg import covariance_root
from ..records import stored
from ..rows.sample import Sample
from ..rows.table import load
from ..tolerances import ROUGH
from .curve import Curve, as_argument
from .objective import CurveProblem, Estimate
from .uncertainty import uncertainty


@stored("nonlinear model")
@dataclass(frozen=True)
class NonlinearModel(AdditiveModel):
    model: Callable[..., Any]
    jac: Callable[..., Any] | None
    bounds: Array
    steps: Array  # for the derivatives, as tuned on the training rows
    belief: ParameterBelief
    unidentified: Array  # the parameters in which the optimum is not strict
    family: Noise
    noise_cov: Array  # its point estimate
    inflation: float  # makes a learned Gaussian variance unbiased
    in_error_bars: bool
    y_is_1d: bool
    n_rows: float
    log_likelihood: float
    n_fitted: float
    is_maximum_likelihood: bool
    autocorrelation: Array

    @property
    def noise(self) -> Noise:
        return self.family

    @property
    def has_sigma(self) -> bool:
        return self.in_error_bars

    @property
    def noise_dof(self) -> float:
        return self.belief.dof

    @property
    def function_dof(self) -> float:
        return self.belief.dof

    @property
    def beliefs(self) -> tuple[ParameterBelief, ...]:
        return (self.belief,)

    @property
    def params(self) -> Array:
        return self.belief.mean

    @property
    def noise_vars(self) -> Array:
        variances = self.noise_cov.diagonal() * self.inflation
        return variances if self.noise_dof else np.full(len(variances), np.inf)

    def params_covariance(self) -> Array:
        covariance = self.belief.covariance(np.eye(len(self.params)))
        unknown = self.unidentified | (self.noise_dof == 0)
        covariance[unknown, unknown] = np.inf
        return covariance

    def estimates(self) -> Estimates:
        errors = np.sqrt(self.params_covariance().diagonal())
        return Estimates(self.params, errors, ~self.unidentified, self.function_dof)

    def figures(self) -> Figures:
        figures: Figures = {"n_rows": self.n_rows, "noise_var": self.noise_cov.diagonal()}
        if self.is_maximum_likelihood:
            figures |= information_criteria(self.log_likelihood, self.n_fitted, self.n_rows)
        return figures | {"residual_autocorrelation": self.autocorrelation}

    def _curve(self, X: Table) -> Curve:
        shape = (X.shape[0],) if self.y_is_1d else (X.shape[0], len(self.noise_cov))
        x = as_argument(require_finite(load(X)))
        return Curve(self.model, self.jac, x, shape, self.bounds)

    def function(self, X: Table) -> Array:
        return _defined(self._curve(X)(self.params), "value")

    def _slopes(self, X: Table) -> Array:
        """Of shape (rows, outputs, parameters)."""
        slopes = self._curve(X).jacobian(self.params, self.steps, tune=False)
        return _defined(slopes.transpose(1, 2, 0), "derivative")

    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        function = self.function(X)
        gradients = self._slopes(X).reshape(function.size, -1).T
        variance = predictive_variances(self.beliefs, gradients).reshape(function.shape)
        return function, variance if self.noise_dof else np.full_like(variance, np.inf)

    def function_covariance(self, X: Table) -> Array:
        return np.array([self.belief.covariance(g) for g in self._slopes(X).transpose(1, 2, 0)])

    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        return self._slopes(X) @ self.belief.deviations(random, n_draws)

    def correlate(self, noise: Array) -> Array:
        """Give independent draws, of shape (rows, outputs, draws), their correlations."""
        sizes = or_one(np.sqrt(self.noise_cov.diagonal()))
        correlations = self.noise_cov / np.outer(sizes, sizes)
        if np.count_nonzero(correlations) <= len(sizes):
            return noise
        return covariance_root(correlations) @ noise


def _defined(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"The model's {what} is NaN or infinite at row {row} of X.")
    return values


def finish(objective: CurveProblem, fit: Estimate, has_sigma: bool) -> NonlinearModel:
    curve, spread = objective.curve, uncertainty(objective, fit)
    n_rows = float(objective.weight.sum())
    dof = math.inf
    inflation = 1.0
    if objective.noise_cov is None:
        dof = n_rows - spread.n_fitted / len(fit.noise_cov)
        dof *= dof > 1e-9 * n_rows
        inflation = n_rows / dof if dof and isinstance(objective.noise, Gaussian) else 1.0
    prior_cost = (objective.prior.residuals(fit.params) ** 2).sum() / 2
    log_sigma = len(fit.noise_cov) * objective.whitening.log_determinant(objective.weight)
    residuals = objective.whitening.whiten((objective.y - curve(fit.params)).T).T
    null_spaces = (NullSpace.spanned_by(spread.blind, ROUGH),) if spread.blind.size else ()
    root = spread.root * math.sqrt(inflation)
    return NonlinearModel(
        model=curve.model,
        jac=curve.jac,
        bounds=curve.bounds,
        steps=spread.steps,
        belief=ParameterBelief.of_root(fit.params, root, dof, null_spaces),
        unidentified=spread.weak,
        family=objective.noise,
        noise_cov=fit.noise_cov,
        inflation=inflation,
        in_error_bars=has_sigma,
        y_is_1d=len(curve.shape) == 1,
        n_rows=n_rows,
        log_likelihood=float(prior_cost - fit.cost - log_sigma),
        n_fitted=spread.n_fitted,
        is_maximum_likelihood=objective.prior.is_flat,
        autocorrelation=lag_one_autocorrelation(
            Sample(residuals, residuals), lambda values: np.zeros(values.shape)
        ),
    )

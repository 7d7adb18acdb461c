"""A fitted nonlinear model, and its predictions with the parameters linearised."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Array, Random, Table, or_one, require_finite
from ..distributions.noise import Gaussian, Noise
from ..inference.residuals import lag_one_autocorrelation
from ..linalg import covariance_root
from ..records import stored
from ..rows.sample import Sample
from ..rows.table import load
from .curve import Curve, as_argument
from .objective import CurveProblem, Estimate
from .uncertainty import uncertainty


@stored("nonlinear model")
@dataclass(frozen=True)
class NonlinearModel:
    function: Callable[..., Any]
    jac: Callable[..., Any] | None
    bounds: Array
    params: Array
    steps: Array  # for the derivatives, as tuned on the training rows
    root: Array  # of the parameters' covariance
    blind: Array  # the directions that neither the data nor the prior saw
    weak: Array  # the parameters in which the optimum is not strict
    noise: Noise
    noise_cov: Array
    inflation: float  # makes a learned Gaussian variance unbiased
    noise_dof: float
    has_sigma: bool
    flat_target: bool
    n_rows: float
    log_likelihood: float
    n_fitted: float
    has_prior: bool
    autocorrelation: Array

    @property
    def noise_vars(self) -> Array:
        variances = self.noise_cov.diagonal() * self.inflation
        return variances if self.noise_dof else np.full(len(variances), np.inf)

    def _curve(self, X: Table) -> Curve:
        shape = (X.shape[0],) if self.flat_target else (X.shape[0], len(self.noise_cov))
        x = as_argument(require_finite(load(X)))
        return Curve(self.function, self.jac, x, shape, self.bounds)

    def mean(self, X: Table) -> Array:
        return _defined(self._curve(X)(self.params), "value")

    def _slopes(self, X: Table) -> Array:
        """Of shape (rows, outputs, parameters)."""
        slopes = self._curve(X).jacobian(self.params, self.steps, tune=False)
        return _defined(slopes.transpose(1, 2, 0), "derivative")

    def mean_and_variance(self, X: Table) -> tuple[Array, Array]:
        mean, slopes = self.mean(X), self._slopes(X)
        # Along a blind direction, the slopes cancel at any row that the data speaks for.
        moves = np.abs(slopes @ self.blind) > 1e-3 * (np.abs(slopes) @ np.abs(self.blind))
        unknown = moves.any(axis=2) | (self.noise_dof == 0)
        return mean, np.where(unknown, np.inf, ((slopes @ self.root) ** 2).sum(axis=2))

    def covariance(self, X: Table) -> Array:
        loadings = (self._slopes(X) @ self.root).transpose(1, 0, 2)
        return loadings @ loadings.transpose(0, 2, 1)

    def deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        draws = self.root @ random.standard_normal((self.root.shape[1], n_draws))
        return self._slopes(X) @ draws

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
    prior_cost = ((objective.prior_rows @ (fit.params - objective.prior_mean)) ** 2).sum() / 2
    log_sigma = len(fit.noise_cov) * objective.weight @ np.log(objective.sigma)
    fitted = Sample(curve(fit.params), objective.y, sigma=objective.sigma)
    return NonlinearModel(
        function=curve.model,
        jac=curve.jac,
        bounds=curve.bounds,
        params=fit.params,
        steps=spread.steps,
        root=spread.root * math.sqrt(inflation),
        blind=spread.blind,
        weak=spread.weak,
        noise=objective.noise,
        noise_cov=fit.noise_cov,
        inflation=inflation,
        noise_dof=dof,
        has_sigma=has_sigma,
        flat_target=len(curve.shape) == 1,
        n_rows=n_rows,
        log_likelihood=float(prior_cost - fit.cost - log_sigma),
        n_fitted=spread.n_fitted,
        has_prior=bool(len(objective.prior_rows)),
        autocorrelation=lag_one_autocorrelation(fitted, lambda values: values),
    )

"""A fitted linear model: its predictions, and its coefficients in the user's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..common import Array, Random, Table, cached, require_finite, require_room
from ..distributions.noise import Noise
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dot, fill_blocks
from ..rows.table import dense, square_matrix
from .posterior import Posterior, variances_at
from .prior import unit_scales
from .problem import ReducedLeastSquares
from .solve import Settings, solve
from .statistic import SufficientStatistic


@stored("linear model")
@dataclass
class LinearModel:
    """Solved when first asked, so that a stream of batches pays for one solution."""

    statistic: SufficientStatistic
    settings: Settings
    flat_target: bool  # whether y was one-dimensional
    solved: list[Posterior] | None = None
    autocorrelation: Array | None = None

    @cached
    def problem(self) -> ReducedLeastSquares:
        settings = self.settings
        return ReducedLeastSquares.of(self.statistic, settings.intercept, settings.learning)

    @property
    def posteriors(self) -> list[Posterior]:
        if self.solved is None:
            self.solved = solve(self.problem, self.settings)
        return self.solved

    @property
    def basis(self) -> Basis:
        return self.statistic.basis

    def discounted(self, factor: float) -> "LinearModel":
        return LinearModel(self.statistic.scaled(factor), self.settings, self.flat_target)

    @property
    def noise(self) -> Noise:
        return self.settings.noise

    @property
    def has_sigma(self) -> bool:
        return self.statistic.has_sigma

    @cached
    def noise_vars(self) -> Array:
        return np.array([posterior.noise_var for posterior in self.posteriors])

    @cached
    def noise_dof(self) -> float:
        return min(posterior.noise_dof for posterior in self.posteriors)

    @cached
    def weights(self) -> Array:
        """Of shape (targets, 1 + terms)."""
        return np.array([posterior.weights for posterior in self.posteriors])

    def features(self, X: Table) -> Array:
        return self.basis.features(dense(X), self.problem.origin)

    def apply(self, weights: Array, X: Table) -> Array:
        """The function that each row of `weights` stands for, a column each."""
        out = np.empty((X.shape[0], len(weights)))
        step = block_rows(weights.shape[1])
        if self.basis.degree != 1:
            fill_blocks(lambda rows: self._function(weights, X[rows]), out, step)
            return require_finite(out)
        slopes = weights[:, 1:].T
        intercepts = weights[:, 0] - self.problem.origin @ slopes
        if sparse.issparse(X):
            return require_finite(X @ slopes + intercepts)
        fill_blocks(lambda rows: X[rows] @ slopes + intercepts, out, 4 * step)
        return require_finite(out)

    def mean(self, X: Table) -> Array:
        return self.apply(self.weights, X)

    def covariance(self, X: Table) -> Array:
        """Of the function between rows, one matrix a target."""
        features = self.features(X[:])
        out = np.array([p.covariance.matrix(features) for p in self.posteriors])
        blind = self.posteriors[0].covariance.unidentified(features)
        out[:, blind, blind] = np.inf
        return out

    def weight_deviations(self, random: Random, n_draws: int) -> Array:
        """Draws about the mean, of shape (targets, draws, 1 + terms)."""
        return np.array([p.covariance.draw(random, n_draws).T for p in self.posteriors])

    def deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        """Draws of the function about its mean, of shape (rows, targets, draws)."""
        draws = self.weight_deviations(random, n_draws)
        values = self.apply(draws.reshape(-1, draws.shape[2]), X)
        return values.reshape(-1, *draws.shape[:2])

    def correlate(self, noise: Array) -> Array:
        """Each target is modelled alone."""
        return noise

    def _function(self, weights: Array, X: Table) -> Array:
        if not self.basis.degree:
            require_finite(dense(X))
        return (weights @ self.features(X)).T

    def mean_and_variance(self, X: Table) -> tuple[Array, Array]:
        """Of the function at each row, a column a target."""
        covariances = [posterior.covariance for posterior in self.posteriors]
        mean, variance = np.empty((2, X.shape[0], len(covariances)))
        if not self.basis.degree:
            self.apply(self.weights, X)

        def of_block(rows: slice) -> Array:
            features = self.features(X[rows])
            mean[rows] = (self.weights @ features).T
            values = variances_at(covariances, features)
            if covariances[0].is_blind:
                values[:, covariances[0].unidentified(features)] = np.inf
            return values.T

        def of_block_by_triangle(rows: slice) -> Array:
            terms = self.basis.terms(dense(X[rows]), self.problem.origin)
            mean[rows] = dot(self.weights[:, 1:], terms).T + self.weights[:, 0]
            return (norms(terms) + level).T

        only, size = covariances[0], self.weights.shape[1]
        plain = len(covariances) == 1 and not (only.unseen or only.is_infinite)
        if plain and size > 1 and len(mean) > 20 * size + 1000:
            level, norms = only.triangular
            fill_blocks(of_block_by_triangle, variance, block_rows(size))
        else:
            fill_blocks(of_block, variance, block_rows(2 * size))
        return require_finite(mean), variance

    @cached
    def _to_raw(self) -> Any:
        """The matrix that takes weights to the intercept and the raw coefficients."""
        basis, size = self.basis, self.basis.n_terms + 1
        terms = np.arange(1, size)
        shift = square_matrix(size, self.problem.origin, 0 * terms, terms)
        change = Basis.raw(basis.n_inputs, basis.degree).map_to(basis)
        return change - shift

    def raw(self, weights: Array) -> Array:
        """Rows of weights as rows of `[intercept, coef]`."""
        if self.basis.degree > 1:
            return (self._to_raw @ weights.T).T
        raw = weights.copy()
        raw[:, 0] -= weights[:, 1:] @ self.problem.origin
        return raw

    @cached
    def coefficients(self) -> Array:
        return self.raw(self.weights)

    @cached
    def coefficient_variances(self) -> Array:
        out = variances_at([p.covariance for p in self.posteriors], self._to_raw.T)
        out[:, 0] = out[:, 0] if self.settings.intercept else 0.0
        return out

    def unidentified_coefficients(self) -> Array:
        """Those of `[intercept, coef]` that other values would fit just as well."""
        return self.posteriors[0].covariance.unidentified(self._to_raw.T)

    def coefficient_covariances(self) -> Array:
        n_terms = self.basis.n_terms
        require_room(
            len(self.posteriors) * n_terms**2,
            f"The covariance of {n_terms:,} coefficients",
            "Use coef_std_, or draw from the posterior.",
        )
        features = dense(self._to_raw[1:]).T
        return np.array([p.covariance.matrix(features) for p in self.posteriors])

    def prior_variance(self, posterior: Posterior) -> float | Array:
        """The prior on the raw coefficients, in a form that `prior_var` accepts."""
        prior_var = self.settings.prior_var
        if not isinstance(prior_var, str):
            return prior_var
        if prior_var == "isotropic":
            return posterior.prior_scale
        variances = posterior.prior_scale * unit_scales(self.problem) ** 2
        if self.basis.degree <= 1:
            return variances
        root = dense(self._to_raw[1:, 1:]) * np.sqrt(variances)
        return root @ root.T

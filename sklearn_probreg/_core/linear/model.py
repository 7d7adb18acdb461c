"""A fitted linear model: its predictions, and its coefficients in the user's terms."""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Random, Table, cached, require_room
from ..distributions.noise import Noise
from ..inference.additive import AdditiveModel, PlugIn
from ..inference.belief import ParameterBelief, variances_of
from ..inference.estimates import Estimates, Figures, information_criteria
from ..inference.likelihood import gaussian_log_likelihood
from ..records import stored
from ..rows.basis import Basis
from ..rows.table import dense
from .function import Features
from .posterior import Posterior
from .prior import unit_scales
from .problem import ReducedLeastSquares
from .settings import Settings
from .solve import solve
from .statistic import SufficientStatistic


@stored("linear model")
@dataclass(frozen=True)
class LinearModel(AdditiveModel):
    """Without a `solution`, it is solved when first asked, so that a stream pays once."""

    statistic: SufficientStatistic
    settings: Settings
    y_is_1d: bool
    solution: tuple[Posterior, ...] | None = None
    autocorrelation: Array | None = None  # of the residuals, if the rows were at hand

    @cached
    def problem(self) -> ReducedLeastSquares:
        return ReducedLeastSquares.of(self.statistic, self.settings)

    @cached
    def posteriors(self) -> tuple[Posterior, ...]:
        return self.solution or solve(self.problem, self.settings)

    @property
    def beliefs(self) -> tuple[ParameterBelief, ...]:
        return tuple(posterior.belief for posterior in self.posteriors)

    @cached
    def features(self) -> Features:
        return Features(self.basis, self.problem.origin)

    @property
    def basis(self) -> Basis:
        return self.statistic.basis

    @property
    def predictor(self) -> AdditiveModel:
        return PlugIn(self) if self.settings.plug_in else self

    def solved(
        self, solution: tuple[Posterior, ...], autocorrelation: Array | None = None
    ) -> "LinearModel":
        model = LinearModel(
            self.statistic, self.settings, self.y_is_1d, solution, autocorrelation
        )
        vars(model)["problem"] = self.problem  # the same, and costly to find again
        return model

    def discounted(self, factor: float) -> "LinearModel":
        return LinearModel(self.statistic.scaled(factor), self.settings, self.y_is_1d)

    # The noise.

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
    def point_noise_vars(self) -> Array:
        return np.array([self._point_noise_var(posterior) for posterior in self.posteriors])

    def _point_noise_var(self, posterior: Posterior) -> float:
        if posterior.point_noise_var is not None:
            return posterior.point_noise_var
        if not self.is_maximum_likelihood or self.settings.noise_var is not None:
            return posterior.noise_var
        share = posterior.noise_dof / self.problem.n_rows
        return posterior.noise_var * share if share else 0.0

    @cached
    def noise_dof(self) -> float:
        return min(posterior.noise_dof for posterior in self.posteriors)

    @property
    def function_dof(self) -> float:
        return min(belief.dof for belief in self.beliefs)

    def residual_covariance(self) -> Array:
        """The mean products of the targets' residuals."""
        problem = self.problem
        residuals = problem.targets - problem.design @ self.working_coef[:, 1:].T
        return residuals.T @ residuals / problem.n_rows

    # The function.

    @cached
    def working_coef(self) -> Array:
        """Of shape (targets, 1 + terms)."""
        return np.array([belief.mean for belief in self.beliefs])

    def function(self, X: Table) -> Array:
        return self.features.combine(self.working_coef, X)

    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        return self.features.mean_and_variance(self.beliefs, X)

    def function_covariance(self, X: Table) -> Array:
        features = self.features(X[:])
        return np.array([belief.covariance(features) for belief in self.beliefs])

    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        draws = np.vstack([belief.deviations(random, n_draws).T for belief in self.beliefs])
        return self.features.combine(draws, X).reshape(X.shape[0], -1, n_draws)

    # The coefficients of the raw monomials.

    @cached
    def coefficients(self) -> Array:
        """One row of `[intercept, coef]` per target."""
        return self.features.raw(self.working_coef)

    @cached
    def coefficient_errors(self) -> Array:
        variances = variances_of(self.beliefs, self.features.to_raw.T)
        if not self.settings.intercept:
            variances[:, 0] = 0.0
        return np.sqrt(variances)

    def coefficient_covariances(self) -> Array:
        n_terms = self.basis.n_terms
        require_room(
            len(self.beliefs) * n_terms**2,
            f"The covariance of {n_terms:,} coefficients",
            "Use coef_std_, or draw from the posterior.",
        )
        gradients = dense(self.features.to_raw[1:]).T
        return np.array([belief.covariance(gradients) for belief in self.beliefs])

    def draw_coefficients(self, random: Random, n_draws: int) -> Array:
        """Of shape (draws, targets, 1 + terms)."""
        if not self.noise_dof or self._unidentified().any():
            raise ValueError(
                "The posterior is improper: the data cannot identify every coefficient "
                "and the noise. Use a finite prior_var, or more rows."
            )
        deviations = np.array([belief.deviations(random, n_draws) for belief in self.beliefs])
        shape = (len(deviations), n_draws)
        deviations *= self.noise.scale_draws(random, self.noise_dof, shape)[:, None]
        return (
            np.stack([self.features.raw(d.T) for d in deviations], axis=1) + self.coefficients
        )

    def _unidentified(self) -> Array:
        return self.beliefs[0].unidentified(self.features.to_raw.T)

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
        root = dense(self.features.to_raw[1:, 1:]) * np.sqrt(variances)
        return root @ root.T

    # The summary.

    @property
    def is_maximum_likelihood(self) -> bool:
        return self.settings.maximum_likelihood

    @property
    def rank(self) -> int:
        return round(self.posteriors[0].n_effective)

    def log_likelihoods(self) -> Array:
        problem, values = self.problem, []
        for posterior, variance in zip(self.posteriors, self.point_noise_vars):
            value = posterior.log_likelihood
            if value is None:
                scatter, noise_cov = np.reshape(
                    [posterior.residual_squares, variance], (2, 1, 1)
                )
                value = gaussian_log_likelihood(scatter, noise_cov, problem.n_rows)
                value -= problem.log_sigma
            values.append(value)
        return np.array(values)

    def estimates(self) -> Estimates:
        shown = slice(0 if self.settings.intercept else 1, None)
        return Estimates(
            values=self.coefficients[:, shown].ravel(),
            errors=self.coefficient_errors[:, shown].ravel(),
            identified=np.tile(~self._unidentified()[shown], len(self.beliefs)),
            dof=self.function_dof,
        )

    def figures(self) -> Figures:
        n_rows, posteriors = self.problem.n_rows, self.posteriors
        figures: Figures = {"n_rows": n_rows, "noise_var": self.point_noise_vars}
        if self.is_maximum_likelihood:
            figures["rank"] = self.rank
            figures |= information_criteria(self.log_likelihoods(), self.rank, n_rows)
        elif posteriors[0].log_evidence is not None:
            figures["log_evidence"] = np.array([p.log_evidence for p in posteriors])
            figures["n_effective"] = np.array([p.n_effective for p in posteriors])
        return figures | {"residual_autocorrelation": self.autocorrelation}

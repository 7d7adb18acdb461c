"""A fitted linear model: its predictions, and its coefficients in the user's terms."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array, Random, Table
from ..distributions.noise import Noise
from ..inference import estimates
from ..inference.belief import ParameterBelief
from ..inference.doubts import find_doubts
from ..inference.estimates import Estimates, Figures
from ..inference.prediction import AdditiveModel, FittedModel, PlugIn
from ..inference.sandwich import RobustRows, Sandwich
from ..linalg import times
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import dense
from ..rows.sample import Sample
from ..tolerances import ROUGH
from .coefficients import CoefficientUncertainty, Features
from .prior import learned_root
from .problem import ReducedLeastSquares, Settings
from .ridge import Posterior
from .solve import direct_estimate, solve
from .statistic import SufficientStatistic


@stored("linear model")
@dataclass(frozen=True)
class LinearModel(AdditiveModel):
    """A fitted linear model.

    Without a `solution` it solves when asked, so a stream pays once.
    """

    statistic: SufficientStatistic
    settings: Settings
    y_is_1d: bool
    solution: tuple[Posterior, ...] | None = None
    # The residuals' autocorrelation, if the rows were at hand.
    autocorrelation: Array | None = None

    @cached_property
    def problem(self) -> ReducedLeastSquares:
        return ReducedLeastSquares.of(self.statistic, self.settings)

    @cached_property
    def posteriors(self) -> tuple[Posterior, ...]:
        return self.solution or solve(self.problem, self.settings)

    @property
    def beliefs(self) -> tuple[ParameterBelief, ...]:
        return tuple(posterior.belief for posterior in self.posteriors)

    @cached_property
    def features(self) -> Features:
        problem = self.problem
        offsets = np.abs(problem.origin) * (ROUGH * math.sqrt(problem.total_precision))
        is_offset = bool(np.dot(offsets > problem.sizes, problem.sizes))
        return Features(self.basis, problem.origin, is_offset)

    @property
    def basis(self) -> Basis:
        return self.statistic.basis

    @property
    def rescaling(self) -> float:
        """The factor on every `sample_weight`."""
        return self.statistic.tally.weight_rescaling(self.settings.learns_variance)

    @property
    def predictor(self) -> FittedModel:
        return PlugIn(self) if self.settings.plug_in else self

    def solved(self, solution: tuple[Posterior, ...]) -> LinearModel:
        model = LinearModel(self.statistic, self.settings, self.y_is_1d, solution)
        vars(model)["problem"] = self.problem  # It is the same, and costly to find again.
        return model

    def solved_if_needed(self) -> LinearModel:
        """The model with its posterior, unless one solve gives the coefficients without it."""
        return self.solved(self.posteriors) if self._direct_estimate is None else self

    def with_autocorrelation(self, autocorrelation: Array) -> LinearModel:
        model = copy(self)  # The copy keeps all that is cached.
        vars(model)["autocorrelation"] = autocorrelation
        return model

    def merge(self, other: LinearModel) -> LinearModel:
        """The model of both sets of data, with the settings of `other`, the later one."""
        self.require_mergeable()
        return LinearModel(self.statistic.merge(other.statistic), other.settings, self.y_is_1d)

    def require_mergeable(self) -> None:
        if self.settings.is_clustered:
            raise ValueError(
                "This model was fitted with clusters, whose errors need all the rows at "
                "once, so it cannot be updated or merged. Fit it again to all of them."
            )
        if self.statistic.unfiltered is not None:
            raise ValueError(
                "This model was fitted with correlated noise, which needs all the rows at "
                "once, so it cannot be updated or merged. Fit its wrapper to all of them."
            )

    def discounted(self, factor: float) -> LinearModel:
        self.require_mergeable()
        return LinearModel(self.statistic.scaled(factor), self.settings, self.y_is_1d)

    # The noise.

    @property
    def noise(self) -> Noise:
        return self.settings.noise

    @property
    def has_sigma(self) -> bool:
        return self.statistic.has_sigma

    @cached_property
    def noise_vars(self) -> Array:
        return np.array([posterior.noise_var for posterior in self.posteriors])

    @cached_property
    def point_noise_vars(self) -> Array:
        if self.settings.noise_var is not None:
            return self.settings.noise_var
        return np.array([self._point_noise_var(posterior) for posterior in self.posteriors])

    def _point_noise_var(self, posterior: Posterior) -> float:
        if posterior.point_noise_var is not None:
            return posterior.point_noise_var
        if not self.is_maximum_likelihood:
            return posterior.noise_var
        n_rows = self.problem.n_rows
        if posterior.noise_dof:
            return posterior.noise_var * posterior.noise_dof / n_rows
        # Uneven weights can leave no freedom, and yet more rows than coefficients.
        has_residuals = self.statistic.tally.count > posterior.n_effective
        return posterior.residual_squares / n_rows if has_residuals else 0.0

    @cached_property
    def noise_dof(self) -> float:
        return min(posterior.noise_dof for posterior in self.posteriors)

    @property
    def function_dof(self) -> float:
        return min(belief.dof for belief in self.beliefs)

    @cached_property
    def is_exact(self) -> bool:
        if self.settings.noise_var is not None:
            return False
        if not self.noise.has_closed_form:  # Fill values would set the targets' rounding.
            return self.noise_dof > 0 and math.inf in self.log_likelihoods()
        spreads = np.sqrt(self.noise_vars * max(self.noise_dof, 1))
        return bool((spreads <= 10 * self.problem.target_rounding).any())

    @cached_property
    def residual_dof(self) -> float:
        return max(self.problem.n_rows - max(p.n_effective for p in self.posteriors), 0.0)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        excess, dof = 1.0, self.residual_dof
        if self.settings.noise_var is not None:
            excess = max(
                p.residual_squares / p.noise_var / max(dof, 1) if p.excess is None else p.excess
                for p in self.posteriors
            )
        return find_doubts(self.statistic.tally, excess, dof)

    def residual_covariance(self) -> Array:
        """Return the mean products of the targets' residuals."""
        problem = self.problem
        residuals = problem.targets - problem.reduced @ self.working_coef[:, 1:].T
        return residuals.T @ residuals / problem.n_rows

    # The function.

    @cached_property
    def _direct_estimate(self) -> Array | None:
        return None if self.solution else direct_estimate(self.problem, self.settings)

    @cached_property
    def working_coef(self) -> Array:
        """The coefficients of `features`, of shape (targets, 1 + terms)."""
        mean = self._direct_estimate
        return np.array([belief.mean for belief in self.beliefs]) if mean is None else mean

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

    @cached_property
    def coefficients(self) -> Array:
        """One row of `[intercept, coef]` per target."""
        return self.features.raw(self.working_coef)

    @cached_property
    def uncertainty(self) -> CoefficientUncertainty:
        return CoefficientUncertainty(self.features, self.posteriors, self.settings.intercept)

    def draw_coefficients(self, random: Random, n_draws: int) -> Array:
        """Draw from the posterior, with the shape (draws, targets, 1 + terms)."""
        self.warn_if_exact()
        draws = self.uncertainty.deviations(random, n_draws)
        if self.noise_dof < math.inf:
            draws *= self.noise.scale_draws(random, self.noise_dof, draws.shape[::2])[:, None]
        draws += self.coefficients[..., None]
        return draws.transpose(2, 0, 1)

    def prior_variances(self) -> list[float | Array]:
        """Each target's prior on the raw coefficients, in a form that `prior_var` accepts."""
        return [self._prior_variance(posterior) for posterior in self.posteriors]

    def _prior_variance(self, posterior: Posterior) -> float | Array:
        prior_var = self.settings.prior_var
        if not isinstance(prior_var, str):
            return prior_var
        if prior_var == "isotropic":
            return posterior.prior_scale
        root = posterior.term_scales
        root = learned_root(self.problem, self.settings) if root is None else root
        if self.basis.degree <= 1:
            return posterior.prior_scale * root**2
        root = times(dense(self.features.to_raw[1:, 1:]), root) * np.sqrt(posterior.prior_scale)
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
                scatter = np.array([[posterior.residual_squares]])
                noise_cov = np.array([[variance]])
                value = estimates.gaussian_log_likelihood(scatter, noise_cov, problem.n_rows)
                value -= problem.log_sigma
            values.append(value)
        return np.array(values)

    def estimates(self) -> Estimates:
        self.warn_if_exact()
        return self.uncertainty.estimates(joint=self.is_maximum_likelihood)

    def derived(self, function: Callable[[Array], Array]) -> list[Estimates]:
        self.warn_if_exact()
        return self.uncertainty.derived(function)

    def figures(self) -> Figures:
        n_rows, posteriors, settings = self.problem.n_rows, self.posteriors, self.settings
        squares = np.array([posterior.residual_squares for posterior in posteriors])
        dof = self.residual_dof
        figures: Figures = {"n_rows": n_rows, "noise_var": self.point_noise_vars}
        figures |= estimates.goodness_of_fit(squares, self.problem.total_squares(), n_rows, dof)
        if self.has_sigma and settings.noise_var is not None:
            figures |= estimates.chi_squared_test(squares / settings.noise_var, dof)
        if self.is_maximum_likelihood:
            figures["rank"] = self.rank
            figures |= estimates.overall_f_test(self.uncertainty.overall_tests())
            counts = self.rank, int(settings.noise_var is None)
            figures |= estimates.information_criteria(self.log_likelihoods(), *counts, n_rows)
        elif posteriors[0].log_evidence is not None:
            figures["log_evidence"] = np.array([p.log_evidence for p in posteriors])
            figures["n_effective"] = np.array([p.n_effective for p in posteriors])
        return figures | {"residual_autocorrelation": self.autocorrelation}


def with_robust_errors(model: LinearModel, sample: Sample) -> tuple[Posterior, ...]:
    """Return the posteriors of a least-squares fit with sandwich errors, from one more pass."""
    return tuple(_of_target(model, sample.subset(), t) for t in range(sample.n_targets))


def _of_target(model: LinearModel, sample: Sample, target: int) -> Posterior:
    posterior, problem = model.posteriors[target], model.problem
    belief = posterior.belief
    if problem.n_rows <= model.rank:
        return posterior

    def linearized(rows: slice | Array) -> tuple[Array, Array]:
        part = sample.part(rows)
        assert part.y is not None
        features = model.features(part.X)
        residuals = part.y[:, target] - belief.mean @ features
        return part.whitening.whiten(features), part.whitening.whiten(residuals)

    # Under a flat prior, `directions` is a root of the inverse Gram matrix.
    sandwich = Sandwich(RobustRows(sample, model.settings.cov_type), model.rescaling)
    root, contrasts = belief.directions, model.features.raw(belief.directions.T).T
    belief = sandwich.least_squares(belief, root, linearized, posterior.noise_var, contrasts)
    return replace(posterior, belief=belief)

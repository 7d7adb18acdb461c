"""What a regressor asks of its fitted model, and the prediction of function plus noise."""

import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..common import Array, Random, Table, require_room
from ..distributions.base import Distribution
from ..distributions.mixture import Mixture
from ..distributions.noise import Gaussian, Noise
from ..distributions.predictive import Predictive
from ..rows.sample import Sample
from ..solvers.outliers import SUBSAMPLE_ROWS

_INFINITE = (
    "The predictive spread is infinite: the data leaves too few degrees of freedom to "
    "learn the noise, or says nothing about a direction that these rows move in. Use "
    "more rows or fewer terms, or give noise_var and a finite prior."
)
_EXACT = (
    "The noise was learned as zero, because y is constant or the fit is exact, so the "
    "intervals have no width. If new rows can be noisy, give noise_var, or more rows."
)
_NEEDS_SIGMA = (
    "This model was fitted with sigma, so its noise depends on each row's error bar: "
    "pass sigma for these rows too (0 for the noise-free function). For a search or a "
    "scorer to pass it on, turn on sklearn.set_config(enable_metadata_routing=True)."
)


class FittedModel(Protocol):
    """Predictions at new `rows`, which hold `X` and perhaps `sigma`.

    Each result has an axis of targets only if `y` had one.
    """

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of one row of `y`."""

    def mean(self, rows: Sample) -> Array:
        """Return the point prediction, of shape (rows, targets)."""

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        """Return the point prediction, and the standard deviation of a new observation."""

    def predictive(self, rows: Sample) -> Distribution:
        """Return the distribution of a new observation at each row."""

    def covariance(self, rows: Sample) -> Array:
        """Return the covariance between new observations, of shape (rows, rows, targets)."""

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        """Return joint draws of new observations, of shape (rows, targets, draws)."""


class AdditiveModel(ABC):
    """A `FittedModel`, given its function's mean and uncertainty, and its noise.

    The abstract methods always have an axis of targets, which `shaped` may drop.
    """

    y_is_1d: bool

    @property
    @abstractmethod
    def noise(self) -> Noise: ...

    @property
    @abstractmethod
    def noise_vars(self) -> Array:
        """Each target's noise variance, as all uncertainty uses it."""

    @property
    def point_noise_vars(self) -> Array:
        """The noise variances that a user sees, which maximum likelihood makes smaller."""
        return self.noise_vars

    @property
    @abstractmethod
    def noise_dof(self) -> float:
        """The degrees of freedom behind `noise_vars`: infinite if they were given."""

    @property
    @abstractmethod
    def function_dof(self) -> float:
        """The degrees of freedom behind the function's variance."""

    @property
    @abstractmethod
    def has_sigma(self) -> bool:
        """Whether the noise is in units of each row's error bar."""

    @property
    def is_exact(self) -> bool:
        """Whether some target's noise was learned as zero, up to rounding."""
        return False

    @abstractmethod
    def function(self, X: Table) -> Array:
        """Return the fitted function, of shape (rows, targets)."""

    @abstractmethod
    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        """Return the fitted function and its variance, both of shape (rows, targets)."""

    @abstractmethod
    def function_covariance(self, X: Table) -> Array:
        """Return the function's covariance, of shape (targets, rows, rows)."""

    @abstractmethod
    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        """Return Gaussian draws about the function, of shape (rows, targets, draws)."""

    def correlate(self, draws: Array) -> Array:
        """Give independent draws of the noise their correlations between targets."""
        return draws

    @property
    def target_shape(self) -> tuple[int, ...]:
        return () if self.y_is_1d else self.noise_vars.shape

    def shaped(self, values: Array, axis: int = 1) -> Array:
        """Drop the axis of the targets, if `y` had none."""
        return values[(slice(None),) * axis + (0,)] if self.y_is_1d else values

    def mean(self, rows: Sample) -> Array:
        return self.shaped(self._point(self.function(rows.X), rows))

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        point, std, _ = self._point_and_std(rows)
        return self.shaped(point), self.shaped(std)

    def predictive(self, rows: Sample) -> Predictive:
        loc, scale, family = self._point_and_scale(rows)
        if family.point:
            loc = loc - family.point * np.nan_to_num(scale, posinf=0)
        self._warn(scale)
        return Predictive(self.shaped(loc), self.shaped(scale), family)

    def covariance(self, rows: Sample) -> Array:
        n_rows, n_targets = len(rows), len(self.noise_vars)
        require_covariance_room(n_rows, n_targets)
        _, std, inflation = self._point_and_std(rows)
        if np.isinf(std).all():
            out = np.zeros((n_targets, n_rows, n_rows))
        else:
            out = self.function_covariance(rows.X) * inflation
        out[:, range(n_rows), range(n_rows)] = std.T**2
        return self.shaped(out.transpose(1, 2, 0), axis=2)

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        self.warn_if_exact()
        function, variance = self.function_and_variance(rows.X)
        noise_vars = self.noise_at(self.noise_vars, rows) + np.zeros_like(variance)
        if np.isinf(variance + noise_vars).any():
            raise ValueError(f"Cannot draw samples. {_INFINITE}")
        draws = self.correlate(self.noise.draw(random, (*function.shape, n_draws)))
        draws -= self.noise.point
        draws *= np.sqrt(noise_vars / self.noise.variance)[..., None]
        draws += self.function_deviations(rows.X, random, n_draws)
        draws *= self.noise.scale_draws(random, self.noise_dof, draws.shape[1:])
        return self.shaped(self._point(function, rows)[..., None] + draws)

    def noise_at(self, noise_vars: Array, rows: Sample) -> Array:
        """Return the noise variance of each row, with its weight or error bar."""
        if rows.sigma is None and self.has_sigma:
            raise ValueError(_NEEDS_SIGMA)
        return rows.whitening.variances(noise_vars)

    def _point(self, function: Array, rows: Sample) -> Array:
        """Return the function, plus the noise's mean if it is one-sided."""
        noise = self.noise
        if not noise.point:
            return function
        variances = np.nan_to_num(self.noise_at(self.point_noise_vars, rows), posinf=0)
        return function + noise.point * np.sqrt(variances / noise.variance)

    def _basis_of_spread(self, rows: Sample) -> tuple[Noise, float]:
        """Return the family that shapes the spread, and its degrees of freedom."""
        if rows.sigma is not None and not rows.sigma.any():
            return Gaussian(), self.function_dof
        return self.noise, self.noise_dof

    def _point_and_scale(self, rows: Sample) -> tuple[Array, Array, Noise]:
        """Return the noise's family, stretched to hold the function's variance too."""
        noise_vars = self.noise_at(self.noise_vars, rows)
        function, variance = self.function_and_variance(rows.X)
        noise, dof = self._basis_of_spread(rows)
        variance += noise_vars
        if noise.variance != 1:
            variance /= noise.variance
        return self._point(function, rows), np.sqrt(variance, out=variance), noise.widened(dof)

    def _point_and_std(self, rows: Sample) -> tuple[Array, Array, float]:
        """Return the point, its spread, and the variances' factor for a learned scale."""
        point, scale, family = self._point_and_scale(rows)
        if family.variance != 1:
            np.multiply(scale, family.variance**0.5, out=scale, where=scale > 0)
        self._warn(scale)
        return point, scale, family.variance / self._basis_of_spread(rows)[0].variance

    def _warn(self, spread: Array) -> None:
        if spread.max() == np.inf:
            warnings.warn(_INFINITE, stacklevel=4)
        self.warn_if_exact()

    def warn_if_exact(self) -> None:
        if self.is_exact:
            warnings.warn(_EXACT, stacklevel=4)


class PlugIn(AdditiveModel):
    """The textbook predictive: the fitted function and noise are taken as known."""

    def __init__(self, model: AdditiveModel) -> None:
        self.model, self.y_is_1d = model, model.y_is_1d

    noise_dof = function_dof = np.inf

    @property
    def noise(self) -> Noise:
        return self.model.noise

    @property
    def noise_vars(self) -> Array:
        """With no residual freedom, a variance of zero would be a false certainty."""
        model = self.model
        return model.point_noise_vars if model.noise_dof else model.noise_vars

    @property
    def has_sigma(self) -> bool:
        return self.model.has_sigma

    @property
    def is_exact(self) -> bool:
        return self.model.is_exact

    def function(self, X: Table) -> Array:
        return self.model.function(X)

    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        function = self.function(X)
        return function, np.zeros_like(function)

    def function_covariance(self, X: Table) -> Array:
        return np.zeros((len(self.noise_vars), X.shape[0], X.shape[0]))

    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        return np.zeros((X.shape[0], len(self.noise_vars), 1))


@dataclass(frozen=True)
class ModelAverage:
    """A `FittedModel` that is each of `models` with its probability."""

    models: Sequence[FittedModel]
    probabilities: Array

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.models[0].target_shape

    def _average(self, values: Iterable[Array]) -> Array:
        return np.asarray(sum(p * value for p, value in zip(self.probabilities, values)))

    def mean(self, rows: Sample) -> Array:
        return self._average(model.mean(rows) for model in self.models)

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        dist = self.predictive(rows)
        return dist.mean(), dist.std()

    def predictive(self, rows: Sample) -> Mixture:
        return Mixture([model.predictive(rows) for model in self.models], self.probabilities)

    def covariance(self, rows: Sample) -> Array:
        """Return the covariance within the models, plus that between them."""
        mean = self.mean(rows)

        def about_the_mean(model: FittedModel) -> Array:
            within, gap = model.covariance(rows), model.mean(rows) - mean
            return within + gap[:, None] * gap

        return self._average(map(about_the_mean, self.models))

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        """Each draw comes whole from one model."""
        chosen = random.choice(len(self.models), n_draws, p=self.probabilities)
        draws = np.empty((len(rows), *self.target_shape, n_draws))
        for i, count in sorted(Counter(chosen.tolist()).items()):
            draws[..., chosen == i] = self.models[i].draw(rows, random, count)
        return draws


def require_covariance_room(n_rows: int, n_targets: int) -> None:
    remedy = "Use return_std or sample_y, or fewer rows."
    require_room(n_targets * n_rows**2, f"The covariance of {n_rows:,} predictions", remedy)


def extreme_residuals(residuals: Array) -> Array:
    """Return how far residuals, along the last axis, go below and above their median."""
    median = np.median(residuals[..., :: residuals.shape[-1] // SUBSAMPLE_ROWS + 1], axis=-1)
    return np.array([median - residuals.min(axis=-1), residuals.max(axis=-1) - median])

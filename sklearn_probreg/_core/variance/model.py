"""The learned noise, and a regressor's predictions with it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Random
from ..distributions.base import Distribution
from ..distributions.noise import StudentT
from ..distributions.predictive import Predictive
from ..inference.additive import AdditiveModel
from ..inference.fitted import FittedModel
from ..records import stored
from ..rows.sample import Sample
from .tails import inflation
from .terms import LogVariance


@stored("learned noise")
@dataclass(frozen=True)
class LearnedNoise:
    log_variance: LogVariance
    has_sigma: bool  # whether the learned error bars multiply the user's
    stretch: float = 1.0  # the factor on every error bar that the held-out errors ask for
    df: float | None = None  # of the Student-t noise; None keeps the regressor's own family


@dataclass(frozen=True)
class HeteroscedasticModel:
    """A `FittedModel`: the weighted fit's, with the learned error bar at each row."""

    noise: LearnedNoise
    fit: AdditiveModel  # whose function the noise follows
    predictor: FittedModel  # that fit, or its plug-in form, or an average that includes it

    @property
    def target_shape(self) -> tuple[int, ...]:
        return ()

    def _with_error_bars(self, rows: Sample) -> Sample:
        if rows.sigma is None and self.noise.has_sigma:
            return rows  # which the predictor refuses, in its own words
        sigma = self.noise.log_variance.sigma(rows.X, self.fit.function(rows.X)[:, 0])
        sigma *= self.noise.stretch
        return replace(rows, sigma=sigma if rows.sigma is None else sigma * rows.sigma)

    def _family(self, rows: Sample) -> StudentT | None:
        """None where the predictor's own family holds."""
        is_noise_free = rows.sigma is not None and not rows.sigma.any()
        return None if self.noise.df is None or is_noise_free else StudentT(self.noise.df)

    def noise_std(self, rows: Sample) -> Array:
        variance = self.fit.noise_at(self.fit.noise_vars, self._with_error_bars(rows))[:, 0]
        return np.sqrt(variance * (1 if self.noise.df is None else inflation(self.fit)))

    def mean(self, rows: Sample) -> Array:
        """Only one-sided noise moves the mean."""
        return self.predictor.mean(
            self._with_error_bars(rows) if self.fit.noise.point else rows
        )

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        return self.predictor.mean_and_std(self._with_error_bars(rows))

    def covariance(self, rows: Sample) -> Array:
        return self.predictor.covariance(self._with_error_bars(rows))

    def predictive(self, rows: Sample) -> Distribution:
        if (family := self._family(rows)) is None:
            return self.predictor.predictive(self._with_error_bars(rows))
        mean, std = self.mean_and_std(rows)
        return Predictive(mean, std / math.sqrt(family.variance), family)

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        if (family := self._family(rows)) is None:
            return self.predictor.draw(self._with_error_bars(rows), random, n_draws)
        scale = self.noise_std(rows) / math.sqrt(family.variance)
        draws = self.predictor.draw(replace(rows, sigma=np.zeros(len(rows))), random, n_draws)
        return draws + scale[:, None] * family.draw(random, draws.shape)

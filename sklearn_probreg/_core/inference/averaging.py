"""Bayesian model averaging (Hoeting, Madigan, Raftery and Volinsky, 1999)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..common import Array, Random
from ..distributions.mixture import Mixture
from ..rows.sample import Sample
from .fitted import FittedModel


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
        """Within the models, plus between them."""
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

"""Many candidate models, from one statistic and shared decompositions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..common import Array
from ..inference.averaging import ModelAverage
from ..inference.fitted import FittedModel
from ..records import stored
from ..tolerances import EPS
from .model import LinearModel
from .problem import ReducedLeastSquares
from .settings import PriorVar, Settings
from .solve import make_ridges, solve_candidates
from .statistic import SufficientStatistic


def fit_candidates(
    statistic: SufficientStatistic, candidates: Sequence[Settings], y_is_1d: bool
) -> list[LinearModel]:
    """Candidates whose priors differ by a factor alone share one decomposition."""
    groups: dict[tuple[float, object], list[int]] = {}
    for i, settings in enumerate(candidates):
        rescaling = statistic.tally.weight_rescaling(settings.learns_variance)
        groups.setdefault((rescaling, _shape(settings.prior_var)), []).append(i)
    solutions = {}
    for members in groups.values():
        group = [candidates[i] for i in members]
        ridges = make_ridges(ReducedLeastSquares.of(statistic, group[0]), group[0])
        fits = [solve_candidates(ridges, group, t) for t in range(statistic.n_targets)]
        for i, *of_targets in zip(members, *fits):
            solutions[i] = tuple(posterior for _, posterior in of_targets)
    return [LinearModel(statistic, c, y_is_1d, solutions[i]) for i, c in enumerate(candidates)]


def _shape(prior_var: PriorVar) -> object:
    if isinstance(prior_var, np.ndarray):
        return prior_var.tobytes()
    return "isotropic" if isinstance(prior_var, float) and prior_var < math.inf else prior_var


def log_evidences(models: Sequence[LinearModel]) -> Array:
    if (
        len({m.statistic.tally.weight_rescaling(m.settings.learns_variance) for m in models})
        > 1
    ):
        raise ValueError(
            "sample_weight is not whole numbers, so it is relative for the candidates that "
            "learn a variance and absolute for the others, and their evidences cannot be "
            "compared. Search one kind at a time, or use a held-out criterion."
        )
    return np.array([[p.log_evidence for p in m.posteriors] for m in models]).sum(axis=1)


@stored("averaged linear model")
@dataclass(frozen=True, kw_only=True)
class AveragedLinearModel(LinearModel):
    """The best candidate, which predicts with the average of them all."""

    candidates: tuple[LinearModel, ...]
    probabilities: Array

    @classmethod
    def of(
        cls, best: LinearModel, candidates: Sequence[LinearModel], probabilities: Array
    ) -> AveragedLinearModel:
        (kept,) = np.nonzero(probabilities > EPS)
        return cls(
            **{field.name: getattr(best, field.name) for field in fields(best)},
            candidates=tuple(candidates[i] for i in kept.tolist()),
            probabilities=probabilities[kept] / probabilities[kept].sum(),
        )

    @property
    def predictor(self) -> FittedModel:
        return ModelAverage(self.candidates, self.probabilities)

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
from .ridge import Ridge
from .settings import PriorVar, Settings
from .solve import make_ridges, solve_ridges
from .statistic import SufficientStatistic


def fit_candidates(
    statistic: SufficientStatistic, candidates: Sequence[Settings], y_is_1d: bool
) -> list[LinearModel]:
    """Candidates whose priors differ by a factor alone share one decomposition."""
    problems: dict[float, ReducedLeastSquares] = {}
    ridges: dict[tuple[float, object], list[Ridge]] = {}
    models = []
    for settings in candidates:
        rescaling = statistic.tally.weight_rescaling(settings.learns_variance)
        if rescaling not in problems:
            problems[rescaling] = ReducedLeastSquares.of(statistic, settings)
        key = rescaling, _shape(settings.prior_var)
        if key not in ridges:
            ridges[key] = make_ridges(problems[rescaling], settings)
        solution = tuple(posterior for _, posterior in solve_ridges(ridges[key], settings))
        models.append(LinearModel(statistic, settings, y_is_1d, solution))
    return models


def _shape(prior_var: PriorVar) -> object:
    if isinstance(prior_var, np.ndarray):
        return prior_var.tobytes()
    return "isotropic" if isinstance(prior_var, float) and prior_var < math.inf else prior_var


def log_evidences(models: Sequence[LinearModel]) -> Array:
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
    ) -> "AveragedLinearModel":
        (kept,) = np.nonzero(probabilities > EPS)
        return cls(
            **{field.name: getattr(best, field.name) for field in fields(best)},
            candidates=tuple(candidates[i] for i in kept.tolist()),
            probabilities=probabilities[kept] / probabilities[kept].sum(),
        )

    @property
    def predictor(self) -> FittedModel:
        return ModelAverage(self.candidates, self.probabilities)

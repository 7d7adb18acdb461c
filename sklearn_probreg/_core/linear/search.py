"""Many candidate models, from one statistic and shared decompositions."""

import math
from collections.abc import Sequence

import numpy as np

from ..common import Array
from .model import LinearModel
from .problem import ReducedLeastSquares
from .ridge import Ridge
from .settings import Settings
from .solve import make_ridge, solve_ridge
from .statistic import SufficientStatistic


def fit_candidates(
    statistic: SufficientStatistic, candidates: Sequence[Settings], y_is_1d: bool
) -> list[LinearModel]:
    """Candidates whose priors differ by a factor alone share one decomposition."""
    problems: dict[float, ReducedLeastSquares] = {}
    ridges: dict[tuple[float, object], Ridge] = {}
    models = []
    for settings in candidates:
        rescaling = statistic.tally.weight_rescaling(settings.learns_variance)
        prior_var = settings.prior_var
        if rescaling not in problems:
            problems[rescaling] = ReducedLeastSquares.of(statistic, settings)
        shape: object = prior_var.tobytes() if isinstance(prior_var, np.ndarray) else prior_var
        if isinstance(prior_var, float) and prior_var < math.inf:
            shape = "isotropic"
        if (rescaling, shape) not in ridges:
            ridges[rescaling, shape] = make_ridge(problems[rescaling], settings)
        posteriors = solve_ridge(ridges[rescaling, shape], settings)
        models.append(LinearModel(statistic, settings, y_is_1d, posteriors))
    return models


def log_evidences(models: Sequence[LinearModel]) -> Array:
    return np.array([[p.log_evidence for p in m.posteriors] for m in models]).sum(axis=1)

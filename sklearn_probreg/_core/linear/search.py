"""Scores of many candidate models, from shared statistics and decompositions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import iadd

import numpy as np

from ..common import Array
from ..distributions.noise import Noise, gaussian_or_t
from ..rows.blocks import block_rows, reduce_blocks
from ..rows.table import Sample
from .model import LinearModel
from .posterior import variances_at
from .problem import Problem
from .ridge import Ridge
from .solve import Settings, make_ridge, solve_ridge
from .statistic import Statistic

Criterion = Callable[[Noise, Array, Array], Array]  # of the residuals and the variances


def _log_likelihood(noise: Noise, residuals: Array, variances: Array) -> Array:
    return noise.logpdf(residuals / np.sqrt(variances)) - np.log(variances) / 2


def _neg_crps(noise: Noise, residuals: Array, variances: Array) -> Array:
    scales = np.sqrt(variances)
    return -np.where(scales > 0, scales * noise.crps(residuals / scales), np.abs(residuals))


CRITERIA: dict[str, Criterion] = {
    "log_likelihood": _log_likelihood,
    "neg_crps": _neg_crps,
    "neg_mean_squared_error": lambda _noise, residuals, _variances: -(residuals**2),
}


def fit_candidates(
    statistic: Statistic, candidates: Sequence[Settings], flat_target: bool
) -> list[LinearModel]:
    """Candidates whose priors differ by a factor alone share one decomposition."""
    problems: dict[float, Problem] = {}
    ridges: dict[tuple[float, object], Ridge] = {}
    models = []
    for settings in candidates:
        boost = statistic.tally.boost(settings.learning)
        prior_var = settings.prior_var
        if boost not in problems:
            problems[boost] = Problem.of(statistic, settings.intercept, settings.learning)
        shape: object = prior_var.tobytes() if isinstance(prior_var, np.ndarray) else prior_var
        if isinstance(prior_var, float) and prior_var < math.inf:
            shape = "isotropic"
        if (boost, shape) not in ridges:
            ridges[boost, shape] = make_ridge(problems[boost], settings)
        posteriors = solve_ridge(ridges[boost, shape], settings)
        models.append(LinearModel(statistic, settings, flat_target, posteriors))
    return models


def log_evidences(models: Sequence[LinearModel]) -> Array:
    return np.array([[p.log_evidence for p in m.posteriors] for m in models]).sum(axis=1)


@dataclass(frozen=True)
class HeldOut:
    """Mean scores of models that share a basis, on rows that each leaves out.

    If `refund` is set the models have seen the rows, and each row's own influence is
    taken back in closed form: one repeat of it, if it has a weight above 1.
    """

    models: Sequence[LinearModel]
    criterion: Criterion
    refund: bool

    def scores(self, sample: Sample) -> Array:
        posteriors = [p for model in self.models for p in model.posteriors]
        weights = np.array([p.weights for p in posteriors])
        noise_vars = np.array([[p.noise_var] for p in posteriors])
        covariances = [p.covariance for p in posteriors]
        n_targets = len(posteriors) // len(self.models)
        dofs = np.repeat([model.noise_dof for model in self.models], n_targets)
        boosts = np.repeat(
            [[m.statistic.tally.boost(m.settings.learning)] for m in self.models],
            n_targets,
            axis=0,
        )
        first = self.models[0]

        def of_block(rows: slice) -> Array:
            part = sample.part(rows)
            assert part.y is not None
            features, weight = first.features(part.X), part.weights()
            residuals = np.tile(part.y.T, (len(self.models), 1)) - weights @ features
            variances = variances_at(covariances, features)
            noise = noise_vars if part.sigma is None else noise_vars * part.sigma**2
            if self.refund:
                own = 1.0 if part.weight is None else np.minimum(boosts * weight, 1)
                kept = np.maximum(1 - own * variances / (noise + (noise == 0)), 0)
                residuals /= kept
                variances /= kept
            variances += noise
            for i, covariance in enumerate(covariances):
                if covariance.is_blind:
                    variances[i, covariance.unidentified(features)] = np.inf
            totals = np.empty(len(weights))
            for members, family in _families(dofs):
                totals[members] = (
                    self.criterion(family, residuals[members], variances[members]) @ weight
                )
            return totals

        step = block_rows(weights.shape[1] + 2 * len(weights))
        totals = reduce_blocks(of_block, iadd, len(sample), step)
        means = totals.reshape(-1, n_targets).mean(axis=1) / sample.tally().total
        # A candidate that cannot predict some row at all ranks last.
        return np.where(np.isnan(means), -np.inf, means)


def _families(dofs: Array) -> Iterator[tuple[Array | slice, Noise]]:
    distinct = np.unique(dofs)
    for dof in distinct:
        yield slice(None) if len(distinct) == 1 else dofs == dof, gaussian_or_t(dof)

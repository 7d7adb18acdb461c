"""Fitting and scoring many candidate models from one statistic.

Leave-one-out is in closed form: Rasmussen and Williams, *Gaussian Processes for Machine
Learning*, section 5.4.2.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from operator import iadd

import numpy as np

from ..common import Array, or_one
from ..distributions.noise import Noise, gaussian_or_t
from ..inference.belief import predictive_variances
from ..inference.prediction import FittedModel, ModelAverage
from ..records import stored
from ..rows.blocks import block_rows, reduce_blocks
from ..rows.sample import Sample
from ..tolerances import EPS
from .model import LinearModel
from .problem import PriorVar, ReducedLeastSquares, Settings
from .solve import make_ridge, solve_candidates
from .statistic import SufficientStatistic

# Closed-form leave-one-out divides by `1 - leverage`, and keeps eight digits above this.
_LEAST_ONE_MINUS_LEVERAGE = 1e-7

# It scores residuals, given their variances.
type Criterion = Callable[[Noise, Array, Array], Array]


def fit_candidates(
    statistic: SufficientStatistic, candidates: Sequence[Settings], y_is_1d: bool
) -> list[LinearModel]:
    """Fit many models. Those whose priors differ only by a factor share one decomposition.

    Parameters
    ----------
    statistic : SufficientStatistic
        The data, in the basis that all the candidates use.
    candidates : sequence of Settings
        Each candidate's prior and noise.
    y_is_1d : bool
        Whether predictions drop the axis of the targets.

    Returns
    -------
    models : list of LinearModel
        One solved model per candidate.
    """
    groups: dict[tuple[float, object], list[int]] = {}
    for i, settings in enumerate(candidates):
        rescaling = statistic.tally.weight_rescaling(settings.learns_variance)
        groups.setdefault((rescaling, _shape(settings.prior_var)), []).append(i)
    solutions = {}
    for members in groups.values():
        group = [candidates[i] for i in members]
        ridge = make_ridge(ReducedLeastSquares.of(statistic, group[0]), group[0])
        fits = [solve_candidates(ridge, group, t) for t in range(statistic.n_targets)]
        for i, *of_targets in zip(members, *fits):
            solutions[i] = tuple(of_targets)
    return [LinearModel(statistic, c, y_is_1d, solutions[i]) for i, c in enumerate(candidates)]


def _shape(prior_var: PriorVar) -> object:
    if isinstance(prior_var, np.ndarray):
        return prior_var.tobytes()
    return "isotropic" if isinstance(prior_var, float) and prior_var < math.inf else prior_var


def log_evidences(models: Sequence[LinearModel]) -> Array:
    if len({model.rescaling for model in models}) > 1:
        raise ValueError(
            "sample_weight is not whole numbers, so it is relative for the candidates that "
            "learn a variance and absolute for the others, and their evidences cannot be "
            "compared. Set weight_type, or use a held-out criterion."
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


def held_out_scores(
    models: Sequence[LinearModel], criterion: Criterion, sample: Sample
) -> Array:
    """Return each model's mean score on rows that it has not seen."""
    scoring = _Scoring(models, criterion)

    def of_block(rows: slice) -> Array:
        part = sample.part(rows)
        residuals, variances, noise = scoring.errors(part)
        return scoring.scores(residuals, variances + noise) @ part.weights()

    return _means(reduce_blocks(of_block, iadd, len(sample), scoring.block_rows), sample)


def leave_one_out_scores(
    models: Sequence[LinearModel], criterion: Criterion, sample: Sample
) -> Array:
    """Return each model's mean leave-one-out score.

    A row with repeats leaves out one of them.
    """
    scoring = _Scoring(models, criterion)
    rescalings = np.array([[model.rescaling] for model in models])
    rescalings = rescalings.repeat(sample.n_targets, axis=0)
    tally = models[0].statistic.tally
    pivotal: dict[int, Array] = {}

    def of_block(rows: slice) -> Array:
        part = sample.part(rows)
        residuals, variances, noise = scoring.errors(part)
        own = 1.0 if part.weight is None else tally.left_out(rescalings * part.weight)
        one_minus_leverage = 1 - own * variances / or_one(noise)
        variances = variances / one_minus_leverage + noise
        scores = scoring.scores(residuals / one_minus_leverage, variances)
        if one_minus_leverage.min() < _LEAST_ONE_MINUS_LEVERAGE:
            lost = scoring.by_model(one_minus_leverage).min(axis=1) < _LEAST_ONE_MINUS_LEVERAGE
            pivotal.update({rows.start + i: lost[:, i] for i in lost.any(axis=0).nonzero()[0]})
            scores[lost] = 0.0
        return scores @ part.weights()

    totals = reduce_blocks(of_block, iadd, len(sample), scoring.block_rows)
    if pivotal:
        totals += _by_refitting(models, criterion, sample, pivotal)
    return _means(totals, sample)


def _by_refitting(
    models: Sequence[LinearModel],
    criterion: Criterion,
    sample: Sample,
    pivotal: dict[int, Array],
) -> Array:
    """Return the total scores of rows that alone decide a coefficient of the marked models."""
    first, totals = models[0], np.zeros(len(models))
    degree, shifted = first.basis.degree, first.settings.intercept
    index = np.arange(len(sample)) if sample.index is None else sample.index
    rows = sorted(pivotal)
    others = replace(sample, index=np.delete(index, rows))
    rest = SufficientStatistic.of(others, degree, shifted)
    deciding = sample.part(np.array(rows))
    for i, row in enumerate(rows):
        weight, marked = deciding.weights().copy(), pivotal[row].nonzero()[0].tolist()
        weight[i] -= first.statistic.tally.left_out(weight[i])
        all_but_one = SufficientStatistic.of(replace(deciding, weight=weight), degree, shifted)
        statistic = rest.merge(all_but_one)
        refits = fit_candidates(statistic, [models[m].settings for m in marked], first.y_is_1d)
        alone = deciding.part(slice(i, i + 1))
        totals[marked] += held_out_scores(refits, criterion, alone) * alone.weights()
    return totals


def _means(totals: Array, sample: Sample) -> Array:
    """Divide by the total weight. A candidate that cannot predict some row ranks last."""
    return np.where(np.isnan(totals), -np.inf, totals / sample.weight_summary.total)


class _Scoring:
    """Scores models together. Arrays have shape (models * targets, rows)."""

    def __init__(self, models: Sequence[LinearModel], criterion: Criterion) -> None:
        self.models, self.criterion = models, criterion
        posteriors = [p for model in models for p in model.posteriors]
        self.working_coef = np.array([p.belief.mean for p in posteriors])
        self.noise_vars = np.array([p.noise_var for p in posteriors])
        self.beliefs = [p.belief for p in posteriors]
        self.dofs = np.array([model.noise_dof for model in models for _ in model.posteriors])
        self.block_rows = block_rows(self.working_coef.shape[1] + 2 * len(posteriors))

    def by_model(self, values: Array) -> Array:
        return values.reshape(len(self.models), -1, values.shape[1])

    def errors(self, part: Sample) -> tuple[Array, Array, Array]:
        """Return the residuals, the function's variances, and the noise's."""
        assert part.y is not None
        features = self.models[0].features(part.X)
        residuals = np.tile(part.y.T, (len(self.models), 1)) - self.working_coef @ features
        noise = part.whitening.variances(self.noise_vars).reshape(-1, len(self.beliefs)).T
        return residuals, predictive_variances(self.beliefs, features), noise

    def scores(self, residuals: Array, variances: Array) -> Array:
        """Return each model's score at each row, as the mean over its targets."""
        out, distinct = np.empty_like(residuals), set(self.dofs.tolist())
        for dof in distinct:
            members = slice(None) if len(distinct) == 1 else self.dofs == dof
            noise = gaussian_or_t(dof)
            out[members] = self.criterion(noise, residuals[members], variances[members])
        return out if len(out) == len(self.models) else self.by_model(out).mean(axis=1)

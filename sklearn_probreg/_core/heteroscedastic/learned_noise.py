"""Learning noise whose size varies, and predicting with it.

The fit alternates between the regressor, given error bars, and the error bars, given its
residuals (Smyth, 1989).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, Random
from ..distributions.base import Distribution
from ..distributions.noise import Noise, StudentT, gaussian_or_t
from ..distributions.predictive import Predictive
from ..inference.prediction import AdditiveModel, FittedModel, extreme_residuals
from ..linalg import column_squares
from ..records import stored
from ..rows.basis import count_terms
from ..rows.sample import Sample
from .bend import Bend
from .log_variance import ColumnTerms, LogVariance, fit_log_variance, growth_at_the_ends
from .residuals import NoiseRows, can_bend, fit_tails, inflation

_MAX_TERMS = 2000
# The noise is learned from this many rows at most, which costs 0.001 nats per 100 terms.
_MAX_ROWS, _MAX_CELLS = 50_000, 2**25
_LEAST_DOF = 10.0  # Learning from fewer residuals costs more coverage than it can gain.
# Later rounds add little likelihood, and make a wrong function fit its noisy rows worse.
_ROUNDS = 3
# The fit takes its error bars as known, so on few rows their uncertainty counts extra: twice
# at this many residuals. That keeps a decay's parameter intervals near 90% on 20 rows.
_FEW_DOF = 30.0
_SETTLED = 0.1  # The typical change in a log variance that ends the rounds: 5% of the noise.


@stored("learned noise")
@dataclass(frozen=True)
class LearnedNoise:
    log_variance: LogVariance
    has_sigma: bool  # Whether the learned error bars multiply the user's.
    stretch: float = 1.0  # The factor on every error bar that the held-out errors ask for.
    # The Student-t noise's degrees of freedom. None keeps the regressor's own family.
    df: float | None = None
    extremes: Array | None = None  # The `extreme_residuals`, without the learned error bars.
    bend: Bend | None = None
    lean: float = 0.0  # The mean gains this times each row's learned error bar.
    correction: float = 0.0  # The size of the bend and the lean, over the target's spread.


@dataclass(frozen=True)
class HeteroscedasticModel:
    """A `FittedModel`: the weighted fit's, with the learned error bar at each row."""

    noise: LearnedNoise
    fit: AdditiveModel  # The weighted fit, whose function the noise follows.
    predictor: FittedModel  # The same fit, or its plug-in form, or an average that includes it.

    @property
    def target_shape(self) -> tuple[int, ...]:
        return ()

    def _at(self, rows: Sample) -> tuple[Sample, Array, Array]:
        """Return the rows with their error bars, the fit's function, and the mean's gain."""
        noise, fitted = self.noise, self.fit.function(rows.X)[:, 0]
        sigma = noise.log_variance.sigma(rows.X, fitted)
        gain = noise.lean * sigma + (noise.bend(fitted) if noise.bend else 0.0)
        # Without the user's own error bars, the predictor refuses the rows and says why.
        if rows.sigma is not None or not noise.has_sigma:
            sigma *= noise.stretch
            rows = replace(rows, sigma=sigma if rows.sigma is None else sigma * rows.sigma)
        return rows, fitted, gain

    def _bend_root(self, fitted: Array) -> Array:
        bend = self.noise.bend
        return bend.root(fitted) if bend else np.zeros((0, len(fitted)))

    def _family(self, rows: Sample) -> Noise | None:
        """Return the learned Student-t, or None where the predictor's own family holds."""
        is_noise_free = rows.sigma is not None and not rows.sigma.any()
        return None if self.noise.df is None or is_noise_free else StudentT(self.noise.df)

    def noise_std(self, rows: Sample) -> Array:
        variance = self.fit.noise_at(self.fit.noise_vars, self._at(rows)[0])[:, 0]
        return np.sqrt(variance * (1 if self.noise.df is None else inflation(self.fit)))

    def mean(self, rows: Sample) -> Array:
        if not (self.fit.noise.point or self.noise.correction):  # No error bar is needed.
            return self.predictor.mean(rows)
        rows, _, gain = self._at(rows)
        return self.predictor.mean(rows) + gain

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        rows, fitted, gain = self._at(rows)
        mean, std = self.predictor.mean_and_std(rows)
        return mean + gain, np.sqrt(std**2 + column_squares(self._bend_root(fitted)))

    def covariance(self, rows: Sample) -> Array:
        rows, fitted, _ = self._at(rows)
        covariance, root = self.predictor.covariance(rows), self._bend_root(fitted)
        return covariance + root.T @ root

    def predictive(self, rows: Sample) -> Distribution:
        family = self._family(rows)
        if family is None and not self.noise.correction:
            return self.predictor.predictive(self._at(rows)[0])
        family = family or gaussian_or_t(max(self.fit.function_dof, _LEAST_DOF))
        mean, std = self.mean_and_std(rows)
        return Predictive(mean, std / math.sqrt(family.variance), family)

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        noisy, fitted, gain = self._at(rows)
        if (family := self._family(rows)) is None:
            draws = self.predictor.draw(noisy, random, n_draws)
        else:
            scale = self.noise_std(rows) / math.sqrt(family.variance)
            draws = self.predictor.draw(
                replace(rows, sigma=np.zeros(len(rows))), random, n_draws
            )
            draws += scale[:, None] * family.draw(random, draws.shape)
        root = self._bend_root(fitted)
        return draws + gain[:, None] + root.T @ random.standard_normal((len(root), n_draws))


def learn_noise(
    sample: Sample, degree: int, fit: Callable[[Array | None], AdditiveModel]
) -> LearnedNoise:
    """Learn how the noise's size varies, by fitting the regressor and the noise in turn.

    Parameters
    ----------
    sample : Sample
        `X` has shape (rows, inputs), and `y` (rows, 1).
    degree : int
        The degree of the log variance's polynomial.
    fit : callable
        `fit(sigma)` fits the regressor with these error bars, of shape (rows,). Its
        last call leaves the fit to keep.

    Returns
    -------
    noise : LearnedNoise
        The log variance, and the width and tails that suit the leave-one-out errors.
    """
    most_rows = _most_rows(sample.X.shape[1], degree)
    model, has_sigma = fit(sample.sigma), sample.sigma is not None
    subset = sample.subset()
    seen = subset if subset.index is None else subset.part()
    rows = NoiseRows(seen, model, most_rows)
    residuals = rows.residuals(model)
    is_exact = model.is_exact or rows.is_fitted_exactly(residuals)
    if is_exact or min(model.noise_dof, residuals.dof.sum()) < _LEAST_DOF:
        return LearnedNoise(LogVariance.constant(), has_sigma)

    columns = ColumnTerms.of(rows.sample.X[:], rows.weight, degree)
    floor = rows.floor(residuals)
    log_variance, at_rows = fit_log_variance(rows, columns, residuals.floored(floor))
    for _ in range(_ROUNDS):
        learned = log_variance.sigma(seen.X, model.function(seen.X)[:, 0])
        # Raise each variance to its posterior mean, exp(mean + variance / 2), so that no
        # row is trusted on an uncertain estimate.
        caution = 1 + _FEW_DOF / residuals.dof.sum()
        learned[rows.picked] *= np.exp(caution * at_rows.variances / 4)
        model = fit(_error_bars(subset, learned))
        residuals = rows.residuals(model, learned[rows.picked]).floored(floor)
        previous = at_rows.fitted
        log_variance, at_rows = fit_log_variance(rows, columns, residuals)
        if rows.spread(at_rows.fitted - previous) < _SETTLED:
            break
    sigma = np.exp(at_rows.fitted / 2)
    log_variance = replace(log_variance, growth=growth_at_the_ends(residuals, sigma))
    noise = LearnedNoise(
        log_variance, has_sigma, extremes=extreme_residuals(residuals.errors[None])
    )
    if model.noise.has_closed_form:
        stretch, df = fit_tails(model, residuals, at_rows.left_out)
        noise = replace(noise, stretch=stretch, df=df)
    if can_bend(model):
        lean, correction = rows.lean(residuals, sigma)
        noise = replace(noise, bend=residuals.bend, lean=lean, correction=correction)
    return noise


def _most_rows(n_columns: int, degree: int) -> int:
    # There are at least as many terms as the degree, and an absurd one is slow to count.
    n_terms = count_terms(n_columns, min(degree, _MAX_TERMS + 1))
    if n_terms > _MAX_TERMS:
        raise ValueError(
            f"A noise model of degree {degree} in {n_columns:,} columns has more than "
            f"{_MAX_TERMS:,} terms, which is the limit. Lower HeteroscedasticRegressor's "
            "degree: at 0 the noise follows the fitted value alone."
        )
    return min(_MAX_ROWS, _MAX_CELLS // (n_terms + 1))


def _error_bars(subset: Sample, learned: Array) -> Array:
    """Return every row's `sigma`, from the factors learned for the rows that have weight."""
    sigma = np.ones(subset.X.shape[0]) if subset.sigma is None else subset.sigma.copy()
    sigma[slice(None) if subset.index is None else subset.index] *= learned
    return sigma

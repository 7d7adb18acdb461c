"""Learn the noise by turns: fit with error bars, then fit the error bars to the residuals."""

from collections.abc import Callable

import numpy as np

from ..common import Array
from ..inference.additive import AdditiveModel
from ..rows.basis import count_terms
from ..rows.sample import Sample
from .model import LearnedNoise
from .regression import VarianceFit, regress_log_variance
from .residuals import NoiseRows, Residuals
from .tails import fit_tails
from .terms import ColumnTerms, CurveTerms, LogVariance

_MAX_TERMS = 2000
# The noise is learned from this many rows at most, which costs 0.001 nats per 100 terms.
_MAX_ROWS, _MAX_CELLS = 50_000, 2**25
_LEAST_DOF = 10.0  # learning from fewer residuals costs more coverage than it can gain
# Later rounds add little likelihood, and make a wrong function fit its noisy rows worse.
_ROUNDS = 3
# The fit takes its error bars as known, so on few rows their uncertainty counts extra: twice
# at this many residuals. That keeps a decay's parameter intervals near 90% on 20 rows.
_FEW_DOF = 30.0
_SETTLED = 0.1  # the typical change in a log variance that ends the rounds: 5% of the noise


def learn_noise(
    sample: Sample, degree: int, fit: Callable[[Array | None], AdditiveModel]
) -> LearnedNoise:
    """`fit(sigma)` fits the regressor to the sample. Its last call is the one to keep."""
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
    log_variance, at_rows = _regress(rows, columns, residuals.floored(floor))
    for _ in range(_ROUNDS):
        learned = log_variance.sigma(seen.X, model.function(seen.X)[:, 0])
        # Raise each variance to its posterior mean, exp(mean + variance / 2), so that no
        # row is trusted on an uncertain estimate.
        caution = 1 + _FEW_DOF / residuals.dof.sum()
        learned[rows.picked] *= np.exp(caution * at_rows.variances / 4)
        model = fit(_error_bars(subset, learned))
        residuals = rows.residuals(model, learned[rows.picked]).floored(floor)
        previous = at_rows.fitted
        log_variance, at_rows = _regress(rows, columns, residuals)
        if rows.spread(at_rows.fitted - previous) < _SETTLED:
            break
    if not model.noise.has_closed_form:
        return LearnedNoise(log_variance, has_sigma)
    return LearnedNoise(log_variance, has_sigma, *fit_tails(model, residuals, at_rows.left_out))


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
    """For all the rows, from what was learned for those with any weight."""
    sigma = np.ones(subset.X.shape[0]) if subset.sigma is None else subset.sigma.copy()
    sigma[slice(None) if subset.index is None else subset.index] *= learned
    return sigma


def _regress(
    rows: NoiseRows, columns: ColumnTerms, residuals: Residuals
) -> tuple[LogVariance, VarianceFit]:
    """The log variance as a function, and at these rows."""
    curve = CurveTerms.of(residuals.fitted, rows.weight, rows.ties(residuals.fitted))
    terms = np.vstack([columns(rows.sample.X[:]), curve(residuals.fitted)])
    fit = regress_log_variance(terms, residuals)
    of_columns, of_curve = np.split(fit.coef, [columns.n_terms])
    at_knots = fit.intercept + of_curve @ curve.at_knots
    return LogVariance(columns, of_columns, curve.knots, at_knots, fit.bounds), fit

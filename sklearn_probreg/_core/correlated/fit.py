"""From a plain linear fit and its rows to the same fit under correlated noise.

The noise's variances maximise the evidence under weak priors. The drift is integrated out, and
so are the coefficients, under a flat prior. That is the restricted likelihood (Patterson and
Thompson, 1971), which is the same for every linear regressor.
"""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from ..common import Array, or_one
from ..evidence import Spectrum
from ..linalg import column_norms, stack_factors, triangle
from ..linear.coefficients import Features
from ..linear.model import LinearModel
from ..rows.basis import Basis
from ..rows.moments import Moments
from ..rows.sample import Sample, WeightSummary
from ..rows.scan import scan
from ..tolerances import CONVERGED, EPS, NEGLIGIBLE, ROUGH, ROUNDING
from .drift import Drift
from .kriging import SerialModel, Series, map_columns
from .process import SerialFilter, SerialProcess

# Faster waves are left to the serial process, or the drift would take cycles for trends.
_MOST_WAVES = 20
_TIMES_PER_WAVE = 3
_LEAST_DOF = 3
_TOO_FEW_ROWS = (
    "{} rows are too few to learn how the noise is correlated, beside {} coefficients. It "
    "is taken as independent, so the intervals may be too narrow. Use more rows or fewer terms."
)

# This many rows fix the variances to a few percent, which costs under 0.001 nats per row.
_SEARCHED_ROWS = 8192
_RUNS = 32
# On few rows the bare evidence often peaks at no white noise or no serial noise, so the
# prior on their odds vanishes at both ends. That on the time scale's log is flat from one
# step of time, below which the process is white, to the span, past which it is a level.
_ODDS_PRIOR_POWER = 0.25
_TIME_PRIOR_POWER = 0.5
# The search starts from the best of these log odds, at each of these shares of the way
# from one step of time to the whole span, and stops when its points differ by this little.
_START_ODDS = (-2.0, 2.0)
_START_SHARES = (0.2, 0.6)
_NATS = 0.05
_LOG_BOUND = 25.0  # Beyond this, one part of the noise is lost in the other's rounding.

# These are the drift's variances to try, as the ratio of its squares to one row's noise.
_LOG_GAINS = np.arange(-7, 28, 0.4)
_GAINS = np.exp(_LOG_GAINS)
# The bare evidence often peaks at no drift, however much the data still allow. So the
# prior on its log variance rises slowly, up to a drift that dwarfs all the residuals.
_DRIFT_PRIOR_POWER = 0.25
_LARGEST_DRIFT = 1e4


def fit_serial(plain: LinearModel, series: Series, drifts: bool) -> SerialModel:
    """Learn the variances of correlated noise, and condition on the rows.

    Parameters
    ----------
    plain : LinearModel
        A model of the same rows and one target, under independent noise.
    series : Series
        The rows in order of time. The times are not all equal.
    drifts : bool
        Whether the trend may drift.

    Returns
    -------
    model : SerialModel
        The fit by generalised least squares, with what its predictions need.
    """
    gaps = np.diff(series.times)
    gaps = gaps[gaps > 0]
    step, part = float(np.median(gaps)), series.part(searched_rows(len(series)))
    drift = _make_drift(plain, part, len(gaps)) if drifts else None
    n_drift = drift.n_terms if drift else 0

    columns = orthonormalised(_used(plain, _columns(plain, part, drift), n_drift), n_drift)
    rank = len(columns) - n_drift - 1
    dof, squares = len(part) - rank, float(columns[-1] @ columns[-1])
    if dof < _LEAST_DOF:
        warnings.warn(_TOO_FEW_ROWS.format(len(part), rank), stacklevel=3)
    if dof < _LEAST_DOF or squares <= ROUNDING**2 * (part.y @ part.y):
        independent = SerialProcess(CONVERGED * float(series.white.min()), step)
        return Whitened(plain, series, independent, None).model(0.0)

    evidence = Evidence(n_drift, dof, plain.settings.noise_of(0), squares / dof)
    process = ProcessSearch(part, columns, evidence, step).best()
    whitened = Whitened(plain, series, process, drift)
    # A slight drift shows only in all the rows, whose factor stands in for them.
    columns = orthonormalised(_used(plain, whitened.factor.T, n_drift), n_drift)
    _, drift_variance = replace(evidence, dof=len(series) - rank)(columns)
    return whitened.model(drift_variance)


def _make_drift(plain: LinearModel, series: Series, n_gaps: int) -> Drift:
    """Choose the drift's basis.

    If the terms hold a line in time, its coefficient is the mean slope over the span. Otherwise
    the drift brings its own line.
    """
    start, span = float(series.times[0]), float(series.times[-1] - series.times[0])
    line = (series.times - start) / span - 0.5
    terms = _used(plain, _columns(plain, series, None), 0)[:-1]
    missed = orthonormalised(np.vstack([terms, line]), 0)[-1]
    has_line = np.linalg.norm(missed) > ROUGH * np.linalg.norm(line)
    n_waves = max(min(_MOST_WAVES, n_gaps // _TIMES_PER_WAVE), 1)
    return Drift(start, span, n_waves, bool(has_line))


class Whitened:
    """All the rows, filtered and reduced to a factor of `[drift's terms | 1 | terms | y]`."""

    def __init__(
        self, plain: LinearModel, series: Series, process: SerialProcess, drift: Drift | None
    ) -> None:
        self.plain, self.series, self.process, self.drift = plain, series, process, drift
        whitening = SerialFilter(process, np.diff(series.times), series.white)
        self.factor = _factor(map_columns(whitening.whiten, _columns(plain, series, drift)))
        self.log_determinant = whitening.log_determinant(np.ones(len(series)))

    def model(self, drift_variance: float) -> SerialModel:
        """Integrate the drift out. What is left is an ordinary statistic of the terms.

        With the drift's prior as more rows, the leading rows of the triangular factor are
        its posterior given the coefficients, and the rest is whitened for all the noise.
        """
        n_drift, factor = self.drift.n_terms if self.drift else 0, self.factor.copy()
        factor[:, :n_drift] *= math.sqrt(drift_variance)
        factor = triangle(np.vstack([factor, np.eye(n_drift, factor.shape[1])]))
        of_drift, rest = factor[:n_drift], factor[n_drift:, n_drift:]
        log_determinant = self.log_determinant + np.log(np.abs(of_drift.diagonal())).sum()
        statistic, root = self.plain.statistic, float(rest[0, 0])
        moments = Moments(root**2, statistic.moments.origin, rest[0, 1:] / root, rest[1:, 1:])
        tally = WeightSummary(len(self.series), len(self.series), float(log_determinant))
        filtered = replace(statistic, moments=moments, tally=tally, unfiltered=statistic)
        linear = LinearModel(filtered, self.plain.settings, y_is_1d=True)
        linear = linear.solved(linear.posteriors)
        series, process, drift = self.series, self.process, self.drift
        return SerialModel(linear, series, process, drift, drift_variance, of_drift)


def _columns(plain: LinearModel, series: Series, drift: Drift | None) -> Array:
    origin = plain.statistic.moments.origin
    return series.columns(Features(plain.basis, origin[:-1]), drift, origin[-1])


def _used(plain: LinearModel, columns: Array, n_drift: int) -> Array:
    """Return the columns that the model uses.

    Without an intercept, they are uncentred again.
    """
    if plain.settings.intercept:
        return columns
    origin, ones = plain.statistic.moments.origin, columns[n_drift]
    return np.vstack([columns[:n_drift], columns[n_drift + 1 :] + np.outer(origin, ones)])


def _factor(columns: Array) -> Array:
    """Return a square root of their Gram matrix, from the scan that every linear fit uses."""
    moments = scan(Sample(columns.T), Basis.raw(len(columns)))
    return stack_factors(moments.factor, math.sqrt(moments.weight) * moments.mean[None])


def searched_rows(n_rows: int) -> Array:
    """Return all the rows, or of a long series some runs, and single rows spread between them.

    The runs show the short time scales, and the single rows the long ones.
    """
    if n_rows <= _SEARCHED_ROWS:
        return np.arange(n_rows)
    run = _SEARCHED_ROWS // 2 // _RUNS
    starts = np.linspace(0, n_rows - run, _RUNS).astype(int)
    # Steps by the golden ratio are even, and in phase with no season.
    spread = np.arange(_SEARCHED_ROWS // 2) * (math.sqrt(5) - 1) / 2 % 1 * n_rows
    return np.union1d(starts[:, None] + np.arange(run), spread.astype(int))


class ProcessSearch:
    """The search for the serial process, over the logs of two ratios that the data tells apart.

    The `odds` are the variance that one typical step of time renews, over a typical
    row's white noise. The `steps` are the time scale, over that step.
    """

    def __init__(self, series: Series, columns: Array, evidence: Evidence, step: float) -> None:
        self.columns, self.evidence, self.step = columns, evidence, step
        self.gaps, self.white = np.diff(series.times), series.white
        self.span = float(series.times[-1] - series.times[0])
        self.unit = float(np.median(series.white))
        if evidence.noise_var is not None:  # A given variance may be far below the residuals'.
            self.unit = max(self.unit, evidence.residual_var / evidence.noise_var)
        self.counts = np.ones(len(series))

    def best(self) -> SerialProcess:
        log_span = math.log(self.span / self.step)
        starts = [(odds, share * log_span) for odds in _START_ODDS for share in _START_SHARES]
        start = min(np.array(starts), key=self.cost)
        # Nelder-Mead only compares values, so rounding, and with it units, cannot steer it.
        options = {"initial_simplex": start + np.eye(3, 2), "fatol": _NATS, "xatol": 1.5}
        result = optimize.minimize(self.cost, start, method="Nelder-Mead", options=options)
        return self.process(result.x)

    def process(self, point: Array) -> SerialProcess:
        odds, steps = np.exp(point).tolist()
        return SerialProcess(self.unit * odds / -math.expm1(-2 / steps), steps * self.step)

    def cost(self, point: Array) -> float:
        log_odds, log_steps = point.tolist()
        if max(abs(log_odds), abs(log_steps)) > _LOG_BOUND:
            return math.inf
        process = self.process(point)
        whitening = SerialFilter(process, self.gaps, self.white)
        log_evidence, _ = self.evidence(whitening.whiten(self.columns))
        log_evidence -= whitening.log_determinant(self.counts)
        log_prior = _ODDS_PRIOR_POWER * (log_odds - 2 * math.log1p(math.exp(log_odds)))
        outside = self.step / process.time_scale + process.time_scale / self.span
        log_prior -= _TIME_PRIOR_POWER * outside
        return -(log_evidence + log_prior)


def orthonormalised(columns: Array, n_drift: int) -> Array:
    """Map `[drift's terms | terms | y]` to `[a basis of the terms | drift's terms | residual]`.

    The evidence is the same but for a constant, and a Gram matrix of these is safe.
    """
    terms, y = columns[n_drift:-1].T, columns[-1]
    left, values, _ = np.linalg.svd(terms / or_one(column_norms(terms)), full_matrices=False)
    basis = left[:, values > NEGLIGIBLE].T
    return np.vstack([basis, columns[:n_drift], y - (basis @ y) @ basis])


@dataclass(frozen=True)
class Evidence:
    """The restricted likelihood of whitened columns, in the order of `orthonormalised`."""

    n_drift: int  # The number of the drift's terms.
    dof: float  # Rows, less the rank of the estimator's terms.
    noise_var: float | None  # None if it is to be learned.
    residual_var: float  # The residual variance of the least-squares fit.

    def __call__(self, columns: Array) -> tuple[float, float]:
        """Return the log evidence, up to a constant, and the drift's variance.

        That variance is summed over, and what is returned is its posterior's geometric mean.
        """
        gram = columns @ columns.T
        rank = len(gram) - self.n_drift - 1
        log_determinant, scatter = _eliminate(gram, rank)
        # Along the drift's own directions, each variance costs one sum (MacKay, 1992).
        squares, directions, _ = lapack.dsyevd(scatter[:-1, :-1])
        size, total = gram.diagonal()[rank:-1].sum(), scatter[-1, -1]
        squares = np.maximum(squares, EPS * size)  # The terms may absorb a direction whole.
        signals = (scatter[-1, :-1] @ directions) ** 2 / squares
        residual = max(total - signals.sum(), ROUNDING * total)
        spectrum = Spectrum(squares, signals, residual, self.dof)
        variances = _GAINS / size if self.n_drift else np.zeros(1)
        values, noise_vars = spectrum.log_evidence(variances, self.noise_var)
        values -= self.dof / 2 * math.log(spectrum.total / self.residual_var)
        if not self.n_drift:
            return float(values[0] - log_determinant / 2), 0.0
        drift_vars = variances * noise_vars
        values += _DRIFT_PRIOR_POWER * _LOG_GAINS
        values -= drift_vars / (_LARGEST_DRIFT * self.residual_var)
        highest = values.max()
        weights = np.exp(values - highest)
        total = weights.sum()
        variance = np.exp(weights @ np.log(variances) / total)
        return float(highest + np.log(total) - log_determinant / 2), float(variance)


def _eliminate(gram: Array, rank: int) -> tuple[float, Array]:
    """Return the leading block's log determinant, and the Gram matrix of what it leaves."""
    if not rank:
        return 0.0, gram
    upper, solved, _ = lapack.dposv(gram[:rank, :rank], gram[:rank, rank:])
    return 2 * np.log(upper.diagonal()).sum(), gram[rank:, rank:] - gram[rank:, :rank] @ solved

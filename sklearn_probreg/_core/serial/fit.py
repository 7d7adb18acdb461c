"""From a plain linear fit and its rows, to the same fit under correlated noise."""

import math
import warnings
from dataclasses import replace

import numpy as np

from ..common import Array
from ..linalg import stack_factors, triangle
from ..linear.function import Features
from ..linear.model import LinearModel
from ..rows.basis import Basis
from ..rows.moments import Moments
from ..rows.sample import Sample, Tally
from ..rows.scan import scan
from ..tolerances import CONVERGED, ROUGH, ROUNDING
from .drift import Drift
from .evidence import Evidence, orthonormalised
from .filter import SerialFilter, SerialProcess
from .model import SerialModel
from .search import ProcessSearch, searched_rows
from .series import Series, map_columns

# Faster waves are left to the serial process, or the drift would take cycles for trends.
_MOST_WAVES = 20
_TIMES_PER_WAVE = 3
_LEAST_DOF = 3
_TOO_FEW_ROWS = (
    "{} rows are too few to learn how the noise is correlated, beside {} coefficients. It "
    "is taken as independent, so the intervals may be too narrow. Use more rows or fewer terms."
)


def fit_serial(plain: LinearModel, series: Series, drifts: bool) -> SerialModel:
    """Learn the noise's variances, and condition on the rows. The times are not all equal."""
    gaps = np.diff(series.times)
    gaps = gaps[gaps > 0]
    step, part = float(np.median(gaps)), series.part(searched_rows(len(series)))
    drift = _make_drift(plain, part, len(gaps)) if drifts else None
    n_drift = drift.n_terms if drift else 0

    columns = orthonormalised(_used(plain, _columns(plain, part, drift), n_drift), n_drift)
    rank = len(columns) - n_drift - 1
    dof, squares = len(part) - rank, float(columns[-1] @ columns[-1])
    if dof < _LEAST_DOF:
        warnings.warn(_TOO_FEW_ROWS.format(len(part), rank), UserWarning, stacklevel=3)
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
    """If the terms hold a line in time, its coefficient is the mean slope over the span.

    Otherwise the drift brings its own line.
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
        tally = Tally(len(self.series), len(self.series), float(log_determinant))
        filtered = replace(statistic, moments=moments, tally=tally, unfiltered=statistic)
        linear = LinearModel(filtered, self.plain.settings, y_is_1d=True)
        linear = linear.solved(linear.posteriors)
        return SerialModel(
            linear, self.series, self.process, self.drift, drift_variance, of_drift
        )


def _columns(plain: LinearModel, series: Series, drift: Drift | None) -> Array:
    origin = plain.statistic.moments.origin
    return series.columns(Features(plain.basis, origin[:-1]), drift, origin[-1])


def _used(plain: LinearModel, columns: Array, n_drift: int) -> Array:
    """Without an intercept, the columns are about zero again, and the ones are dropped."""
    if plain.settings.intercept:
        return columns
    origin, ones = plain.statistic.moments.origin, columns[n_drift]
    return np.vstack([columns[:n_drift], columns[n_drift + 1 :] + np.outer(origin, ones)])


def _factor(columns: Array) -> Array:
    """A square root of their Gram matrix, from the scan that every linear fit uses."""
    moments = scan(Sample(columns.T), Basis.raw(len(columns)))
    return stack_factors(moments.factor, math.sqrt(moments.weight) * moments.mean[None])

"""A linear model with correlated noise: its predictions, given the residuals nearby.

This is universal kriging (Rasmussen and Williams, *Gaussian Processes for Machine
Learning*, section 2.7). A column's innovation is its value, less what the noise would
predict of it from the training rows. The coefficients act on the innovations alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array, Matrix, Random, Table, require_room
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief, predictive_variances
from ..inference.prediction import AdditiveModel
from ..linalg import column_squares, invert_triangle
from ..linear.coefficients import Features
from ..linear.model import LinearModel
from ..records import stored
from ..rows.blocks import BLOCK_CELLS, block_rows, each_block, fill_blocks
from ..rows.sample import Sample
from .drift import Drift
from .process import SerialProcess, Smoother

_BEYOND_CHANCE = 10  # Copies are this many times as common as chance agreements.


@stored("series")
@dataclass(frozen=True)
class Series:
    """A copy of the rows, which predictions need: they follow the residuals nearby."""

    times: Array
    X: Matrix
    y: Array
    white: Array  # Each row's sigma**2.

    @classmethod
    def of(cls, sample: Sample, times: Array) -> Series:
        assert sample.y is not None
        y = sample.y[:, 0].astype(np.float64)
        order = np.argsort(times, kind="stable")
        if not np.diff(times[order]).all():
            # Ties are broken by y, so that the rows' own order does not matter.
            order = _without_copies(sample.X, y, times, np.lexsort((y, times)))
        white = sample.whitening.variances(np.ones((len(y), 1)))[:, 0].astype(np.float64)
        return cls(times[order], sample.X[order], y[order], white[order])

    def __len__(self) -> int:
        return len(self.times)

    def part(self, rows: Array) -> Series:
        return Series(self.times[rows], self.X[rows], self.y[rows], self.white[rows])

    def columns(self, features: Features, drift: Drift | None, level: float) -> Array:
        """Return `[drift's terms | 1 | terms | y - level]`, with one row per column."""
        width = (drift.n_terms if drift else 0) + features.basis.n_terms + 2
        remedy = "Use fewer terms, or average the rows over longer steps of time."
        what = f"Correlated noise on {len(self):,} rows of {features.basis.n_terms:,} terms"
        require_room(width * len(self), what, remedy)
        out = np.empty((width, len(self)))
        out[-1] = self.y - level

        def fill(rows: slice) -> None:
            out[:-1, rows] = regressors(features, drift, self.X[rows], self.times[rows])

        each_block(fill, len(self), block_rows(width))
        return out


def _without_copies(X: Table, y: Array, times: Array, order: Array) -> Array:
    """Drop identical rows from `order` as copies, unless chance explains them.

    As separate readings they would prove that there is no white noise. Readings that agree
    by chance, as counts do, agree about as often with one of the time before.
    """
    steps = np.append(0, np.cumsum(np.diff(times[order]) > 0))
    tied = np.flatnonzero(np.diff(steps) == 0)
    first, second = order[tied], order[tied + 1]
    n_differences = np.ravel((X[first] != X[second]).sum(axis=1))
    identical = (y[first] == y[second]) & (n_differences == 0)
    readings = steps + 1j * y[order]  # Complex numbers are pairs that `isin` can compare.
    chance = np.isin(readings, readings + 1).mean()
    if identical.all() or identical.mean() > _BEYOND_CHANCE * chance:
        return np.delete(order, tied[identical] + 1)
    return order


def regressors(features: Features, drift: Drift | None, X: Matrix, times: Array) -> Array:
    """Return `[drift's terms | 1 | terms]`, with one row per column."""
    return np.vstack([drift.terms(times), features(X)]) if drift else features(X)


def map_columns(function: Callable[[Array], Array], columns: Array) -> Array:
    """Apply `function` in place, a few columns at a time, so that long ones are held once."""
    step = max(BLOCK_CELLS // columns.shape[1], 1)
    for start in range(0, len(columns), step):
        columns[start : start + step] = function(columns[start : start + step])
    return columns


@dataclass(frozen=True)
class TimedTable:
    """A `Table` whose rows each have a time."""

    table: Table
    times: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    def __getitem__(self, rows: slice | Array) -> Matrix:
        return self.table[rows]


@stored("serial model")
@dataclass(frozen=True)
class SerialModel(AdditiveModel):
    """A linear model with correlated noise. Its function is everything but the white noise.

    New rows come as a `TimedTable`.
    """

    linear: LinearModel  # The fit by generalised least squares.
    series: Series
    process: SerialProcess
    drift: Drift | None
    drift_variance: float  # The variance that the slope gains per span, with time in spans.
    # These are the drift's rows of the factor of `[drift's terms | 1 | terms | y]`, where its
    # terms are scaled so that their coefficients have the variance of the white noise.
    drift_factor: Array

    y_is_1d = True

    @property
    def noise(self) -> Noise:
        return self.linear.noise

    @property
    def noise_vars(self) -> Array:
        return self.linear.noise_vars

    @property
    def noise_var(self) -> float:
        return float(self.noise_vars[0])

    @property
    def noise_dof(self) -> float:
        return self._belief.dof

    @property
    def function_dof(self) -> float:
        return self.noise_dof

    @property
    def has_sigma(self) -> bool:
        return self.linear.has_sigma

    @property
    def is_exact(self) -> bool:
        return self.linear.is_exact

    @property
    def serial_var(self) -> float:
        return self.noise_var * self.process.variance

    @property
    def drift_var(self) -> float:
        """The variance that the slope gains per unit of time."""
        return self.noise_var * self.drift_variance / self.drift.span**3 if self.drift else 0.0

    def function(self, X: Table) -> Array:
        times = _times(X)

        def of_block(rows: slice) -> Array:
            serial = self._smoother.interpolate(self._smoothed_residuals, times[rows])
            return self._drift_mean(times[rows]) + serial

        return self.linear.function(X) + self._by_block(of_block, np.empty(len(times)))[:, None]

    def function_and_variance(self, X: Table) -> tuple[Array, Array]:
        function, times = self.function(X), _times(X)
        variance = self._smoother.chain(times).variances()
        smoothed = self._smoothed_regressors
        if self.drift:
            variance += self.drift_variance * self.drift.outside_variance(times)

        def of_block(rows: slice) -> Array:
            of_drift, of_terms = self._innovations(X[rows], times[rows], smoothed)
            of_noise = self.noise_var * (variance[rows] + column_squares(of_drift))
            return of_noise + predictive_variances([self._belief], of_terms)[0]

        return function, self._by_block(of_block, variance)[:, None]

    def function_covariance(self, X: Table) -> Array:
        times = _times(X)
        of_drift, of_terms = self._innovations(X[:], times, self._smoothed_regressors)
        covariance = self._smoother.chain(times).covariance() + of_drift.T @ of_drift
        if self.drift:
            covariance += self.drift_variance * self.drift.outside_covariance(times)
        return (self.noise_var * covariance + self._belief.covariance(of_terms))[None]

    def function_deviations(self, X: Table, random: Random, n_draws: int) -> Array:
        times, smoothed = _times(X), self._smoothed_regressors
        noise = self._smoother.chain(times).draw(random, n_draws)
        if self.drift:
            noise += self.drift_variance**0.5 * self.drift.outside_draws(times, random, n_draws)
        drift_coef = random.standard_normal((len(self.drift_factor), n_draws))
        coef = self._belief.deviations(random, n_draws)

        def of_block(rows: slice) -> Array:
            of_drift, of_terms = self._innovations(X[rows], times[rows], smoothed)
            of_noise = self.noise_var**0.5 * (noise[rows] + of_drift.T @ drift_coef)
            return of_noise + of_terms.T @ coef

        return self._by_block(of_block, noise)[:, None]

    def _by_block(self, function: Callable[[slice], Array], out: Array) -> Array:
        return fill_blocks(function, out, block_rows(2 * self.drift_factor.shape[1]))

    @cached_property
    def _belief(self) -> ParameterBelief:
        belief = self.linear.beliefs[0]
        if self.linear.settings.plug_in:
            return ParameterBelief.of_root(belief.mean, np.zeros((len(belief.mean), 1)), np.inf)
        return belief

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self.process, self.series.times, self.series.white)

    @cached_property
    def _drift_root(self) -> Array:
        """A root of the covariance of the drift's coefficients, given the estimator's."""
        upper = self.drift_factor[:, : len(self.drift_factor)]
        return self.drift_variance**0.5 * invert_triangle(upper)

    @cached_property
    def _absorbed(self) -> Array:
        """`[1 | terms | y]` as the drift would fit them, about the origin of `linear`."""
        columns = self.drift_factor[:, len(self.drift_factor) :]
        shift = self.linear.statistic.moments.origin - np.append(self.linear.features.origin, 0)
        return columns + np.outer(columns[:, 0], np.append(0, shift))

    @cached_property
    def _drift_coef(self) -> Array:
        return self._drift_root @ (self._absorbed @ np.append(-self._belief.mean, 1))

    def _drift_mean(self, times: Array) -> Array:
        drift = self.drift
        return self._drift_coef @ drift.terms(times) if drift else np.zeros(len(times))

    @cached_property
    def _smoothed_residuals(self) -> Array:
        series = self.series
        times = series.times
        drift = self._by_block(lambda rows: self._drift_mean(times[rows]), np.empty(len(times)))
        residuals = series.y - self.linear.function(series.X)[:, 0] - drift
        return self._smoother.filter.smooth(residuals)

    @cached_property
    def _smoothed_regressors(self) -> Array:
        columns = self.series.columns(self.linear.features, self.drift, 0.0)[:-1]
        return map_columns(self._smoother.filter.smooth, columns)

    def _innovations(self, X: Matrix, times: Array, smoothed: Array) -> tuple[Array, Array]:
        """The innovations of the drift, along independent directions, and of `[1 | terms]`."""
        columns = regressors(self.linear.features, self.drift, X, times)
        columns -= self._smoother.interpolate(smoothed, times)
        n_drift = len(self.drift_factor)
        of_drift = self._drift_root.T @ columns[:n_drift]
        return of_drift, columns[n_drift:] - self._absorbed[:, :-1].T @ of_drift


def _times(X: Table) -> Array:
    assert isinstance(X, TimedTable)
    return X.times

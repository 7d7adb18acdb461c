"""Linear regression on a time series, whose noise is correlated and whose trend drifts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._core.common import Array
from .._core.correlated.fit import fit_serial
from .._core.correlated.kriging import SerialModel, Series, TimedTable
from .._core.inference.prediction import FittedModel
from .._core.numbers import Kind, UserData
from .._core.records import stored
from .._core.rows.blocks import dense
from .._core.rows.sample import Sample
from .._core.threads import serial_blas
from .._interface.columns import column_position
from .._interface.lazy import RowError
from .._interface.parameters import check_flag, has_closed_form
from .._interface.tables import as_frame, read_table
from .._regression.bayesian import BayesianPolyRegressorCV
from .._regression.linear import LinearRegressor
from .._regression.summary import Summary
from .base import LastStepWrapper, Wrapper, last_step

_NAME = "the time column"

# The filter subtracts each row's variance from the next one's, and loses this ratio squared.
_WIDEST_SIGMA = 1e5
# The estimator's other figures, such as R², have no meaning on filtered rows.
_KEPT = ("n_rows", "log_evidence", "log_likelihood")
_LEARNED = ("noise_var", "serial_var", "time_scale", "drift_var")
_NO_WEIGHTS = (
    "CorrelatedNoiseRegressor takes no sample_weight: a weight repeats a row, and an exact "
    "repeat at one time would say that there is no white noise. If some rows are more "
    "precise, such as means of `count` readings, pass sigma=1 / np.sqrt(count)."
)


@stored("time column")
@dataclass(frozen=True)
class TimeColumn:
    position: int
    kind: str  # The value of the column's `Kind`.

    @classmethod
    def of(cls, X: UserData, position: int) -> tuple[TimeColumn, Array]:
        """Return the time column of the training rows, and its times."""
        times, kind = _read(X, position)
        if times.min() == times.max():
            raise ValueError(
                f"The time column (column {position} of X) is constant over its {len(times)} "
                "sample(s). Set time to the position or name of a column that orders the rows."
            )
        return cls(position, kind.value), times

    def read(self, X: UserData) -> Array:
        times, kind = _read(X, self.position)
        if kind != self.kind:
            raise ValueError(
                f"The time column (column {self.position} of X) holds {kind}, but the model "
                f"was fitted on {self.kind} there. Convert it to {self.kind}."
            )
        return times


def require_unambiguous_default(X: UserData) -> None:
    """Refuse `time=0` on numbers if another column holds dates, as that is an oversight."""
    frame = as_frame(X)
    schema = {} if frame is None else frame.schema
    temporal = [dtype.is_temporal() for dtype in schema.values()]
    if any(temporal):
        names = list(schema)
        first, dated = names[0], names[temporal.index(True)]
        raise ValueError(
            f"time=0 is the column {first!r}, but it is {dated!r} that holds dates or "
            f"durations. Say which is the time: time={dated!r}, or time={first!r}."
        )


def _read(X: UserData, position: int) -> tuple[Array, Kind]:
    table, header = read_table(_pick(X, position), _NAME)
    header.require_quantities(_NAME)
    times = dense(table[:])[:, 0].astype(np.float64)
    if not np.isfinite(times).all():
        raise RowError(
            f"The time column (column {position} of X) contains NaN, NaT or infinity, first in",
            int(np.isfinite(times).argmin()),
            ". Drop the rows that have no time.",
        )
    return times, header.kind(0)


def _pick(X: UserData, position: int) -> UserData:
    """Return a table of this column alone."""
    if (frame := as_frame(X)) is not None:
        return frame[:, [position]].to_native()
    if isinstance(X, list | tuple):
        return [[row[position]] for row in X]
    return (X.tocsr() if sparse.issparse(X) else np.asanyarray(X))[:, [position]]


@stored("timed model")
@dataclass(frozen=True)
class TimedModel:
    column: TimeColumn
    serial: SerialModel


class CorrelatedNoiseRegressor(LastStepWrapper[TimedModel]):
    """A linear regressor for time series, with honest forecasts and standard errors.

    The noise has three parts, whose sizes are learned from the evidence: white noise, a
    serial process whose correlation is ``exp(-abs(gap) / time_scale_)``, and a trend whose
    slope is a random walk. Predictions follow the residuals nearby in time, and widen away
    from them. Rows may come in any order, with gaps and with tied times. See :ref:`time`.

    The fitted model keeps a copy of the training rows, which its predictions need.

    Parameters
    ----------
    estimator : estimator, default=None
        ``BayesianPolyRegressor``, or ``MLERegressor`` or ``MAPRegressor`` with Gaussian
        noise, or a Pipeline that ends in one. It gets all of ``X``, the time included. Its
        ``noise_var`` is that of the white noise. None is ``BayesianPolyRegressor()``.
    time : int or str, default=0
        The position or name of the column of ``X`` that holds numbers, dates or durations.
    drift : bool, default=True
        Whether the trend may drift. Keep it for forecasts. The coefficient of time is then
        the mean slope over the training span. Turn it off to test for a constant slope.

    Attributes
    ----------
    estimator_ : estimator
        The clone of ``estimator``, fitted by generalised least squares. Read coefficients
        from it. Its own predictions leave out the serial process and the drift.
    noise_var_ : float
        The white noise's variance.
    serial_var_ : float
        The serial process's variance.
    time_scale_ : float
        The gap over which its correlation falls to 1/e, in the unit of the time column.
        That is days, for dates and durations.
    drift_var_ : float
        The variance that the trend's slope gains per unit of time, or 0 without ``drift``.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import CorrelatedNoiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> days = np.arange(200.0)[:, None]
    >>> y = rng.normal(size=200).cumsum()
    >>> model = CorrelatedNoiseRegressor().fit(days, y)
    >>> mean, std = model.predict([[200], [230]], return_std=True)
    >>> bool(abs(mean[0] - y[-1]) < 1), bool(std[1] > 3 * std[0])
    (True, True)
    """

    def __init__(
        self, estimator: BaseEstimator | None = None, *, time: int | str = 0, drift: bool = True
    ) -> None:
        self.estimator = estimator
        self.time = time
        self.drift = drift

    def fit(
        self, X: ArrayLike, y: ArrayLike, sigma: ArrayLike | None = None, **params: object
    ) -> Self:
        """Learn the noise, and fit the estimator under it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, in any order.
        y : array-like of shape (n_samples,)
            The target.
        sigma : array-like of shape (n_samples,), default=None
            Each row's error bar: its white noise has variance ``sigma**2 * noise_var_``.
        **params : dict
            For a Pipeline's leading steps: ``step__name``, or what they request by routing.
            ``sample_weight`` is refused, as a repeated row is no new evidence here.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        _require_linear(last_step(self._template))
        if params.pop("sample_weight", None) is not None:
            raise ValueError(_NO_WEIGHTS)
        drifts = check_flag(self.drift, "drift")
        with self._transaction(fresh=True):
            terms, params = self._fit_leading_steps(X, y, params)
            known = params.pop("sigma", sigma)
            if params:
                raise TypeError(f"CorrelatedNoiseRegressor.fit does not take {list(params)}.")
            regressor = cast(LinearRegressor, self._regressor)
            sample, y_is_1d = regressor._read_sample(terms, y, None, known)
            column, times = TimeColumn.of(X, column_position(self, self.time, "time"))
            if self.time == 0 and column.kind == Kind.NUMBER:
                require_unambiguous_default(X)
            _require_even_sigma(sample.sigma)
            with serial_blas():
                regressor._absorb(terms, self._one_target(sample, y_is_1d), None, known)
                serial = fit_serial(regressor._model, Series.of(sample, times), drifts)
            self._model, regressor._model = TimedModel(column, serial), serial.linear
        return self

    @property
    def _predictor(self) -> FittedModel:
        return self._fitted.serial

    def _rows(self, X: ArrayLike, sigma: ArrayLike | None) -> Sample:
        rows = super()._rows(X, sigma)
        if last_step(self.estimator_) is not self.estimator_:
            # A Pipeline may pick its columns by name, but the time is read by position.
            validate_data(self, X, skip_check_array=True, reset=False)
        return replace(rows, X=TimedTable(rows.X, self._model.column.read(X)))

    @property
    def noise_var_(self) -> float:
        return self._fitted.serial.noise_var

    @property
    def serial_var_(self) -> float:
        return self._fitted.serial.serial_var

    @property
    def time_scale_(self) -> float:
        return self._fitted.serial.process.time_scale

    @property
    def drift_var_(self) -> float:
        return self._fitted.serial.drift_var

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        summary = super()._summary(columns, coverage)
        figures = {name: value for name, value in summary.statistics.items() if name in _KEPT}
        figures |= {name: getattr(self, f"{name}_") for name in _LEARNED}
        title = f"{summary.title} with correlated noise"
        return replace(summary, title=title, statistics=figures)


def _require_linear(estimator: BaseEstimator) -> None:
    name = type(estimator).__name__
    if isinstance(estimator, BayesianPolyRegressorCV):
        reason = (
            "it picks a degree as if the noise were independent. Wrap a "
            "BayesianPolyRegressor, and search estimator__degree with TimeSeriesSplit"
        )
    elif isinstance(estimator, Wrapper):
        reason = (
            "each has its own model of the noise. Give fit the changing noise level as sigma, "
            "or put CalibratedRegressorCV on the outside, with cv=TimeSeriesSplit()"
        )
    elif not isinstance(estimator, LinearRegressor):
        reason = (
            "it needs BayesianPolyRegressor, MLERegressor or MAPRegressor, or a Pipeline that "
            "ends in one. A search or a TransformedTargetRegressor goes on the outside"
        )
    elif not has_closed_form(noise := getattr(estimator, "noise", "gaussian")):
        reason = f"it needs Gaussian noise, not noise={noise!r}"
    elif (cov_type := getattr(estimator, "cov_type", None)) in ("robust", "HC1"):
        reason = (
            f"the errors of cov_type={cov_type!r} assume independent rows. Use cov_type='auto'"
        )
    else:
        return
    raise ValueError(f"CorrelatedNoiseRegressor cannot wrap this {name}: {reason}.")


def _require_even_sigma(sigma: Array | None) -> None:
    if sigma is not None and sigma.max() > _WIDEST_SIGMA * np.median(sigma):
        raise ValueError(
            f"sigma is {sigma.max():g} in row {sigma.argmax()}, over {_WIDEST_SIGMA:g} times "
            "its median. Such rows say nothing, and would spoil their neighbours: drop them."
        )

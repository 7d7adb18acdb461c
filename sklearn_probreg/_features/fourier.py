"""Fourier features: sines and cosines of known periods."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array, read_only, require_room
from .._core.numbers import Kind, UserData, read_column
from .._core.records import stored
from .._core.tolerances import EPS, ROUNDING
from .._interface.columns import input_names
from .._interface.parameters import check_count, check_flag, check_option
from .base import Transformer, require_steps

_SECONDS = {
    **dict.fromkeys(["w", "week", "weeks"], 604_800.0),
    **dict.fromkeys(["d", "day", "days"], 86_400.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["s", "second", "seconds"], 1.0),
    "ms": 1 / 1000,
    "us": 1 / 1_000_000,
}

_WAVES = {"both": ("cos", "sin"), "cos": ("cos",), "sin": ("sin",)}


class Period(NamedTuple):
    length: float  # It is in days if the period has a unit.
    has_unit: bool
    label: str


def read_period(given: object) -> Period:
    """Read a period from a number, a timedelta, or text such as "7D"."""
    if isinstance(given, str):
        period = _from_text(given)
    else:
        length, kind = read_column(given, "period")
        if length.ndim or kind not in (Kind.NUMBER, Kind.DURATION):
            raise ValueError(f"period must be a number or a duration, not {given!r}.")
        has_unit = kind is Kind.DURATION
        value = float(length)
        period = Period(value, has_unit, f"{value:g}D" if has_unit else f"{value:g}")
    if not 0 < period.length < math.inf:
        raise ValueError(f"period must be positive and finite, not {given!r}.")
    return period


def _from_text(text: str) -> Period:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)?\s*([a-z]+)", text.strip(), re.IGNORECASE)
    # To pandas, "MS" is the start of a month.
    if not match or match[2].lower() not in _SECONDS or match[2] == "MS":
        raise ValueError(
            f"period={text!r} must be a number and one of the units W, D, h, min, s, ms and "
            "us, such as '7D'. Months and years vary in length: a mean year is '365.2425D'."
        )
    seconds = float(match[1] or 1) * _SECONDS[match[2].lower()]
    return Period(seconds / _SECONDS["d"], True, "".join(text.split()))


@stored("fourier_map")
@dataclass(frozen=True)
class FourierMap:
    """The sines and cosines of each cycle. A cycle is a column with one of its periods."""

    columns: Array  # Each cycle's column, in rising order.
    periods: Array
    labels: tuple[str, ...]  # They tell a column's cycles apart, and are empty if it has one.
    n_harmonics: int
    waves: tuple[str, ...]  # It holds "cos", "sin" or both.
    include_bias: bool

    @property
    def most_features(self) -> int:
        """The number of features before repeated frequencies are left out."""
        return self.include_bias + len(self.periods) * self.n_harmonics * len(self.waves)

    @property
    def n_features(self) -> int:
        return int(self.is_kept.sum()) if any(self.labels) else self.most_features

    @cached_property
    def is_kept(self) -> Array:
        """A mask of the features whose frequency no earlier cycle of their column has."""
        is_new = np.ones((len(self.periods), self.n_harmonics), dtype=bool)
        harmonics = np.arange(1, self.n_harmonics + 1)
        for cycle in np.flatnonzero(self.columns[1:] == self.columns[:-1]) + 1:
            for earlier in np.flatnonzero(self.columns[:cycle] == self.columns[cycle]):
                theirs = harmonics * self.periods[earlier] / self.periods[cycle]
                is_whole = np.abs(theirs - np.rint(theirs)) <= ROUNDING * theirs
                is_new[cycle] &= ~(is_whole & (np.rint(theirs) <= self.n_harmonics))
        bias = np.ones(int(self.include_bias), dtype=bool)
        return np.concatenate([bias, is_new.repeat(len(self.waves))])

    def features(self, X: Array) -> Array:
        """Compute harmonic k as the k-th power of exp(i angle), by de Moivre's formula."""
        x, period = X.T[self.columns].astype(np.float64, copy=False), self.periods[:, None]
        turns = np.rint(x / period)
        angle = (x - turns * period) * (2 * np.pi / period)
        first = harmonic = np.cos(angle) + 1j * np.sin(angle)
        out = np.ones((self.most_features, len(X)))
        waves = out[int(self.include_bias) :].reshape(len(x), -1, len(self.waves), len(X))
        for k in range(self.n_harmonics):
            for i, wave in enumerate(self.waves):
                waves[:, k, i] = harmonic.real if wave == "cos" else harmonic.imag
            harmonic = harmonic * first
        # The phase's rounding error grows with the turns, and with the harmonic.
        harmonics = np.arange(1.0, self.n_harmonics + 1)[:, None, None]
        rounding = (np.abs(turns) + 1)[:, None, None] * (4 * np.pi * EPS * harmonics)
        waves[np.abs(waves) <= rounding] = 0.0
        return out[self.is_kept] if any(self.labels) else out

    def names(self, columns: Sequence[str]) -> list[str]:
        names = ["1"] if self.include_bias else []
        for column, label in zip(self.columns, self.labels):
            stem = f"{columns[column]}_{label}" if label else columns[column]
            names += [f"{stem}_{w}{k + 1}" for k in range(self.n_harmonics) for w in self.waves]
        return [name for name, is_kept in zip(names, self.is_kept) if is_kept]


class FourierFeatures(Transformer[FourierMap]):
    """``cos(2 pi k x / period)`` and ``sin(2 pi k x / period)`` of each column.

    A value below the rounding error of its own phase is exactly zero, so a harmonic
    that vanishes in theory (the sixth sine of monthly data) cannot fit the noise.

    Parameters
    ----------
    n_harmonics : int, default=3
        ``k`` runs from 1 to this.
    period : float, timedelta, str, list or dict, default=2 pi
        A number for a column of numbers. For dates or durations, a timedelta or text
        such as ``"7D"``, in the units W, D, h, min, s, ms or us. A list has one entry
        per column, and a dict is keyed by the columns' names or positions. An entry
        may list several periods, and so may ``period`` itself if ``X`` has one column.
        A frequency that two periods of a column share is kept once.
    kind : {"both", "cos", "sin"}, default="both"
        Which waves. "cos" with the bias is the truncated cosine series.
    include_bias : bool, default=False
        Whether the first feature is a column of ones.

    Attributes
    ----------
    period_ : ndarray of shape (n_periods,)
        The periods, column by column. Those with a unit are in days.
    n_output_features_ : int
        The number of features, ordered by column, period, harmonic, then cos and sin.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn_probreg import FourierFeatures
    >>> hours = FourierFeatures(1, period=24)
    >>> hours.fit_transform([[0], [6], [12]])
    array([[ 1.,  0.],
           [ 0.,  1.],
           [-1.,  0.]])
    >>> hours.get_feature_names_out(["hour"]).tolist()
    ['hour_cos1', 'hour_sin1']
    >>> import numpy as np
    >>> dates = np.array([["2024-01-01T06"], ["2024-01-02T18"]], dtype="datetime64")
    >>> cycles = FourierFeatures(1, period=["1D", "7D"]).fit(dates)
    >>> cycles.get_feature_names_out(["t"]).tolist()
    ['t_1D_cos1', 't_1D_sin1', 't_7D_cos1', 't_7D_sin1']
    """

    def __init__(
        self,
        n_harmonics: int = 3,
        *,
        period: UserData = 2 * math.pi,
        kind: str = "both",
        include_bias: bool = False,
    ) -> None:
        self.n_harmonics = n_harmonics
        self.period = period
        self.kind = kind
        self.include_bias = include_bias

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Record the columns. Nothing is learned from the values.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        waves = _WAVES[check_option(self.kind, "kind", _WAVES)]
        n_harmonics = check_count(self.n_harmonics, "n_harmonics", 1)
        include_bias = check_flag(self.include_bias, "include_bias")
        with self._transaction(fresh=True):
            self._learn_columns(X)
            by_column = [self._periods(j, entry) for j, entry in enumerate(self._entries())]
            cycles = [
                (column, period.length, period.label if len(periods) > 1 else "")
                for column, periods in enumerate(by_column)
                for period in periods
            ]
            columns, lengths, labels = zip(*cycles)
            self._model = FourierMap(
                np.array(columns), np.array(lengths), labels, n_harmonics, waves, include_bias
            )
            size = self._model.most_features
            require_room(size, f"One row of {size:,} features", "Lower n_harmonics.")
            require_steps(n_harmonics, "n_harmonics")
            self.period_ = read_only(self._model.periods)
            self.n_output_features_ = self._model.n_features
        return self

    def _entries(self) -> list[object]:
        """Return each column's part of `period`."""
        given, n_columns = self.period, self.n_features_in_
        if isinstance(given, Mapping):
            entries = self._by_column(given, "period")
            if absent := [n for j, n in enumerate(input_names(self)) if j not in entries]:
                raise ValueError(f"period must have every column, but lacks {absent}.")
            return [entries[j] for j in range(n_columns)]
        if not _is_list(given) or (n_columns == 1 and len(given) != 1):
            return [given] * n_columns
        if len(given) != n_columns:
            raise ValueError(
                f"period must be a number or shape ({n_columns},) here, not {given!r}. To "
                "give a column several periods, make its entry a list."
            )
        return list(given)

    def _periods(self, column: int, entry: UserData) -> list[Period]:
        periods = [read_period(given) for given in (entry if _is_list(entry) else [entry])]
        kind = Kind((self._kinds or {}).get(column, Kind.NUMBER))
        needs_unit = kind in (Kind.DATE, Kind.DURATION)
        suits = all(period.has_unit == needs_unit for period in periods)
        if periods and (suits or kind is Kind.MISSING):
            return periods
        wanted = "a timedelta, or text such as '7D' or '24h'"
        if not needs_unit:
            wanted = "a plain number, in the column's own unit"
        raise ValueError(
            f"Column {input_names(self)[column]!r} of X holds {kind}, so its period must "
            f"be {wanted}, not {entry!r}."
        )

    def transform(self, X: ArrayLike) -> Array:
        """Compute the features.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        features : ndarray of shape (n_samples, n_output_features)
            The features.
        """
        return self._transform(X)


def _is_list(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str)

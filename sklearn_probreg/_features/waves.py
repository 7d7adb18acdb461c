"""Periods as users write them, and the sines and cosines that go with them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.common import Array
from .._core.numbers import Kind, read_column
from .._core.records import stored
from .._core.tolerances import EPS, ROUNDING

_SECONDS = {
    **dict.fromkeys(["w", "week", "weeks"], 604_800.0),
    **dict.fromkeys(["d", "day", "days"], 86_400.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["s", "second", "seconds"], 1.0),
    "ms": 1 / 1000,
    "us": 1 / 1_000_000,
}


class Period(NamedTuple):
    length: float  # in days, if it has a unit
    has_unit: bool
    label: str


def read_period(given: object) -> Period:
    """From a number, a timedelta, or text such as "7D"."""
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
    """A cycle is a column with one of its periods."""

    columns: Array  # of each cycle, in rising order
    periods: Array
    labels: tuple[str, ...]  # to tell a column's cycles apart; empty if it has one
    n_harmonics: int
    waves: tuple[str, ...]  # "cos", "sin" or both
    include_bias: bool

    @property
    def most_features(self) -> int:
        """Before repeated frequencies are left out."""
        return self.include_bias + len(self.periods) * self.n_harmonics * len(self.waves)

    @property
    def n_features(self) -> int:
        return int(self.is_kept.sum()) if any(self.labels) else self.most_features

    @cached_property
    def is_kept(self) -> Array:
        """Of each feature: whether no earlier cycle of its column has its frequency."""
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
        """Harmonic k is the k-th power of exp(i angle), by de Moivre's formula."""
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

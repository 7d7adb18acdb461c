"""The training rows in order of time, and the columns that the filter works on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..common import Array, Matrix, Table, require_room
from ..linear.function import Features
from ..records import stored
from ..rows.blocks import block_rows, each_block
from ..rows.sample import Sample
from .drift import Drift

_CELLS_AT_ONCE = 2**17  # which fit in the cache
_BEYOND_CHANCE = 10  # times as often


@stored("series")
@dataclass(frozen=True)
class Series:
    """A copy of the rows, which predictions need: they follow the residuals nearby."""

    times: Array
    X: Matrix
    y: Array
    white: Array  # each row's sigma**2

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
        """`[drift's terms | 1 | terms | y - level]`, with one row per column."""
        width = (drift.n_terms if drift else 0) + features.basis.n_terms + 2
        require_room(
            width * len(self),
            f"Correlated noise on {len(self):,} rows of {features.basis.n_terms:,} terms",
            "Use fewer terms, or average the rows over longer steps of time.",
        )
        out = np.empty((width, len(self)))
        out[-1] = self.y - level

        def fill(rows: slice) -> None:
            out[:-1, rows] = regressors(features, drift, self.X[rows], self.times[rows])

        each_block(fill, len(self), block_rows(width))
        return out


def _without_copies(X: Table, y: Array, times: Array, order: Array) -> Array:
    """Identical rows are copies, and count once, unless chance explains them.

    As separate readings they would prove that there is no white noise. Readings that agree
    by chance, as counts do, agree about as often with one of the time before.
    """
    steps = np.append(0, np.cumsum(np.diff(times[order]) > 0))
    tied = np.flatnonzero(np.diff(steps) == 0)
    first, second = order[tied], order[tied + 1]
    n_differences = np.ravel((X[first] != X[second]).sum(axis=1))
    identical = (y[first] == y[second]) & (n_differences == 0)
    readings = steps + 1j * y[order]  # pairs that `isin` can compare
    chance = np.isin(readings, readings + 1).mean()
    if identical.all() or identical.mean() > _BEYOND_CHANCE * chance:
        return np.delete(order, tied[identical] + 1)
    return order


def regressors(features: Features, drift: Drift | None, X: Matrix, times: Array) -> Array:
    """`[drift's terms | 1 | terms]`, with one row per column."""
    return np.vstack([drift.terms(times), features(X)]) if drift else features(X)


def map_columns(function: Callable[[Array], Array], columns: Array) -> Array:
    """Apply it in place, to a few columns at a time, so that long ones are held once."""
    step = max(_CELLS_AT_ONCE // columns.shape[1], 1)
    for start in range(0, len(columns), step):
        columns[start : start + step] = function(columns[start : start + step])
    return columns

"""A check on the assumption that the noise is independent."""

from collections.abc import Callable

import numpy as np

from ..common import Array, Table
from ..rows.sample import Sample

_ALL_ROWS = 10_000
_RUNS, _RUN_ROWS = 16, 256


def lag_one_autocorrelation(sample: Sample, predict: Callable[[Table], Array]) -> Array:
    """Of each target's residuals, in row order."""
    rows, n_runs = _runs(len(sample))
    part = sample.part(rows)
    assert part.y is not None
    residuals = part.whitening.whiten((part.y - predict(part.X)).T)
    return np.array([_lag_one(row, n_runs) for row in residuals])


def autocorrelation_of(residuals: Array) -> Array:
    """The same, from whitened residuals of shape (targets, rows)."""
    rows, n_runs = _runs(residuals.shape[1])
    return np.array([_lag_one(row[rows], n_runs) for row in residuals])


def _runs(n_rows: int) -> tuple[slice | Array, int]:
    """Long data is judged on evenly spaced runs of rows, so that a fit stays one pass."""
    if n_rows <= _ALL_ROWS:
        return slice(None), 1
    starts = np.arange(_RUNS) * (n_rows - _RUN_ROWS) // (_RUNS - 1)
    return (starts[:, None] + np.arange(_RUN_ROWS)).ravel(), _RUNS


def _lag_one(values: Array, n_runs: int) -> float:
    runs = (values - values.sum() / len(values)).reshape(n_runs, -1)
    return np.vdot(runs[:, 1:], runs[:, :-1]) / (np.vdot(runs, runs) or 1.0)

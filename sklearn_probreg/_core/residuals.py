"""A check on the assumption that the noise is independent."""

from collections.abc import Callable

import numpy as np

from .common import Array, Table, or_one
from .rows.table import Sample

_ALL_ROWS = 10_000
_RUNS, _RUN_ROWS = 16, 256


def lag_one_autocorrelation(sample: Sample, predict: Callable[[Table], Array]) -> Array:
    """Of each target's residuals, in row order.

    Long data is judged on evenly spaced runs of rows, so that a fit stays one pass.
    """
    n_rows, n_runs = len(sample), 1
    rows: slice | Array = slice(None)
    if n_rows > _ALL_ROWS:
        starts = np.linspace(0, n_rows - _RUN_ROWS, _RUNS).astype(int)
        rows = (starts[:, None] + np.arange(_RUN_ROWS)).ravel()
        n_runs = _RUNS
    part = sample.part(rows)
    residuals = part.y - predict(part.X)
    if part.sigma is not None:
        residuals /= part.sigma[:, None]
    residuals -= residuals.sum(axis=0) / len(residuals)
    runs = residuals.reshape(n_runs, -1, residuals.shape[1])
    products = np.einsum("rit,rit->t", runs[:, 1:], runs[:, :-1])
    return products / or_one(np.einsum("it,it->t", residuals, residuals))

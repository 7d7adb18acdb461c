"""One pass over the rows into the moments of each column alone."""

import numpy as np

from ..common import Array, or_one, require_finite
from .blocks import block_rows, reduce_blocks
from .moments import ColumnMoments
from .sample import Sample
from .table import dense, shifted


def scan_columns(sample: Sample, skip_nan: bool = False) -> ColumnMoments:
    width = sample.X.shape[1]
    if not len(sample):
        return ColumnMoments.empty(width)

    def of_block(rows: slice) -> ColumnMoments:
        part = sample.part(rows)
        X, weight = dense(part.X), part.total_precision()
        weight = np.ones(len(X)) if weight is None else weight
        total = np.full(width, weight.sum())
        origin = np.dot(weight, X) / total
        if skip_nan and np.isnan(origin).any():
            return _with_gaps(X, weight)
        return _about(origin, shifted(X, origin), weight, total)

    moments = reduce_blocks(of_block, ColumnMoments.merge, len(sample), block_rows(width))
    require_finite(moments.squares)
    return moments


def _with_gaps(X: Array, weight: Array) -> ColumnMoments:
    seen = ~np.isnan(X)
    total, filled = np.dot(weight, seen), np.where(seen, X, np.float64(0))
    origin = np.dot(weight, filled) / or_one(total)
    return _about(origin, shifted(filled, origin) * seen, weight, total)


def _about(origin: Array, centred: Array, weight: Array, total: Array) -> ColumnMoments:
    offset = np.dot(weight, centred) / or_one(total)
    squares = np.dot(weight, np.square(centred)) - total * offset**2
    return ColumnMoments(total, origin, offset, np.abs(squares))

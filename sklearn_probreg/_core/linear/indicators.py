"""Columns that say whether something is present: flags, levels, splines and bumps.

Scaled to unit variance, one that is barely active in training would get an enormous
prior, and one that is never active would get none. Their own units are the natural ones.
"""

from collections.abc import Callable

import numpy as np

from ..common import Array
from ..rows.blocks import block_rows, reduce_blocks
from ..rows.moments import ColumnMoments, Moments
from ..rows.sample import Sample
from ..rows.table import dense
from ..rows.wide import SparseMoments
from ..tolerances import NEGLIGIBLE, ROUNDING

INDICATOR_STD = 0.5  # that of a flag which is on in half the rows
_SLIGHT = 0.1  # of a column's range [0, 1]


# Where a column's values lie: its support. That of merged data is the larger one.
FLAG, UNIT_INTERVAL, ANYWHERE = range(3)


def may_be_indicators(moments: Moments | SparseMoments, n_inputs: int) -> bool:
    """A quick first test of linear terms: no column in [0, 1] has a variance over 1/4."""
    return bool(moments.squares[:n_inputs].min() <= moments.weight / 4 * (1 + NEGLIGIBLE))


def find_supports(sample: Sample, inputs: ColumnMoments) -> Array:
    """The moments settle most columns, as `x * x <= x` holds only in [0, 1]."""
    squares, mean = inputs.mean_squares, inputs.mean
    supports = np.full(len(mean), ANYWHERE, dtype=np.int8)
    possible = squares * (1 - NEGLIGIBLE) <= mean + ROUNDING
    is_flag = np.abs(squares - mean) <= NEGLIGIBLE * squares
    supports[is_flag] = FLAG
    (unsettled,) = np.nonzero(possible & ~is_flag)
    if len(unsettled):
        supports[unsettled[_lie_in_unit_interval(sample, unsettled)]] = UNIT_INTERVAL
    return supports


def _lie_in_unit_interval(sample: Sample, columns: Array) -> Array:
    """Up to rounding, which a scaler or a spline may leave at either end."""
    width = sample.X.shape[1]

    def reach(rows: slice) -> Array:
        """How far each column goes below zero, and above."""
        block = sample.part(rows).X[:]
        block = block if len(columns) == width else block[:, columns]
        if block.min() >= 0 and block.max() <= 1:  # far quicker than column by column
            return np.zeros((2, len(columns)))
        return np.array([-dense(block).min(axis=0), dense(block).max(axis=0)], dtype=np.float64)

    farthest: Callable[[Array, Array], Array] = np.maximum
    below, above = reduce_blocks(reach, farthest, len(sample), block_rows(width))
    return (below <= ROUNDING * above) & (above <= 1 + ROUNDING)


def find_indicators(supports: Array, inputs: ColumnMoments) -> Array:
    """Those in [0, 1] that are near 0 in half the rows or more."""
    is_sparse = inputs.mean**2 <= inputs.mean_squares / 2 * (1 + NEGLIGIBLE)
    # The mean of a flag that a stream has long forgotten is all rounding.
    is_forgotten = (supports == FLAG) & (inputs.mean <= ROUNDING)
    return (supports < ANYWHERE) & (is_sparse | is_forgotten)


def find_tails(graded: Array, inputs: ColumnMoments) -> Array:
    """Among indicators that are not flags, the splines and bumps that the rows barely reach.

    They are faint, beside others that show [0, 1] to be in use.
    """
    is_faint = inputs.mean_squares < _SLIGHT**2
    return graded & is_faint & (graded & ~is_faint).any()

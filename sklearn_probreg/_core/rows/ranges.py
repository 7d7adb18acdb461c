"""Each column's least and greatest value, which tell a flag or a spline from other columns."""

import numpy as np

from ..common import Array, Matrix, or_one
from ..tolerances import NEGLIGIBLE, ROUNDING
from .blocks import FOLD, block_rows, cells_per_row, reduce_blocks
from .moments import ColumnMoments
from .sample import Sample
from .scan import PILOT_ROWS, scan_columns

# A column starts to count as a flag once its `_interior` is under this. That of three equally
# common values is 0.5, and that of a uniform column 2.
_NEARLY_TWO_VALUED = 0.5
# A column may be a spline or a bump only if its values are between these.
NEAR_UNIT_INTERVAL = (-0.1, 2.0)


def _interior(ranges: Array, columns: ColumnMoments) -> Array:
    """Return the mean of `(x - least) * (greatest - x)`, over the variance.

    It is 0 for a column of two values, and positive for any other (Bhatia and Davis, 2000).
    """
    above, below = (columns.origin - ranges) + columns.offset
    # The moments of a flag that a stream has long forgotten are all rounding.
    squares = columns.squares + ROUNDING * columns.weight * (above - below) ** 2
    return (-columns.weight * above * below - columns.squares) / or_one(squares)


def has_two_values(ranges: Array, groups: ColumnMoments) -> Array:
    """Return which columns hold nothing but their two ends, which may be equal.

    `groups` has a row of moments for each group of rows, so that one far from the others does
    not make them look like one value.
    """
    is_bounded = np.isfinite(ranges[0])
    above, below = (groups.origin - np.where(is_bounded, ranges, 0.0)[:, None]) + groups.offset
    interior = -groups.weight * above * below - groups.squares
    rounding = NEGLIGIBLE * groups.squares + ROUNDING * groups.weight * (above - below) ** 2
    return is_bounded & (interior <= rounding).all(axis=0)


def two_valued(ranges: Array, columns: ColumnMoments) -> Array:
    """Return how nearly each column has only two values, from 0 to 1."""
    return np.minimum(np.maximum(1 - _interior(ranges, columns) / _NEARLY_TWO_VALUED, 0), 1)


def merge_ranges(ours: Array, theirs: Array) -> Array:
    return np.array([np.fmin(ours[0], theirs[0]), np.fmax(ours[1], theirs[1])])


def find_ranges(sample: Sample, columns: ColumnMoments, of_splines: bool = True) -> Array:
    """Return the columns' least and greatest values, of shape (2, columns), or NaN if none.

    On long data another pass would add half to a fit, so a few rows and the moments settle
    what they can. A column that is plainly no indicator is then given infinite ends. Only
    flags count as indicators, unless `of_splines`.
    """
    n_rows, width = len(sample), sample.X.shape[1]
    if not n_rows:
        return _empty(width)
    step = max(block_rows(cells_per_row(sample.X)), width)
    if n_rows <= step:
        return _of_block(sample.part().X[:])
    pilot = sample.part(slice(0, None, -(-n_rows // PILOT_ROWS)))
    low, high = ranges = _of_block(pilot.X[:])
    interior = _interior(ranges, scan_columns(Sample(pilot.X), skip_nan=True))
    is_plain, (least, most) = interior > 2 * _NEARLY_TWO_VALUED, NEAR_UNIT_INTERVAL
    if of_splines:
        is_plain &= (low < least * np.abs(high)) | (high > most)
    ranges[:, (low == high) & (columns.squares > 0)] = [[0.0], [1.0]]  # It may be a rare flag.
    if (is_plain | (np.abs(_interior(ranges, columns)) <= NEGLIGIBLE)).all():
        return np.where(is_plain, [[-np.inf], [np.inf]], ranges)
    return reduce_blocks(
        lambda rows: _of_block(sample.part(rows).X[:]), merge_ranges, n_rows, step
    )


def _of_block(block: Matrix) -> Array:
    """Return the ranges of a block of rows, with NaN skipped."""
    width = block.shape[1]
    if not isinstance(block, np.ndarray):
        has_zeros = np.bincount(block.indices, minlength=width) < block.shape[0]
        low, high = np.where(has_zeros, 0.0, _empty(width))
        np.fmin.at(low, block.indices, block.data.astype(np.float64, copy=False))
        np.fmax.at(high, block.indices, block.data.astype(np.float64, copy=False))
        return np.array([low, high])
    if len(block) > 8 * FOLD and block.flags.c_contiguous:
        # NumPy runs one short loop per row, unless several rows are folded into one.
        end = len(block) // FOLD * FOLD
        folded = block[:end].reshape(-1, FOLD * width)
        ends = np.array([np.fmin.reduce(folded), np.fmax.reduce(folded)]).reshape(-1, width)
        block = np.concatenate([ends, block[end:]])
    return np.array([np.fmin.reduce(block), np.fmax.reduce(block)], np.float64)


def _empty(width: int) -> Array:
    return np.full((2, width), np.nan)

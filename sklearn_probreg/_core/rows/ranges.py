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


def two_valued(ranges: Array, columns: ColumnMoments) -> Array:
    """Return how nearly each column has only two values, from 0 to 1."""
    return np.minimum(np.maximum(1 - _interior(ranges, columns) / _NEARLY_TWO_VALUED, 0), 1)


def merge_ranges(ours: Array, theirs: Array) -> Array:
    return np.array([np.minimum(ours[0], theirs[0]), np.maximum(ours[1], theirs[1])])


def find_ranges(sample: Sample, columns: ColumnMoments) -> Array:
    """Return the columns' least and greatest values, of shape (2, columns).

    On long data another pass would add half to a fit, so a few rows and the moments settle
    what they can. A column that is plainly no indicator is then given infinite ends.
    """
    n_rows, width = len(sample), sample.X.shape[1]
    if not n_rows:
        return np.array([np.full(width, np.inf), np.full(width, -np.inf)])
    step = max(block_rows(cells_per_row(sample.X)), width)
    if n_rows <= step:
        return _of_block(sample.part().X[:])
    pilot = sample.part(slice(0, None, -(-n_rows // PILOT_ROWS)))
    low, high = ranges = _of_block(pilot.X[:])
    is_plain = _interior(ranges, scan_columns(Sample(pilot.X))) > 2 * _NEARLY_TWO_VALUED
    is_plain &= (low < NEAR_UNIT_INTERVAL[0] * np.abs(high)) | (high > NEAR_UNIT_INTERVAL[1])
    ranges[:, (low == high) & (columns.squares > 0)] = [[0.0], [1.0]]  # It may be a rare flag.
    if (is_plain | (np.abs(_interior(ranges, columns)) <= NEGLIGIBLE)).all():
        return np.where(is_plain, [[-np.inf], [np.inf]], ranges)
    return reduce_blocks(
        lambda rows: _of_block(sample.part(rows).X[:]), merge_ranges, n_rows, step
    )


def _of_block(block: Matrix) -> Array:
    if not isinstance(block, np.ndarray):
        return np.array([block.min(axis=0).toarray(), block.max(axis=0).toarray()], float)
    if len(block) > 8 * FOLD and block.flags.c_contiguous:
        # NumPy runs one short loop per row, unless several rows are folded into one.
        end, width = len(block) // FOLD * FOLD, block.shape[1]
        folded = block[:end].reshape(-1, FOLD * width)
        ends = np.array([folded.min(axis=0), folded.max(axis=0)]).reshape(-1, width)
        block = np.concatenate([ends, block[end:]])
    return np.array([block.min(axis=0), block.max(axis=0)], np.float64)

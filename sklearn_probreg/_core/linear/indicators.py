"""Which inputs are indicators: flags, one-hot levels, splines and bumps.

A learned prior standardises its inputs, so that units do not matter. An indicator that is
barely active in training would then get an enormous prior, and one that is never active would
get none. So an indicator counts as if it were on in half the rows.

Being one is a matter of degree, from 0 to 1, so that a small change in a column is a small
change in its prior.
"""

import numpy as np

from ..common import Array, or_one
from ..linalg import column_norms
from ..rows.moments import ColumnMoments, Moments
from ..rows.ranges import NEAR_UNIT_INTERVAL, two_valued
from ..rows.wide import SparseMoments
from ..tolerances import CONVERGED, ROUGH, SMALLEST
from .statistic import SufficientStatistic

# Each pair is the value at which a property starts to hold, and that at which it fully does.
_NEAR_ONE = (0.1, 0.3)  # A spline's peak, or the sum of the splines in a row.
_APART = (0.03, 0.01)  # The mean product of two columns, over the product of their means.
_ALIKE = (0.7, 0.8)  # The correlation of two columns.
_MOST_COMPARED = 128  # Each column is compared with this many others at most.


def find_indicators(statistic: SufficientStatistic) -> tuple[Array, Array] | None:
    """Return how far each input is an indicator, and the step from its off to its on.

    None means that no input is one at all.
    """
    ranges, fixed = statistic.ranges, statistic.fixed_indicators
    if fixed is not None or ranges is None:
        return None if fixed is None else (fixed, np.ones(len(fixed)))
    is_bounded, inputs = np.isfinite(ranges[0]), statistic.inputs()
    low, high = ranges = np.where(is_bounded, ranges, 0.0)
    flags = is_bounded * two_valued(ranges, inputs)
    may_be_local = (high > 0) & (high < NEAR_UNIT_INTERVAL[1])
    if not flags.any() and np.count_nonzero(may_be_local) <= 2:
        return None
    size = np.maximum(np.abs(high), SMALLEST)
    # A constant is a flag whose other value was never seen, and is taken to be 1 or more away.
    varies = high - low > CONVERGED * size + SMALLEST
    steps = np.where(varies, high - low, np.maximum(size, 1))
    in_unit = may_be_local * _ramp(low / size, NEAR_UNIT_INTERVAL[0], 0)
    in_unit *= _ramp(high, NEAR_UNIT_INTERVAL[1], 1)
    # A spline that one row reaches has two values too.
    active_rows = statistic.tally.count * inputs.mean / size
    graded = in_unit * (1 - flags * np.maximum(_ramp(active_rows, 1, 2), _ramp(high, 0.9, 1)))
    if graded.sum() <= 2:
        return flags, steps
    local = _in_local_basis(ranges, inputs, statistic.moments, in_unit, graded)
    return np.maximum(flags, local), steps + local * (1 - steps)


def _in_local_basis(
    ranges: Array,
    inputs: ColumnMoments,
    moments: Moments | SparseMoments,
    in_unit: Array,
    graded: Array,
) -> Array:
    """Return how far each input is one of a set of splines or bumps.

    Alone, a spline that the rows barely reach looks like a skewed quantity in small units. Only
    its neighbours can tell: a basis is several `graded` columns in [0, 1] that together cover
    the rows. Each is never active with some other, or rises and falls with the next.
    """
    low, high = ranges
    # Bumps as wide as the data are never apart, but a far one is faint and dies away.
    dies_away = (low > 0) * _ramp(low / or_one(high), ROUGH, ROUGH / 10)
    dies_away *= _ramp(high, *_NEAR_ONE[::-1])
    variation = np.sqrt(inputs.squares / moments.weight) / or_one(inputs.mean) * (in_unit > 0)
    apart, alike = np.zeros((2, len(high)))
    if isinstance(moments, SparseMoments):  # Any that is mostly zero is apart from some.
        apart = _ramp(moments.precision @ (moments.X != 0) / moments.weight, *_ALIKE[::-1])
    elif variation.max() ** 2 > 1 - _APART[0] or dies_away.any():
        (columns,) = in_unit.nonzero()
        # Those that vary most are the likeliest to be apart, and a few are enough to compare.
        chosen = np.argsort(-(variation * (graded > 0))[columns])[:_MOST_COMPARED]
        unit, others = moments.factor[:, columns], columns[chosen]
        unit /= or_one(column_norms(unit))
        correlations = unit.T @ unit[:, chosen]
        correlations[chosen, range(len(chosen))] = 0.0
        overlaps = 1 + correlations * np.outer(variation[columns], variation[others])
        apart[columns] = (_ramp(overlaps, *_APART) * graded[others]).max(axis=1)
        alike[columns] = (_ramp(correlations, *_ALIKE) * in_unit[others]).max(axis=1)
    belongs, is_tail = np.maximum(apart, alike), alike * dies_away
    is_basis = (graded * np.maximum(apart, is_tail)).max() * _ramp(graded @ belongs, 2, 3)
    return in_unit * belongs * is_basis * _ramp((graded * belongs) @ inputs.mean, *_NEAR_ONE)


def _ramp(values: Array, start: float, full: float) -> Array:
    return np.minimum(np.maximum((values - start) / (full - start), 0), 1)

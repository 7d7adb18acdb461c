"""Columns of two values, each with a Bernoulli factor per class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..common import Array, Matrix, NonFiniteError, Random
from ..records import stored
from ..rows import blocks
from ..rows.moments import ColumnMoments
from ..tolerances import ROUNDING
from .gaussians import ColumnSum

# These are the pseudo-counts to try, as powers of the highest. The evidence is flat near its
# peak.
_GRID = np.linspace(0, 1, 10)
# The classes share one rate unless the evidence prefers their own by this many nats.
# Smoothing the pooled rate alone gives a flag that was never set up to half of that.
_MARGIN = 1.0


@stored("bernoullis")
@dataclass(frozen=True)
class Bernoullis:
    """Independent flags.

    In stored formats 1 and 2 the values are 0 and 1, no value is an outlier, and a complement
    repeats the flag before it: each of the pair carries half of their one factor.
    """

    rates: Array  # Of shape (classes, flags).
    complements: Array
    levels: Array | None = None  # Each flag's lower and higher value.

    @cached_property
    def _ends(self) -> Array:
        return (
            np.repeat([[0.0], [1.0]], len(self.complements), axis=1)
            if self.levels is None
            else self.levels
        )

    @property
    def means(self) -> Array:
        return self._ends[0] + self.rates * np.ptp(self._ends, axis=0)

    @property
    def variances(self) -> Array:
        return self.rates * (1 - self.rates) * np.ptp(self._ends, axis=0) ** 2

    @cached_property
    def column_sum(self) -> ColumnSum:
        return self.column_sum_of(self.rates, self.rates)

    def column_sum_of(self, if_low: Array, if_high: Array) -> ColumnSum:
        """Return the log masses, where each value of a flag has rates of its own."""
        runs, (low, high) = np.cumsum(~self.complements), self._ends
        powers = 1 / np.bincount(runs)[runs]
        unset = np.log1p(-if_low) * powers
        slopes = (np.log(if_high) * powers - unset) / (high - low)
        return ColumnSum(unset - slopes * low, slopes)

    def log_masses(self, X: Matrix, relative: bool) -> Array:
        """Return the log masses, of shape (classes, rows).

        A value beyond the two counts as the nearer one, and is as rare in every class as under
        a Gaussian with half their gap as its spread. If `relative`, that is left out.
        """
        inside = clip_columns(X, *self._ends)
        out = self.column_sum(inside)
        if not (relative or self.levels is None or inside is X):
            gaps = np.ptp(self._ends, axis=0)[... if isinstance(X, np.ndarray) else X.indices]
            beyond = np.nan_to_num(2 * (blocks.values_of(X) - blocks.values_of(inside)) / gaps)
            out -= blocks.with_values(X, beyond**2).sum(axis=1) / 2
        return out

    def draw(self, positions: Array, random: Random) -> Array:
        """Draw one row from each of the classes at `positions`."""
        draws = random.random((len(positions), self.rates.shape[1])) < self.rates[positions]
        for column in np.flatnonzero(self.complements):
            draws[:, column] = ~draws[:, column - 1]
        return np.where(draws, self._ends[1], self._ends[0])


def clip_columns(X: Matrix, low: Array, high: Array) -> Matrix:
    """Bring each column's values within its bounds. An infinity is still an error."""
    values = blocks.values_of(X)
    if not values.size or low.max() <= values.min() <= values.max() <= high.min():
        return X
    if np.isinf(values).any():
        raise NonFiniteError
    columns = ... if isinstance(X, np.ndarray) else X.indices
    return blocks.with_values(X, values.clip(low[columns], high[columns]))


class BetaBinomial:
    """Each class's rate of each flag, by empirical Bayes.

    With `p` a flag's pooled rate, each class's rate has the prior Beta(k p, k (1 - p)).
    After `s` ones in `n` rows its mean is `(s + k p) / (n + k)`. Each flag's `k` is the
    one with the most evidence. See Murphy (2012), Machine Learning, section 5.6.1.
    """

    def __init__(self, flags: ColumnMoments, levels: Array) -> None:
        self.counts = counts = flags.weight + np.zeros(flags.origin.shape)
        shares = ((flags.origin - levels[0]) + flags.offset) / (levels[1] - levels[0])
        self.ones = ones = counts * shares.clip(0, 1)
        self.pooled = p = (ones.sum(axis=0) + 0.5) / (counts.sum(axis=0) + 1)
        self.grid = (10 * flags.weight.max(initial=1)) ** _GRID

        def of_block(columns: slice) -> Array:
            return _log_evidence(self.grid, counts[:, columns], ones[:, columns], p[columns]).T

        step = blocks.block_rows(len(self.grid) * len(counts))
        own = blocks.fill_blocks(of_block, np.empty((len(p), len(self.grid))), step).T
        # This is each pseudo-count's log evidence, less that of one rate for all the classes.
        self.gains = (
            own - ones.sum(axis=0) * np.log(p) - (counts - ones).sum(axis=0) * np.log1p(-p)
        )

    def rates(self) -> Array:
        return self._rates(self.gains, self.counts, self.ones)

    def rates_without(self, position: int, value: int) -> Array:
        """Return the rates if this class had one row fewer, whose flags all had this value."""
        counts, ones, k, p = (
            self.counts.copy(),
            self.ones.copy(),
            self.grid[:, None],
            self.pooled,
        )
        counts[position] = np.maximum(counts[position] - 1, 0)
        ones[position] = np.clip(ones[position] - value, 0, counts[position])
        # The evidence loses the factor by which the other rows predict that one.
        predicted = (ones[position] + k * p) / (counts[position] + k)
        ratios = predicted / p if value else (1 - predicted) / (1 - p)
        return self._rates(self.gains - np.log(np.maximum(ratios, ROUNDING)), counts, ones)

    def _rates(self, gains: Array, counts: Array, ones: Array) -> Array:
        k, p = self.grid[gains.argmax(axis=0)], self.pooled
        rates = np.where(gains.max(axis=0) > _MARGIN, (ones + k * p) / (counts + k), p)
        return rates.clip(ROUNDING, 1 - ROUNDING)  # Only weights past 1e13 reach these limits.


def _log_evidence(grid: Array, n: Array, s: Array, p: Array) -> Array:
    """Return the beta-binomial log evidence, of shape (pseudo-counts, flags)."""
    k = grid[:, None, None]
    same_counts = (n == n[:, :1]).all()
    rows = _log_rising(k, n[:, :1] if same_counts else n)
    return (_log_rising(k * p, s) + _log_rising(k * (1 - p), n - s) - rows).sum(axis=1)


def _log_rising(start: Array, steps: Array) -> Array:
    return gammaln(start + steps) - gammaln(start)

"""Columns of 0 and 1: finding them, and giving each a Bernoulli factor per class."""

from dataclasses import dataclass
from functools import cached_property
from operator import and_

import numpy as np
from scipy.special import gammaln

from ..common import Array, Matrix, NonFiniteError, Random
from ..records import stored
from ..rows import blocks
from ..rows.moments import ColumnMoments
from ..rows.sample import Sample
from ..tolerances import NEGLIGIBLE, ROUNDING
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
    """Independent flags, except that a complement repeats the flag before it.

    One-hot encoding makes such a pair from a category of two levels. Each of the pair
    then carries half of their one factor, so that the category is not counted twice.
    """

    rates: Array  # Of shape (classes, flags).
    complements: Array

    @cached_property
    def _log_masses(self) -> ColumnSum:
        runs = np.cumsum(~self.complements)
        powers = 1 / np.bincount(runs)[runs]
        unset = np.log1p(-self.rates) * powers
        return ColumnSum(unset, np.log(self.rates) * powers - unset)

    def log_masses(self, X: Matrix) -> Array:
        """Return the log masses, of shape (classes, rows). Values are clipped to [0, 1]."""
        values = blocks.values_of(X)
        if values.size and not 0 <= values.min() <= values.max() <= 1:
            if np.isinf(values).any():
                raise NonFiniteError
            X = blocks.with_values(X, values.clip(0, 1))
        return self._log_masses(X)

    def draw(self, positions: Array, random: Random) -> Array:
        """Draw one row from each of the classes at `positions`."""
        draws = random.random((len(positions), self.rates.shape[1])) < self.rates[positions]
        for column in np.flatnonzero(self.complements):
            draws[:, column] = ~draws[:, column - 1]
        return draws


def estimate_rates(flags: ColumnMoments) -> Array:
    """Return each class's rate of each flag: the beta-binomial model, by empirical Bayes.

    With `p` a flag's pooled rate, each class's rate has the prior Beta(k p, k (1 - p)).
    After `s` ones in `n` rows its mean is `(s + k p) / (n + k)`. Each flag's `k` is the
    one with the most evidence. See Murphy (2012), Machine Learning, section 5.6.1.
    """
    counts = flags.weight + np.zeros(flags.origin.shape)
    ones = counts * flags.mean.clip(0, 1)
    pooled = (ones.sum(axis=0) + 0.5) / (counts.sum(axis=0) + 1)
    grid = (10 * flags.weight.max(initial=1)) ** _GRID

    def of_block(columns: slice) -> Array:
        n, s, p = counts[:, columns], ones[:, columns], pooled[columns]
        own = _log_evidence(grid, n, s, p)
        shared = s.sum(axis=0) * np.log(p) + (n - s).sum(axis=0) * np.log1p(-p)
        k = grid[own.argmax(axis=0)]
        return np.where(own.max(axis=0) > shared + _MARGIN, (s + k * p) / (n + k), p).T

    step = blocks.block_rows(len(grid) * len(counts))
    rates = blocks.fill_blocks(of_block, np.empty(counts.shape[::-1]), step).T
    return rates.clip(ROUNDING, 1 - ROUNDING)  # Only weights past 1e13 reach these limits.


def _log_evidence(grid: Array, n: Array, s: Array, p: Array) -> Array:
    """Return the beta-binomial log evidence, of shape (pseudo-counts, flags)."""
    k = grid[:, None, None]
    same_counts = (n == n[:, :1]).all()
    rows = _log_rising(k, n[:, :1] if same_counts else n)
    return (_log_rising(k * p, s) + _log_rising(k * (1 - p), n - s) - rows).sum(axis=1)


def _log_rising(start: Array, steps: Array) -> Array:
    return gammaln(start + steps) - gammaln(start)


def find_complements(
    diagonal: ColumnMoments, binary: Array, sample: Sample, rows: slice
) -> Array:
    """Return the flags that are 1 less the one before.

    The sums suggest them, and the rows decide.
    """
    found = np.zeros(len(binary), dtype=bool)
    found[1:] = binary[1:] & binary[:-1]
    if found.any():
        ones = diagonal.weight * diagonal.mean
        excess = ones + np.roll(ones, 1, axis=1) - diagonal.weight
        found &= (np.abs(excess) <= NEGLIGIBLE * diagonal.weight).all(axis=0)
    if not found.any():
        return found
    second = np.flatnonzero(found)

    def of_block(block: slice) -> Array:
        part = sample.part(slice(rows.start + block.start, rows.start + block.stop))
        X = part.X[:]
        pair = (blocks.dense(blocks.take_columns(X, c)) for c in (second - 1, second))
        a, b = (values.astype(np.float64) for values in pair)
        opposite = (a + b == 1) | (np.isnan(a) & np.isnan(b))
        return (opposite if part.weight is None else opposite[part.weight > 0]).all(axis=0)

    step = blocks.block_rows(blocks.cells_per_row(sample.X) + len(second))
    found[second] = blocks.reduce_blocks(of_block, and_, rows.stop - rows.start, step)
    return found

"""How each class's log density at a training row changes if that row is left out.

The row leaves its class's mean, and takes a matrix of rank one from each covariance that it is
part of, so no refit is needed (Lachenbruch and Mickey, 1968; Friedman, 1989, section 5). The
amount of shrinkage and the diagonal of its target stay as they are.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..common import Array, Matrix
from ..rows.blocks import dense, with_values
from ..rows.sample import rows_by_class
from ..tolerances import DISTINCT
from .flags import Bernoullis, BetaBinomial
from .gaussians import Gaussians
from .missing import Conditional, MissingPattern


def left_out_changes(
    gaussians: Gaussians, df: float, counts: Array, X: Matrix, codes: Array
) -> Array:
    """Return the changes, of shape (classes, rows).

    Parameters
    ----------
    gaussians, df
        The densities, which are Student-t unless `df` is infinite.
    counts : ndarray of shape (classes, columns) or (classes, 1)
        The number of values behind each mean.
    X, codes
        The rows, and their classes.
    """
    if not gaussians.is_diagonal:
        X = _completed(gaussians, dense(X), codes)
        return _of_matrices(gaussians, df, counts.max(axis=1, initial=0), X, codes)
    changes = np.zeros((len(counts), len(codes)))
    for position, rows in enumerate(rows_by_class(codes, len(counts))):
        of_values = partial(_of_values, gaussians, df, counts, position)
        changes[position, rows] = _row_sums(of_values, X[rows])
    return changes


def flag_changes(bernoullis: Bernoullis, rates: BetaBinomial, X: Matrix, codes: Array) -> Array:
    """Return the changes in the flags' log masses. Each flag's shrinkage is chosen again."""
    changes = -bernoullis.column_sum(X)
    for position, rows in enumerate(rows_by_class(codes, len(changes))):
        if len(rows):
            if_low, if_high = (rates.rates_without(position, value) for value in (0, 1))
            changes[:, rows] += bernoullis.column_sum_of(if_low, if_high)(X[rows])
    return changes


def _stretch(counts: Array) -> Array:
    """Return the factor by which a row is farther from the mean of the others."""
    return counts / np.maximum(counts - 1, 0.5)


def _fall(distances: Array, df: float, n_columns: int) -> Array:
    """Return how far the log density is under its peak, at these squared distances."""
    return distances / 2 if df == math.inf else (df + n_columns) / 2 * np.log1p(distances / df)


def _of_matrices(
    gaussians: Gaussians, df: float, counts: Array, X: Array, codes: Array
) -> Array:
    own, shares = (codes, np.arange(len(codes))), gaussians.shrinkage[:, None]
    stretch, residuals = _stretch(counts)[codes], X - gaussians.means[codes]
    # In each class's own metric: the squared residual, and its product with `x - mean`.
    squares, products = np.empty((2, len(counts), len(codes)))
    for i, whitener in enumerate(gaussians.whiteners):
        classes = slice(None) if gaussians.is_tied else slice(i, i + 1)
        white, means = residuals @ whitener, (gaussians.means - gaussians.means[i]) @ whitener
        squares[classes] = np.vecdot(white, white)
        products[classes] = np.vecdot(white, white + means[codes]) - means[classes] @ white.T

    # This is the row's part in each covariance: through the pooled one, and in its own class's.
    pooled = 1 - shares if gaussians.is_tied else shares * (1 - gaussians.pooled_shrinkage)
    parts, own_parts = (
        np.repeat(pooled / (counts.sum() or 1.0), len(codes), axis=1),
        np.zeros(squares.shape),
    )
    if not gaussians.is_tied:
        own_parts[own] = ((1 - shares[:, 0]) / np.maximum(counts, 2))[codes]
    parts = (parts + own_parts) * stretch
    remaining = np.maximum(1 - parts * squares, DISTINCT)
    before = np.abs(2 * (gaussians.constants[:, None] - gaussians.of_complete(X)))
    after = before + parts * products**2 / remaining
    after[own] = stretch**2 * squares[own] / remaining[own]
    n_used = int(gaussians.used.sum())
    log_volumes = np.log(remaining) - n_used * np.log1p(-own_parts)
    return (
        _fall(before, df, n_used) - _fall(after * (1 - own_parts), df, n_used) - log_volumes / 2
    )


def _completed(gaussians: Gaussians, X: Array, codes: Array) -> Array:
    """Fill each missing value with its mean, given the row's class and its other values."""
    X = np.where(gaussians.used, X, gaussians.means[codes])
    (incomplete,) = np.isnan(X).any(axis=1).nonzero()
    for position in np.unique(codes[incomplete]).tolist():
        rows, mean = incomplete[codes[incomplete] == position], gaussians.means[position]
        precision = gaussians.of_class(gaussians.precisions, position)
        X[rows] = mean + Conditional(MissingPattern(np.isnan(X[rows])), precision).complete(
            X[rows] - mean
        )
    return X


def _of_values(
    gaussians: Gaussians,
    df: float,
    counts: Array,
    position: int,
    values: Array | float,
    columns: Array | slice,
) -> Array:
    """Return the change that each value makes to the diagonal density of its own class."""
    counts = np.broadcast_to(counts[position], gaussians.used.shape)
    part = (1 - gaussians.shrinkage[position]) / counts.max(initial=2)
    stretch = _stretch(counts[columns])
    squares = (
        (values - gaussians.means[position, columns]) * gaussians.whiteners[position, columns]
    ) ** 2
    variances = np.maximum(1 - part * stretch * squares, DISTINCT) / (1 - part)
    changes = _fall(squares, df, 1) - _fall(stretch**2 * squares / variances, df, 1)
    changes -= np.log(variances) / 2
    return np.where(gaussians.used[columns] & ~np.isnan(squares), changes, 0.0)


def _row_sums(function: Callable[[Array | float, Array | slice], Array], X: Matrix) -> Array:
    """Return each row's sum of `function(values, columns)`. Sparse rows stay sparse."""
    if isinstance(X, np.ndarray):
        return function(X, slice(None)).sum(axis=1)
    # A column with no zeros may be far from zero, where a subtraction would cost digits.
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    at_zero = np.where(has_zeros, function(0.0, slice(None)), 0.0)
    return at_zero.sum() + with_values(X, function(X.data, X.indices) - at_zero[X.indices]).sum(
        axis=1
    )

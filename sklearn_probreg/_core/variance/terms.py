"""The log of the noise's variance: a polynomial of the columns, and a curve of the fit."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from ..common import Array, Matrix, Table, or_one
from ..records import stored
from ..rows.basis import count_terms, expand
from ..rows.blocks import block_rows, fill_blocks
from ..rows.table import dense

_FAR = 10.0  # a column whose range is this many standard deviations has stray values
_N_KNOTS = 33
_ORDERS = np.arange(1, 7)
# All terms share one prior, so their sizes say what is expected: that the noise follows
# the fitted value sooner than a column, and smoothly. The root gives a unit variance.
_VALUE_SCALE = 2.0
_RANK_SCALES = np.sqrt(2 * _ORDERS + 1) / _ORDERS**1.5


@stored("noise columns")
@dataclass(frozen=True)
class ColumnTerms:
    """Monomials of the standardised columns, which are clipped to their usual range."""

    degree: int
    low: Array
    high: Array
    center: Array
    scale: Array

    @classmethod
    def of(cls, X: Matrix, weight: Array, degree: int) -> ColumnTerms:
        """A column of two values is scaled as if they were equally common.

        Its own spread would give a rare level a far wider prior than a common one.
        """
        if not degree:
            return cls.none()
        X = np.array(dense(X), dtype=np.float64)
        center, spread = _mean_and_spread(X, weight)
        for j in np.flatnonzero(np.ptp(X, axis=0) > _FAR * spread):
            X[:, j] = _fenced(X[:, j], weight)
            center[j], spread[j] = _mean_and_spread(X[:, j], weight)
        low, high = X.min(axis=0), X.max(axis=0)
        is_binary = ((low == X) | (high == X)).all(axis=0)
        scale = or_one(np.where(is_binary, (high - low) / 2, spread))
        return cls(degree, low, high, center.clip(low, high), scale)

    @classmethod
    def none(cls) -> ColumnTerms:
        return cls(0, *np.empty((4, 0)))

    @property
    def n_terms(self) -> int:
        return count_terms(len(self.center), self.degree)

    def __call__(self, X: Matrix) -> Array:
        """Of shape (terms, rows)."""
        terms = np.empty((self.n_terms, X.shape[0]))
        if self.degree:
            columns = terms[: len(self.center)]
            columns[:] = dense(X).T
            columns.clip(self.low[:, None], self.high[:, None], out=columns)
            columns -= self.center[:, None]
            columns *= 1 / self.scale[:, None]
            expand(terms, len(columns), self.degree)
        return terms


@dataclass(frozen=True)
class CurveTerms:
    """The fitted value, and Legendre polynomials of its rank, as straight between knots."""

    knots: Array
    at_knots: Array  # of shape (terms, knots)

    @classmethod
    def of(cls, fitted: Array, weight: Array, tolerance: float) -> CurveTerms:
        """Fitted values within `tolerance` are tied, so that rounding never ranks them."""
        knots = _quantiles(fitted, weight, np.linspace(0, 1, _N_KNOTS))
        knots = knots[np.diff(knots, prepend=-np.inf) > tolerance]
        value = (knots - knots.mean()) / (knots.std() or 1.0)
        polynomials = legvander(np.linspace(-1, 1, len(knots)), _ORDERS[-1])[:, _ORDERS]
        return cls(knots, np.vstack([_VALUE_SCALE * value, (_RANK_SCALES * polynomials).T]))

    def __call__(self, fitted: Array) -> Array:
        """Of shape (terms, rows)."""
        return np.array([np.interp(fitted, self.knots, values) for values in self.at_knots])


def _mean_and_spread(values: Array, weight: Array) -> tuple[Array, Array]:
    shares = weight / weight.sum()
    mean = shares @ values
    return mean, np.sqrt(shares @ (values - mean) ** 2)


def _fenced(column: Array, weight: Array) -> Array:
    """Clipped at one width of the central 90% beyond it, unless that width is zero."""
    low, high = _quantiles(column, weight, np.array([0.05, 0.95]))
    return column.clip(2 * low - high, 2 * high - low) if low < high else column


def _quantiles(values: Array, weight: Array, levels: Array) -> Array:
    """Halfway between two values where a level falls between them, so signs do not matter."""
    order = np.argsort(values)
    totals = np.cumsum(weight[order])
    below, above = (np.searchsorted(totals, levels * totals[-1], s) for s in ("left", "right"))
    return (values[order[below]] + values[order.take(above, mode="clip")]) / 2


@stored("log variance")
@dataclass(frozen=True)
class LogVariance:
    """Relative to a typical row's. It never leaves `bounds`, which the training rows set."""

    columns: ColumnTerms
    coef: Array
    knots: Array  # fitted values
    curve: Array  # what is added at each of them
    bounds: Array

    @classmethod
    def constant(cls) -> LogVariance:
        return cls(ColumnTerms.none(), np.zeros(0), np.zeros(1), np.zeros(1), np.zeros(2))

    def sigma(self, X: Table, fitted: Array) -> Array:
        """Each row's noise, as a multiple of a typical row's."""

        def of_block(rows: slice) -> Array:
            log_variance = np.dot(self.coef, self.columns(X[rows]))
            log_variance += np.interp(fitted[rows], self.knots, self.curve)
            return np.exp(log_variance.clip(*self.bounds) / 2)

        step = block_rows(max(len(self.coef), X.shape[1]))
        return fill_blocks(of_block, np.empty(len(fitted)), step)

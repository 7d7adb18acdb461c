"""Which products of polynomials a transformer makes, and their values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from .._core.common import Array, or_one
from .._core.records import stored
from .._core.rows.basis import expand, monomial_name
from .base import MAX_STEPS, Order

# Counting stops here, where even a sparse matrix has run out of indices.
COUNTLESS = 2**63

type Factors = tuple[tuple[int, int], ...]  # pairs of a column and its power


@stored("polynomial_terms")
@dataclass(frozen=True)
class Terms:
    """The products of total degree `lowest` to `highest`, in scikit-learn's order."""

    n_inputs: int
    lowest: int
    highest: int
    interaction_only: bool
    include_bias: bool
    max_powers: tuple[int, ...] | None = None  # of each column

    @cached_property
    def count(self) -> int:
        """Exact below `COUNTLESS`, if the degree is within its limit."""
        degrees = range(max(self.lowest, 1), self.highest + 1)
        if self.max_powers is None:
            return self.include_bias + self.count_uncapped(degrees)
        # The coefficients of the product over columns of 1 + t + ... + t^(its highest power).
        counts = np.eye(1, min(self.highest, MAX_STEPS) + 1)[0]
        for power in self.highest_powers():
            counts = counts.cumsum()
            counts[power + 1 :] -= counts[: max(len(counts) - power - 1, 0)].copy()
            if counts.sum() > COUNTLESS:
                return COUNTLESS
        return self.include_bias + int(counts[degrees.start :].sum())

    def count_uncapped(self, degrees: range) -> int:
        total = 0
        for k in degrees[:MAX_STEPS]:
            choices = self.n_inputs if self.interaction_only else self.n_inputs + k - 1
            total += math.comb(choices, k)
            if total > COUNTLESS:
                return COUNTLESS
        return total

    def highest_powers(self) -> list[int]:
        powers = self.max_powers or (self.highest,) * self.n_inputs
        return [min(power, 1) if self.interaction_only else power for power in powers]

    @property
    def factors(self) -> Array:
        """Of shape (2, n_terms, most factors): columns and powers, padded with powers of 0."""
        return _factor_table(self)


@stored("polynomial_map")
@dataclass(frozen=True)
class PolynomialMap:
    terms: Terms
    basis: str
    order: Order
    data_range: Array | None  # what an orthogonal basis maps to [-1, 1]

    def features(self, X: Array) -> Array:
        terms = self.terms
        if self.basis == "monomial" and terms.max_powers is None:
            return _all_monomials(X, terms)
        table = _polynomials(self._inputs(X), max(terms.highest_powers()), self.basis)
        if terms.n_inputs == 1 and terms.count == len(table):
            return table[:, 0]
        columns, powers = terms.factors
        products = table[powers[:, 0], columns[:, 0]]
        for i in range(1, columns.shape[1]):
            products *= table[powers[:, i], columns[:, i]]
        return products

    def _inputs(self, X: Array) -> Array:
        """One row per column. A constant column maps to 0."""
        x = np.array(X.T, np.float64, order="C")
        if self.data_range is not None:
            low, high = self.data_range[:, :, None]
            x -= (low + high) / 2
            x *= np.where(high > low, 2 / or_one(high - low), 0)
        return x

    def names(self, columns: Sequence[str]) -> list[str]:
        terms = [zip(*term) for term in self.terms.factors.transpose(1, 0, 2).tolist()]
        if self.basis == "monomial":
            return [monomial_name(columns, term) for term in terms]
        symbol = _SYMBOLS[self.basis]
        return [
            " ".join(f"{symbol}{power}({columns[j]})" for j, power in term if power) or "1"
            for term in terms
        ]


def _all_monomials(X: Array, terms: Terms) -> Array:
    """One multiplication per term, from those of the degree below."""
    n_inputs, n_below = terms.n_inputs, terms.count_uncapped(range(1, terms.lowest))
    n_kept = terms.count - terms.include_bias
    out = np.empty((1 + max(n_below + n_kept, n_inputs), len(X)))
    out[1 : n_inputs + 1] = X.T
    expand(out[1:], n_inputs, terms.highest, terms.interaction_only)
    out[n_below] = 1.0
    first = n_below if terms.include_bias else n_below + 1
    return out[first : first + terms.count]


# Each basis has p[0] = 1, p[1] = x and p[k + 1] = a x p[k] - b p[k - 1]. These give (a, b):
# Abramowitz and Stegun, Handbook of Mathematical Functions, section 22.7.
RECURRENCES: dict[str, Callable[[int], tuple[float, float]]] = {
    "monomial": lambda k: (1, 0),
    "legendre": lambda k: ((2 * k + 1) / (k + 1), k / (k + 1)),
    "chebyshev": lambda k: (2, 1),
}
_SYMBOLS = {"legendre": "P", "chebyshev": "T"}


def _polynomials(x: Array, degree: int, basis: str) -> Array:
    """The basis at `x`, with a new first axis for the degree."""
    p = np.empty((degree + 1, *x.shape))
    p[0], p[1:2] = 1.0, x
    for k in range(1, degree):
        a, b = RECURRENCES[basis](k)
        np.multiply(x, p[k], out=p[k + 1])
        p[k + 1] *= a
        p[k + 1] -= b * p[k - 1]
    return p


@lru_cache(maxsize=4)
def _factor_table(terms: Terms) -> Array:
    caps = terms.highest_powers()
    level: list[Factors] = [()]
    listed = level.copy() if terms.include_bias else []
    for degree in range(1, terms.highest + 1):
        level = [longer for term in level for longer in _one_degree_up(term, caps)]
        if degree >= terms.lowest:
            listed += level
    table = np.zeros((len(listed), max(1, *map(len, listed)), 2), dtype=int)
    for row, term in zip(table, listed):
        row[: len(term)] = term or 0
    return table.transpose(2, 0, 1)


def _one_degree_up(term: Factors, caps: list[int]) -> list[Factors]:
    """The term times its last column, or times any later one."""
    last, power = term[-1] if term else (-1, 0)
    raised = [(*term[:-1], (last, power + 1))] if term and power < caps[last] else []
    return raised + [(*term, (j, 1)) for j in range(last + 1, len(caps)) if caps[j]]

"""Monomials of standardised inputs, and the triangular maps between such bases."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from ..common import Array, Matrix, or_one
from ..records import stored
from .blocks import shifted, square_matrix
from .moments import ColumnMoments


def count_terms(n_inputs: int, degree: int) -> int:
    """The number of monomials, without the constant."""
    return math.comb(n_inputs + degree, degree) - 1


def monomials(n_inputs: int, degree: int) -> list[tuple[int, ...]]:
    """Each monomial as the inputs it multiplies, in scikit-learn's order."""
    return [
        term
        for order in range(1, degree + 1)
        for term in combinations_with_replacement(range(n_inputs), order)
    ]


def monomial_name(names: Sequence[str], factors: Iterable[tuple[int, int]]) -> str:
    """Such as `x0^2 x1`, from pairs of a column and its power."""
    parts = [names[j] if power == 1 else f"{names[j]}^{power}" for j, power in factors if power]
    return " ".join(parts) or "1"


def expand(terms: Array, n_inputs: int, degree: int, distinct: bool = False) -> None:
    """Fill in the higher monomials of `terms`, whose first rows are the inputs.

    With `distinct`, only the products of different inputs.
    """
    starts, end = list(range(n_inputs)), n_inputs
    for _ in range(degree - 1):
        cursor = end
        for column, start in enumerate([*starts[1:], end] if distinct else starts):
            stop = cursor + end - start
            np.multiply(terms[start:end], terms[column], out=terms[cursor:stop])
            starts[column], cursor = cursor, stop
        end = cursor


@stored("basis")
@dataclass(frozen=True)
class Basis:
    """The monomials of `(x - center) / scale`. Up to degree 1, of `x` itself."""

    degree: int
    center: Array
    scale: Array

    @classmethod
    def raw(cls, n_inputs: int, degree: int = 1) -> Basis:
        return cls(degree, np.zeros(n_inputs), np.ones(n_inputs))

    @classmethod
    def around(cls, inputs: ColumnMoments, degree: int, shift: bool) -> Basis:
        center = inputs.mean * shift
        spread = np.sqrt(inputs.squares / or_one(inputs.weight))
        spread = np.hypot(spread, inputs.mean - center)
        spread = or_one(np.where(spread > 0, spread, np.abs(center)))
        # A power of two divides without rounding.
        return cls(degree, center, np.exp2(np.round(np.log2(spread))))

    @property
    def n_inputs(self) -> int:
        return len(self.center)

    @property
    def n_terms(self) -> int:
        return count_terms(self.n_inputs, self.degree)

    def fill(self, X: Array, origin: Array, out: Array) -> None:
        """Write the terms of `X`, less `origin`, into `out`: one row per term."""
        if self.degree == 1:
            np.subtract(X.T, origin[:, None], out=out)
        elif self.degree > 1:
            inputs = np.subtract(X.T, self.center[:, None], out=out[: self.n_inputs])
            inputs *= 1 / self.scale[:, None]
            expand(out, self.n_inputs, self.degree)
            out -= origin[:, None]

    def features(self, X: Array, origin: Array) -> Array:
        """A row of ones above the terms."""
        out = np.empty((len(origin) + 1, len(X)))
        out[0] = 1.0
        self.fill(X, origin, out[1:])
        return out

    def terms(self, X: Array, origin: Array) -> Array:
        """The terms alone, in whichever memory order costs least."""
        return shifted(X, origin).T if self.degree == 1 else self.features(X, origin)[1:]

    def powers(self) -> Array:
        terms = monomials(self.n_inputs, self.degree)
        counts = [np.bincount(term, minlength=self.n_inputs) for term in terms]
        return np.array(counts, dtype=int).reshape(len(terms), self.n_inputs)

    def term_names(self, names: Sequence[str]) -> list[str]:
        terms = monomials(self.n_inputs, self.degree)
        return [monomial_name(names, Counter(term).items()) for term in terms]

    def amplification(self, input_spread: Array) -> Array:
        """How many times the inputs' relative rounding error each term carries."""
        ratio = np.abs(self.center / self.scale) / or_one(input_spread)
        return self.powers() @ (1 + ratio)

    def map_to(self, other: Basis) -> Matrix:
        """The triangular `M` with `[1, other's terms] = [1, these terms] @ M`."""
        size = self.n_terms + 1
        if self.degree <= 1:
            return square_matrix(size, np.ones(size), np.arange(size), np.arange(size))
        shift_and_stretch = np.array([self.center - other.center, self.scale])
        shift, stretch = (
            Basis.raw(self.n_inputs, self.degree)
            .features(shift_and_stretch / other.scale, np.zeros(size - 1))
            .T
        )
        term, kept, dropped, ways = _binomial_table(self.n_inputs, self.degree)
        return square_matrix(size, ways * stretch[kept] * shift[dropped], kept, term)


@lru_cache(maxsize=8)
def _binomial_table(n_inputs: int, degree: int) -> Array:
    """Each way to split a monomial in two: the three positions, and how many ways."""
    terms = [(), *monomials(n_inputs, degree)]
    position = {term: i for i, term in enumerate(terms)}
    table = []
    for term in terms:
        for kept, ways in _divisors(term):
            dropped = tuple((Counter(term) - Counter(kept)).elements())
            table.append((position[term], position[kept], position[dropped], ways))
    return np.array(table).T


def _divisors(term: tuple[int, ...]) -> list[tuple[tuple[int, ...], int]]:
    divisors: list[tuple[tuple[int, ...], int]] = [((), 1)]
    for column, power in Counter(term).items():
        divisors = [
            (kept + (column,) * k, ways * math.comb(power, k))
            for kept, ways in divisors
            for k in range(power + 1)
        ]
    return divisors

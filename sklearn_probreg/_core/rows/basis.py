"""Monomials of standardised inputs, and the triangular maps between such bases."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from ..common import Array, Matrix, or_one
from ..records import stored
from .blocks import shifted, square_matrix
from .moments import ColumnMoments

type Monomial = tuple[tuple[int, int], ...]  # Pairs of a column and its power.


def count_terms(n_inputs: int, degree: int) -> int:
    """Return the number of monomials, without the constant."""
    return math.comb(n_inputs + degree, degree) - 1


def monomials(max_powers: Sequence[int], degree: int) -> Iterator[list[Monomial]]:
    """Yield the monomials of each total degree from 0 up, in scikit-learn's order.

    `max_powers` holds the highest power of each column.
    """
    level: list[Monomial] = [()]
    yield level
    for _ in range(degree):
        level = [longer for term in level for longer in _one_degree_up(term, max_powers)]
        yield level


def _one_degree_up(term: Monomial, caps: Sequence[int]) -> list[Monomial]:
    """Multiply the monomial by its last column, and by each later one."""
    last, power = term[-1] if term else (-1, 0)
    raised = [(*term[:-1], (last, power + 1))] if term and power < caps[last] else []
    return raised + [(*term, (j, 1)) for j in range(last + 1, len(caps)) if caps[j]]


def monomial_name(names: Sequence[str], factors: Iterable[tuple[int, int]]) -> str:
    """Return a name such as `x0^2 x1`, from pairs of a column and its power."""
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
        """Return a row of ones above the terms."""
        out = np.empty((len(origin) + 1, len(X)))
        out[0] = 1.0
        self.fill(X, origin, out[1:])
        return out

    def terms(self, X: Array, origin: Array) -> Array:
        """Return the terms alone, in whichever memory order costs least."""
        return shifted(X, origin).T if self.degree == 1 else self.features(X, origin)[1:]

    def products(self, factors: Array) -> Array:
        """Return each term's value where the standardised inputs equal `factors`."""
        terms = np.empty((self.n_terms, 1))
        terms[: self.n_inputs, 0] = factors
        expand(terms, self.n_inputs, self.degree)
        return terms[:, 0]

    def monomials(self) -> list[Monomial]:
        levels = monomials([self.degree] * self.n_inputs, self.degree)
        return [term for level in levels for term in level if term]

    def powers(self) -> Array:
        """Return each input's power in each term, of shape (terms, inputs)."""
        powers = np.zeros((self.n_terms, self.n_inputs), dtype=int)
        for row, term in zip(powers, self.monomials()):
            for column, power in term:
                row[column] = power
        return powers

    def term_names(self, names: Sequence[str]) -> list[str]:
        return [monomial_name(names, term) for term in self.monomials()]

    def amplification(self, input_spread: Array) -> Array:
        """Return how many times the inputs' relative rounding error each term carries."""
        ratio = np.abs(self.center / self.scale) / or_one(input_spread)
        return self.powers() @ (1 + ratio)

    def map_to(self, other: Basis) -> Matrix:
        """Return the triangular `M` with `[1, other's terms] = [1, these terms] @ M`."""
        size = self.n_terms + 1
        if self.degree <= 1:
            return square_matrix(size, np.ones(size), np.arange(size), np.arange(size))
        shift_and_stretch = np.array([self.center - other.center, self.scale])
        raw = Basis.raw(self.n_inputs, self.degree)
        shift, stretch = raw.features(shift_and_stretch / other.scale, np.zeros(size - 1)).T
        term, kept, dropped, ways = _binomial_table(self.n_inputs, self.degree)
        return square_matrix(size, ways * stretch[kept] * shift[dropped], kept, term)


@lru_cache(maxsize=8)
def _binomial_table(n_inputs: int, degree: int) -> Array:
    """Tabulate each way to split a monomial into two factors, for the binomial theorem.

    The rows are the positions of the monomial and its two factors, and the multiplicity.
    """
    terms = [(), *Basis.raw(n_inputs, degree).monomials()]
    position, table = {term: i for i, term in enumerate(terms)}, []
    for term in terms:
        for split in product(*(range(power + 1) for _, power in term)):
            kept = tuple((j, k) for (j, _), k in zip(term, split) if k)
            dropped = tuple((j, power - k) for (j, power), k in zip(term, split) if k < power)
            ways = math.prod(math.comb(power, k) for (_, power), k in zip(term, split))
            table.append((position[term], position[kept], position[dropped], ways))
    return np.array(table).T

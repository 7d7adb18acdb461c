"""Polynomial features, in the monomial basis or an orthogonal one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config, preprocessing
from sklearn.utils import Tags

from .._core.common import Array, Table, or_one, read_only, require_finite, require_room
from .._core.numbers import UserData
from .._core.records import stored
from .._core.rows.basis import expand, monomial_name, monomials
from .._core.rows.blocks import block_rows, dense, reduce_blocks
from .._interface.lazy import reduce_lazily
from .._interface.parameters import check_count, check_flag, check_option
from .base import MAX_STEPS, Order, Transformer, require_steps

# Counting stops here, where even a sparse matrix has run out of indices.
COUNTLESS = 2**63


@stored("polynomial_terms")
@dataclass(frozen=True)
class Terms:
    """The products of total degree `lowest` to `highest`, in scikit-learn's order."""

    n_inputs: int
    lowest: int
    highest: int
    interaction_only: bool
    include_bias: bool
    max_powers: tuple[int, ...] | None = None  # The highest power of each column.

    @cached_property
    def count(self) -> int:
        """The number of terms.

        It is exact below `COUNTLESS`, if the degree is within its limit.
        """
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
        """Each term's columns and powers, padded with zeros: (2, terms, most factors)."""
        return _factor_table(self)


@stored("polynomial_map")
@dataclass(frozen=True)
class PolynomialMap:
    terms: Terms
    basis: str
    order: Order
    data_range: Array | None  # What an orthogonal basis maps to [-1, 1].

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
        """The inputs, one row per column, mapped to [-1, 1] if the basis is orthogonal."""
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
    """Compute the monomials with one multiplication each, from those of the degree below."""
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
    """Return the basis at `x`, with a new first axis for the degree."""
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
    bias, *levels = monomials(terms.highest_powers(), terms.highest)
    listed = bias if terms.include_bias else []
    listed += [term for level in levels[max(terms.lowest - 1, 0) :] for term in level]
    table = np.zeros((len(listed), max(1, *map(len, listed)), 2), dtype=int)
    for row, term in zip(table, listed):
        row[: len(term)] = term or 0
    return table.transpose(2, 0, 1)


class PolynomialFeatures(Transformer[PolynomialMap], preprocessing.PolynomialFeatures):
    """scikit-learn's ``PolynomialFeatures``, with orthogonal bases and dates.

    By default the output equals scikit-learn's. The Legendre and Chebyshev bases span
    the same polynomials, and stay well conditioned at high degree.

    Parameters
    ----------
    degree : int, pair of int or dict, default=2
        The highest total degree, or the lowest and the highest. A dict gives the
        highest power of each column, by name or position, and its largest value is
        the highest total degree. A column that it leaves out has at most power 1.
    interaction_only : bool, default=False
        Whether to keep only the products of different columns.
    include_bias : bool, default=True
        Whether the first feature is a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of a dense output.
    basis : {"monomial", "legendre", "chebyshev"}, default="monomial"
        The polynomials of each column. The last two first map its training range
        to [-1, 1], and always give a dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features, n_features)
        The degree of each column in each feature.
    data_range_ : ndarray of shape (2, n_features)
        Each column's training minimum and maximum, for an orthogonal basis.
    n_output_features_ : int
        The number of features.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn_probreg import PolynomialFeatures
    >>> PolynomialFeatures(2, basis="chebyshev").fit_transform([[2000], [2010], [2020]])
    array([[ 1., -1.,  1.],
           [ 1.,  0., -1.],
           [ 1.,  1.,  1.]])
    >>> PolynomialFeatures({0: 2, 1: 1}).fit([[2, 3]]).get_feature_names_out().tolist()
    ['1', 'x0', 'x1', 'x0^2', 'x0 x1']
    """

    def __init__(
        self,
        degree: int | tuple[int, int] | Mapping[str, int] | Mapping[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
        basis: str = "monomial",
    ) -> None:
        super().__init__(
            degree, interaction_only=interaction_only, include_bias=include_bias, order=order
        )
        self.basis = basis

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Record the columns and, for an orthogonal basis, their range.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        order = cast(Order, check_option(self.order, "order", ("C", "F")))
        basis = check_option(self.basis, "basis", RECURRENCES)
        with self._transaction(fresh=True):
            table = self._learn_columns(X)
            terms = self._check_terms()
            _check_size(terms, stays_sparse=sparse.issparse(table) and basis == "monomial")
            data_range = None
            if basis != "monomial":
                if table is None:
                    data_range = reduce_lazily(self._range_of_block, _widest, X)
                else:
                    data_range = _range(table)
                self.data_range_ = read_only(data_range)
            self._model = PolynomialMap(terms, basis, order, data_range)
            self.n_output_features_ = terms.count
        return self

    def _check_terms(self) -> Terms:
        n_inputs, degree = self.n_features_in_, self.degree
        interaction_only = check_flag(self.interaction_only, "interaction_only")
        include_bias = check_flag(self.include_bias, "include_bias")
        if isinstance(degree, Mapping):
            given = self._by_column(degree, "degree")
            powers = tuple(check_count(given.get(j, 1), "degree") for j in range(n_inputs))
            return Terms(n_inputs, 0, max(powers), interaction_only, include_bias, powers)
        given_ends = degree if np.iterable(degree) else (0, degree)
        ends = [check_count(end, "degree") for end in given_ends]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise ValueError(
                f"degree must be an integer, a rising pair or a dict, not {degree!r}."
            )
        return Terms(n_inputs, ends[0], ends[1], interaction_only, include_bias)

    def _range_of_block(self, block: object) -> Array:
        table = self._read(block)
        with self._explaining(table):
            return require_finite(_range(table))

    @property
    def powers_(self) -> Array:
        columns, powers = self._fitted.terms.factors
        out = np.zeros((len(columns), self.n_features_in_), dtype=int)
        np.add.at(out, (np.arange(len(out))[:, None], columns), powers)
        return out

    def transform(self, X: ArrayLike) -> UserData:
        """Compute the features.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        features : ndarray or sparse matrix of shape (n_samples, n_output_features)
            Sparse for the monomials of a sparse ``X``: a matrix or an array, as
            scikit-learn's ``sparse_interface`` setting says.
        """
        model = self._fitted
        if not (sparse.issparse(X) and model.basis == "monomial"):
            return self._transform(X, model.order, keep_float32=True)
        table = self._read(X)
        is_array = get_config()["sparse_interface"] == "sparray"
        container = sparse.csr_array if is_array else sparse.csr_matrix
        with self._explaining(table):
            features = container(self._sparse_monomials(table))
        return features.tocsc() if getattr(X, "format", None) == "csc" else features

    def _sparse_monomials(self, X: sparse.csr_array) -> sparse.csr_array:
        """Compute the monomials of `X`, which is in canonical CSR format."""
        terms = self._model.terms
        if terms.max_powers is not None:
            step = block_rows(terms.count + terms.n_inputs)
            blocks = (X[i : i + step] for i in range(0, X.shape[0], step))
            return sparse.vstack([type(X)(self._features_of(block)) for block in blocks], "csr")
        features = preprocessing.PolynomialFeatures(
            (terms.lowest, terms.highest),
            interaction_only=terms.interaction_only,
            include_bias=terms.include_bias,
        ).fit_transform(X)
        require_finite(features.data)
        return features


def _check_size(terms: Terms, stays_sparse: bool) -> None:
    if not terms.count:
        raise ValueError("This degree, with include_bias=False, leaves no feature.")
    if terms.count >= COUNTLESS or not stays_sparse:
        what = f"One row of {terms.count:,} features"
        if terms.count >= COUNTLESS or terms.highest > MAX_STEPS:  # The count stopped short.
            what = f"One row of degree {terms.highest:,}"
        require_room(terms.count, what, "Lower the degree.")
    require_steps(terms.highest, "degree")


def _range(table: Table) -> Array:
    def of_block(rows: slice) -> Array:
        block = np.ascontiguousarray(dense(table[rows]).T, dtype=np.float64)
        return np.array([block.min(axis=1), block.max(axis=1)])

    return reduce_blocks(of_block, _widest, table.shape[0], block_rows(table.shape[1]))


def _widest(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])

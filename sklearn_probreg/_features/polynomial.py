"""Polynomial features, in the monomial basis or an orthogonal one."""

import math
from collections import Counter
from functools import lru_cache
from itertools import combinations, combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils import Tags

from .._core.common import Array, or_one, require_room
from .._core.rows.basis import expand
from .._core.rows.blocks import block_rows, reduce_blocks
from .._core.rows.table import dense
from .._interface.inputs import as_table, explain_non_finite
from .._interface.lazy import is_lazy, reduce_lazily
from .._interface.parameters import check_count, check_flag, check_option
from .base import Transformer

_ORTHOGONAL: dict[str, Any] = {"legendre": ("P", legvander), "chebyshev": ("T", chebvander)}


class PolynomialFeatures(Transformer, preprocessing.PolynomialFeatures):
    """scikit-learn's ``PolynomialFeatures``, with orthogonal bases and dates.

    By default the output equals scikit-learn's. The Legendre and Chebyshev bases span
    the same polynomials, and stay well conditioned at high degree.

    Parameters
    ----------
    degree : int or pair of int, default=2
        The highest total degree, or the lowest and the highest.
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
    """

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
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
        layout = {
            "degree": _check_degree(self.degree),
            "interaction_only": check_flag(self.interaction_only, "interaction_only"),
            "include_bias": check_flag(self.include_bias, "include_bias"),
            "order": check_option(self.order, "order", ("C", "F")),
            "basis": check_option(self.basis, "basis", ["monomial", *_ORTHOGONAL]),
        }
        with self._transaction(fresh=True):
            table, self._layout = self._learn_columns(X), layout
            n_terms = self._count(self._degrees())
            self.n_output_features_ = n_terms + int(self.include_bias)
            if not self.n_output_features_:
                raise ValueError("This degree, with include_bias=False, leaves no feature.")
            if not sparse.issparse(table):
                require_room(n_terms, f"One row of {n_terms:,} features", "Lower the degree.")
            if self.basis != "monomial":
                self.data_range_ = (
                    reduce_lazily(_range, _widest, X) if is_lazy(X) else _range(X)
                )
        return self

    def _degrees(self) -> range:
        lowest, highest = self._layout["degree"]
        return range(max(lowest, 1), highest + 1)

    def _count(self, degrees: range) -> int:
        d, repeats = self.n_features_in_, not self._layout["interaction_only"]
        return sum(math.comb(d + (k - 1) * repeats, k) for k in degrees)

    def _factors(self) -> Array:
        self._require_fitted()
        distinct, bias = self._layout["interaction_only"], self._layout["include_bias"]
        return _factor_table(self.n_features_in_, self._degrees(), distinct, bias)

    @property
    def powers_(self) -> Array:
        columns, powers = self._factors()
        out = np.zeros((len(columns), self.n_features_in_), dtype=int)
        np.add.at(out, (np.arange(len(out))[:, None], columns), powers)
        return out

    def transform(self, X: ArrayLike) -> Any:
        """Compute the features.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        features : ndarray or sparse matrix of shape (n_samples, n_output_features)
            Sparse for the monomials of a sparse ``X``.
        """
        self._require_fitted()
        if not (sparse.issparse(X) and self._layout["basis"] == "monomial"):
            return self._transform(X, self._layout["order"], keep_float32=True)
        self._read(X)
        params = {k: v for k, v in self._layout.items() if k != "basis"}
        return preprocessing.PolynomialFeatures(**params).fit_transform(X)

    def _terms(self, X: Array) -> Array:
        if self._layout["basis"] != "monomial":
            return self._orthogonal_terms(X)
        d, degrees = self.n_features_in_, self._degrees()
        top = degrees.stop - 1
        terms = np.empty((1 + max(self._count(range(1, top + 1)), d), len(X)))
        terms[1 : d + 1] = X.T
        expand(terms[1:], d, top, self._layout["interaction_only"])
        first = self._count(range(1, degrees.start))
        terms[first] = 1.0
        return terms[first + (not self._layout["include_bias"]) :][: self.n_output_features_]

    def _orthogonal_terms(self, X: Array) -> Array:
        (low, high), (columns, powers) = self.data_range_, self._factors()
        unit = (X - (low + high) / 2) * (2 / or_one(high - low) * (high > low))
        table = _ORTHOGONAL[self._layout["basis"]][1](unit.T, powers.max()).transpose(2, 0, 1)
        terms = table[powers[:, 0], columns[:, 0]]
        for i in range(1, columns.shape[1]):
            terms *= table[powers[:, i], columns[:, i]]
        return terms

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the features, such as ``x0^2 x1`` or ``P2(x0) P1(x1)``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns. By default, those seen in ``fit``.

        Returns
        -------
        names : ndarray of str
            One a feature.
        """
        names, basis = self._names_in(input_features), self._layout["basis"]

        def factor(column: int, power: int) -> str:
            if basis == "monomial":
                return names[column] + f"^{power}" * int(power > 1)
            return f"{_ORTHOGONAL[basis][0]}{power}({names[column]})"

        terms = (zip(columns, powers) for columns, powers in zip(*self._factors()))
        return np.array(
            [" ".join(factor(c, p) for c, p in term if p) or "1" for term in terms],
            dtype=object,
        )


def _check_degree(degree: Any) -> tuple[int, int]:
    given = degree if np.iterable(degree) else (0, degree)
    ends = [check_count(end, "degree") for end in given]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"degree must be an integer or a rising pair, not {degree!r}.")
    return ends[0], ends[1]


@lru_cache(maxsize=4)
def _factor_table(n_inputs: int, degrees: range, distinct: bool, bias: bool) -> Array:
    """Each feature's columns, and their powers, padded with powers of 0."""
    choose = combinations if distinct else combinations_with_replacement
    terms = [()] * bool(bias) + [t for k in degrees for t in choose(range(n_inputs), k)]
    table = np.zeros((len(terms), max(min(n_inputs, degrees.stop - 1), 1), 2), dtype=int)
    for row, term in zip(table, terms):
        for cell, pair in zip(row, Counter(term).items()):
            cell[:] = pair
    return table.transpose(2, 0, 1)


def _range(X: Any) -> Array:
    table = as_table(X)

    def of_block(rows: slice) -> Array:
        block = np.ascontiguousarray(dense(table[rows]).T, dtype=np.float64)
        return np.array([block.min(axis=1), block.max(axis=1)])

    ends = reduce_blocks(of_block, _widest, table.shape[0], block_rows(table.shape[1]))
    if not np.isfinite(ends).all():
        raise explain_non_finite({"X": table}, None, allow_nan=False)
    return ends


def _widest(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])

"""Wide sparse data, whose rows are their own smallest statistic, and are kept sparse.

Centring would fill them in, so it is left as a product that is never multiplied out.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ..common import Array, Matrix, Table, require_finite, require_room
from ..linalg import column_norms
from ..records import stored
from ..tolerances import NEGLIGIBLE, ROUNDING
from .basis import Basis
from .blocks import dense
from .moments import Moments
from .sample import Sample
from .scan import is_thin, scan

# Narrower rows cost little when dense, and keep more digits that way.
_LEAST_WIDTH = 1000


def is_wide_and_sparse(X: Table) -> bool:
    return X.shape[1] >= max(_LEAST_WIDTH, 2 * X.shape[0]) and is_thin(X)


@stored("centred rows")
@dataclass(frozen=True)
class CentredRows:
    """The matrix `rows - outer(ones, offset)`, where `ones` holds the roots of the weights."""

    rows: sparse.csr_array
    ones: Array
    offset: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def __len__(self) -> int:
        return len(self.ones)

    def __matmul__(self, other: Matrix) -> Array:
        return dense(self.rows @ other) - np.multiply.outer(self.ones, self.offset @ other)

    def __mul__(self, scales: Array) -> CentredRows:
        """Multiply each column by its scale."""
        rows = self.rows @ sparse.diags_array(scales)
        return CentredRows(rows, self.ones, self.offset * scales)

    def column_norms(self) -> Array:
        squares = (self.rows**2).sum(axis=0) - (self.ones @ self.ones) * self.offset**2
        return np.sqrt(np.abs(squares))

    def suits_gram(self) -> bool:
        """Whether the rows' Gram matrix keeps seven digits of what a typical value adds."""
        squares = self.rows**2
        values = squares.data[squares.data > 0]
        largest = max(squares.sum(axis=0).max(), squares.sum(axis=1).max())
        return not len(values) or bool(largest * NEGLIGIBLE <= np.median(values))

    def toarray(self) -> Array:
        require_room(
            3 * math.prod(self.shape),  # The decomposition makes two copies.
            "This fit needs a dense copy of the sparse X, which",
            "Use Gaussian noise and a finite Gaussian prior other than 'ard', with no column "
            "or error bar whose size is far from the others'.",
        )
        return self.rows.toarray() - np.outer(self.ones, self.offset)

    def svd(self) -> tuple[Array, Array, RowCombinations]:
        """Return the SVD by way of the rows' Gram matrix, less any values at its rounding."""
        gram = dense(self.rows @ self.rows.T)
        shift = self.rows @ self.offset - self.ones * (self.offset @ self.offset / 2)
        gram -= np.outer(shift, self.ones)
        gram -= np.outer(self.ones, shift)
        squares, left = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
        (kept,) = np.nonzero(squares > ROUNDING * len(gram) ** 0.5 * squares[-1])
        left, values = left[:, kept[::-1]], np.sqrt(squares[kept[::-1]])
        return left, values, RowCombinations(self, left / values)


@stored("row combinations")
@dataclass(frozen=True)
class RowCombinations:
    """The matrix `rows.T @ mixing`, or its transpose."""

    rows: CentredRows
    mixing: Array
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        shape = self.rows.shape[1], self.mixing.shape[1]
        return shape[::-1] if self.transposed else shape

    @property
    def T(self) -> RowCombinations:
        return replace(self, transposed=not self.transposed)

    def __len__(self) -> int:
        return self.shape[0]

    def __matmul__(self, other: Matrix) -> Array:
        rows, ones, offset = self.rows.rows, self.rows.ones, self.rows.offset
        if self.transposed:
            shift = np.multiply.outer(ones @ self.mixing, offset @ other)
            return self.mixing.T @ (rows @ other) - shift
        mixed = self.mixing @ other
        return rows.T @ mixed - np.multiply.outer(offset, ones @ mixed)

    def under_level(self, level: Array, scales: Array) -> RowCombinations:
        """The block diagonal of `level`, which is one row, and this with its rows scaled."""
        scaled = self.rows * scales
        blocks = sparse.block_diag([sparse.eye_array(1), scaled.rows], format="csr")
        rows = CentredRows(blocks, np.append(0.0, scaled.ones), np.append(0.0, scaled.offset))
        return RowCombinations(rows, linalg.block_diag(level, self.mixing))


@stored("sparse moments")
@dataclass(frozen=True)
class SparseMoments:
    """Wide sparse rows, which stand in for the `Moments` of `[X | y]`."""

    X: sparse.csr_array
    y: Array
    precision: Array  # Each row's weight in the sums.

    @classmethod
    def of(cls, sample: Sample) -> SparseMoments:
        _require_gram_room(len(sample))
        part = sample.part()
        assert part.y is not None
        precision = part.total_precision()
        moments = cls(
            sparse.csr_array(part.X, dtype=np.float64, copy=True),
            part.y.astype(np.float64),
            np.ones(len(part)) if precision is None else precision.copy(),
        )
        with np.errstate(all="ignore"):
            require_finite(moments.squares)
        return moments

    @property
    def weight(self) -> float:
        return float(self.precision.sum())

    @cached_property
    def mean(self) -> Array:
        return np.append(self.precision @ self.X, self.precision @ self.y) / self.weight

    @property
    def origin(self) -> Array:
        return self.mean

    @property
    def offset(self) -> Array:
        return np.zeros_like(self.mean)

    @cached_property
    def squares(self) -> Array:
        return self.columns(self.X.shape[1], centred=True)[2] ** 2

    def columns(self, n_terms: int, centred: bool) -> tuple[CentredRows, Array, Array]:
        ones = np.sqrt(self.precision)
        mean = self.mean if centred else np.zeros_like(self.mean)
        # A mostly filled column may be far from zero: shift it now, to keep its digits.
        filled = self.precision @ (self.X != 0) > self.weight / 2
        shift = sparse.csr_array(np.where(filled, mean[:n_terms], 0.0)[None])
        shifted = self.X - sparse.csr_array(np.ones((len(ones), 1))) @ shift
        offset = self.precision @ shifted / self.weight if centred else np.zeros(n_terms)
        design = CentredRows(sparse.diags_array(ones) @ shifted, ones, offset)
        targets = self.y - mean[n_terms:]
        if centred:  # Centring twice removes the rounding of the mean.
            targets -= self.precision @ targets / self.weight
        targets *= ones[:, None]
        return design, targets, np.append(design.column_norms(), column_norms(targets))

    def scaled(self, factor: float) -> SparseMoments:
        return self if factor == 1 else replace(self, precision=self.precision * factor)

    def merge(self, other: SparseMoments) -> SparseMoments:
        _require_gram_room(len(self.y) + len(other.y))
        X, y = sparse.vstack([self.X, other.X], format="csr"), np.vstack([self.y, other.y])
        return SparseMoments(X, y, np.append(self.precision, other.precision))

    def to_dense(self) -> Moments:
        return scan(Sample(self.X, self.y, self.precision).subset(), Basis.raw(self.X.shape[1]))


def _require_gram_room(n_rows: int) -> None:
    remedy = "Use fewer rows, or compress the columns first, as TruncatedSVD does."
    require_room(n_rows**2, f"The Gram matrix of {n_rows:,} wide rows", remedy)

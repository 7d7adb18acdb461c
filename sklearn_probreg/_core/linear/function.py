"""A linear model's function at new rows, and its variance, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, Table, require_finite
from ..inference.belief import ParameterBelief, predictive_variances
from ..linalg import triangle
from ..norms import SquaredNorms
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dot, fill_blocks
from ..rows.table import dense, square_matrix
from ..threads import serial_blas


@dataclass(frozen=True)
class Features:
    """The working features of a row: a one, and then the basis's terms less `origin`.

    Coefficients of these are `working_coef`; those of the raw monomials are `coef`.
    """

    basis: Basis
    origin: Array
    is_offset: bool = False  # whether some term's mean dwarfs its spread, as a timestamp's does

    def __call__(self, X: Matrix) -> Array:
        """Of shape (1 + terms, rows)."""
        if not self.basis.degree:
            require_finite(dense(X))  # no term would reveal NaN
        return self.basis.features(dense(X), self.origin)

    def combine(self, working_coef: Array, X: Table) -> Array:
        """The function that each row of `working_coef` stands for, as a column."""
        out = np.empty((X.shape[0], len(working_coef)))
        step = block_rows(working_coef.shape[1])
        # Offset terms are centred first, or their products would cancel the intercept's digits.
        if self.basis.degree != 1 or (self.is_offset and not sparse.issparse(X)):
            fill_blocks(lambda rows: (working_coef @ self(X[rows])).T, out, step)
            return require_finite(out)
        slopes = working_coef[:, 1:].T
        intercepts = working_coef[:, 0] - self.origin @ slopes
        if isinstance(X, sparse.csr_array):
            return require_finite(X @ slopes + intercepts)
        fill_blocks(lambda rows: X[rows] @ slopes + intercepts, out, 4 * step)
        return require_finite(out)

    def mean_and_variance(
        self, beliefs: Sequence[ParameterBelief], X: Table
    ) -> tuple[Array, Array]:
        """Of the function under each belief, as a column."""
        working_coef = np.array([belief.mean for belief in beliefs])
        mean, variance = np.empty((2, X.shape[0], len(beliefs)))

        def of_block(rows: slice) -> Array:
            features = self(X[rows])
            mean[rows] = (working_coef @ features).T
            return predictive_variances(beliefs, features).T

        def of_block_by_triangle(rows: slice) -> Array:
            terms = self.basis.terms(dense(X[rows]), self.origin)
            mean[rows] = dot(working_coef[:, 1:], terms).T + working_coef[:, 0]
            return (norms(terms) + level_variance).T

        size = working_coef.shape[1]
        if len(beliefs) == 1 and len(mean) > 20 * size + 1000 and _splits(beliefs[0]):
            level_variance, norms = _triangular(beliefs[0].root)
            fill_blocks(of_block_by_triangle, variance, block_rows(size))
        else:
            fill_blocks(of_block, variance, block_rows(2 * size))
        return require_finite(mean), variance

    @cached_property
    def to_raw(self) -> Matrix:
        """The matrix that takes working coefficients to `[intercept, coef]`."""
        basis, size = self.basis, self.basis.n_terms + 1
        terms = np.arange(1, size)
        shift = square_matrix(size, self.origin, np.zeros(size - 1, dtype=int), terms)
        raw = basis if basis.degree <= 1 else Basis.raw(basis.n_inputs, basis.degree)
        return raw.map_to(basis) - shift

    def raw(self, working_coef: Array) -> Array:
        """Rows of working coefficients as rows of `[intercept, coef]`."""
        if self.basis.degree > 1:
            return (self.to_raw @ working_coef.T).T
        raw = working_coef.copy()
        raw[:, 0] -= working_coef[:, 1:] @ self.origin
        return raw


def _splits(belief: ParameterBelief) -> bool:
    """Whether the variance is the level's plus a quadratic form in the terms alone."""
    if belief.null_spaces or belief.is_infinite or len(belief.mean) == 1:
        return False
    return not (belief.directions[1:] @ belief.directions[0]).any()


def _triangular(root: Array) -> tuple[float, SquaredNorms]:
    """Those two parts. A triangular root saves a fifth or more of a long prediction."""
    upper = np.zeros((len(root) - 1,) * 2)
    # QR from the last term to the first leaves the zeros where they are skipped.
    with serial_blas():  # idle threads would spin through the loop that follows
        factor = triangle(root[:0:-1].T.copy())
    upper[: len(factor)] = factor
    return float(root[0] @ root[0]), SquaredNorms(upper.T[None, ::-1, ::-1].copy())

"""The matrix `[1 | terms | y]`, shifted and weighted, which never exists whole."""

from collections.abc import Callable
from operator import iadd
from threading import get_ident

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, Table
from .basis import Basis
from .blocks import block_rows, dot, reduce_blocks
from .sample import Sample
from .table import dense, shifted

_PILOT_ROWS = 256
_SPARSE_DENSITY = 0.05
_WORTH_THREADS = 10**7  # multiplications


class Design:
    """Blocks are transposed: they have one row per column."""

    def __init__(self, sample: Sample, basis: Basis) -> None:
        self.sample, self.basis = sample, basis
        self.n_rows, self.n_terms = len(sample), basis.n_terms
        self.width = self.n_terms + sample.n_targets
        self.step = block_rows(self.width + 1)
        self._buffers: dict[int, Array] = {}
        self.origin = np.zeros(self.width)
        self.origin = self._near_the_data()
        self.stays_sparse = basis.degree == 1 and is_thin(sample.X)
        if self.stays_sparse:
            self.origin[: self.n_terms] = 0.0

    def _near_the_data(self) -> Array:
        """The mean of a spread of rows, and a constant column's very value.

        Among few rows of equal weight, the first is near enough, and subtracts exactly.
        """
        sample = self.sample
        is_few = self.n_rows <= max(_PILOT_ROWS, self.width)
        if is_few and sample.weight is None and sample.sigma is None:
            return self._unweighted(sample.part(slice(1)))[1:, 0]
        pilot = sample.part(slice(0, None, -(-self.n_rows // _PILOT_ROWS)))
        values, weight = self._unweighted(pilot)[1:], pilot.total_precision()
        shares = np.ones(len(pilot)) if weight is None else weight
        shares = shares / shares.sum()
        gaps = values - values[:, :1]
        origin = values[:, 0] + gaps @ shares
        terms = slice(self.n_terms)
        if self.n_rows > self.step and (4 * origin**2 < values**2 @ shares)[terms].all():
            origin[terms] = 0.0  # they are about centred, so BLAS can read them in place
        return origin

    def _unweighted(self, part: Sample) -> Array:
        out = np.empty((self.width + 1, len(part)))
        split = self.n_terms
        out[0] = 1.0
        self.basis.fill(dense(part.X), self.origin[:split], out[1 : split + 1])
        if part.y is not None:
            np.subtract(part.y.T, self.origin[split:, None], out=out[split + 1 :])
        return out

    def block(self, rows: slice) -> Array:
        part = self.sample.part(rows)
        out, weight = self._unweighted(part), part.total_precision()
        if weight is not None:
            out *= np.sqrt(weight)
        return out

    def split_block(self, rows: slice) -> tuple[Matrix, Array]:
        """The terms, not transposed and perhaps sparse, and apart from them `[1 | y]`.

        Linear terms are then never copied from one memory order to the other.
        """
        if self.basis.degree != 1:
            block = self.block(rows)
            return block[1 : self.n_terms + 1].T, block[self.sides]
        part = self.sample.part(rows)
        sides, weight = np.empty((1 + part.n_targets, len(part))), part.total_precision()
        sides[0] = 1.0 if weight is None else np.sqrt(weight)
        if part.y is not None:
            np.subtract(part.y.T, self.origin[self.n_terms :, None], out=sides[1:])
        if self.stays_sparse:
            terms = sparse.csr_array(part.X, dtype=np.float64)
        else:
            terms = shifted(
                dense(part.X), self.origin[: self.n_terms], self._scratch(len(part))
            )
        if weight is not None:
            sides[1:] *= sides[0]
            terms = terms * sides[:1].T
        return terms, sides

    def _scratch(self, n_rows: int) -> Array:
        """Reused, as Dask's workers hand each freed array back to the system."""
        thread, size = get_ident(), n_rows * self.n_terms
        if thread not in self._buffers or len(self._buffers[thread]) < size:
            self._buffers[thread] = np.empty(size)
        return self._buffers[thread][:size]

    @property
    def sides(self) -> Array:
        return np.array([0, *range(self.n_terms + 1, self.width + 1)])

    def totals(self, products: Callable[[Matrix, Array], list[Array]]) -> list[Array]:
        """The sum of each of `products(terms, sides)` over the blocks."""
        return reduce_blocks(
            lambda rows: products(*self.split_block(rows)),
            lambda ours, theirs: list(map(iadd, ours, theirs)),
            self.n_rows,
            self.step * (32 if self.stays_sparse else 2),
            split=self.n_rows * self.width**2 > _WORTH_THREADS,
        )

    def gram(self) -> Array:
        def products(terms: Matrix, sides: Array) -> list[Array]:
            return [dense(dot(terms.T, terms)), dot(sides, terms), dot(sides, sides.T)]

        inner, sides = slice(1, self.n_terms + 1), self.sides
        gram = np.empty((self.width + 1, self.width + 1))
        gram[inner, inner], mixed, gram[sides[:, None], sides] = self.totals(products)
        gram[sides, inner], gram[inner, sides] = mixed, mixed.T
        return gram


def is_thin(X: Table) -> bool:
    return isinstance(X, sparse.csr_array) and X.nnz < _SPARSE_DENSITY * X.shape[0] * X.shape[1]

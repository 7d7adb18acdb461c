"""One pass over the rows that gives their `Moments`.

The scatter's factor is the Cholesky factor of the Gram matrix where that keeps ten digits,
and otherwise comes from blocked QR (Golub and Van Loan, *Matrix Computations*, section 5.3).
"""

import math
from collections.abc import Callable
from operator import iadd
from threading import get_ident

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from .. import linalg
from ..common import Array, Matrix, Table, or_one, require_finite
from ..threads import serial_blas
from ..tolerances import EPS
from .basis import Basis
from .blocks import block_rows, dense, dot, reduce_blocks, shifted
from .moments import ColumnMoments, Moments
from .sample import Sample

PILOT_ROWS = 256
_SPARSE_DENSITY = 0.05
_WORTH_THREADS = 10**7  # This counts multiplications.

# Below this many flops, QR costs less than checking that the Gram matrix is safe.
_SMALL_JOB = 500_000
_TINY_JOB = 10_000
# A column is nearly dependent if the others leave less than this of its squares.
_DEPENDENT = 1e-3


class Design:
    """The matrix `[1 | terms | y]`, shifted and weighted, which is made a block at a time.

    Blocks are transposed: they have one row per column.
    """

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
        """Return the mean of a spread of rows, and a constant column's very value.

        Among few rows of equal weight, the first is near enough, and subtracts exactly.
        """
        sample = self.sample
        is_few = self.n_rows <= max(PILOT_ROWS, self.width)
        if is_few and sample.weight is None and sample.sigma is None:
            return self._unweighted(sample.part(slice(1)))[1:, 0]
        pilot = sample.part(slice(0, None, -(-self.n_rows // PILOT_ROWS)))
        values, weight = self._unweighted(pilot)[1:], pilot.total_precision()
        shares = np.ones(len(pilot)) if weight is None else weight
        shares = shares / shares.sum()
        gaps = values - values[:, :1]
        origin = values[:, 0] + gaps @ shares
        terms = slice(self.n_terms)
        if self.n_rows > self.step and (4 * origin**2 < values**2 @ shares)[terms].all():
            origin[terms] = 0.0  # They are about centred, so BLAS can read them in place.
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
        """Return the terms, not transposed and perhaps sparse, and apart from them `[1 | y]`.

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
            origin = self.origin[: self.n_terms]
            terms = shifted(dense(part.X), origin, self._scratch(len(part)))
        if weight is not None:
            sides[1:] *= sides[0]
            terms = terms * sides[:1].T
        return terms, sides

    def _scratch(self, n_rows: int) -> Array:
        """Return this thread's buffer.

        It is reused, as Dask's workers release each freed array.
        """
        thread, size = get_ident(), n_rows * self.n_terms
        if thread not in self._buffers or len(self._buffers[thread]) < size:
            self._buffers[thread] = np.empty(size)
        return self._buffers[thread][:size]

    @property
    def sides(self) -> Array:
        return np.array([0, *range(self.n_terms + 1, self.width + 1)])

    def totals(self, products: Callable[[Matrix, Array], list[Array]]) -> list[Array]:
        """Return the sum of each of `products(terms, sides)` over the blocks."""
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


def scan(sample: Sample, basis: Basis) -> Moments:
    """Reduce the rows to their moments, in one pass.

    Parameters
    ----------
    sample : Sample
        `X` has shape (rows, inputs), and any `y` (rows, targets). No row has zero
        weight.
    basis : Basis
        It makes the terms from the inputs.

    Returns
    -------
    moments : Moments
        Of the columns `[terms | y]`. NaN or infinity raises `NonFiniteError`.
    """
    if not len(sample):
        return Moments.empty(basis.n_terms + sample.n_targets)
    with np.errstate(all="ignore"):
        design = Design(sample, basis)
        factor = _factorize(design)
        entries = factor.ravel("K")
        require_finite(entries.dot(entries) + design.origin.dot(design.origin))
    # With the ones first, the factor's first row is the mean and the rest is centred.
    root = float(factor[0, 0])
    return Moments(root**2, design.origin, factor[0, 1:] / root, factor[1:, 1:])


def _factorize(design: Design) -> Array:
    n_rows, width = design.n_rows, design.width
    if n_rows <= width:
        return _split_off_mean(design.block(slice(None)))
    if n_rows * width**2 < _SMALL_JOB and n_rows <= design.step:
        return _factor_at_once(design.block(slice(None)))
    gram = require_finite(design.gram())
    factor = linalg.safe_cholesky(gram)
    if factor is None:
        factor = _factor_by_residuals(design, gram)
    return _factor_by_qr(design) if factor is None else factor


def _split_off_mean(block: Array) -> Array:
    """Take the first step of QR alone. A few rows are their own best factor."""
    if block.shape[1] > 1:
        unit = block[0] / math.sqrt(block[0] @ block[0])
        with serial_blas():  # One of the two libraries' threads would spin through the solve.
            along = block @ unit
            shift = (along + block[:, 0]) / (1 + unit[0])
            block = blas.dger(-1.0, unit, shift, a=block.T, overwrite_a=True).T
        block[:, 0] = along
    return block.T


def _factor_at_once(block: Array) -> Array:
    """Factorise one block by QR, which squares the condition number where residuals are large.

    A tiny, ill-conditioned job can afford to win those digits back.
    """
    if block.size * len(block) > _TINY_JOB:
        return linalg.triangle(block.T)
    factor = linalg.triangle(block.copy().T)
    unit = factor / or_one(linalg.column_norms(factor))
    return factor if linalg.is_safe(unit, margin=100) else linalg.long_triangle(block.T)


def _factor_by_qr(design: Design) -> Array:
    def factor(rows: slice) -> Array:
        return linalg.triangle(design.block(rows).T)

    step = max(design.step, design.width + 1)
    return reduce_blocks(factor, linalg.stack_factors, design.n_rows, step)


def _factor_by_residuals(design: Design, gram: Array) -> Array | None:
    """Mend a Gram matrix that a few nearly dependent columns make unsafe.

    One-hot columns and close fits are like this. A thin second pass swaps each such
    column for its residual on the rest, which is computed from the rows and so keeps
    its digits. None means that this was not enough.
    """
    size = len(gram)
    upper, order, rank, sizes = _pivoted_cholesky(gram)
    if size - rank > max(size // 4, 2):
        return None
    independent, dependent = order[:rank], order[rank:]
    slopes = linalg.solve_triangle(upper[:, :rank], upper[:, rank:])
    slopes *= sizes[dependent] / or_one(sizes[independent, None])
    mixing = np.zeros((size, size - rank))
    mixing[independent], mixing[dependent] = -slopes, np.eye(size - rank)

    products = _residual_products(design, mixing)
    products[dependent] = products[size:]
    swapped = gram.copy()
    swapped[:, dependent], swapped[dependent] = products[:size], products[:size].T
    upper, order, rank, new_sizes = _pivoted_cholesky(swapped)
    dropped = order[rank:]
    negligible = math.sqrt(_DEPENDENT) * new_sizes[dropped] <= 4 * EPS * sizes[dropped]
    if not (negligible.all() and linalg.is_safe(upper[:, :rank])):
        return None
    factor = np.zeros((size, size))
    factor[:rank, order] = upper * new_sizes[order]
    factor[:, dependent] += factor[:, independent] @ slopes
    return linalg.triangle(factor)


def _residual_products(design: Design, mixing: Array) -> Array:
    """Multiply the residuals, `design @ mixing`, by the design and then by themselves."""
    inner = slice(1, design.n_terms + 1)
    of_terms, of_sides = mixing[inner].T.copy(), mixing[design.sides].T.copy()

    def products(terms: Matrix, sides: Array) -> list[Array]:
        residuals = dot(of_terms, terms.T) + dot(of_sides, sides)
        return [dot(residuals, other).T for other in (terms, sides.T, residuals.T)]

    out = np.empty((sum(mixing.shape), mixing.shape[1]))
    out[inner], out[design.sides], out[len(mixing) :] = design.totals(products)
    return out


def _pivoted_cholesky(gram: Array) -> tuple[Array, Array, int, Array]:
    unit, sizes = linalg.equilibrate(gram)
    upper, pivots, rank, _ = lapack.dpstrf(unit, tol=_DEPENDENT)
    return np.triu(upper[:rank]), pivots - 1, rank, sizes


def scan_columns(sample: Sample, skip_nan: bool = False) -> ColumnMoments:
    width = sample.X.shape[1]
    if not len(sample):
        return ColumnMoments.empty(width)

    def of_block(rows: slice) -> ColumnMoments:
        part = sample.part(rows)
        X, weight = dense(part.X), part.total_precision()
        weight = np.ones(len(X)) if weight is None else weight
        total = np.full(width, weight.sum())
        origin = np.dot(weight, X) / total
        if skip_nan and np.isnan(origin).any():
            return _with_missing(X, weight)
        return _about(origin, shifted(X, origin), weight, total)

    moments = reduce_blocks(of_block, ColumnMoments.merge, len(sample), block_rows(width))
    require_finite(moments.squares)
    return moments


def _with_missing(X: Array, weight: Array) -> ColumnMoments:
    seen = ~np.isnan(X)
    total, filled = np.dot(weight, seen), np.where(seen, X, np.float64(0))
    origin = np.dot(weight, filled) / or_one(total)
    return _about(origin, shifted(filled, origin) * seen, weight, total)


def _about(origin: Array, centred: Array, weight: Array, total: Array) -> ColumnMoments:
    offset = np.dot(weight, centred) / or_one(total)
    squares = np.dot(weight, np.square(centred)) - total * offset**2
    return ColumnMoments(total, origin, offset, np.abs(squares))

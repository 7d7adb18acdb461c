"""One pass over the rows into `Moments`: fast when safe, exact always."""

import math
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..common import EPS, Array, or_one, require_finite
from ..linalg import (
    column_norms,
    equilibrate,
    is_safe,
    long_triangle,
    safe_cholesky,
    solve_triangle,
    stack_factors,
    triangle,
)
from .basis import Basis
from .blocks import block_rows, reduce_blocks
from .moments import ColumnMoments, Moments
from .table import Sample, dense

_PILOT_ROWS = 256
# Below this many flops, QR costs less than checking that the Gram matrix is safe.
_SMALL_JOB = 500_000
_TINY_JOB = 10_000
# A column is nearly dependent if the others leave less than this of its squares.
_DEPENDENT = 1e-3
_SPARSE_DENSITY = 0.05


class _Design:
    """The matrix `[1 | terms | y]`, shifted and weighted, a transposed block at a time."""

    def __init__(self, sample: Sample, basis: Basis, width: int) -> None:
        self.sample, self.basis, self.width = sample, basis, width
        self.n_rows, self.n_terms = len(sample), basis.n_terms
        self.step = block_rows(width + 1)
        self.origin = np.zeros(width)
        self._aim_origin()
        self.stays_sparse = basis.degree == 1 and _is_thin(sample.X)
        if self.stays_sparse:
            self.origin[: self.n_terms] = 0.0

    def _aim_origin(self) -> None:
        """Take the mean of a spread of rows, and a constant column's very value.

        Among few rows of equal weight, the first is near enough, and subtracts exactly.
        """
        stride = -(-self.n_rows // _PILOT_ROWS)
        if self.n_rows <= _PILOT_ROWS and self.sample.weight is self.sample.sigma is None:
            stride = self.n_rows
        pilot = self.sample.part(slice(0, None, stride))
        values = self._unweighted(pilot)[1:]
        first = values[:, 0].copy()
        if len(pilot) > 1:
            weight = pilot.precision()
            weight = np.ones(len(pilot)) if weight is None else weight
            values -= first[:, None]
            first += values @ weight / weight.sum()
        self.origin = first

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
        out, weight = self._unweighted(part), part.precision()
        if weight is not None:
            out *= np.sqrt(weight)
        return out

    def sparse_block(self, rows: slice) -> Any:
        part = self.sample.part(rows)
        pieces = [sparse.csr_array(np.ones((len(part), 1))), part.X]
        if part.y is not None:
            pieces.append(sparse.csr_array(part.y - self.origin[self.n_terms :]))
        out, weight = sparse.hstack(pieces, format="csr"), part.precision()
        if weight is not None:
            out.data *= np.repeat(np.sqrt(weight), np.diff(out.indptr))
        return out.T

    def total(self, product: Any) -> Array:
        """The sum of `product(block)`."""
        block, step = self.block, self.step
        if self.stays_sparse:
            block, step = self.sparse_block, 32 * self.step
        return reduce_blocks(lambda rows: product(block(rows)), iadd, self.n_rows, step)


def _is_thin(X: Any) -> bool:
    return sparse.issparse(X) and X.nnz < _SPARSE_DENSITY * X.shape[0] * X.shape[1]


def scan(sample: Sample, basis: Basis) -> Moments:
    """The moments of `[terms | y]`. The sample has no row of zero weight."""
    n_rows = len(sample)
    width = basis.n_terms + sample.n_targets
    if not n_rows:
        return Moments.empty(width)
    with np.errstate(all="ignore"):
        design = _Design(sample, basis, width)
        factor = _factorize(design)
        require_finite(np.vdot(factor, factor) + design.origin @ design.origin)
    # With the ones first, the factor's first row is the mean and the rest is centred.
    root = float(factor[0, 0])
    return Moments(root**2, design.origin, factor[0, 1:] / root, factor[1:, 1:])


def _factorize(design: _Design) -> Array:
    n_rows, width = design.n_rows, design.width
    if n_rows <= width:
        return _split_off_mean(design.block(slice(None)))
    if n_rows * width**2 < _SMALL_JOB and n_rows <= design.step:
        return _factor_at_once(design.block(slice(None)))
    gram = require_finite(design.total(lambda block: dense(block @ block.T)))
    factor = safe_cholesky(gram)
    if factor is None:
        factor = _factor_by_residuals(design, gram)
    return _factor_by_qr(design) if factor is None else factor


def _split_off_mean(block: Array) -> Array:
    """The first step of QR alone: for few rows, they are their own best factor."""
    if block.shape[1] > 1:
        unit = block[0] / math.sqrt(block[0] @ block[0])
        along = block @ unit
        block -= np.outer((along + block[:, 0]) / (1 + unit[0]), unit)
        block[:, 0] = along
    return block.T


def _factor_at_once(block: Array) -> Array:
    """Even QR squares the condition number where residuals are large.

    A tiny, ill-conditioned job can afford to win those digits back.
    """
    if block.size * len(block) > _TINY_JOB:
        return triangle(block.T)
    factor = triangle(block.copy().T)
    unit = factor / or_one(column_norms(factor))
    return factor if is_safe(unit, margin=100) else long_triangle(block.T)


def _factor_by_qr(design: _Design) -> Array:
    def factor(rows: slice) -> Array:
        return triangle(design.block(rows).T)

    step = max(design.step, design.width + 1)
    return reduce_blocks(factor, stack_factors, design.n_rows, step)


def _factor_by_residuals(design: _Design, gram: Array) -> Array | None:
    """Mend a Gram matrix that a few nearly dependent columns make unsafe.

    One-hot columns and close fits are like this. A thin second pass swaps each such
    column for its residual on the rest, which is computed from the rows and so keeps
    its digits. None means that this was not enough.
    """
    size = len(gram)
    upper, order, rank, sizes = _pivoted_cholesky(gram)
    if size - rank > max(size // 4, 2):
        return None
    good, bad = order[:rank], order[rank:]
    slopes = solve_triangle(upper[:, :rank], upper[:, rank:])
    slopes *= sizes[bad] / or_one(sizes[good, None])
    recipe = np.zeros((size, size - rank))
    recipe[good], recipe[bad] = -slopes, np.eye(size - rank)

    def with_residuals(block: Any) -> Array:
        residuals = block.T @ recipe
        return np.concatenate([block @ residuals, residuals.T @ residuals])

    products = design.total(with_residuals)
    products[bad] = products[size:]
    swapped = gram.copy()
    swapped[:, bad], swapped[bad] = products[:size], products[:size].T
    upper, order, rank, new_sizes = _pivoted_cholesky(swapped)
    dropped = order[rank:]
    negligible = math.sqrt(_DEPENDENT) * new_sizes[dropped] <= 4 * EPS * sizes[dropped]
    if not (negligible.all() and is_safe(upper[:, :rank])):
        return None
    factor = np.zeros((size, size))
    factor[:rank, order] = upper * new_sizes[order]
    factor[:, bad] += factor[:, good] @ slopes
    return triangle(factor)


def _pivoted_cholesky(gram: Array) -> tuple[Array, Array, int, Array]:
    unit, sizes = equilibrate(gram)
    upper, pivots, rank, _ = lapack.dpstrf(unit, tol=_DEPENDENT)
    return np.triu(upper[:rank]), pivots - 1, rank, sizes


def scan_columns(sample: Sample, skip_nan: bool = False) -> ColumnMoments:
    """The moments of each column of `X` alone."""
    width = sample.X.shape[1]
    if not len(sample):
        return ColumnMoments.empty(width)

    def of_block(rows: slice) -> ColumnMoments:
        part = sample.part(rows)
        X, weight = dense(part.X), part.precision()
        moments = _complete_columns(X, weight)
        if skip_nan and np.isnan(moments.origin).any():
            return _incomplete_columns(X, weight)
        return moments

    moments = reduce_blocks(of_block, ColumnMoments.merge, len(sample), block_rows(width))
    require_finite(moments.squares)
    return moments


def _complete_columns(X: Array, weight: Array | None) -> ColumnMoments:
    each = np.ones(len(X)) if weight is None else weight
    total = each.sum()
    origin = each @ X / total
    centred = X - origin
    offset = each @ centred / total
    squares = each @ np.square(centred, out=centred) - total * offset**2
    return ColumnMoments(np.full(len(origin), total), origin, offset, np.abs(squares))


def _incomplete_columns(X: Array, weight: Array | None) -> ColumnMoments:
    each = np.ones(len(X)) if weight is None else weight
    seen = ~np.isnan(X)
    total = each @ seen
    centred = np.where(seen, X, np.float64(0))
    origin = each @ centred / or_one(total)
    centred -= origin
    centred *= seen
    offset = each @ centred / or_one(total)
    squares = each @ np.square(centred, out=centred) - total * offset**2
    return ColumnMoments(total, origin, offset, np.abs(squares))

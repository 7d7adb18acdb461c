"""From labelled rows to the `ClassStatistic`."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy import sparse

from ..common import Array, or_one, require_finite, require_room
from ..linalg import gram_of, safe_cholesky, triangle
from ..rows.basis import Basis
from ..rows.blocks import block_rows, reduce_blocks
from ..rows.columns import scan_columns
from ..rows.moments import ColumnMoments
from ..rows.sample import Sample, Tally
from ..rows.scan import scan
from .flags import find_binary, find_complements
from .statistic import ClassStatistic, diagonal_of, require_covariance_room, stack_classes

# Rows sorted by class at a time: this bounds the memory that their index takes.
_CHUNK_ROWS = 2**19
# A tied model pools its classes' factors whenever they reach this many cells.
_UNPOOLED_CELLS = 2**23


def scan_classes(
    sample: Sample, codes: Array, n_classes: int, covariance: str
) -> ClassStatistic:
    """NaN is skipped under "diag". Otherwise it raises `NonFiniteError`, as infinity does."""
    n_rows, width = sample.X.shape
    if covariance != "diag":
        require_covariance_room(n_classes if covariance == "full" else 1, width)
    require_room(
        4 * n_classes * width,
        f"The moments of {n_classes:,} classes in {width:,} columns",
        "Select or compress the columns first.",
    )

    def of_chunk(rows: slice) -> ClassStatistic:
        if covariance == "diag" and sparse.issparse(sample.X):
            chunk = sample.part(rows)
            totals = np.bincount(codes[rows], chunk.weights(), n_classes)
            diagonal, tally = _scan_sparse(chunk, codes[rows], totals), chunk.subset().tally()
            factors: list[Array] = []
        else:
            parts = [sample.subset(index) for index in rows_by_class(codes, n_classes, rows)]
            diagonal, factors = _scan_parts(parts, covariance)
            tallies = [part.tally() for part in parts]
            totals, tally = np.array([t.total for t in tallies]), reduce(Tally.merge, tallies)
        binary = find_binary(diagonal)
        complements = find_complements(diagonal, binary, sample, rows)
        return ClassStatistic(
            covariance, diagonal, tuple(factors), totals, tally, binary, complements
        )

    # Splitting repeats each class's fixed cost, so it needs large classes to pay.
    split = n_rows > block_rows(width) * max(4, n_classes / 4)
    return reduce_blocks(of_chunk, ClassStatistic.merge, n_rows, _CHUNK_ROWS, split)


def rows_by_class(codes: Array, n_classes: int, rows: slice = slice(0, None)) -> list[Array]:
    """The indices of each class's rows, in order."""
    order = np.argsort(codes[rows], kind="stable")
    order += rows.start
    ends = np.bincount(codes[rows], minlength=n_classes).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends)]


def _scan_parts(parts: list[Sample], covariance: str) -> tuple[ColumnMoments, list[Array]]:
    if covariance == "diag":
        return stack_classes([scan_columns(part, skip_nan=True) for part in parts]), []
    basis, diagonals = Basis.raw(parts[0].X.shape[1]), []

    def factor_of(part: Sample) -> Array:
        moments = scan(part, basis)
        diagonals.append(diagonal_of(moments))
        return moments.factor

    each = map(factor_of, parts)
    factors = [pool_factors(each)] if covariance == "tied" else list(each)
    return stack_classes(diagonals), factors


def pool_factors(factors: Iterable[Array]) -> Array:
    """One factor of the summed scatters, holding only a few of the factors at a time."""
    waiting, n_cells = [], 0
    for factor in factors:
        waiting.append(factor)
        n_cells += factor.size
        if n_cells > _UNPOOLED_CELLS:
            waiting, n_cells = [_factor_of(np.concatenate(waiting))], 0
    return _factor_of(np.concatenate(waiting))


def _factor_of(rows: Array) -> Array:
    if len(rows) < rows.shape[1]:
        return rows
    # Only past one block does the Gram matrix save more than its check costs.
    factor = safe_cholesky(gram_of(rows)) if len(rows) > block_rows(rows.shape[1]) else None
    return triangle(rows) if factor is None else factor


def _scan_sparse(part: Sample, codes: Array, totals: Array) -> ColumnMoments:
    """The two-pass formulas on the stored values, with all of a column's zeros as one term."""
    X = sparse.csr_array(part.X)
    shape, lengths, row_weights = (len(totals), X.shape[1]), np.diff(X.indptr), part.weights()
    cells = (codes.astype(np.intp) * shape[1]).repeat(lengths) + X.indices
    values, weights = X.data.astype(np.float64), row_weights.repeat(lengths)

    def sums(terms: Array) -> Array:
        return np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)

    # Both sums add the same weights in the same order, so a full column has no zeros left.
    total = totals[:, None]
    zeros = np.maximum(total - sums(weights), 0)
    if not (seen := ~np.isnan(values) & (weights > 0)).all():
        cells, values, weights = cells[seen], values[seen], weights[seen]
        total = zeros + sums(weights)
    origin = sums(weights * values) / or_one(total)
    values -= origin.take(cells)
    weights *= values
    offset = (sums(weights) - zeros * origin) / or_one(total)
    squares = sums(weights * values) + zeros * origin**2 - total * offset**2
    return ColumnMoments(total, origin, offset, require_finite(np.abs(squares)))

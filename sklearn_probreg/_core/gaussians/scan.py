"""From labelled rows to the `ClassStatistic`."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..common import Array, or_one, require_finite, require_room
from ..linalg import compact
from ..rows.basis import Basis
from ..rows.blocks import block_rows, keep_freed_blocks, reduce_blocks
from ..rows.columns import scan_columns
from ..rows.moments import ColumnMoments
from ..rows.sample import Sample, Tally
from ..rows.scan import scan
from ..rows.table import dense, load
from .factors import pool_factors, scan_beside_flags
from .flags import find_binary, find_complements
from .statistic import ClassStatistic, diagonal_of, require_covariance_room, stack_classes

# Rows sorted by class at a time: this bounds the memory that their index takes.
_CHUNK_ROWS = 2**19
# Up to this many cells of X and of the class indicators, one call serves all the classes.
_SMALL_CELLS = 2**14
_PILOT_ROWS = 256


def scan_classes(
    sample: Sample, codes: Array, n_classes: int, covariance: str, shrunk: bool = False
) -> ClassStatistic:
    """NaN is skipped under "diag". Otherwise it raises `NonFiniteError`, as infinity does.

    If the covariances are to be `shrunk`, dependent flags cost no second pass.
    """
    n_rows, width = sample.X.shape
    if covariance != "diag":
        require_covariance_room(n_classes if covariance == "full" else 1, width)
    require_room(
        4 * n_classes * width,
        f"The moments of {n_classes:,} classes in {width:,} columns",
        "Select or compress the columns first.",
    )

    def of_chunk(rows: slice) -> ClassStatistic:
        totals, tally, diagonal, factors = _scan_chunk(
            sample, codes, n_classes, rows, covariance, shrunk
        )
        binary = find_binary(diagonal)
        complements = find_complements(diagonal, binary, sample, rows)
        return ClassStatistic(covariance, diagonal, factors, totals, tally, binary, complements)

    # Splitting repeats each class's fixed cost, so it needs large classes to pay.
    split = n_rows > block_rows(width) * max(4, n_classes / 4)
    if split:  # each class may be too short a loop to ask for itself
        keep_freed_blocks(block_rows(width))
    return reduce_blocks(of_chunk, ClassStatistic.merge, n_rows, _CHUNK_ROWS, split)


def rows_by_class(codes: Array, n_classes: int, rows: slice = slice(0, None)) -> list[Array]:
    """The indices of each class's rows, in order."""
    order = np.argsort(codes[rows], kind="stable")
    order += rows.start
    ends = np.bincount(codes[rows], minlength=n_classes).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends)]


class _Sums(NamedTuple):
    """As in `ClassStatistic`."""

    totals: Array
    tally: Tally
    diagonal: ColumnMoments
    factors: tuple[Array, ...] = ()


def _scan_chunk(
    sample: Sample, codes: Array, n_classes: int, rows: slice, covariance: str, shrunk: bool
) -> _Sums:
    if covariance == "diag" and sparse.issparse(sample.X):
        return _scan_sparse(sample.part(rows), codes[rows], n_classes)
    if (rows.stop - rows.start) * (sample.X.shape[1] + n_classes) <= _SMALL_CELLS:
        sums = _scan_small(sample.part(rows), codes[rows], n_classes, covariance)
        if np.isfinite(sums.diagonal.squares.sum()):
            return sums
    parts = [sample.subset(index) for index in rows_by_class(codes, n_classes, rows)]
    tallies = [part.tally() for part in parts]
    totals = np.array([tally.total for tally in tallies])
    return _Sums(totals, reduce(Tally.merge, tallies), *_scan_parts(parts, covariance, shrunk))


def _scan_small(part: Sample, codes: Array, n_classes: int, covariance: str) -> _Sums:
    """All the classes at once, where calls cost more than arithmetic. NaN spoils the result."""
    X, weights = load(part.X), np.zeros((n_classes, len(codes)))
    weights[codes, np.arange(len(codes))] = 1.0 if part.weight is None else part.weight
    totals = weights.sum(axis=1)
    shares = weights / or_one(totals)[:, None]
    origin = shares @ X
    centred = X - origin.take(codes, axis=0)
    offset = shares @ centred
    centred -= offset.take(codes, axis=0)
    diagonal = ColumnMoments(totals[:, None], origin, offset, weights @ np.square(centred))
    if part.weight is not None:
        centred *= np.sqrt(part.weight)[:, None]
    groups = weights.sum(axis=0, keepdims=True) if covariance == "tied" else weights
    factors = (compact(centred.compress(group, axis=0)) for group in groups > 0)
    tally = part.subset().tally()
    return _Sums(totals, tally, diagonal, () if covariance == "diag" else tuple(factors))


def _scan_parts(
    parts: list[Sample], covariance: str, shrunk: bool
) -> tuple[ColumnMoments, tuple[Array, ...]]:
    if covariance == "diag":
        return stack_classes([scan_columns(part, skip_nan=True) for part in parts]), ()
    pilot, diagonals = dense(parts[0].X[:_PILOT_ROWS]), []
    flags, basis = ((pilot == 0) | (pilot == 1)).all(axis=0), Basis.raw(pilot.shape[1])
    scan_one = partial(scan_beside_flags, flags=flags) if shrunk and flags.any() else scan

    def factor_of(part: Sample) -> Array:
        moments = scan_one(part, basis)
        diagonals.append(diagonal_of(moments))
        return moments.factor

    each = map(factor_of, parts)
    factors = (pool_factors(each),) if covariance == "tied" else tuple(each)
    return stack_classes(diagonals), factors


def _scan_sparse(part: Sample, codes: Array, n_classes: int) -> _Sums:
    """The two-pass formulas on the stored values, with all of a column's zeros as one term."""
    X = sparse.csr_array(part.X)
    shape, lengths, row_weights = (n_classes, X.shape[1]), np.diff(X.indptr), part.weights()
    cells = (codes.astype(np.intp) * shape[1]).repeat(lengths) + X.indices
    totals, tally = np.bincount(codes, row_weights, n_classes), part.subset().tally()
    total = totals[:, None]

    def sums(terms: Array | None) -> Array:
        return np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)

    # Both sums add the same weights in the same order, so a full column has no zeros left.
    stored = sums(None if part.weight is None else row_weights.repeat(lengths))
    zeros = np.maximum(total - stored, 0)
    if (X.data == 1).all():  # flags alone, whose counts say everything
        rates = stored / or_one(total)
        return _Sums(totals, tally, ColumnMoments(total, rates, np.zeros(shape), rates * zeros))
    values, weights = X.data.astype(np.float64), row_weights.repeat(lengths)
    if not (seen := ~np.isnan(values) & (weights > 0)).all():
        cells, values, weights = cells[seen], values[seen], weights[seen]
        total = zeros + sums(weights)
    origin = sums(weights * values) / or_one(total)
    values -= origin.take(cells)
    weights *= values
    offset = (sums(weights) - zeros * origin) / or_one(total)
    squares = sums(weights * values) + zeros * origin**2 - total * offset**2
    diagonal = ColumnMoments(total, origin, offset, require_finite(np.abs(squares)))
    return _Sums(totals, tally, diagonal)

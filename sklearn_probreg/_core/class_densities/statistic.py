"""The moments of each class, which are all that a Gaussian model keeps of its data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..common import Array, or_one, require_finite, require_room
from ..linalg import compact, equilibrate, gram_of, safe_cholesky, stack_factors, triangle
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dense, keep_freed_blocks, load, reduce_blocks
from ..rows.moments import ColumnMoments, Moments
from ..rows.ranges import find_ranges, has_two_values, merge_ranges
from ..rows.sample import Sample, WeightSummary, rows_by_class
from ..rows.scan import PILOT_ROWS, Design, scan, scan_columns

# Rows are sorted by class this many at a time, which bounds the memory of their index.
_CHUNK_ROWS = 2**19
# Up to this many cells of X and of the class indicators, one call serves all the classes.
_SMALL_CELLS = 2**14

# A tied model pools its classes' factors whenever they reach this many cells.
_UNPOOLED_CELLS = 2**23


@stored("class statistic")
@dataclass(frozen=True)
class ClassStatistic:
    """Each class's moments. A scatter matrix is `factor.T @ factor`, triangular if square.

    `diagonal` has one row per class. Its weights have one column if no value is missing.
    """

    covariance: str  # It is "full", "tied" or "diag".
    diagonal: ColumnMoments
    factors: tuple[Array, ...]  # One per class, one for all, or none.
    totals: Array  # Each class's total `sample_weight`.
    tally: WeightSummary
    ranges: Array  # The columns' least and greatest values, as `find_ranges` gives them.
    # Only stored formats 1 and 2 have this: the flags that were 1 less the column before.
    complements: Array | None = None

    @property
    def n_columns(self) -> int:
        return self.ranges.shape[1]

    @cached_property
    def binary(self) -> Array:
        """The flags: columns of two values, and those that were always 0 or always 1.

        Any column of two rows has two values, so there they must be 0 and 1.
        """
        is_boolean = ((self.ranges == 0) | (self.ranges == 1)).all(axis=0)
        has_rows = max(self.tally.count, self.tally.total) > 2
        is_other = (self.ranges[0] < self.ranges[1]) & has_rows
        return self.two_valued & (is_boolean | is_other)

    @cached_property
    def two_valued(self) -> Array:
        """The columns of two values or fewer."""
        return has_two_values(self.ranges, self.diagonal)

    @property
    def levels(self) -> Array:
        """Each column's two values as a flag, which are 0 and 1 if it does not have two."""
        return np.where(
            self.two_valued & (self.ranges[0] < self.ranges[1]), self.ranges, [[0.0], [1.0]]
        )

    def merge(self, other: ClassStatistic) -> ClassStatistic:
        one_class = len(self.totals) == len(self.factors) == len(other.factors) == 1
        # With one class, tied is full.
        if self.covariance != other.covariance and not one_class:
            raise ValueError(
                f"Cannot combine data whose covariance is {self.covariance!r} with data whose "
                f"covariance is {other.covariance!r}. Make them agree, or start again with fit."
            )
        return ClassStatistic(
            other.covariance,
            self.diagonal.merge(other.diagonal),
            self._merge_factors(other) if self.factors else (),
            self.totals + other.totals,
            self.tally.merge(other.tally),
            merge_ranges(self.ranges, other.ranges),
            other.complements if self.complements is None else self.complements,
        )

    def _merge_factors(self, other: ClassStatistic) -> tuple[Array, ...]:
        """Merge the factors.

        A union's scatter is the parts' own, plus that between their means.
        """
        ours, theirs = self.diagonal, other.diagonal
        gaps = (theirs.origin - ours.origin) + (theirs.offset - ours.offset)
        weights = ours.weight * (theirs.weight / or_one(ours.weight + theirs.weight))
        between, in_both = np.sqrt(weights) * gaps, weights[:, 0] > 0
        if self.covariance == "tied":
            return (_stack(self.factors[0], other.factors[0], between[in_both]),)
        return tuple(
            _stack(first, second, row[None]) if shared else max(first, second, key=len)
            for first, second, row, shared in zip(self.factors, other.factors, between, in_both)
        )

    def scaled(self, factor: float) -> ClassStatistic:
        return self._reweighted(factor, self.tally.scaled(factor))

    def as_rows(self, learning: bool) -> ClassStatistic:
        """Rescale the weights to the number of rows that they stand for."""
        return self._reweighted(self.tally.weight_rescaling(learning), self.tally)

    def _reweighted(self, factor: float, tally: WeightSummary) -> ClassStatistic:
        if factor == 1:
            return self
        return replace(
            self,
            diagonal=self.diagonal.scaled(factor),
            factors=tuple(rows * factor**0.5 for rows in self.factors),
            totals=self.totals * factor,
            tally=tally,
        )

    def placed(self, positions: Array, n_classes: int) -> ClassStatistic:
        """Place these classes at `positions` among `n_classes`, and leave the others empty."""
        if n_classes == len(positions):
            return self

        def spread(values: Array) -> Array:
            out = np.zeros((n_classes, *values.shape[1:]))
            out[positions] = values
            return out

        factors = self.factors
        if self.covariance == "full":
            known, empty = dict(zip(positions.tolist(), factors)), np.zeros((0, self.n_columns))
            factors = tuple(known.get(position, empty) for position in range(n_classes))
        diagonal = ColumnMoments(*map(spread, _arrays(self.diagonal)))
        return replace(self, diagonal=diagonal, factors=factors, totals=spread(self.totals))

    def select(self, mask: Array) -> ClassStatistic:
        """Return the statistic of these columns alone."""
        if mask.all():
            return self
        (weight, *others), pairs = _arrays(self.diagonal), self.complements
        weight = weight if weight.shape[1] == 1 else weight[:, mask]
        return replace(
            self,
            diagonal=ColumnMoments(weight, *(values[:, mask] for values in others)),
            factors=tuple(compact(rows[:, mask]) for rows in self.factors),
            ranges=self.ranges[:, mask],
            complements=None if pairs is None else (pairs & np.roll(mask, 1))[mask],
        )

    def tied(self) -> ClassStatistic:
        """Return a full statistic with its scatters summed. Any other stays as it is."""
        if self.covariance != "full":
            return self
        return replace(self, covariance="tied", factors=(pool_factors(self.factors),))

    def with_added_scatter(self, squares: Array) -> ClassStatistic:
        """Return the statistic with `squares` added to the diagonal of the pooled scatter.

        It must be tied or diagonal, or of one class.
        """
        factors = tuple(
            stack_factors(rows, np.diag(np.sqrt(squares))[squares > 0]) for rows in self.factors
        )
        squares = self.diagonal.squares + squares / len(self.totals)
        return replace(self, diagonal=replace(self.diagonal, squares=squares), factors=factors)


def _stack(first: Array, second: Array, between: Array) -> Array:
    """Stack three factors.

    The one with more rows goes first, as updating a triangle costs least.
    """
    if len(first) < len(second):
        first, second = second, first
    return stack_factors(first, second, between) if len(second) + len(between) else first


def _arrays(moments: ColumnMoments) -> tuple[Array, Array, Array, Array]:
    return moments.weight, moments.origin, moments.offset, moments.squares


def stack_classes(classes: list[ColumnMoments]) -> ColumnMoments:
    """Stack the moments of each class, as one row per class."""
    weight, origin, offset, squares = map(np.array, zip(*map(_arrays, classes)))
    if weight.shape[1] > 1 and (weight == weight[:, :1]).all():
        weight = weight[:, :1].copy()
    return ColumnMoments(weight, origin, offset, squares)


def require_covariance_room(n_matrices: int, width: int) -> None:
    matrices = (
        f"{n_matrices:,} covariance matrices" if n_matrices > 1 else "A covariance matrix"
    )
    remedy = "Use covariance='diag', or select or compress the columns first."
    require_room(n_matrices * width**2, f"{matrices} of {width:,} columns", remedy)


def scan_classes(
    sample: Sample, codes: Array, n_classes: int, covariance: str, shrunk: bool = False
) -> ClassStatistic:
    """Reduce labelled rows to each class's moments.

    Parameters
    ----------
    sample : Sample
        `X` has shape (rows, columns).
    codes : ndarray of shape (rows,)
        Each row's class, from 0 to `n_classes - 1`.
    n_classes : int
        The number of classes, of which some may have no rows.
    covariance : {"full", "tied", "diag"}
        NaN is skipped under "diag". Otherwise it raises `NonFiniteError`, as infinity
        does.
    shrunk : bool
        Whether the covariances will be shrunk. Dependent flags then cost no second
        pass.

    Returns
    -------
    statistic : ClassStatistic
        It can be merged with that of other rows.
    """
    n_rows, width = sample.X.shape
    if covariance != "diag":
        require_covariance_room(n_classes if covariance == "full" else 1, width)
    remedy = "Select or compress the columns first."
    what = f"The moments of {n_classes:,} classes in {width:,} columns"
    require_room(4 * n_classes * width, what, remedy)

    def of_chunk(rows: slice) -> ClassStatistic:
        sums = _scan_chunk(sample, codes, n_classes, rows, covariance, shrunk)
        totals, tally, diagonal, factors = sums
        return ClassStatistic(
            covariance, diagonal, factors, totals, tally, np.zeros((2, width))
        )

    # Splitting repeats each class's fixed cost, so it needs large classes to pay.
    split = n_rows > block_rows(width) * max(4, n_classes / 4)
    if split:  # Each class's own loop may be too short to do this.
        keep_freed_blocks(block_rows(width))
    statistic = reduce_blocks(of_chunk, ClassStatistic.merge, n_rows, _CHUNK_ROWS, split)
    ranges = find_ranges(sample.subset(), statistic.diagonal.pooled(), of_splines=False)
    return replace(statistic, ranges=ranges)


class _Sums(NamedTuple):
    """The fields of a `ClassStatistic` that one chunk of rows gives directly."""

    totals: Array
    tally: WeightSummary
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
    tallies = [part.weight_summary for part in parts]
    totals = np.array([tally.total for tally in tallies])
    tally = reduce(WeightSummary.merge, tallies)
    return _Sums(totals, tally, *_scan_parts(parts, covariance, shrunk))


def _scan_small(part: Sample, codes: Array, n_classes: int, covariance: str) -> _Sums:
    """Scan all classes at once, where calls cost more than arithmetic.

    NaN spoils the result.
    """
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
    tally = part.subset().weight_summary
    return _Sums(totals, tally, diagonal, () if covariance == "diag" else tuple(factors))


def _scan_parts(
    parts: list[Sample], covariance: str, shrunk: bool
) -> tuple[ColumnMoments, tuple[Array, ...]]:
    if covariance == "diag":
        return stack_classes([scan_columns(part, skip_nan=True) for part in parts]), ()
    pilot, diagonals = dense(parts[0].X[:PILOT_ROWS]), []
    flags, basis = ((pilot == 0) | (pilot == 1)).all(axis=0), Basis.raw(pilot.shape[1])
    scan_one = partial(scan_beside_flags, flags=flags) if shrunk and flags.any() else scan

    def factor_of(part: Sample) -> Array:
        moments = scan_one(part, basis)
        diagonals.append(moments.diagonal())
        return moments.factor

    each = map(factor_of, parts)
    factors = (pool_factors(each),) if covariance == "tied" else tuple(each)
    return stack_classes(diagonals), factors


def _scan_sparse(part: Sample, codes: Array, n_classes: int) -> _Sums:
    """Scan sparse rows by the two-pass formulas, with all of a column's zeros as one term."""
    X = sparse.csr_array(part.X)
    shape, lengths, row_weights = (n_classes, X.shape[1]), np.diff(X.indptr), part.weights()
    cells = (codes.astype(np.intp) * shape[1]).repeat(lengths) + X.indices
    totals, tally = np.bincount(codes, row_weights, n_classes), part.subset().weight_summary
    total = totals[:, None]

    def sums(terms: Array | None) -> Array:
        return np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)

    # Both sums add the same weights in the same order, so a full column has no zeros left.
    stored = sums(None if part.weight is None else row_weights.repeat(lengths))
    zeros = np.maximum(total - stored, 0)
    if (X.data == 1).all():  # All columns are flags, so counts suffice.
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


def scan_beside_flags(part: Sample, basis: Basis, flags: Array) -> Moments:
    """Return one class's moments, in one pass even if `flags` are linearly dependent.

    One-hot columns are, and `scan` would read the rows again to place that exactly. Only a
    model with no shrinkage needs it placed. The other columns keep their ten digits.
    """
    if len(part) <= len(flags):
        return scan(part, basis)
    design = Design(part, basis)
    gram, others = require_finite(design.gram()), np.append(True, ~flags)
    if safe_cholesky(gram[others][:, others]) is None:
        return scan(part, basis)
    total, offset = float(gram[0, 0]), gram[0, 1:] / gram[0, 0]
    return Moments(total, design.origin, offset, root_of(gram)[1:, 1:])


def root_of(scatter: Array) -> Array:
    """Return an upper triangular factor, by Cholesky's method with pivoting."""
    unit, sizes = equilibrate(scatter)
    upper, pivots, rank, _ = lapack.dpstrf(unit)
    factor = np.zeros(scatter.shape)
    factor[:rank, pivots - 1] = np.triu(upper[:rank])
    return triangle(factor * sizes)


def pool_factors(factors: Iterable[Array]) -> Array:
    """Return one factor of the summed scatters, holding only a few of the factors at a time."""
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

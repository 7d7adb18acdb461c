"""All that a Gaussian model keeps of its data: the moments of each class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common import Array, require_room
from ..records import stored
from ..rows.basis import Basis
from ..rows.blocks import block_rows, reduce_blocks
from ..rows.columns import scan_columns
from ..rows.moments import ColumnMoments, Moments
from ..rows.sample import Sample, Tally
from ..rows.scan import scan

# Rows sorted by class at a time: this bounds the memory that their index takes.
_CHUNK_ROWS = 2**19


@stored("class statistic")
@dataclass(frozen=True)
class ClassStatistic:
    moments: tuple[Any, ...]  # all `Moments`, or all `ColumnMoments`
    totals: Array  # of each class's sample_weight
    count: float  # of rows with any weight

    @classmethod
    def of(
        cls, sample: Sample, codes: Array, n_classes: int, diagonal: bool
    ) -> "ClassStatistic":
        n_rows, width = sample.X.shape
        if not diagonal:
            require_covariance_room(n_classes, width)
        basis = Basis.raw(width)

        def of_chunk(rows: slice) -> ClassStatistic:
            parts = [sample.subset(index) for index in rows_by_class(codes, n_classes, rows)]
            return cls(
                tuple(
                    scan_columns(p, skip_nan=True) if diagonal else scan(p, basis)
                    for p in parts
                ),
                np.array([part.tally().total for part in parts]),
                float(sum(map(len, parts))),
            )

        # Splitting repeats each class's fixed cost, so it needs large classes to pay.
        split = n_rows > block_rows(width) * max(4, n_classes / 4)
        return reduce_blocks(of_chunk, cls.merge, n_rows, _CHUNK_ROWS, split)

    @property
    def is_diagonal(self) -> bool:
        return isinstance(self.moments[0], ColumnMoments)

    @property
    def n_columns(self) -> int:
        return len(self.moments[0].origin)

    @property
    def tally(self) -> Tally:
        return Tally(float(self.totals.sum()), self.count)

    def merge(self, other: "ClassStatistic") -> "ClassStatistic":
        if self.is_diagonal != other.is_diagonal:
            raise ValueError(
                "Cannot combine data whose covariance is 'diag' with data whose "
                "covariance is not. Make them agree, or start again with fit."
            )
        moments = tuple(a.merge(b) for a, b in zip(self.moments, other.moments))
        return ClassStatistic(moments, self.totals + other.totals, self.count + other.count)

    def scaled(self, factor: float) -> "ClassStatistic":
        if factor == 1:
            return self
        moments = tuple(m.scaled(factor) for m in self.moments)
        return ClassStatistic(moments, self.totals * factor, self.count * factor)

    def placed(self, positions: Array, n_classes: int) -> "ClassStatistic":
        """These classes at these positions among more, the others being empty."""
        kind = ColumnMoments if self.is_diagonal else Moments
        moments = [kind.empty(self.n_columns)] * n_classes
        totals = np.zeros(n_classes)
        for position, class_moments in zip(positions, self.moments):
            moments[position] = class_moments
        totals[positions] = self.totals
        return replace(self, moments=tuple(moments), totals=totals)


def require_covariance_room(n_classes: int, width: int) -> None:
    require_room(
        n_classes * width**2,
        f"{n_classes:,} covariance matrices of {width:,} columns",
        "Use covariance='diag', or select or compress the columns first.",
    )


def rows_by_class(codes: Array, n_classes: int, rows: slice = slice(0, None)) -> list[Array]:
    """The indices of each class's rows, in order."""
    order = np.argsort(codes[rows], kind="stable")
    order += rows.start
    ends = np.bincount(codes[rows], minlength=n_classes).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends)]

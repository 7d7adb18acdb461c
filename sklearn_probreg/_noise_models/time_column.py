"""The column of `X` that holds the time. The other columns may hold anything."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core.common import Array
from .._core.numbers import Kind, UserData
from .._core.records import stored
from .._core.rows.table import dense
from .._interface.inputs import RowError
from .._interface.tables import as_frame, read_table

_NAME = "the time column"


@stored("time column")
@dataclass(frozen=True)
class TimeColumn:
    position: int
    kind: str  # the value of its `Kind`

    @classmethod
    def of(cls, X: UserData, position: int) -> tuple[TimeColumn, Array]:
        """This column of the training rows, and its times."""
        times, kind = _read(X, position)
        if times.min() == times.max():
            raise ValueError(
                f"The time column (column {position} of X) is constant over its {len(times)} "
                "sample(s). Set time to the position or name of a column that orders the rows."
            )
        return cls(position, kind.value), times

    def read(self, X: UserData) -> Array:
        times, kind = _read(X, self.position)
        if kind != self.kind:
            raise ValueError(
                f"The time column (column {self.position} of X) holds {kind}, but the model "
                f"was fitted on {self.kind} there. Convert it to {self.kind}."
            )
        return times


def require_unambiguous_default(X: UserData) -> None:
    """`time=0` on a column of numbers is surely an oversight, if another holds dates."""
    frame = as_frame(X)
    schema = {} if frame is None else frame.schema
    temporal = [dtype.is_temporal() for dtype in schema.values()]
    if any(temporal):
        names = list(schema)
        first, dated = names[0], names[temporal.index(True)]
        raise ValueError(
            f"time=0 is the column {first!r}, but it is {dated!r} that holds dates or "
            f"durations. Say which is the time: time={dated!r}, or time={first!r}."
        )


def _read(X: UserData, position: int) -> tuple[Array, Kind]:
    table, header = read_table(_pick(X, position), _NAME)
    header.require_quantities(_NAME)
    times = dense(table[:])[:, 0].astype(np.float64)
    if not np.isfinite(times).all():
        raise RowError(
            f"The time column (column {position} of X) contains NaN, NaT or infinity, first in",
            int(np.isfinite(times).argmin()),
            ". Drop the rows that have no time.",
        )
    return times, header.kind(0)


def _pick(X: UserData, position: int) -> UserData:
    """A table of this column alone."""
    if (frame := as_frame(X)) is not None:
        return frame[:, [position]].to_native()
    if isinstance(X, list | tuple):
        return [[row[position]] for row in X]
    return (X.tocsr() if sparse.issparse(X) else np.asanyarray(X))[:, [position]]

"""`X`, `y`, `sample_weight` and `sigma`, checked, in the form that the core reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._core.common import Array, Table
from .._core.numbers import as_numbers
from .._core.rows.blocks import block_rows
from .._core.rows.table import Columns, dense

# Below this many cells, one copy of a data frame costs less than visiting its columns.
_SMALL_FRAME = 2**19


def as_table(X: Any, name: str = "X") -> Table:
    """A 2-D table of numbers. NaN and infinity are left for the sums to reveal."""
    if sparse.issparse(X):
        table = sparse.csr_array(X)
        as_numbers(table.data, name)
    elif hasattr(X, "columns") and X.shape[1]:
        table = _from_frame(X, name)
    else:
        table = as_numbers(X, name)
    if len(table.shape) != 2 or 0 in table.shape:
        check_array(table[:] if isinstance(table, Columns) else table, input_name=name)
    return table


def _from_frame(frame: Any, name: str) -> Table:
    is_pandas = hasattr(frame, "iloc")
    if is_pandas and frame.size <= _SMALL_FRAME:
        values = frame.to_numpy()
        if values.dtype.kind in "fiub":
            return values
    labels = getattr(frame, "column_names", frame.columns)
    columns = (c for _, c in frame.items()) if is_pandas else (frame[c] for c in labels)
    return Columns(
        [as_numbers(c, f"Column {label!r} of {name}") for label, c in zip(labels, columns)]
    )


def require_y(y: Any, estimator: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def as_targets(y: Any, n_rows: int) -> Array:
    """Of one or two dimensions, as it came."""
    if sparse.issparse(y):
        y = y.toarray()
    values = as_table(y, "y")[:] if hasattr(y, "columns") else as_numbers(y, "y")
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"y must have one column per target, not shape {values.shape}.")
    require_rows(values, n_rows, "y")
    return values


def require_rows(values: Array, n_rows: int, name: str) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} "
            f"has {len(values)}."
        )


def per_row(values: Any, n_rows: int, name: str, zero: bool = True) -> Array | None:
    """`sample_weight` or `sigma`: a finite, non-negative number for each row."""
    if values is None:
        return None
    array = as_numbers(values, name).astype(np.float64, copy=False)
    if not array.ndim:
        array = np.full(n_rows, array)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value per row, not shape {array.shape}.")
    require_rows(array, n_rows, name)
    lowest = array.min()
    if not np.isfinite(lowest + array.max()):
        raise ValueError(f"{name} contains NaN or infinity.")
    if lowest < 0 or not (zero or lowest):
        rule = "Negative values are not allowed" if zero else "A fit needs positive values"
        raise ValueError(f"{rule} in {name}, but row {array.argmin()} has {lowest:g}.")
    return array


def require_some_weight(total: float) -> None:
    if not total:
        raise ValueError("Every sample_weight is zero: at least one must be non-zero.")


def explain_non_finite(
    tables: dict[str, Table], names: Sequence[str] | None, allow_nan: bool
) -> ValueError:
    """Find the value that spoiled a sum. This runs only on the way to an error."""
    for name, table in tables.items():
        step = block_rows(table.shape[1])
        for start in range(0, table.shape[0], step):
            block = dense(table[start : start + step])
            bad = np.isinf(block) if allow_nan else ~np.isfinite(block)
            if bad.any():
                row, column = np.argwhere(bad)[0]
                label = repr(names[column]) if name == "X" and names is not None else column
                kind = "NaN" if np.isnan(block[row, column]) else "infinity"
                return ValueError(
                    f"Input {name} contains {kind}, first in row {start + row}, column "
                    f"{label}. Drop those rows or replace the values, for example with "
                    "SimpleImputer."
                )
    return ValueError(
        "The values are too large for float64 (or float32, in a transformer): their powers "
        "or squares overflow. Rescale X, y, sample_weight or sigma."
    )

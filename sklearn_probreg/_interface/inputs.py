"""`y`, `sample_weight` and `sigma` in the form that the core reads, and their errors."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._core.common import Array, Table
from .._core.numbers import UserData, as_numbers
from .._core.rows.blocks import FOLD, block_rows, dense
from .._core.tolerances import CONVERGED, DISTINCT, ROUGH
from .lazy import RowError, in_memory
from .tables import as_table, is_frame


def require_y(y: object, estimator: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def as_targets(y: UserData, n_rows: int) -> Array:
    """Read `y` as numbers, of one or two dimensions as it came."""
    if type(y) is not np.ndarray:
        y = y.toarray() if sparse.issparse(y) else in_memory(y)
        y = dense(as_table(y, "y")[:]) if is_frame(y) else y
    values = as_numbers(y, "y")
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


def per_row(values: object, n_rows: int, name: str, zero: bool = True) -> Array | None:
    """Read `sample_weight` or `sigma`, as a finite, non-negative number for each row."""
    if values is None:
        return None
    array = as_numbers(in_memory(values), name).astype(np.float64, copy=False)
    if not array.ndim:
        array = np.full(n_rows, array)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value per row, not shape {array.shape}.")
    require_rows(array, n_rows, name)
    lowest = array.min()
    if not (np.isfinite(lowest) and np.isfinite(array.max())):
        row = int(np.isfinite(array).argmin())
        raise RowError(f"{name} contains NaN or infinity, first in", row, ".")
    if lowest < 0 or not (zero or lowest):
        rule = "Negative values are not allowed" if zero else "A fit needs positive values"
        raise RowError(f"{rule} in {name}, but", int(array.argmin()), f" has {lowest:g}.")
    return array


def as_weights(values: object, n_rows: int) -> Array | None:
    """Read a fit's `sample_weight`. Weights that are whole but for rounding become whole."""
    weight = per_row(values, n_rows, "sample_weight")
    # The first few rows dismiss most other weights, at no cost.
    if weight is None or not _is_nearly_whole(weight[:FOLD]):
        return weight
    whole = np.rint(weight)
    is_off = whole != weight
    return whole if whole.any() and _is_nearly_whole(weight[is_off]) else weight


def _is_nearly_whole(values: Array) -> bool:
    whole = np.rint(values)
    tolerance = np.clip(DISTINCT * whole, CONVERGED, ROUGH)
    return bool((np.abs(values - whole) <= tolerance).all())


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
                row, column = np.argwhere(bad)[0].tolist()
                label = repr(names[column]) if name == "X" and names is not None else column
                kind = "NaN" if np.isnan(block[row, column]) else "infinity"
                return RowError(
                    f"Input {name} contains {kind}, first in",
                    start + row,
                    f", column {label}. Drop those rows or replace the values, for example "
                    "with SimpleImputer.",
                )
    return ValueError(
        "The values are too large for float64 (or float32, in a transformer): their powers "
        "or squares overflow. Rescale X, y, sample_weight or sigma."
    )

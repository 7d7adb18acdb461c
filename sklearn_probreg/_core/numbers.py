"""One column, as users hold it, into numbers. Dates and durations become days."""

import datetime
from typing import Any

import numpy as np

from .common import Array

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")


def as_numbers(column: Any, name: str) -> Array:
    """An array of any numeric dtype, with NaN for what is missing."""
    values = as_array(column)
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    if values.dtype.kind in "mM":
        return _days(values, name)
    try:
        return values.astype(np.float64) if _is_plain(values) else _from_objects(values)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} is not numeric: {error}. Convert it to numbers or dates "
            "(pandas.to_datetime), or encode it, for example with OneHotEncoder."
        ) from None


def as_array(column: Any) -> Array:
    if isinstance(column, np.ma.MaskedArray):
        return np.ma.filled(column.astype(np.float64), np.nan)
    if not hasattr(column, "iloc") or column.ndim == 2 or isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    # A pandas extension type: nullable, Arrow, categorical, zoned, or a period.
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "M" and hasattr(column.dtype, "tz"):
        return column.dt.tz_convert(None).to_numpy()
    if column.dtype.name.startswith("period"):
        return column.dt.start_time.to_numpy()
    return column.to_numpy(object, na_value=np.nan)


def _is_plain(values: Array) -> bool:
    if values.dtype.kind != "O":
        return True
    return set(map(type, values.flat)) <= {float, int, bool, str, np.float64}


def _days(values: Array, name: str) -> Array:
    """Whole days and their fraction apart, so that every resolution rounds alike."""
    if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in "YM":
        raise ValueError(f"{name} is in months or years, whose length varies. Use days.")
    whole = values.astype(f"{values.dtype.kind}8[D]")
    start = _EPOCH if values.dtype.kind == "M" else 0 * _DAY
    return (whole - start) / _DAY + (values - whole) / _DAY


def _from_objects(values: Array) -> Array:
    return np.array([_number(value) for value in values.flat]).reshape(values.shape)


def _number(value: Any) -> float:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return np.nan
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date):
        value = np.datetime64(value)
    elif isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_days(np.array(value), "A duration"))
    return float(value)

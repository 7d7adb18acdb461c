"""One column, as users hold it, into numbers. Dates and durations become days."""

import datetime
from enum import StrEnum
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_into_series

from .common import Array

# This is a table, a column or a value, in whichever container the user holds it.
type UserData = Any

# NumPy would read these types of narwhals wrongly, slowly or not at all.
NOT_IN_NUMPY = (nw.Categorical, nw.Decimal, nw.Int128, nw.UInt128)

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_MICROSECONDS_PER_DAY = 86_400_000_000
_CONVERT = (
    "Convert it to numbers or dates (pandas.to_numeric, pandas.to_datetime), or encode it, "
    "for example with OneHotEncoder."
)


class Kind(StrEnum):
    """What a column holds. The values are stored with fitted models."""

    NUMBER = "numbers"
    DATE = "dates"
    DURATION = "durations"
    MISSING = "missing values"  # And nothing else, so it may turn out to be any kind.
    TEXT = "text"
    CATEGORY = "unordered categories"
    MIXED = "values of several kinds"


class Column(NamedTuple):
    values: Array  # They have any numeric dtype, with NaN for what is missing.
    kind: Kind


def as_numbers(column: UserData, name: str) -> Array:
    """Return a column as an array of any numeric dtype, with NaN for what is missing."""
    if _is_numeric_array(column):
        return column
    values, kind = read_column(column, name)
    require_quantity(kind, name)
    return values


def require_quantity(kind: Kind, name: str) -> None:
    """Refuse what can be read as numbers, but does not measure anything."""
    if kind is Kind.TEXT:
        raise ValueError(
            f"{name} is not numeric: it holds text, whose digits could be amounts, dates or "
            f"codes. {_CONVERT}"
        )
    if kind is Kind.CATEGORY:
        raise ValueError(
            f"{name} is an unordered category, so its numbers are levels and not amounts. "
            "Encode it with OneHotEncoder or, if they are amounts, cast it to float."
        )
    if kind is Kind.MIXED:
        raise ValueError(
            f"{name} mixes numbers, dates, durations or text. Convert it to one of the "
            "first three."
        )


def read_column(column: UserData, name: str) -> Column:
    """Return a column's values as numbers, in the shape that they came in, and their kind."""
    if _is_numeric_array(column):
        return Column(column, Kind.NUMBER)
    try:
        if isinstance(column, np.ma.MaskedArray):
            return _from_masked(column)
        if _is_nullable_number(column):
            return Column(column.to_numpy(np.float64, na_value=np.nan), Kind.NUMBER)
        series = as_series(column)
        return _from_array(np.asarray(column)) if series is None else _from_series(series)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} is not numeric: {error}. {_CONVERT}") from None


def as_series(column: UserData) -> nw.Series | None:
    """Wrap a frame's column in narwhals, which is slow per call, unless NumPy holds it."""
    if isinstance(getattr(column, "dtype", None), np.dtype) or type(column) in (list, float):
        return None
    if isinstance(column, nw.Series):
        return column
    return nw.from_native(column, series_only=True) if is_into_series(column) else None


def from_days(values: Array, kind: Kind) -> Array:
    """Turn numbers back into dates (in UTC) or durations, to a microsecond."""
    if kind not in (Kind.DATE, Kind.DURATION):
        return values
    durations = np.rint(np.multiply(values, _MICROSECONDS_PER_DAY)).astype("m8[us]")
    return _EPOCH + durations if kind is Kind.DATE else durations


def _is_numeric_array(column: object) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in "fiub"


def _is_nullable_number(column: UserData) -> bool:
    """Whether it is a nullable number of pandas, which converts four times as fast itself."""
    pandas = get_pandas()
    if not (pandas and isinstance(column, pandas.Series)):
        return False
    return not isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"


def _from_series(series: nw.Series) -> Column:
    if series.dtype == nw.Categorical:
        return _from_categories(series)
    if isinstance(series.dtype, NOT_IN_NUMPY):
        series = series.cast(nw.Float64)
    native, pandas = series.to_native(), get_pandas()
    if pandas and isinstance(getattr(native, "dtype", None), pandas.PeriodDtype):
        return _from_array(native.dt.start_time.to_numpy())
    return _from_array(series.to_numpy())


def _from_categories(series: nw.Series) -> Column:
    # Arrow fills a dictionary's nulls with one of its other values.
    masked = np.ma.array(series.to_numpy(), mask=series.is_null().to_numpy())
    values, kind = _from_masked(masked)
    is_flag = ((values == 0) | (values == 1) | np.isnan(values)).all()
    if kind is Kind.NUMBER and not is_flag and not _is_ordered(series):
        kind = Kind.CATEGORY
    return Column(values, kind)


def _is_ordered(series: nw.Series) -> bool:
    """Whether categories are ordered, which narwhals cannot tell for Arrow inside pandas."""
    arrow_type = getattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype", None)
    return nw.is_ordered_categorical(series) if arrow_type is None else arrow_type.ordered


def _from_masked(column: np.ma.MaskedArray) -> Column:
    present = ~np.ma.getmaskarray(column)
    values = np.full(column.shape, np.nan)
    values[present], kind = _from_array(np.asarray(column)[present])
    return Column(values, kind)


def _from_array(values: Array) -> Column:
    code = values.dtype.kind
    if code in "fiub":
        return Column(values, Kind.NUMBER)
    if code in "mM":
        return Column(_days(values), Kind.DATE if code == "M" else Kind.DURATION)
    if code == "c":
        raise ValueError("Complex data not supported")
    if code == "O":
        return _from_objects(values)
    return Column(values.astype(np.float64), Kind.TEXT)


def _days(values: Array) -> Array:
    """Convert whole days and their fraction apart, so that all resolutions round alike."""
    if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in "YM":
        raise ValueError("it is in months or years, whose length varies")
    whole = values.astype(f"{values.dtype.kind}8[D]")
    start = _EPOCH if values.dtype.kind == "M" else 0 * _DAY
    return (whole - start) / _DAY + (values - whole) / _DAY


def _from_objects(objects: Array) -> Column:
    if set(map(type, objects.flat)) <= {float, int, bool, np.float64}:
        values = objects.astype(np.float64)
        return Column(values, Kind.MISSING if np.isnan(values).all() else Kind.NUMBER)
    numbers, kinds = zip(*map(_from_object, objects.flat))
    found = set(kinds) - {Kind.MISSING} or {Kind.MISSING}
    kind = found.pop() if len(found) == 1 else Kind.MIXED
    return Column(np.reshape(numbers, objects.shape), kind)


def _from_object(value: UserData) -> tuple[float, Kind]:
    pandas = get_pandas()
    # NaN and NaT differ from themselves.
    if value is None or (pandas and value is pandas.NA) or value != value:
        return np.nan, Kind.MISSING
    if pandas and isinstance(value, pandas.Period):
        value = value.start_time
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date):
        value = np.datetime64(value)
    elif isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        days, kind = _from_array(np.array(value))
        return float(days), kind
    return float(value), Kind.TEXT if isinstance(value, str | bytes) else Kind.NUMBER

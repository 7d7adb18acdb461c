"""A table in any container into numbers and a header, and numbers back into a table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.utils import check_array

from .._core import numbers
from .._core.common import Array, Table
from .._core.numbers import NOT_IN_NUMPY, Kind, UserData
from .._core.rows.blocks import Columns

# Below this many cells, one copy of a data frame costs less than visiting its columns.
_SMALL_FRAME = 2**19


class Header(NamedTuple):
    """What a table says of its columns."""

    n_columns: int
    kinds: Mapping[int, Kind]  # The kind of each column that is not plain numbers, by position.
    labels: list[Hashable] | None = None  # A data frame's column labels.

    def kind(self, position: int) -> Kind:
        return self.kinds.get(position, Kind.NUMBER)

    def names(self) -> list[str]:
        """Return the labels as text, or x0, x1 and so on."""
        if self.labels is None:
            return [f"x{i}" for i in range(self.n_columns)]
        return [str(label) for label in self.labels]

    def feature_names(self) -> list[Hashable] | None:
        """Return the labels, if all are text: scikit-learn's rule."""
        are_text = self.labels and all(isinstance(label, str) for label in self.labels)
        return self.labels if are_text else None

    def require_quantities(self, name: str) -> None:
        for position, kind in self.kinds.items():
            numbers.require_quantity(kind, _describe(self.labels, position, name))


def as_table(X: UserData, name: str = "X") -> Table:
    """Return a 2-D table of numbers. NaN and infinity are left for the sums to reveal."""
    table, header = read_table(X, name)
    header.require_quantities(name)
    return table


def is_plain_array(X: object) -> TypeGuard[Array]:
    """Whether `X` is a table of numbers as it stands."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def read_table(X: UserData, name: str = "X") -> tuple[Table, Header]:
    """Read a table in any container.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (rows, columns)
        It must not be empty.
    name : str
        What an error calls it.

    Returns
    -------
    table : Table
        The numbers, with dates and durations as days.
    header : Header
        The columns' labels and kinds. The caller decides which kinds it takes.
    """
    if is_plain_array(X):
        return X, Header(X.shape[1], {})
    table, header = _read(X, name)
    if 0 in table.shape:
        check_array(np.empty(table.shape), input_name=name)  # This raises.
    return table, header


def read_header(X: UserData) -> Header:
    """Return the header of a table that may have no rows."""
    return _read(X, "X")[1]


def is_frame(X: object) -> bool:
    """Whether `X` has labelled columns. Asking a polars query for them would warn."""
    return hasattr(type(X), "columns")


def as_frame(X: UserData, name: str = "X") -> nw.DataFrame | None:
    """Return `X` in narwhals, if it is a data frame."""
    if not is_frame(X):
        return None
    pyarrow = dependencies.get_pyarrow()
    if pyarrow and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.table(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"{name} is lazy ({type(X).__name__}), and its rows are needed in memory. Pass "
            f"{name}.collect() for polars, or {name}.compute() for Dask."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def rows_like(X: UserData, values: Array) -> UserData:
    """Return new rows in the container of `X`, with its labels, kinds and time zones."""
    header, frame = read_header(X), as_frame(X)
    columns = [numbers.from_days(column, header.kind(i)) for i, column in enumerate(values.T)]
    if frame is None:
        is_uniform = len({column.dtype for column in columns}) == 1
        return np.array([c if is_uniform else c.astype(object) for c in columns]).T
    rows = nw.from_dict(dict(zip(frame.columns, columns)), backend=frame.implementation)
    for label, dtype in frame.schema.items():
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            in_utc = rows.get_column(label).dt.replace_time_zone("UTC")
            rows = rows.with_columns(in_utc.dt.convert_time_zone(dtype.time_zone))
    return rows.to_native()


def _read(X: UserData, name: str) -> tuple[Table, Header]:
    if dependencies.is_pandas_dataframe(X):
        return _from_pandas(X, name)
    if sparse.issparse(X):
        return _from_sparse(X, name)
    frame = as_frame(X, name)
    return _from_rows(X, name) if frame is None else _from_frame(frame, name)


def _from_pandas(frame: UserData, name: str) -> tuple[Table, Header]:
    """Read a pandas frame without narwhals, which costs several times a small prediction."""
    labels, dtypes = frame.columns.tolist(), set(frame.dtypes.tolist())
    is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    if is_plain and len(frame) * len(labels) <= _SMALL_FRAME:
        values = frame.to_numpy(np.result_type(bool, *dtypes))
        return values, Header(len(labels), {}, labels)
    return _from_columns([column for _, column in frame.items()], labels, name)


def _from_frame(frame: nw.DataFrame, name: str) -> tuple[Table, Header]:
    schema, native = frame.schema, frame.to_native()
    if not schema:
        return np.empty((len(frame), 0)), Header(0, {})
    columns = [
        frame.get_column(label)
        if isinstance(dtype, NOT_IN_NUMPY)
        else np.asarray(native[label])
        for label, dtype in schema.items()
    ]
    return _from_columns(columns, list(schema), name)


def _from_columns(
    given: Sequence[UserData], labels: list[Hashable] | None, name: str
) -> tuple[Table, Header]:
    names = [_describe(labels, i, name) for i in range(len(given))]
    columns = list(map(numbers.read_column, given, names))
    kinds = {i: kind for i, (_, kind) in enumerate(columns) if kind is not Kind.NUMBER}
    return Columns([values for values, _ in columns]), Header(len(columns), kinds, labels)


def _from_sparse(X: UserData, name: str) -> tuple[Table, Header]:
    """Read sparse rows as canonical CSR, in which each stored value is one cell."""
    if X.ndim != 2:
        check_array(X, accept_sparse=True, input_name=name)  # This raises.
    table = X.tocsr()
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    numbers.read_column(table.data, name)  # This refuses complex numbers.
    return sparse.csr_array(table), Header(X.shape[1], {})


def _from_rows(X: UserData, name: str) -> tuple[Table, Header]:
    values = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if values.ndim != 2:
        check_array(numbers.read_column(values, name).values, input_name=name)  # This raises.
    if values.dtype.kind in "mMSU" and isinstance(X, list) and isinstance(X[0], list | tuple):
        values = np.array(X, dtype=object)  # NumPy gave every column the type of one.
    if values.dtype.kind == "O" and values.shape[1]:
        table, header = _from_columns(list(values.T), None, name)
        return table[:], header
    table, kind = numbers.read_column(values, name)
    kinds = {} if kind is Kind.NUMBER else dict.fromkeys(range(values.shape[1]), kind)
    return table, Header(values.shape[1], kinds)


def _describe(labels: list[Hashable] | None, position: int, name: str) -> str:
    return f"Column {position if labels is None else labels[position]!r} of {name}"

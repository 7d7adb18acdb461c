"""What the displays share: their axes, and reading the columns of a user's table."""

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Final, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import ConciseDateFormatter

from ..._core.common import Array, import_extra, require_room
from ..._core.numbers import Kind, UserData, as_series, from_days, read_column
from ..._interface.columns import find_column
from ..._interface.tables import as_frame, rows_like

# Numbers with more distinct values than this are amounts, which are grouped in bins.
_MAX_LEVELS = 12
_QUANTITIES = (Kind.NUMBER, Kind.DATE, Kind.DURATION)


def axes_for(display: Any, ax: Axes | None, **figure: object) -> Axes:
    """Return `ax`, or those of a new figure, recorded on the display as scikit-learn's do."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "Plotting")
        ax = pyplot.figure(layout="constrained", **figure).add_subplot()
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def literal(text: object) -> str:
    """Return text that Matplotlib will neither read as mathematics nor hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shorten_dates(ax: Axes, x: Array) -> None:
    """Use concise labels for dates, as Matplotlib's default ones overlap."""
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def marker_size(n_points: int) -> float:
    return float(np.clip(2000 / n_points, 2, 18))


@dataclass(frozen=True)
class Feature:
    """One column. A quantity's `values` are numbers or days; others' are their text."""

    name: str
    values: Array
    kind: Kind

    @classmethod
    def read(cls, column: UserData, name: str) -> Self:
        if np.ndim(column) != 1:
            raise ValueError(
                f"{name} must have one value per row, not shape {np.shape(column)}."
            )
        try:
            values, kind = read_column(column, name)
            if kind in _QUANTITIES:
                return cls(name, values.astype(np.float64), kind)
        except TypeError, ValueError:
            pass  # The column holds words.
        series = as_series(column)
        texts = [str(value) for value in (column if series is None else series)]
        return cls(name, np.array(texts), Kind.TEXT)

    @property
    def is_quantity(self) -> bool:
        return self.kind in _QUANTITIES

    def for_axis(self, values: Array) -> Array:
        """Turn days back into dates.

        Durations stay numbers, as Matplotlib has no axis for them.
        """
        return from_days(values, self.kind) if self.kind is Kind.DATE else values

    def groups(self, n_bins: int) -> dict[str, Array]:
        """Return the rows of each level, or of each of some bins with about as many rows."""
        levels, codes = np.unique(self.values, return_inverse=True)
        if not self.is_quantity:
            return {str(level): np.flatnonzero(codes == i) for i, level in enumerate(levels)}
        missing = np.isnan(self.values)
        if len(levels) > _MAX_LEVELS:
            edges = np.nanquantile(self.values, np.arange(1, n_bins) / n_bins, method="lower")
            codes = np.searchsorted(edges, self.values)
        present = np.unique(codes[~missing])
        members = [np.flatnonzero((codes == code) & ~missing) for code in present]
        groups = dict(zip(self._spans(members), members))
        return groups | {"missing": np.flatnonzero(missing)} if missing.any() else groups

    def _spans(self, members: list[Array]) -> list[str]:
        """Return each group's range of values, with the fewest digits that keep them apart."""
        groups = [self.values[rows] for rows in members]
        ends = np.array([[values.min(), values.max()] for values in groups])
        if self.kind is Kind.DATE:
            dates = from_days(ends, self.kind)
            units: Final = "D", "m", "s", "us"
            attempts = (np.datetime_as_string(dates, unit).tolist() for unit in units)
        else:
            digits = itertools.count(4)
            attempts = ([[_rounded(v, n) for v in pair] for pair in ends] for n in digits)
        for texts in attempts:
            if len({first for first, _ in texts}) == len(texts):
                break
        return [first if first == last else f"{first} to {last}" for first, last in texts]


class Features:
    """A table in the user's own container."""

    def __init__(self, X: UserData) -> None:
        self.frame = as_frame(X)
        self.labels: list[Hashable]
        self.columns: list[UserData]
        if self.frame is not None:
            self.labels = list(self.frame.columns)
            self.columns = list(self.frame.iter_columns())
            return
        if sparse.issparse(X):
            require_room(math.prod(X.shape), "A dense copy of X", "Draw fewer rows.")
            X = X.toarray()
        array = np.asarray(X, object if isinstance(X, list) else None)  # Lists mix kinds.
        if array.ndim != 2:
            raise ValueError(f"X must have rows and columns, not shape {array.shape}.")
        self.labels, self.columns = [f"x{i}" for i in range(array.shape[1])], list(array.T)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, position: int) -> Feature:
        return Feature.read(self.columns[position], str(self.labels[position]))

    def position(self, feature: object, parameter: str) -> int:
        return find_column(feature, self.labels, len(self), parameter)

    def typical_rows(self) -> list[int]:
        """Return, for each column, a row that holds its median.

        Text and flags take their most common combination, which keeps one-hot columns valid.
        """
        features = [self[j] for j in range(len(self))]
        levels = [not f.is_quantity or np.isin(f.values, (0, 1)).all() for f in features]
        categories = itertools.compress(features, levels)
        codes = [np.unique(f.values, return_inverse=True)[1] for f in categories]
        common = 0
        if codes:
            by_row = np.transpose(codes)
            _, rows, counts = np.unique(by_row, axis=0, return_index=True, return_counts=True)
            common = int(rows[counts.argmax()])
        pairs = zip(features, levels)
        return [common if is_level else _median_row(f.values) for f, is_level in pairs]

    def varying(self, position: int, values: Array, rows: list[int]) -> UserData:
        """A table with these values in one column, and in each other what its row holds."""
        columns = [column[np.full(len(values), row)] for column, row in zip(self.columns, rows)]
        if self.frame is None:
            columns[position] = from_days(values, self[position].kind)
            is_uniform = self.columns[0].dtype.kind in "fiubmM"
            return np.column_stack([c if is_uniform else c.astype(object) for c in columns])
        new = rows_like(self.columns[position].to_frame().to_native(), values[:, None])
        columns[position] = nw.from_native(new, eager_only=True)[:, 0]
        renumbered = [nw.maybe_reset_index(column) for column in columns]
        by_name = dict(zip(self.frame.columns, renumbered))
        table = nw.from_dict(by_name, backend=self.frame.implementation)
        return table.to_native()


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):.15g}" if digits < 16 else repr(float(value))


def _median_row(values: Array) -> int:
    """Return the row that holds the median. Missing values sort last, and do not count."""
    return int(np.argsort(values)[(np.count_nonzero(~np.isnan(values)) - 1) // 2])

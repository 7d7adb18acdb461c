"""What an estimator remembers of the columns of `X`: their number, names and kinds."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._core.common import Table
from .._core.numbers import Kind
from .._core.rows.blocks import dense
from .tables import Header


class KnownColumns(BaseEstimator):
    """The first table's columns are recorded, and those of each later one compared."""

    n_features_in_: int
    # The `Kind` of each column that is not numbers, as text. Format 1 did not record it.
    _kinds: dict[int, str] | None = None

    def _takes_plain_columns(self, n_columns: int) -> bool:
        """The short way, for numbers with no names. If false, `_check_columns` decides."""
        state = self.__dict__
        if "n_features_in_" not in state:
            self.n_features_in_, self._kinds = n_columns, {}
        is_plain = not self._kinds and "feature_names_in_" not in state
        return is_plain and n_columns == self.n_features_in_

    def _check_columns(self, X: object, header: Header, table: Table | None = None) -> None:
        if "n_features_in_" not in vars(self):
            self._record_header(X, header)
            return
        self._require_same_names(X, header)
        if self._kinds is not None and (self._kinds or header.kinds):
            header.require_quantities("X")
            self._require_same_kinds(header.kinds, table)

    def _record_header(self, X: object, header: Header) -> None:
        header.require_quantities("X")
        if (names := header.feature_names()) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif any(isinstance(label, str) for label in header.labels or ()):
            validate_data(self, X, skip_check_array=True)  # which refuses a mix of labels
        self.n_features_in_ = header.n_columns
        self._kinds = {position: kind.value for position, kind in header.kinds.items()}

    def _require_same_names(self, X: object, header: Header) -> None:
        seen, given = vars(self).get("feature_names_in_"), header.feature_names()
        seen = None if seen is None else seen.tolist()
        if seen == given and header.n_columns == self.n_features_in_:
            return
        # scikit-learn words the error or the warning, where it knows the container.
        shaped = X if header.labels is not None else np.empty((1, header.n_columns))
        validate_data(self, shaped, skip_check_array=True, reset=False)
        if seen and given:
            raise ValueError(f"X must have the columns {seen} in the same order, not {given}.")

    def _require_same_kinds(self, kinds: Mapping[int, str], table: Table | None = None) -> None:
        """A column with no value, then or now, agrees with any kind."""
        known = self._kinds or {}
        for position in sorted(known.keys() | kinds.keys()):
            seen, given = known.get(position, Kind.NUMBER), kinds.get(position, Kind.NUMBER)
            if seen == given or Kind.MISSING in (seen, given):
                continue
            if table is None or not np.isnan(dense(table[:][:, [position]])).all():
                names = vars(self).get("feature_names_in_")
                raise ValueError(
                    f"Column {position if names is None else names[position]!r} of X holds "
                    f"{given}, but {type(self).__name__} was fitted on {seen} there. Convert "
                    f"it to {seen}."
                )

    def _learn_kinds(self, kinds: Mapping[int, str]) -> None:
        """Settle the columns that have held only missing values so far."""
        if self._kinds:
            settled = {
                position: str(
                    kinds.get(position, Kind.NUMBER) if kind == Kind.MISSING else kind
                )
                for position, kind in self._kinds.items()
            }
            self._kinds = {p: kind for p, kind in settled.items() if kind != Kind.NUMBER}

    def _join_columns(self, other: KnownColumns) -> None:
        """Take the columns of another fit if they are the first, or compare them."""
        if "n_features_in_" not in vars(self):
            recorded = {"n_features_in_", "feature_names_in_", "_kinds"} & vars(other).keys()
            self.__dict__.update({name: vars(other)[name] for name in recorded})
        for name in ("n_features_in_", "feature_names_in_"):
            ours, theirs = vars(self).get(name, "absent"), vars(other).get(name, "absent")
            if not np.array_equal(ours, theirs):
                raise ValueError(
                    f"Cannot merge models of different features: {name} is {ours} here, and "
                    f"{theirs} in the other."
                )
        if self._kinds is not None and other._kinds is not None:
            self._require_same_kinds(other._kinds)
            self._learn_kinds(other._kinds)

    def _column_kind(self, position: int) -> Kind:
        return Kind((self._kinds or {}).get(position, Kind.NUMBER))

    def _column_position(self, column: object, parameter: str) -> int:
        """The column that a parameter picks, by its position or its name."""
        names = list(vars(self).get("feature_names_in_", ()))
        if isinstance(column, str) and column in names:
            return names.index(column)
        n_columns = self.n_features_in_
        if isinstance(column, int | np.integer) and -n_columns <= column < n_columns:
            return int(column) % n_columns
        known = f"named {names}" if names else "with no names"
        raise ValueError(
            f"{parameter} refers to the column {column!r}, but X has {n_columns} "
            f"columns, {known}."
        )

    def _input_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{i}" for i in range(self.n_features_in_)] if names is None else list(names)

"""What an estimator remembers of the columns of `X`: their number, names and kinds.

The first table's columns are recorded in `n_features_in_`, `feature_names_in_` and `_kinds`,
and each later table is compared with them. `_kinds` maps the position of each column that is
not numbers to its `Kind`. It is None in a model of stored format 1, which did not record it.
"""

from collections.abc import Hashable, Mapping

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._core.common import Table
from .._core.numbers import Kind
from .._core.rows.blocks import dense
from .tables import Header


def accepts_plain_columns(estimator: BaseEstimator, n_columns: int) -> bool:
    """The fast path of `check_columns`, for unnamed numbers. False means "check in full"."""
    state = vars(estimator)
    if "n_features_in_" not in state:
        estimator.n_features_in_, estimator._kinds = n_columns, {}
    is_plain = not estimator._kinds and "feature_names_in_" not in state
    return is_plain and n_columns == estimator.n_features_in_


def check_columns(
    estimator: BaseEstimator, X: object, header: Header, table: Table | None = None
) -> None:
    """Record the columns of `X` if they are the first, and otherwise require the same ones."""
    if "n_features_in_" not in vars(estimator):
        _record(estimator, X, header)
        return
    _require_same_names(estimator, X, header)
    if estimator._kinds is not None and (estimator._kinds or header.kinds):
        header.require_quantities("X")
        _require_same_kinds(estimator, header.kinds, table)


def _record(estimator: BaseEstimator, X: object, header: Header) -> None:
    header.require_quantities("X")
    if (names := header.feature_names()) is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif any(isinstance(label, str) for label in header.labels or ()):
        validate_data(estimator, X, skip_check_array=True)  # This refuses a mix of labels.
    estimator.n_features_in_ = header.n_columns
    estimator._kinds = {position: kind.value for position, kind in header.kinds.items()}


def _require_same_names(estimator: BaseEstimator, X: object, header: Header) -> None:
    seen, given = vars(estimator).get("feature_names_in_"), header.feature_names()
    seen = None if seen is None else seen.tolist()
    if seen == given and header.n_columns == estimator.n_features_in_:
        return
    # scikit-learn words the error or the warning, where it knows the container.
    shaped = X if header.labels is not None else np.empty((1, header.n_columns))
    validate_data(estimator, shaped, skip_check_array=True, reset=False)
    if seen and given:
        raise ValueError(f"X must have the columns {seen} in the same order, not {given}.")


def _require_same_kinds(
    estimator: BaseEstimator, kinds: Mapping[int, str], table: Table | None = None
) -> None:
    """A column whose values are all missing, then or now, agrees with any kind."""
    known = estimator._kinds or {}
    for position in sorted(known.keys() | kinds.keys()):
        seen, given = known.get(position, Kind.NUMBER), kinds.get(position, Kind.NUMBER)
        if seen == given or Kind.MISSING in (seen, given):
            continue
        if table is None or not np.isnan(dense(table[:][:, [position]])).all():
            names = vars(estimator).get("feature_names_in_")
            raise ValueError(
                f"Column {position if names is None else names[position]!r} of X holds "
                f"{given}, but {type(estimator).__name__} was fitted on {seen} there. Convert "
                f"it to {seen}."
            )


def learn_kinds(estimator: BaseEstimator, kinds: Mapping[int, str]) -> None:
    """Record the kind of each column that has held only missing values so far."""
    if known := estimator._kinds:
        unknown = [position for position, kind in known.items() if kind == Kind.MISSING]
        known = known | {p: str(kinds.get(p, Kind.NUMBER)) for p in unknown}
        estimator._kinds = {p: kind for p, kind in known.items() if kind != Kind.NUMBER}


def merge_columns(estimator: BaseEstimator, other: BaseEstimator) -> None:
    """Take the columns of `other` if the estimator has none yet, or require the same ones."""
    if "n_features_in_" not in vars(estimator):
        recorded = {"n_features_in_", "feature_names_in_", "_kinds"} & vars(other).keys()
        vars(estimator).update({name: vars(other)[name] for name in recorded})
    for name in ("n_features_in_", "feature_names_in_"):
        ours, theirs = vars(estimator).get(name, "absent"), vars(other).get(name, "absent")
        if not np.array_equal(ours, theirs):
            raise ValueError(
                f"Cannot merge models of different features: {name} is {ours} here, and "
                f"{theirs} in the other."
            )
    if estimator._kinds is not None and other._kinds is not None:
        _require_same_kinds(estimator, other._kinds)
        learn_kinds(estimator, other._kinds)


def column_position(estimator: BaseEstimator, column: object, parameter: str) -> int:
    """Return the position of the estimator's column that `parameter` picks."""
    names = list(vars(estimator).get("feature_names_in_", ()))
    return find_column(column, names, estimator.n_features_in_, parameter)


def find_column(column: object, names: list[Hashable], n_columns: int, parameter: str) -> int:
    """Return the position of a column, given by its position or by one of `names`."""
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -n_columns <= column < n_columns:
        return int(column) % n_columns
    known = f"named {names}" if names else "with no names"
    raise ValueError(
        f"{parameter} refers to the column {column!r}, but X has {n_columns} columns, {known}. "
        "Give a column's name or position."
    )


def input_names(estimator: BaseEstimator) -> list[str]:
    """Return the columns' names, or x0, x1 and so on if they had none."""
    names = getattr(estimator, "feature_names_in_", None)
    return [f"x{i}" for i in range(estimator.n_features_in_)] if names is None else list(names)

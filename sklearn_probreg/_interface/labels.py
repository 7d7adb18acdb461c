"""Labels of classes and of clusters, as small integer codes."""

import numpy as np
from narwhals.dependencies import is_pandas_series
from sklearn.utils import column_or_1d

from .._core.common import Array
from .._core.numbers import UserData, as_series
from .inputs import require_rows
from .lazy import in_memory
from .tables import as_frame

_DENSE_RANGE = 2**16
_EXACT_INTEGERS = 2**53  # float64 holds every whole number below this.
_SUBSAMPLE = 10_000
_MISSING = "Input y contains NaN or a missing label: every row needs a class."


def encode_labels(y: UserData) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    y = in_memory(y)
    if _has_missing(y):
        raise ValueError(_MISSING)
    if is_pandas_series(y) and y.dtype.kind == "O":
        codes, seen = y.factorize(use_na_sentinel=False)
        classes, positions = encode_labels(np.asarray(seen))
        return classes, positions[codes]
    labels = np.asarray(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise ValueError(_MISSING)
    if labels.dtype.kind in "fc":
        _require_whole(labels)
    if labels.dtype.kind in "iubf" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < _DENSE_RANGE and max(-low, high) < _EXACT_INTEGERS:
            return _encode_by_counting(labels, low)
    return _encode_by_search(labels)


def _encode_by_counting(labels: Array, low: int) -> tuple[Array, Array]:
    """Encode whole numbers in a narrow range, which starts at `low`."""
    offsets = labels.astype(np.intp, copy=False)
    offsets = offsets - low if low else offsets
    present = np.bincount(offsets) > 0
    classes = (present.nonzero()[0] + low).astype(labels.dtype)
    if present.all():
        return classes, _small(offsets, len(classes))
    return classes, _small(present.cumsum() - 1, len(classes))[offsets]


def _encode_by_search(labels: Array) -> tuple[Array, Array]:
    """Find the classes in a subsample, and then add any that it missed."""
    classes = np.unique(labels[:: len(labels) // _SUBSAMPLE + 1])
    codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (missed := classes[codes] != labels).any():
        classes = np.union1d(classes, labels[missed])
        codes = np.searchsorted(classes, labels)
    return classes, _small(codes, len(classes))


def _has_missing(y: UserData) -> bool:
    """Whether labels are missing where NumPy would fill them in: under a mask, or as nulls."""
    if isinstance(y, np.ndarray):
        return np.ma.is_masked(y)
    if is_pandas_series(y):
        return not isinstance(y.dtype, np.dtype) and y.hasnans
    if (frame := as_frame(y, "y")) is not None:
        return any(column.null_count() for column in frame.iter_columns())
    return (series := as_series(y)) is not None and series.null_count() > 0


def _small(codes: Array, n_classes: int) -> Array:
    """Return the codes in the smallest type, as NumPy sorts small integers in linear time."""
    return codes.astype(np.min_scalar_type(n_classes))


def _require_whole(labels: Array) -> None:
    if not np.isfinite(labels).all():
        raise ValueError("Input y contains NaN or infinity: every row needs a class.")
    if labels.dtype.kind == "c" or (labels != np.rint(labels)).any():
        raise ValueError("Unknown label type: y is continuous, and classes are needed.")


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    values = labels.tolist()
    distinct = set(values)
    if not all(isinstance(label, str) for label in distinct):
        if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
            return encode_labels(values)
        kinds = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Labels must be all strings or all "
            "numbers, with none missing."
        )
    position = {label: i for i, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(position.__getitem__, values), np.min_scalar_type(len(position)))
    return np.array(list(position), dtype=object), codes


def unite_classes(ours: Array, theirs: Array) -> Array:
    if (ours.dtype.kind in "OUST") != (theirs.dtype.kind in "OUST"):
        raise ValueError(
            f"Cannot combine the labels {ours[:3].tolist()} with {theirs[:3].tolist()}: "
            "they must be all strings or all numbers."
        )
    return np.union1d(ours, theirs)


def as_clusters(clusters: object, n_rows: int) -> Array | None:
    """Return each row's position among the distinct labels: numbers, text or dates."""
    if clusters is None:
        return None
    clusters = in_memory(clusters)
    labels = np.asarray(clusters)
    if labels.ndim != 1:
        raise ValueError(f"clusters must have one label per row, not shape {labels.shape}.")
    require_rows(labels, n_rows, "clusters")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        complete = (distinct == distinct).all() and not _has_missing(clusters)
    except TypeError:  # None and NA cannot be sorted among the labels.
        complete = False
    if not complete:
        raise ValueError("clusters must be labels of one type, with none missing.")
    return codes

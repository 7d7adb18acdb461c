"""Dask collections, a block of rows at a time. Dask is imported only if one is given."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_like_dataframe, is_pandas_like_series
lazy import dask
lazy import dask.array as da
lazy from dask.dataframe.utils import make_meta
lazy from dask.utils import key_split

from .._core.common import Array
from .._core.numbers import UserData

_FAN_IN = 8
_MISALIGNED = (
    "y, sample_weight and sigma must have the rows of X. Where the lengths of its partitions "
    "are unknown, they must be Dask collections partitioned alike."
)
_SHUFFLED = (
    "After a Dask shuffle (as in a join, a sort, set_index or a groupby), the rows can come "
    "in another order each time, so {}. Call persist() on the frame first."
)


class RowError(ValueError):
    """A bad value, with its row kept apart so that a block's can be renumbered."""

    def __init__(self, before: str, row: int, after: str, partition: int | None = None) -> None:
        super().__init__(before, row, after, partition)
        self.before, self.row, self.after, self.partition = before, row, after, partition

    def __str__(self) -> str:
        within = "" if self.partition is None else f" of partition {self.partition}"
        return f"{self.before} row {self.row}{within}{self.after}"


class _Origin(NamedTuple):
    """How a transformer made a Dask array from a frame."""

    frame: UserData
    transform: Callable[[UserData], Array]
    name: str  # The array's name, which changes if the array is assigned to.


def is_lazy(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def in_memory(side: UserData) -> UserData:
    """Compute `y`, `sample_weight` or `sigma`, for rows that are in memory themselves."""
    return side.compute() if is_lazy(side) else side


def empty_block(X: UserData) -> UserData:
    """Return a table in memory with the columns of `X`, and no rows."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got {X.ndim}D. Reshape your data.")
    if _is_array(X):
        return np.empty((0, X.shape[1]), X.dtype)
    return make_meta(X)


def reduce_lazily[T](
    function: Callable[..., T], combine: Callable[[T, T], T], X: object, *sides: object
) -> T:
    """Compute a function of each block of a Dask collection, and combine the results.

    Parameters
    ----------
    function : callable
        It takes a block of `X` that has rows, and then the same rows of each side.
    combine : callable
        It joins two results. It is applied in a tree.
    X : Dask array or frame of shape (rows, columns)
        The rows.
    *sides
        `y` and other values per row, each lazy, in memory, a number or None.

    Returns
    -------
    result
        The combination of all the blocks' results.
    """

    def of_block(block: UserData, *others: object) -> list[T]:
        return [function(block, *others)] if block.shape[0] else []

    def of_group(*groups: list[T]) -> list[T]:
        results = [result for group in groups for result in group]
        return results and [reduce(combine, results)]

    level = _tasks(of_block, X, sides)
    while len(level) > 1:
        groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
        level = [dask.delayed(of_group, pure=False)(*group) for group in groups]
    try:
        results = level[0].compute()
    except RowError as error:
        if error.partition is None:
            raise
        source = origin.frame if (origin := _origin(X)) else X
        lengths = _tasks(lambda block: block.shape[0], source, ())
        earlier = dask.compute(*lengths[: error.partition])
        raise RowError(error.before, sum(earlier) + error.row, error.after) from None
    if not results:
        raise ValueError("X has 0 samples, while a minimum of 1 is required.")
    return results[0]


def map_lazily(
    function: Callable[..., Array], like: Array, X: object, *sides: object
) -> UserData:
    """Return a Dask array of `function` of each block. `like` is the result for no rows."""
    if _shuffles(X):
        raise ValueError(_SHUFFLED.format("the result would not pair up with other columns"))
    return _as_array(_tasks(partial(_unless_empty, function, like), X, sides), like, X)


def transform_lazily(function: Callable[..., Array], like: Array, X: object) -> UserData:
    """Do as `map_lazily` does, for an array that may be fitted beside a `y` of the same source.

    The array keeps the source's own tasks, which `y` shares. It also remembers a source
    that is a frame, so that a fit can plan to read just the columns that the two need.
    """
    of_block = partial(_unless_empty, function, like)
    array = _as_array(_run_each(of_block, _blocks_apart(X, ()), X), like, X)
    if origin := _origin(X):
        array._origin = _Origin(origin.frame, _after(origin, of_block), array.name)
    elif not _is_array(X):
        array._origin = _Origin(X, of_block, array.name)
    return array


def compute_beside(
    method: Callable[..., Array], X: object, *sides: UserData, **row_params: object
) -> tuple[UserData, ...]:
    """Return `method(X, **row_params)` and then each side, all in memory: what a score needs.

    Dask collections are read together, in one pass, so that their rows match.
    """
    if not is_lazy(X):
        return method(X, **row_params), *map(in_memory, sides)

    def of_block(block: object, *others: object) -> list[tuple[object, ...]]:
        params = dict(zip(row_params, others[len(sides) :]))
        return [(method(block, **params), *others[: len(sides)])]

    if not all(is_lazy(side) or _is_scalar(side) for side in sides) and _shuffles(X):
        raise ValueError(_SHUFFLED.format("X would not pair up with values in memory"))
    lazy_sides = [side if is_lazy(side) else None for side in sides]
    blocks = reduce_lazily(of_block, operator.add, X, *lazy_sides, *row_params.values())
    results, *parts = zip(*blocks)
    concrete = [_concatenate(p) if is_lazy(side) else side for side, p in zip(sides, parts)]
    return np.concatenate(results), *concrete


def _is_array(X: object) -> bool:
    return hasattr(type(X), "chunks")  # A frame may have a column of that name.


def _origin(X: UserData) -> _Origin | None:
    origin = vars(X).get("_origin")
    return origin if origin and origin.name == X.name else None


def _after[T](origin: _Origin, function: Callable[..., T]) -> Callable[..., T]:
    transform = origin.transform
    return lambda block, *others: function(transform(block), *others)


def _tasks(
    function: Callable[..., object], X: UserData, sides: Sequence[UserData]
) -> list[UserData]:
    """Return `function` of each block of `X` and of its sides, delayed."""
    if origin := _origin(X):
        X, function = origin.frame, _after(origin, function)
    tables = [X, *(side for side in sides if not _is_scalar(side))]
    if not all(is_lazy(table) and not _is_array(table) for table in tables):
        return _run_each(function, _blocks_apart(X, sides), X)
    if any(table.npartitions != X.npartitions for table in tables):
        raise ValueError(_MISALIGNED)
    # Frames are planned together, so that one read of their source gets just their columns.
    together = X.map_partitions(
        _pack, *sides, meta=empty_block(X), align_dataframes=False, enforce_metadata=False
    )
    return _run_each(function, together.simplify().to_delayed(optimize_graph=False), X)


def _pack(*blocks: object) -> tuple[object, ...]:
    return blocks


def _run_each(
    function: Callable[..., object], blocks: Sequence[object], X: UserData
) -> list[UserData]:
    starts = np.cumsum([0, *_lengths(X)])
    run = dask.delayed(partial(_run, function), pure=False)
    return [run(block, i, starts[i]) for i, block in enumerate(blocks)]


def _run[T](
    function: Callable[..., T], block: Sequence[object], partition: int, start: float
) -> T:
    try:
        return function(*block)
    except RowError as error:
        if np.isnan(start):
            raise RowError(error.before, error.row, error.after, partition) from None
        raise RowError(error.before, int(start) + error.row, error.after) from None


def _lengths(X: UserData) -> Sequence[float]:
    """Return the blocks' lengths, with NaN where they are unknown."""
    return X.chunks[0] if _is_array(X) else [np.nan] * X.npartitions


def _is_scalar(side: object) -> bool:
    return getattr(side, "ndim", None) == 0 or not hasattr(side, "__len__")


def _blocks_apart(X: UserData, sides: Sequence[UserData]) -> list[tuple[object, ...]]:
    shuffles = [_shuffles(table) for table in (X, *sides) if not _is_scalar(table)]
    # A frame's shuffle is planned anew for each use, so only parts of one array share one.
    if any(other != shuffles[0] for other in shuffles[1:]):
        raise ValueError(_SHUFFLED.format("X, y, sample_weight and sigma would not pair up"))
    blocks = _blocks(X)
    return list(zip(blocks, *(_aligned_blocks(X, side, len(blocks)) for side in sides)))


def _shuffles(table: UserData) -> set[Hashable]:
    """Identify the shuffles behind a collection that leave their rows in no fixed order.

    Those are Dask's disk and peer-to-peer ones, which are known by their tasks' names.
    """
    keys = table.__dask_graph__() if is_lazy(table) else ()
    return {key for key in keys if key_split(key) in ("shuffle-partition", "shuffle-barrier")}


def _blocks(X: UserData) -> list[object]:
    """Return the blocks unoptimised, so that a source which X and y share is read once."""
    if not _is_array(X):
        return list(X.to_delayed(optimize_graph=False))
    whole_rows = X.rechunk({1: -1}) if X.ndim == 2 and len(X.chunks[1]) > 1 else X
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _aligned_blocks(X: UserData, side: UserData, n_blocks: int) -> list[object]:
    """Return `y`, `sample_weight` or `sigma`, cut at the same rows as `X`."""
    if _is_scalar(side):
        return [side] * n_blocks
    edges = np.cumsum([0, *_lengths(X)])
    if not is_lazy(side):
        if len(side) != edges[-1]:
            raise ValueError(_MISALIGNED)
        # Cut in its own container, which knows its masks, nulls and categories.
        is_pandas = is_pandas_like_series(side) or is_pandas_like_dataframe(side)
        rows = side.iloc if is_pandas else side
        return [dask.delayed(rows[a:b], traverse=False) for a, b in pairwise(edges.tolist())]
    if _is_array(side) and side.shape[0] == edges[-1]:
        side = side.rechunk({0: X.chunks[0]})
    if len(blocks := _blocks(side)) != n_blocks:
        raise ValueError(_MISALIGNED)
    return blocks


def _unless_empty(
    function: Callable[..., Array], like: Array, block: UserData, *others: object
) -> Array:
    return function(block, *others) if block.shape[0] else like


def _as_array(tasks: Sequence[object], like: Array, X: object) -> UserData:
    shapes = [(length, *like.shape[1:]) for length in _lengths(X)]
    blocks = [da.from_delayed(task, shape, meta=like) for task, shape in zip(tasks, shapes)]
    return da.concatenate(blocks)


def _concatenate(parts: Sequence[UserData]) -> UserData:
    if not isinstance(parts[0], np.ndarray):
        return get_pandas().concat(parts)
    is_masked = any(map(np.ma.is_masked, parts))
    return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)

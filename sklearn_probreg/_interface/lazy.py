"""Dask collections, a block of rows at a time. Dask is imported only if one is given."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._core.common import Array

_FAN_IN = 8


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def header(X: Any) -> Any:
    """An empty table with the columns of `X`."""
    if hasattr(X, "columns"):
        return X.columns.to_frame().iloc[:, :0].T
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got shape {X.shape}. Reshape your data.")
    return np.empty((0, X.shape[1]))


def _is_array(X: Any) -> bool:
    return hasattr(X, "chunks")


def _blocks(X: Any) -> list[Any]:
    """Unoptimised, so that a source which X and y share is read once."""
    if not _is_array(X):
        return list(X.to_delayed(optimize_graph=False))
    whole_rows = X.rechunk({1: -1}) if X.ndim == 2 and len(X.chunks[1]) > 1 else X
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _aligned_blocks(X: Any, side: Any, n_blocks: int) -> list[Any]:
    """`y`, `sample_weight` or `sigma`, cut at the same rows as `X`."""
    import dask.array

    if side is None or np.isscalar(side):
        return [side] * n_blocks
    if _is_array(X) and not np.isnan(X.shape[0]):
        if not is_lazy(side):
            side = dask.array.from_array(np.asarray(side), name=False)
        if _is_array(side) and side.shape[0] == X.shape[0]:
            side = side.rechunk({0: X.chunks[0]})
    if not is_lazy(side) or len(blocks := _blocks(side)) != n_blocks:
        raise ValueError(
            "y, sample_weight and sigma must have the rows of X. Where the lengths of "
            "its partitions are unknown, they must be Dask collections partitioned alike."
        )
    return blocks


def _delayed_blocks(function: Callable[..., Any], X: Any, *sides: Any) -> list[Any]:
    import dask

    blocks = _blocks(X)
    aligned = [_aligned_blocks(X, side, len(blocks)) for side in sides]
    return [dask.delayed(function, pure=False)(*row) for row in zip(blocks, *aligned)]


def reduce_lazily(
    function: Callable[..., Any], combine: Callable[..., Any], X: Any, *sides: Any
) -> Any:
    """Compute `function` of each block that has rows, and `combine` pairs in a tree."""
    import dask

    def of_block(block: Any, *others: Any) -> list[Any]:
        return [function(block, *others)] if block.shape[0] else []

    def of_group(*groups: list[Any]) -> list[Any]:
        results = [result for group in groups for result in group]
        return results and [reduce(combine, results)]

    level = _delayed_blocks(of_block, X, *sides)
    while len(level) > 1:
        groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
        level = [dask.delayed(of_group, pure=False)(*group) for group in groups]
    if not (results := level[0].compute()):
        raise ValueError("X has 0 samples, while a minimum of 1 is required.")
    return results[0]


def map_lazily(function: Callable[..., Array], like: Array, X: Any, *sides: Any) -> Any:
    """A Dask array of `function` of each block. `like` is the result for no rows."""
    import dask.array

    def of_block(block: Any, *others: Any) -> Array:
        return function(block, *others) if block.shape[0] else like

    blocks = _delayed_blocks(of_block, X, *sides)
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(blocks)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(block, (length, *like.shape[1:]), meta=like)
            for block, length in zip(blocks, lengths)
        ]
    )

"""What the transformers share: the block loop, laziness and feature names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import TransformerMixin

from .._core.common import Array, Matrix, Table, require_finite
from .._core.numbers import UserData
from .._core.rows.blocks import block_rows, dense, fill_blocks
from .._interface.columns import column_position, input_names
from .._interface.estimator import Estimator
from .._interface.lazy import is_lazy, transform_lazily

type Order = Literal["C", "F"]

# This is the highest degree or harmonic. Each is one step of a Python loop, for every block.
MAX_STEPS = 100_000


class FeatureMap(Protocol):
    """A fitted transformer's map. It keeps the parameters of `fit`, whatever is set later."""

    def features(self, X: Array) -> Array:
        """Return the features, of shape (n_output_features, n_rows)."""

    def names(self, columns: Sequence[str]) -> list[str]: ...


class Transformer[Map: FeatureMap](TransformerMixin, Estimator[Map]):
    """The base of the transformers. A subclass's `fit` makes a `FeatureMap`."""

    n_output_features_: int

    def _learn_columns(self, X: object) -> Table | None:
        """Record the columns of `X`, and return its rows unless it is a Dask collection."""
        if is_lazy(X):
            self._read_header(X)
            return None
        table = self._read(X)
        with self._explaining(table):
            step = 8 * block_rows(table.shape[1])
            for start in range(0, table.shape[0], step):
                block = table[start : start + step]
                require_finite(block if isinstance(block, np.ndarray) else block.data)
        return table

    def _transform(self, X: object, order: Order = "C", keep_float32: bool = False) -> UserData:
        self._require_fitted()
        if is_lazy(X):
            self._read_header(X)
            like = np.empty((0, self.n_output_features_))
            return transform_lazily(partial(copy(self)._transform, order=order), like, X)
        table = self._read(X)
        single = keep_float32 and getattr(table, "dtype", None) == np.float32
        shape = (table.shape[0], self.n_output_features_)
        out = np.empty(shape, np.float32 if single else np.float64, order)

        def of_block(rows: slice) -> Array:
            return self._features_of(table[rows], out.dtype)

        # Blocks are twice the usual size, because each feature is a short NumPy call, between
        # which the threads pass the GIL. That takes up to a third off Legendre features.
        step = block_rows((shape[1] + table.shape[1]) // 2)
        with self._explaining(table):
            return fill_blocks(of_block, out, step)

    def _features_of(self, block: Matrix, dtype: DTypeLike = np.float64) -> Array:
        features = self._model.features(require_finite(dense(block)))
        return require_finite(features.astype(dtype, copy=False)).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the features, such as ``x0^2 x1``, ``P2(x0)`` or ``hour_cos2``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns. By default, those seen in ``fit``.

        Returns
        -------
        names : ndarray of str
            One per feature.
        """
        return np.array(self._fitted.names(self._names_in(input_features)), dtype=object)

    def _names_in(self, input_features: ArrayLike | None) -> list[str]:
        if input_features is None:
            return input_names(self)
        names = np.asarray(input_features, dtype=object).tolist()
        if hasattr(self, "feature_names_in_") and names != input_names(self):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}."
            )
        return names

    def _by_column[T](self, given: Mapping[str | int, T], parameter: str) -> dict[int, T]:
        """Return a parameter keyed by columns' positions or names, keyed by position."""
        values = {column_position(self, key, parameter): given[key] for key in given}
        if len(values) < len(given):
            raise ValueError(f"{parameter} has two entries for one column: {given!r}.")
        return values


def require_steps(highest: int, name: str) -> None:
    if highest > MAX_STEPS:
        raise ValueError(f"{name} is {highest:,}, and the limit is {MAX_STEPS:,}. Lower it.")

"""What the transformers share: the block loop, laziness and feature names."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from .._core.common import Array, require_finite
from .._core.rows.blocks import block_rows, fill_blocks
from .._core.rows.table import dense
from .._interface.estimator import Estimator
from .._interface.lazy import header, is_lazy


class Transformer(TransformerMixin, Estimator):
    """Subclasses fill in `_terms`, with one row an output feature."""

    n_output_features_: int
    _layout: dict[str, Any]  # the parameters as they were in `fit`, whatever is set later

    def _terms(self, X: Array) -> Array:
        raise NotImplementedError

    def _learn_columns(self, X: Any) -> Any:
        """Record the columns of `X`. A Dask collection is not read."""
        if is_lazy(X):
            self._check_columns(header(X))
            return X
        table = self._read(X)
        with self._explaining(table):
            step = 8 * block_rows(table.shape[1])
            for start in range(0, table.shape[0], step):
                block = table[start : start + step]
                require_finite(block if isinstance(block, np.ndarray) else block.data)
        return table

    def _transform(self, X: Any, order: Any = "C", keep_float32: bool = False) -> Any:
        self._require_fitted()
        if is_lazy(X):
            like = np.empty((0, self.n_output_features_))
            return self._lazily(lambda e, block: e._transform(block, order), like, X)
        table = self._read(X)
        single = keep_float32 and getattr(table, "dtype", None) == np.float32
        shape = (table.shape[0], self.n_output_features_)
        out = np.empty(shape, np.float32 if single else np.float64, order)

        def of_block(rows: slice) -> Array:
            terms = self._terms(require_finite(dense(table[rows])))
            return require_finite(terms.astype(out.dtype, copy=False)).T

        with self._explaining(table):
            return fill_blocks(of_block, out, block_rows(shape[1] + table.shape[1]))

    def _names_in(self, input_features: ArrayLike | None) -> list[str]:
        self._require_fitted()
        if input_features is None:
            return self._input_names()
        names = np.asarray(input_features, dtype=object).tolist()
        if hasattr(self, "feature_names_in_") and names != self._input_names():
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}."
            )
        return names

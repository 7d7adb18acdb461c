"""The base of every estimator here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.common import Array, NonFiniteError, Table
from .format1.state import State
from .inputs import as_table, explain_non_finite
from .lazy import header, is_lazy, map_lazily
from .storage import pack, unpack

Model = TypeVar("Model")


class Estimator(BaseEstimator, Generic[Model]):
    """What is learned lives in `_model`, which is replaced and never changed."""

    _model: Model
    _allows_nan = False
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._allows_nan
        return tags

    def __getstate__(self) -> State:
        return pack(self.__dict__)

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(unpack(type(self), state))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _require_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)

    @property
    def _fitted(self) -> Model:
        self._require_fitted()
        return self._model

    @contextmanager
    def _transaction(self, fresh: bool = False) -> Iterator[None]:
        """Leave the estimator as it was if the block fails or is interrupted."""
        before = vars(self).copy()
        try:
            for name in before if fresh else ():
                if name == "_model" or (name.endswith("_") and name[0] != "_"):
                    delattr(self, name)
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _check_columns(self, X: Any) -> None:
        """Record the columns of `X` if they are the first; otherwise compare them."""
        state = self.__dict__
        unnamed = isinstance(X, np.ndarray) and "feature_names_in_" not in state
        if unnamed and state.setdefault("n_features_in_", X.shape[1]) == X.shape[1]:
            return
        reset = "n_features_in_" not in state
        validate_data(self, X, skip_check_array=True, reset=reset)

    def _read(self, X: object) -> Table:
        if is_lazy(X):
            raise ValueError(
                f"{type(self).__name__} needs all the rows in memory for this, and X is "
                "a Dask collection. If it fits, pass X.compute()."
            )
        table = as_table(X)
        self._check_columns(X if hasattr(X, "columns") else table)
        return table

    def _read_new(self, X: object) -> Table:
        self._require_fitted()
        return self._read(X)

    @contextmanager
    def _explaining(self, X: Table, y: Array | None = None) -> Iterator[None]:
        try:
            yield
        except NonFiniteError:
            tables = {"X": X} if y is None else {"X": X, "y": y}
            names = getattr(self, "feature_names_in_", None)
            raise explain_non_finite(tables, names, self._allows_nan) from None

    def _lazily(self, method: Callable[..., Array], like: Array, X: Any, *sides: Any) -> Any:
        """`method(self, block)` for each block of a Dask `X`, on the model as it is now."""
        self._check_columns(header(X))
        frozen = copy(self)
        return map_lazily(lambda *block: method(frozen, *block), like, X, *sides)

    def _input_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{i}" for i in range(self.n_features_in_)] if names is None else list(names)

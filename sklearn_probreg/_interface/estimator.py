"""The base of every estimator here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.common import Array, NonFiniteError, Table
from .._core.numbers import UserData
from .columns import KnownColumns
from .format1.state import State
from .inputs import explain_non_finite
from .lazy import empty_block, is_lazy, map_lazily
from .storage import pack, unpack
from .tables import is_plain_array, read_header, read_table
from .transaction import Transaction


class Estimator[Model](KnownColumns):
    """What is learned lives in `_model`, which is replaced and never changed."""

    _model: Model
    _allows_nan = False
    _lists_properties = True

    def _n_terms(self, n_columns: int) -> int | None:
        """The width of the matrices that a fit factorises, or None if it has none."""
        return None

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

    def __dir__(self) -> list[str]:
        """scikit-learn reads each attribute to list it, and ours may be costly or fail."""
        lists_properties = self._lists_properties and "n_features_in_" in vars(self)

        def is_listed(name: str) -> bool:
            is_property = isinstance(getattr(type(self), name, None), property)
            if is_property and not hasattr(BaseEstimator, name):
                return lists_properties
            return hasattr(self, name)

        return list(filter(is_listed, object.__dir__(self)))

    def _get_fitted_attr_html(self, *args: object, **kwargs: object) -> object:
        """A notebook shows the value of all that `dir` lists: give it only what is at hand."""
        twin = copy(self)
        twin._lists_properties = False
        return super(Estimator, twin)._get_fitted_attr_html(*args, **kwargs)

    def _require_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)

    @property
    def _fitted(self) -> Model:
        self._require_fitted()
        return self._model

    def _transaction(self, fresh: bool = False) -> Transaction:
        """The context of a fit. A `fresh` one starts by forgetting what was learned."""
        return Transaction(self, fresh)

    def _read(self, X: object) -> Table:
        """The numbers of `X`. Its columns are recorded if they are the first, or compared."""
        transaction = Transaction.of(self)
        if is_plain_array(X) and self._takes_plain_columns(X.shape[1]):
            table: Table = X
        elif is_lazy(X):
            raise ValueError(
                f"{type(self).__name__} needs all the rows in memory for this, and X is "
                "a Dask collection. If it fits, pass X.compute()."
            )
        else:
            table, header = read_table(X)
            self._check_columns(X, header, table)
            if transaction:
                self._learn_kinds(header.kinds)
        if transaction and (width := self._n_terms(table.shape[1])) is not None:
            transaction.expect(table.shape[0], width)
        return table

    def _read_new(self, X: object) -> Table:
        self._require_fitted()
        return self._read(X)

    def _read_header(self, X: object) -> None:
        """Record or compare the columns of a Dask collection, and read none of its rows."""
        block = empty_block(X)
        self._check_columns(block, read_header(block))

    @contextmanager
    def _explaining(self, X: Table, y: Array | None = None) -> Iterator[None]:
        try:
            yield
        except NonFiniteError:
            tables = {"X": X} if y is None else {"X": X, "y": y}
            names = getattr(self, "feature_names_in_", None)
            raise explain_non_finite(tables, names, self._allows_nan) from None

    def _lazily(
        self, method: Callable[..., Array], like: Array, X: object, *sides: object
    ) -> UserData:
        """`method(self, block)` for each block of a Dask `X`, on the model as it is now."""
        self._read_header(X)
        return map_lazily(partial(method, copy(self)), like, X, *sides)

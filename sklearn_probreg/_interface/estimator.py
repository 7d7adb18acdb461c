"""The base of every estimator: reading `X`, atomic fits, streaming and pickling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.common import Array, NonFiniteError, Table
from .._core.numbers import UserData
from .._core.rows.sample import Sample
from .._core.threads import serial_blas
from .columns import accepts_plain_columns, check_columns, learn_kinds, merge_columns
from .format1 import State
from .inputs import explain_non_finite
from .lazy import empty_block, is_lazy, map_lazily, reduce_lazily
from .storage import pack, unpack
from .tables import is_plain_array, read_header, read_table

_UNTHREADED_CELLS = 4096  # This many cells are too few to wake BLAS's threads.
# From this width, a factorisation gains more from threads than it loses.
_THREADED_WIDTH = 1500
_PRIVATE_LEARNED = ("_model", "_kinds")

_innermost: ContextVar[Transaction | None] = ContextVar("transaction", default=None)


class Transaction:
    """The context of a fit.

    It leaves the estimator as it was if the fit fails or is interrupted.
    """

    def __init__(self, estimator: object, fresh: bool) -> None:
        self.estimator = estimator
        self.fresh = fresh
        self.blas: AbstractContextManager[int] | None = None

    @staticmethod
    def of(estimator: object) -> Transaction | None:
        """Return the open transaction, if the estimator is being fitted."""
        transaction = _innermost.get()
        return transaction if transaction and transaction.estimator is estimator else None

    def __enter__(self) -> None:
        self.before = vars(self.estimator).copy()
        if self.fresh:
            for name in self.before:
                if name in _PRIVATE_LEARNED or (name[-1] == "_" and name[0] != "_"):
                    delattr(self.estimator, name)
        self.token = _innermost.set(self)

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error:
            self.estimator.__dict__ = self.before
        _innermost.reset(self.token)
        if self.blas:
            self.blas.__exit__(None, None, None)

    def expect(self, n_rows: int, width: int) -> None:
        """Run the rest of a narrow fit on serial BLAS.

        NumPy and SciPy each bring a BLAS whose idle threads spin, so going from one to the
        other, or to the block loop, costs such a fit more than those threads gain.
        """
        n_cells = (n_rows + width) * width  # This counts the triangular factor's rows too.
        if self.blas is None and n_cells > _UNTHREADED_CELLS and width < _THREADED_WIDTH:
            self.blas = serial_blas()
            self.blas.__enter__()


class Estimator[Model](BaseEstimator):
    """The base of every estimator.

    What is learned is `_model`, which is replaced, never changed.
    """

    _model: Model
    _kinds: dict[int, str] | None = None  # See `columns`.
    _allows_nan = False
    _lists_properties = True

    def _n_terms(self, n_columns: int) -> int | None:
        """Return the width of the matrices that a fit factorises, or None if it has none."""
        return None

    def _has_statistic(self) -> bool:
        """Whether the data reduces to a mergeable statistic, if this estimator streams."""
        return True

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
        """List the attributes without reading properties, which may be costly or may fail."""
        lists_properties = self._lists_properties and "n_features_in_" in vars(self)

        def is_listed(name: str) -> bool:
            is_property = isinstance(getattr(type(self), name, None), property)
            if is_property and not hasattr(BaseEstimator, name):
                return lists_properties
            return hasattr(self, name)

        return list(filter(is_listed, object.__dir__(self)))

    def _get_fitted_attr_html(self, *args: object, **kwargs: object) -> object:
        """Hide the properties from a notebook, which computes every one that `dir` lists."""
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
        """Return the context of a fit. A `fresh` one starts by forgetting what was learned."""
        return Transaction(self, fresh)

    def _read(self, X: object) -> Table:
        """Return the numbers of `X`.

        Its columns are recorded if they are the first, or compared.
        """
        transaction = Transaction.of(self)
        if is_plain_array(X) and accepts_plain_columns(self, X.shape[1]):
            table: Table = X
        elif is_lazy(X):
            raise ValueError(
                f"{type(self).__name__} needs all the rows in memory for this, and X is "
                "a Dask collection. If it fits, pass X.compute()."
            )
        else:
            table, header = read_table(X)
            check_columns(self, X, header, table)
            if transaction:
                learn_kinds(self, header.kinds)
        if transaction and (width := self._n_terms(table.shape[1])) is not None:
            transaction.expect(table.shape[0], width)
        return table

    def _read_header(self, X: object) -> None:
        """Record or compare the columns of a Dask collection, and read none of its rows."""
        block = empty_block(X)
        check_columns(self, block, read_header(block))

    @contextmanager
    def _explaining(self, X: Table, y: Array | None = None) -> Iterator[None]:
        """Turn a `NonFiniteError` into an error that names the row and the column."""
        try:
            yield
        except NonFiniteError:
            tables = {"X": X} if y is None else {"X": X, "y": y}
            names = getattr(self, "feature_names_in_", None)
            raise explain_non_finite(tables, names, self._allows_nan) from None

    def _lazily(
        self, method: Callable[..., Array], like: Array, X: object, *sides: object
    ) -> UserData:
        """Map `method(self, block)` over a Dask `X`, with the model as it is now."""
        self._read_header(X)
        return map_lazily(partial(method, copy(self)), like, X, *sides)


# Streaming. An estimator whose data reduces to a mergeable statistic defines three methods:
# `_has_statistic()`, `_absorb(X, *sides)` to add a batch in memory to `_model`, and
# `_join(model)` to add another fit's. It then takes `merge` and `discount` as its own.


def has_statistic(estimator: Estimator) -> bool:
    return estimator._has_statistic()


def update(estimator: Estimator, X: object, *sides: object) -> Sample | None:
    """Add a batch to the estimator's statistic, and return its rows if they are in memory.

    `sides` are `y` and the other per-row arguments. Each block of a Dask collection is
    absorbed apart, and the results are merged.
    """
    if not (is_lazy(X) and estimator._has_statistic()):
        return estimator._absorb(X, *sides)
    estimator.merge(reduce_lazily(partial(_fit_block, clone(estimator)), _merged, X, *sides))
    return None


def _fit_block(template: Estimator, X: object, *sides: object) -> Estimator:
    estimator = copy(template)
    with estimator._transaction():
        estimator._absorb(X, *sides)
    return estimator


def _merged(first: Estimator, second: Estimator) -> Estimator:
    return copy(first).merge(second)


@available_if(has_statistic)
def merge(self: Estimator, other: Estimator) -> Estimator:
    """Add the data behind another fit, as if one ``fit`` had seen both.

    Parameters
    ----------
    other : estimator
        A fitted estimator of the same class, parameters and columns. It is
        left untouched.

    Returns
    -------
    self : object
        The updated estimator.
    """
    _require_same_settings(self, other)
    model = other._fitted
    with self._transaction():
        merge_columns(self, other)
        self._join(model)
    return self


@available_if(has_statistic)
def discount(self: Estimator, factor: float) -> Estimator:
    """Multiply the weight of all the data so far, to forget it gradually.

    Parameters
    ----------
    factor : float
        In (0, 1].

    Returns
    -------
    self : object
        The updated estimator.
    """
    if not (isinstance(factor, Real) and 0 < factor <= 1):
        raise ValueError(f"factor must be above 0 and at most 1, not {factor!r}.")
    self._model = self._fitted.discounted(float(factor))
    return self


def _require_same_settings(first: Estimator, second: Estimator) -> None:
    if type(second) is not type(first):
        raise ValueError(
            f"Cannot merge a {type(second).__name__} into a {type(first).__name__}."
        )
    theirs = second.get_params()
    for name, ours in first.get_params().items():
        if not np.array_equal(ours, theirs[name]):
            raise ValueError(
                f"Cannot merge models whose {name} differs: {ours!r} here, and "
                f"{theirs[name]!r} in the other."
            )

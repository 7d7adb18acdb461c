"""Estimators whose data reduces to a mergeable statistic."""

from copy import copy
from functools import partial
from numbers import Real
from typing import Protocol, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from .._core.rows.sample import Sample
from .estimator import Estimator
from .lazy import is_lazy, reduce_lazily


class Discountable(Protocol):
    def discounted(self, factor: float) -> Self: ...


def has_statistic(estimator: Streaming) -> bool:
    return estimator._has_statistic()


class Streaming[Model: Discountable](Estimator[Model]):
    """Subclasses say how to `_absorb` a batch, and how to `_join` a model to theirs."""

    def _has_statistic(self) -> bool:
        return True

    def _n_terms(self, n_columns: int) -> int | None:
        return n_columns

    def _absorb(self, X: object, *sides: object) -> Sample | None:
        """Add a batch in memory to `_model`. Return its rows, if the solver needs them."""
        raise NotImplementedError

    def _join(self, other: Model) -> None:
        raise NotImplementedError

    def _update(self, X: object, *sides: object) -> Sample | None:
        """Absorb a batch. Each block of a Dask one is absorbed apart, then merged."""
        if not (is_lazy(X) and self._has_statistic()):
            return self._absorb(X, *sides)
        self.merge(reduce_lazily(partial(_of_block, clone(self)), _merged, X, *sides))
        return None

    @available_if(has_statistic)
    def merge(self, other: Self) -> Self:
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
        self._require_same_settings(other)
        model = other._fitted
        with self._transaction():
            self._join_columns(other)
            self._join(model)
        return self

    @available_if(has_statistic)
    def discount(self, factor: float) -> Self:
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

    def _require_same_settings(self, other: Self) -> None:
        if type(other) is not type(self):
            raise ValueError(
                f"Cannot merge a {type(other).__name__} into a {type(self).__name__}."
            )
        theirs = other.get_params()
        for name, ours in self.get_params().items():
            if not np.array_equal(ours, theirs[name]):
                raise ValueError(
                    f"Cannot merge models whose {name} differs: {ours!r} here, and "
                    f"{theirs[name]!r} in the other."
                )


def _of_block(template: Streaming, X: object, *sides: object) -> Streaming:
    estimator = copy(template)
    with estimator._transaction():
        estimator._absorb(X, *sides)
    return estimator


def _merged(first: Streaming, second: Streaming) -> Streaming:
    return copy(first).merge(second)

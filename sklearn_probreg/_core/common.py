"""The types and small helpers that every layer shares."""

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Anything with a `shape` whose rows can be selected: an array, CSR, or `Columns`.
Table: TypeAlias = Any
Random: TypeAlias = np.random.Generator | np.random.RandomState
Seed: TypeAlias = int | Random | None

EPS = float(np.finfo(np.float64).eps)
LOG_2PI = float(np.log(2 * np.pi))
SMALLEST = 1e-150  # a spread below this has no square in float64, and counts as zero
MAX_BYTES = 4 * 2**30

T = TypeVar("T")


class NonFiniteError(ValueError):
    """A sum met NaN or infinity. The estimator, which has the names, says where."""


class cached(Generic[T]):
    """A property computed once.

    `functools.cached_property` takes a class-wide lock on Python 3.11, which would
    queue unrelated models behind each other and can hang a forked child.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def require_finite(values: Array) -> Array:
    if np.count_nonzero(np.isfinite(values)) < values.size:  # a third of the cost of `all`
        raise NonFiniteError
    return values


def require_room(n_cells: int, what: str, remedy: str) -> None:
    """Refuse an array of float64 past the size limit, before it is allocated."""
    if 8 * n_cells > MAX_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_cells // 2**20 / 1024:,.1f} GiB, and the "
            f"limit is {MAX_BYTES // 2**30} GiB. {remedy}"
        )


def as_random(seed: Seed) -> Random:
    if isinstance(seed, np.random.RandomState):
        return seed
    return np.random.default_rng(seed)


def or_one(values: Array) -> Array:
    """Replace zeros by one, to make a safe divisor."""
    return np.where(values, values, 1.0)


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view

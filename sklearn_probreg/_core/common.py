"""The types and small helpers that every layer shares."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sparse.csr_array
Random: TypeAlias = np.random.Generator | np.random.RandomState
Seed: TypeAlias = int | Random | None

LOG_2PI = float(np.log(2 * np.pi))
MAX_BYTES = 4 * 2**30

T = TypeVar("T")


class Table(Protocol):
    """Rows of numbers: an array, a CSR matrix, or a data frame's `Columns`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Array, /) -> Matrix: ...


class NonFiniteError(ValueError):
    """A sum met NaN or infinity. The estimator, which has the names, says where."""


class cached(Generic[T]):
    """A property computed once.

    `functools.cached_property` takes a class-wide lock on Python 3.11, which would
    queue unrelated models behind each other and can hang a forked child.
    """

    def __init__(self, compute: Callable[..., T]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def require_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError
    return values


def require_room(n_cells: int, what: str, remedy: str) -> None:
    """Refuse an array of float64 past the size limit, before it is allocated."""
    if 8 * n_cells > MAX_BYTES:
        size = f"{n_cells / 2**27:,.1f}" if n_cells < 2**57 else "over a billion"
        raise ValueError(
            f"{what} would need {size} GiB, and the limit is {MAX_BYTES // 2**30} GiB. {remedy}"
        )


def as_random(seed: Seed) -> Random:
    """As in scikit-learn, no seed follows `np.random.seed`."""
    if isinstance(seed, np.random.RandomState):
        return seed
    if seed is None:
        return np.random.default_rng(np.random.randint(2**31, size=4))  # noqa: NPY002
    return np.random.default_rng(seed)


def or_one(values: Array) -> Array:
    """Replace zeros by one, to make a safe divisor."""
    return np.where(values, values, 1.0)


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view

"""The types and small helpers that every layer shares."""

from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type Matrix = Array | sparse.csr_array
type Random = np.random.Generator | np.random.RandomState
type Seed = int | Random | None

LOG_2PI = float(np.log(2 * np.pi))
MAX_BYTES = 4 * 2**30


class Table(Protocol):
    """Rows of numbers: an array, a CSR matrix, or a data frame's `Columns`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Array, /) -> Matrix: ...


class NonFiniteError(ValueError):
    """A sum met NaN or infinity. The estimator, which has the names, says where."""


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
    """Return a generator for this seed. As in scikit-learn, None follows `np.random.seed`."""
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


def import_extra(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}. Install it with: pip install {package}"
        ) from error

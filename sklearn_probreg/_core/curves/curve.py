"""A user's model function, as a function of its free parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array, read_only
from ..tolerances import EPS

type Function = Callable[..., ArrayLike]

_OPEN = np.array([[-np.inf], [np.inf]])


def no_bounds(n_params: int) -> Array:
    return _OPEN.repeat(n_params, axis=1)


class ParameterSpace:
    """The `bounds` of every parameter, of shape (2, parameters). Equal ends fix one.

    Solvers see only the `free` parameters, which lie between `low` and `high`.
    """

    def __init__(self, bounds: Array) -> None:
        self.bounds = bounds
        self.free = (bounds[0] < bounds[1]).nonzero()[0]
        self.has_fixed = len(self.free) < bounds.shape[1]
        free_bounds = bounds[:, self.free] if self.has_fixed else bounds
        self.low, self.high = free_bounds[0], free_bounds[1]
        self.is_bounded = bool(np.isfinite(free_bounds).any())

    def complete(self, params: Array) -> Array:
        """All the parameters, from the free ones."""
        if not self.has_fixed:
            return params
        every = self.bounds[0].copy()
        every[self.free] = params
        return every

    def embed(self, values: Array) -> Array:
        """One row per parameter, from one per free parameter. A fixed one's is zero."""
        if not self.has_fixed:
            return values
        every = np.zeros((self.bounds.shape[1], *values.shape[1:]), values.dtype)
        every[self.free] = values
        return every

    def clip(self, params: Array) -> Array:
        return params.clip(self.low, self.high) if self.is_bounded else params

    def contains(self, params: Array) -> bool:
        return not self.is_bounded or bool(((self.low <= params) & (params <= self.high)).all())

    def fixing(self, j: int, value: float) -> ParameterSpace:
        """With the `j`th free parameter fixed too."""
        bounds = self.bounds.copy()
        bounds[:, self.free[j]] = value
        return ParameterSpace(bounds)


@dataclass(frozen=True)
class Curve:
    """`model(x, *params)` at given `x`. Callers silence NumPy's floating-point warnings."""

    model: Function
    jac: Function | None
    x: Array
    shape: tuple[int, ...]  # of y
    space: ParameterSpace

    def __call__(self, params: Array) -> Array:
        """Of shape (outputs, rows). It is a copy, as a model may reuse its output array."""
        return self.view(params).astype(np.float64)

    def with_rounding(self, params: Array) -> tuple[Array, float]:
        """The values, and their relative rounding error: the model may work in float32."""
        values = self.view(params)
        return values.astype(np.float64), float(
            np.finfo(values.dtype).eps
        ) if values.itemsize < 8 else EPS

    def view(self, params: Array) -> Array:
        """As the model returned them, and good only until its next call."""
        values = np.asarray(self.model(self.x, *self.space.complete(params).flat))
        if values.dtype.char not in "dfe":
            values = _as_real(values, "The model")
        if values.shape != self.shape and values.shape != (*self.shape, 1):
            raise ValueError(
                f"The model returned shape {values.shape}, but y has shape {self.shape}: "
                "it must return one value per row, and one column per target."
            )
        return values[None] if values.ndim == 1 else values.reshape(len(values), -1).T

    def given_jacobian(self, params: Array) -> Array:
        """From `jac`, of shape (free parameters, outputs, rows)."""
        assert self.jac is not None
        every = self.space.complete(params)
        values = _as_real(np.asarray(self.jac(self.x, *every.flat)), "jac")
        if values.shape != (*self.shape, len(every)):
            raise ValueError(
                f"jac returned shape {values.shape}, not {(*self.shape, len(every))}."
            )
        return values.reshape(len(values), -1, len(every)).T[self.space.free]

    def part(self, rows: slice | Array) -> Curve:
        x = read_only(np.ascontiguousarray(self.x[..., rows]))
        return Curve(self.model, self.jac, x, (x.shape[-1], *self.shape[1:]), self.space)


def _as_real(values: Array, source: str) -> Array:
    if values.dtype.kind == "c":
        raise ValueError(
            f"{source} returned complex numbers. Return the real and the imaginary part as "
            "two columns, and give y the same two."
        )
    return values.astype(np.float64, copy=False)


def as_argument(X: Array) -> Array:
    """`x` as `curve_fit` passes it: 1-D for one column, else one row per column."""
    x = X[:, 0] if X.shape[1] == 1 else X.T
    # A model that wrote to it would change the user's data.
    return read_only(np.ascontiguousarray(x))

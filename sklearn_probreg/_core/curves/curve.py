"""A user's model function, with derivatives that suit each parameter's own scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Array, read_only
from ..tolerances import EPS

_FIRST_STEP = 1e-5
_GOOD_ERROR = 1e-9
_MAX_RETUNES = 12


@dataclass(frozen=True)
class Curve:
    """`model(x, *params)` at fixed `x`, as an array of shape (rows, outputs).

    Derivatives are central differences, not complex steps, which are silently wrong
    for `abs` and its like. Each step is tuned, from the curvature that the difference
    itself reveals, to balance truncation against rounding.
    """

    model: Callable[..., Any]
    jac: Callable[..., Any] | None
    x: Array
    shape: tuple[int, ...]  # of y
    bounds: Array

    def __call__(self, params: Array) -> Array:
        return self._values(params).astype(np.float64, copy=False)

    def rounding(self, params: Array) -> tuple[Array, float]:
        """The values, and their relative rounding error: the model may work in float32."""
        values = self._values(params)
        eps = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else EPS
        return values.astype(np.float64, copy=False), max(eps, EPS)

    def _values(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(self.model(self.x, *params))
        if values.shape not in (self.shape, (*self.shape, 1)):
            raise ValueError(
                f"The model returned shape {values.shape}, but y has shape "
                f"{self.shape}: it must return one value a row, and a column a target."
            )
        return values.reshape(self.shape[0], -1)

    def first_steps(self, params: Array) -> Array:
        return _FIRST_STEP * (np.abs(params) + (params == 0))

    def jacobian(self, params: Array, steps: Array, tune: bool = True) -> Array:
        """Of shape (parameters, rows, outputs). Tuning updates `steps` in place."""
        if self.jac is not None:
            return self._given_jacobian(params)
        here, eps = self.rounding(params)
        out = np.empty((len(params), *here.shape))
        noise = eps * math.sqrt(np.vdot(here, here))
        for j in range(len(params)):
            for attempt in range(_MAX_RETUNES):
                rise, bend, step = self._differences(params, here, j, steps[j])
                factor = _step_factor(rise, bend, noise) if tune else 1.0
                if 1 / 3 < factor < 3 or attempt == _MAX_RETUNES - 1:
                    break
                if attempt >= 3 and not rise.any() and (attempt >= 6 or not bend.any()):
                    steps[j] = self.first_steps(params)[j]  # it has no effect here
                    break
                steps[j] = step * factor
            np.divide(rise, step, out=out[j])
        return out

    def _given_jacobian(self, params: Array) -> Array:
        assert self.jac is not None
        values = np.asarray(self.jac(self.x, *params), dtype=np.float64)
        if values.shape != (*self.shape, len(params)):
            raise ValueError(
                f"jac returned shape {values.shape}, not {(*self.shape, len(params))}."
            )
        return values.reshape(self.shape[0], -1, len(params)).transpose(2, 0, 1)

    def _differences(
        self, params: Array, here: Array, j: int, step: float
    ) -> tuple[Array, Array, float]:
        """The first and second differences, and the step as it was represented."""
        value, (low, high) = params[j], self.bounds[:, j]
        step = min(max(step, 4 * EPS * abs(value)), (high - low) / 4)
        step = (value + step) - value

        def at(multiple: float) -> Array:
            moved = params.copy()
            moved[j] = value + multiple * step
            return self(moved)

        with np.errstate(all="ignore"):
            if low <= value - step and value + step <= high:
                ahead, behind = at(1) - here, here - at(-1)
                return (ahead + behind) / 2, ahead - behind, step
            side = 1 if value - step < low else -1
            near = at(side) - here
            bend = at(2 * side) - here - 2 * near
            return side * (near - bend / 2), bend, step


def _step_factor(rise: Array, bend: Array, noise: float) -> float:
    size = math.sqrt(np.vdot(rise, rise))
    curve = math.sqrt(np.vdot(bend, bend))
    if not math.isfinite(size + curve):
        return 1e-2
    if not size:
        return 1e-2 if curve else 1e3  # a bend with no rise: the step may straddle a peak
    truncation = (max(curve - 4 * noise, 0) / size) ** 2
    rounding = noise / size
    if truncation + rounding < _GOOD_ERROR:
        return 1.0
    balance = (rounding / (2 * truncation)) ** (1 / 3) if truncation else math.inf
    return min(max(balance, 1e-4), 1e3, max(100 * rounding / _GOOD_ERROR, 1))


def as_argument(X: Array) -> Array:
    """`x` as `curve_fit` passes it: 1-D for one column, else one row a column."""
    x = X[:, 0] if X.shape[1] == 1 else X.T
    # A model that wrote to it would change the user's data.
    return read_only(np.ascontiguousarray(x))

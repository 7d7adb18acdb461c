"""The start of a curve that is linear in some of its parameters.

Components are added one at a time. Each takes the best points of a grid on its nonlinear
parameters, with every linear one solved for. Variable projection (Golub and Pereyra, 1973,
with the derivatives of Kaufman, 1975) then refines them all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import leastsq

from .._core.common import Array, or_one
from .._core.rows.blocks import block_rows
from .._core.tolerances import CONVERGED, DISTINCT, ROUGH, SMALLEST

_RIVALS = 3  # The points of a grid that are refined, beside other components.
_ALIKE = 0.8  # Two additions are alike above this correlation.
_BOUNDED_POINTS = 7  # These many are added to a grid between a parameter's bounds.
_REFINING_STEPS = 40


@dataclass(frozen=True)
class Layout:
    """The names of the parameters: any `shared`, then each component's, the linear first."""

    shared: tuple[str, ...]  # It is empty, or names an offset.
    linear: tuple[str, ...]
    nonlinear: tuple[str, ...]

    def positions(self, n_components: int) -> Array:
        """Return the parameters' positions, with one row per component."""
        size = n_components * (len(self.linear) + len(self.nonlinear))
        return len(self.shared) + np.arange(size).reshape(n_components, -1)


class Separable(Protocol):
    @property
    def _layout(self) -> Layout: ...

    @property
    def jacobian(self) -> Callable[..., Array]:
        """`jacobian(x, *params)`, of shape (rows, parameters)."""

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        """Return what each linear parameter of a component multiplies.

        The arguments broadcast.
        """

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        """Return candidates for a component, of shape (nonlinear parameters, points)."""


@dataclass(frozen=True)
class Trial:
    params: Array  # Those of absent components have no meaning.
    components: tuple[int, ...]
    residuals: Array  # They are weighted.

    @property
    def squares(self) -> float:
        return float(np.nan_to_num(self.residuals @ self.residuals, nan=math.inf))


class Search:
    """The search for a start.

    `bounds` has shape (2, parameters), and equal ends fix a parameter.
    """

    def __init__(
        self, curve: Separable, x: Array, y: Array, weight: Array, bounds: Array
    ) -> None:
        self.curve, self.x, self.bounds = curve, x, bounds
        self.root_weight = np.sqrt(weight / weight.sum())
        self.target = self.root_weight * y
        layout = curve._layout
        size = len(layout.linear) + len(layout.nonlinear)
        positions = layout.positions((bounds.shape[1] - len(layout.shared)) // size)
        self.shared = list(range(len(layout.shared)))
        self.linear, self.nonlinear = np.hsplit(positions, [len(layout.linear)])

    def best(self) -> Trial:
        # A component with bounds goes first, or a free one might take its place.
        n_bounds = np.isfinite(self.bounds[:, self.nonlinear]).sum(axis=(0, 2))
        order = np.argsort(-n_bounds, kind="stable").tolist()
        best = self.with_only(np.ones(self.bounds.shape[1]), ())
        for component in order:
            best = self._adding(best, component)
        # Each is sought again, now that the rest are there.
        for component in order if len(order) > 1 else ():
            others = self.with_only(best.params, [c for c in order if c != component])
            rival = self._adding(others, component)
            best = rival if rival.squares < best.squares * (1 - ROUGH) else best
        return best

    def with_only(self, params: Array, components: Sequence[int]) -> Trial:
        """Return these components, with their linear parameters solved for."""
        positions, params = self._linear_positions(components), params.copy()
        if not positions:
            return Trial(params, (), self.target)
        coef, residuals = self._solve(self._design(params, components)[None], positions)
        params[positions] = coef[0]
        return Trial(params, tuple(components), residuals[0])

    def _linear_positions(self, components: Sequence[int]) -> list[int]:
        return self.shared + self.linear[list(components)].ravel().tolist()

    def _design(self, params: Array, components: Sequence[int]) -> Array:
        """Return the linear parameters' design, of shape (linear parameters, rows)."""
        terms = [np.ones(len(self.x)) for _ in self.shared]
        for component in components:
            terms += self.curve._terms(self.x, params[self.nonlinear[component]])
        return np.reshape(terms, (-1, len(self.x)))

    def _solve(self, designs: Array, positions: list[int]) -> tuple[Array, Array]:
        """Solve least squares for each of a stack of designs.

        Return coefficients and residuals. The second pass holds what the first took past a
        bound, and mends its rounding.
        """
        designs = designs * self.root_weight
        sizes = or_one(np.abs(designs).max(axis=2))
        designs /= sizes[..., None]
        low, high = self.bounds[:, None, positions] * sizes
        grams, identity = designs @ designs.mT, np.eye(len(positions))
        ridge = CONVERGED * identity * or_one(grams)
        is_free = low < high
        coef = np.where(is_free, 0, low)
        for _ in range(2):
            slopes = designs @ (self.target - coef[:, None] @ designs).mT
            matrices = np.where(is_free[..., None], grams + ridge, identity)
            moved = coef + np.linalg.solve(matrices, slopes * is_free[..., None])[..., 0]
            coef = moved.clip(low, high)
            is_free &= coef == moved
        residuals = self.target - (coef[:, None] @ designs)[:, 0]
        coef /= sizes
        # A term that has all but underflowed fits only with a coefficient that overflows.
        residuals[np.abs(coef).max(axis=1) > 1 / SMALLEST] = np.nan
        return coef, residuals

    def _adding(self, trial: Trial, component: int) -> Trial:
        points = self._points(trial, component)
        rivals: list[Trial] = []
        order = np.argsort(self._scores(trial, component, points), kind="stable")
        for point in points.T[order]:
            params = trial.params.copy()
            params[self.nonlinear[component]] = point
            rival = self.with_only(params, (*trial.components, component))
            if not any(_are_alike(trial, rival, other) for other in rivals):
                rivals.append(rival)
            if len(rivals) == (_RIVALS if trial.components else 1):
                break
        return min(map(self._refined, rivals), key=lambda rival: rival.squares)

    def _points(self, trial: Trial, component: int) -> Array:
        """The curve's grid, moved inside the bounds, which it also spans where it is sparse."""
        bounds = self.bounds[:, self.nonlinear[component]]
        residuals, weight = trial.residuals / self.root_weight, self.root_weight**2
        points = self.curve._grid(self.x, residuals, weight, bounds)
        inside = points.clip(*bounds[..., None])
        if (inside == points).all():
            return points
        for i in np.flatnonzero(np.isfinite(bounds[1] - bounds[0]) & (bounds[0] < bounds[1])):
            values = np.linspace(bounds[0, i], bounds[1, i], _BOUNDED_POINTS)
            spanning = np.tile(inside, _BOUNDED_POINTS)
            spanning[i] = values.repeat(inside.shape[1])
            inside = np.unique(np.hstack([inside, spanning]), axis=1)
        return np.unique(inside, axis=1)

    def _scores(self, trial: Trial, component: int, points: Array) -> Array:
        """The sum of squares with the component added at each point: NaN where undefined."""
        present = self._design(trial.params, trial.components)
        positions = self._linear_positions([*trial.components, component])
        step, scores = block_rows(len(positions) * len(self.x)), []
        for first in range(0, points.shape[1], step):
            some = points[:, first : first + step, None]
            designs = np.empty((some.shape[1], len(positions), len(self.x)))
            designs[:, : len(present)] = present
            designs[:, len(present) :] = np.stack(self.curve._terms(self.x, some), axis=1)
            residuals = self._solve(designs, positions)[1]
            scores.append(np.vecdot(residuals, residuals))
        return np.concatenate(scores)

    def _refined(self, first: Trial) -> Trial:
        moving = self.nonlinear[list(first.components)].ravel()
        moving = moving[self.bounds[0, moving] < self.bounds[1, moving]]
        if not (0 < len(moving) <= len(self.x) and 0 < first.squares < math.inf):
            return first
        (low, high), size = self.bounds[:, moving], math.sqrt(first.squares)
        trials = {np.zeros(len(moving)).tobytes(): first}

        def trial_at(shift: Array) -> Trial:
            if (key := shift.tobytes()) not in trials:
                params = first.params.copy()
                params[moving] = (params[moving] + shift).clip(low, high)
                if len(trials) > 1:
                    trials.popitem()  # MINPACK asks again only for the latest.
                trials[key] = self.with_only(params, first.components)
            return trials[key]

        shift, *_ = leastsq(
            lambda shift: trial_at(shift).residuals / size,
            np.zeros(len(moving)),
            Dfun=lambda shift: self._slopes(trial_at(shift), moving) / size,
            full_output=True,  # Without this, it warns where it stops short.
            ftol=DISTINCT,
            maxfev=_REFINING_STEPS,
            factor=1,
        )
        return min(first, trial_at(shift), key=lambda trial: trial.squares)

    def _slopes(self, trial: Trial, moving: Array) -> Array:
        """The Jacobian in the `moving` parameters, with the linear ones projected out."""
        jacobian = self.curve.jacobian(self.x, *trial.params) * self.root_weight[:, None]
        (low, high), params = self.bounds, trial.params
        linear = self._linear_positions(trial.components)
        free = [i for i in linear if low[i] < params[i] < high[i]]
        slopes, span = jacobian[:, moving], np.linalg.qr(jacobian[:, free])[0]
        return span @ (span.T @ slopes) - slopes


def _are_alike(before: Trial, first: Trial, second: Trial) -> bool:
    """Whether two additions change the fit in the same way, and so share an optimum."""
    one, other = before.residuals - first.residuals, before.residuals - second.residuals
    return bool(one @ other > _ALIKE * np.linalg.norm(one) * np.linalg.norm(other))

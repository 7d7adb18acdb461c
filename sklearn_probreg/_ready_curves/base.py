"""What the ready curves share: their names, their limits and the way to their start."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import DynamicClassAttribute
from typing import ClassVar

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import linear_sum_assignment

from .._core.common import Array
from .._interface.parameters import check_count
from .search import Layout, Search

# Longer data is averaged over this many runs of neighbouring rows, for the search.
_SEARCH_ROWS = 1000
# From this many rows, a running median of five keeps a curve's shape.
_ROWS_FOR_FIVE = 40


class ReadyCurve:
    """A model that finds its own start. Subclasses define the members of `Separable`."""

    _layout: ClassVar[Layout]
    _positive: ClassVar[tuple[str, ...]] = ()  # The parameters that cannot be negative.
    _negative_x_remedy: ClassVar[str | None] = None  # None if the curve takes any x.
    __call__: Callable[..., Array]
    jacobian: Callable[..., Array]
    _terms: Callable[..., list[Array]]
    _grid: Callable[..., Array]

    @property
    def _kinds(self) -> tuple[str, ...]:
        """Each parameter's name, without the number of its component."""
        return self._layout.shared + self._layout.linear + self._layout.nonlinear

    def limits(self) -> Array:
        """The bounds that the curve itself sets, of shape (2, n_params)."""
        low = [0.0 if kind in self._positive else -np.inf for kind in self._kinds]
        return np.array([low, [np.inf] * len(low)])

    def start(
        self,
        x: Array,
        y: Array,
        weight: Array,
        bounds: Array | None = None,
        robust: bool = False,
    ) -> Array:
        """Search for the parameters.

        Parameters
        ----------
        x, y, weight : ndarray of shape (n_samples,)
            The data.
        bounds : ndarray of shape (2, n_params), default=None
            Where to search: by default, within :meth:`limits`. Equal ends fix a parameter.
        robust : bool, default=False
            Whether to look past outliers.

        Returns
        -------
        params : ndarray of shape (n_params,)
            A start that is close to the least-squares optimum.
        """
        if x.ndim != 1 or not np.ptp(x):
            raise ValueError(
                f"{type(self).__name__} needs X to have one column, and more than 1 sample "
                "value in it."
            )
        if (remedy := self._negative_x_remedy) and x.min() < 0:
            name = type(self).__name__
            raise ValueError(f"{name} needs x >= 0, but X holds {x.min():g}. {remedy}")
        bounds = self.limits() if bounds is None else bounds
        order = np.argsort(x, kind="stable")
        x, y, weight = x[order], y[order], weight[order]
        with np.errstate(all="ignore"):
            y = self._without_outliers(y) if robust else y
            found = self._best_start(x, y, weight, bounds)
        usual = self._conventional(found)
        return usual if ((bounds[0] <= usual) & (usual <= bounds[1])).all() else found

    def _best_start(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        return self._search(x, y, weight, bounds)

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        """Search for the start. `x` is sorted."""
        return Search(self, *averaged(x, y, weight), bounds).best().params

    def _without_outliers(self, y: Array) -> Array:
        return median_filter(y, 5 if len(y) >= _ROWS_FOR_FIVE else 3, mode="mirror")

    def _conventional(self, params: Array) -> Array:
        """Return the usual one, among the sets of parameters that give the same curve."""
        return params


@dataclass(frozen=True)
class SumOfComponents(ReadyCurve):
    """An offset and `n_components` like terms, whose parameters are numbered from 1."""

    n_components: int = 1

    def __post_init__(self) -> None:
        check_count(self.n_components, "n_components", 1)

    @property
    def _kinds(self) -> tuple[str, ...]:
        layout = self._layout
        return layout.shared + (layout.linear + layout.nonlinear) * self.n_components

    @DynamicClassAttribute  # This leaves the class the signature of its constructor.
    def __signature__(self) -> inspect.Signature:
        kinds = self._layout.linear + self._layout.nonlinear
        numbered = [f"{kind}{i + 1}" for i in range(self.n_components) for kind in kinds]
        names, kind = ["x", *self._layout.shared, *numbered], inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def _each(self, params: tuple[float, ...]) -> Iterable[tuple[float, ...]]:
        """Yield the parameters of one component at a time."""
        size = len(self._layout.linear) + len(self._layout.nonlinear)
        if len(params) != size * self.n_components:
            raise ValueError(
                f"{self} has {len(self._kinds)} parameters, but was given {len(params) + 1}."
            )
        return (params[i : i + size] for i in range(0, len(params), size))

    def _best_start(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        """Search, and then assign the components to their bounds if those differ.

        The first component takes the largest feature, even if its bounds suit another.
        """
        found = self._search(x, y, weight, bounds)
        positions = self._layout.positions(self.n_components)
        own = bounds[:, positions]
        if (own == own[:, :1]).all():
            return found
        shared = bounds.copy()
        shared[0, positions], shared[1, positions] = own[0].min(axis=0), own[1].max(axis=0)
        try:
            free = self._search_again(x, y, weight, shared)
        except ValueError:  # The shared bounds are too wide to search.
            return found
        alone = replace(self, n_components=1)

        def change(component: Array, number: int) -> float:
            moved = component.clip(*own[:, number])
            return float(weight @ (alone(x, 0, *moved) - alone(x, 0, *component)) ** 2)

        changes = [[change(c, i) for c in free[positions]] for i in range(self.n_components)]
        order = linear_sum_assignment(np.nan_to_num(changes, nan=np.finfo(float).max))[1]
        free[positions] = free[positions][order]
        return min(found, free, key=lambda p: weight @ (y - self(x, *p.clip(*bounds))) ** 2)

    def _search_again(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        """Search without repeating any warning that the first search gave."""
        return self._search(x, y, weight, bounds)

    def _conventional(self, params: Array) -> Array:
        """Sort the components by their first nonlinear parameter."""
        components = params[self._layout.positions(self.n_components)]
        order = np.argsort(components[:, len(self._layout.linear)], kind="stable")
        return np.append(params[0], components[order])


def as_jacobian(x: Array, columns: Iterable[Array | float]) -> Array:
    """Stack the columns into shape (rows, parameters), with each column contiguous."""
    columns = list(columns)
    jacobian = np.empty((len(columns), len(x)))
    for j, column in enumerate(columns):
        jacobian[j] = column
    return jacobian.T


def averaged(x: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Average long data over runs of rows.

    Unlike a subsample, averages keep a narrow feature.
    """
    if len(x) <= _SEARCH_ROWS:
        return x, y, weight
    firsts = np.arange(_SEARCH_ROWS) * len(x) // _SEARCH_ROWS
    totals = np.add.reduceat(weight, firsts)
    x_means, y_means = (np.add.reduceat(weight * (v - v[0]), firsts) / totals for v in (x, y))
    return np.sort(x[0] + x_means), y[0] + y_means, totals

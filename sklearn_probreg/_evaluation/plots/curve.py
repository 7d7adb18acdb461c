"""The fitted curve, with its bands."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.common import Array, Seed
from ..._core.distributions.base import Distribution
from ..._core.distributions.foreign import as_distribution
from ..._core.numbers import as_array
from ..._core.rows.table import load
from ..._interface.inputs import as_table, as_targets
from ..._interface.parameters import check_count, check_fraction
from ..wrappers import TargetMaps, accepts, predict_dist, unwrap
from .axes import axes_for, column_names, like, literal

_GRID_POINTS = 400


@dataclass(eq=False)
class PredictiveDisplay:
    """A regressor of one column: its curve, the data, two bands, and posterior draws.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid, curve : ndarray of shape (n_points,)
        Where the curve is drawn, and its prediction there.
    band : pair of ndarray
        The ends of the interval for a new observation.
    function_band : pair of ndarray or None
        The same without the noise.
    draws : ndarray of shape (n_points, n_draws)
        Functions drawn from the posterior.
    data : pair of ndarray or None
        The observed points.
    coverage : float
        The bands' probability.
    labels : pair of str
        The names of the axes.

    Attributes
    ----------
    ax_, figure_ : Matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_probreg import BayesianPolyRegressor, PredictiveDisplay
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0.1, 0.8, 4.2, 8.7, 16.3, 24.9]
    >>> model = BayesianPolyRegressor(degree=2).fit(X, y)
    >>> display = PredictiveDisplay.from_estimator(model, X, y, x_range=(-1, 7))
    """

    grid: Array
    curve: Array
    band: tuple[Array, Array]
    function_band: tuple[Array, Array] | None
    draws: Array
    data: tuple[Array, Array] | None
    coverage: float
    labels: tuple[str, str]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.95,
        n_draws: int = 5,
        x_range: tuple[Any, Any] | None = None,
        sigma: float | None = None,
        random_state: Seed = 0,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted regressor, or a Pipeline or a search that holds one.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X : array-like of shape (n_samples, 1)
            The rows: numbers or dates.
        y : array-like of shape (n_samples,), default=None
            The targets, to draw as points.
        coverage : float, default=0.95
            The bands' probability.
        n_draws : int, default=5
            The number of posterior draws, for a model that has a posterior.
        x_range : pair, default=None
            The ends of the curve. By default, those of ``X``.
        sigma : float, default=None
            The error bar of a new observation, if the model was fitted with them.
        random_state : int, Generator or RandomState, default=0
            The source of the draws.
        ax : Matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : PredictiveDisplay
            The drawn display.
        """
        coverage = check_fraction(coverage, "coverage")
        n_draws = check_count(n_draws, "n_draws")
        if sigma is not None and np.ndim(sigma):
            raise ValueError("sigma must be one number here: a new observation's error bar.")
        x = _only_column(X)
        grid = _grid(x, x_range)
        rows = like(X, [grid])
        dist = as_distribution(predict_dist(estimator, rows, sigma))
        if math.prod(dist.shape) != len(grid):
            raise ValueError("PredictiveDisplay draws a model of one target.")
        inner, inner_rows, transformers = unwrap(estimator, rows)
        function_band, draws = (
            _function_band(estimator, rows, coverage),
            np.empty((len(grid), 0)),
        )
        if n_draws and function_band and np.isfinite(function_band).all():
            draws = inner.sample_y(inner_rows, n_draws, random_state, sigma=0.0)
            draws = TargetMaps(tuple(transformers), 1).inverse(draws.reshape(len(grid), -1))
        if transformers:
            curve = dist.median().ravel()
        else:
            options = {"sigma": sigma} if accepts(inner, "predict", "sigma") else {}
            curve = inner.predict(inner_rows, **options).ravel()
        data = None if y is None else (x, as_targets(y, len(x)).ravel())
        labels = column_names(X, 1)[0], str(getattr(y, "name", None) or "y")
        band = _ends(dist, coverage)
        return cls(grid, curve, band, function_band, draws, data, coverage, labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax, share = axes_for(self, ax), f"{100 * self.coverage:g}%"
        shading = {"color": "C0", "linewidth": 0}
        ax.fill_between(
            self.grid, *self.band, alpha=0.15, label=f"{share} of new data", **shading
        )
        if self.function_band is not None:
            label = f"{share} for the function"
            ax.fill_between(self.grid, *self.function_band, alpha=0.3, label=label, **shading)
        for i, draw in enumerate(self.draws.T):
            ax.plot(
                self.grid, draw, color="C1", lw=0.7, alpha=0.8, label=None if i else "draws"
            )
        ax.plot(self.grid, self.curve, color="C0", lw=2, label="prediction")
        if self.data is not None:
            size = float(np.clip(2000 / len(self.data[0]), 2, 18))
            ax.scatter(*self.data, s=size, color="0.15", linewidths=0, zorder=3, label="data")
        ax.set(xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]))
        ax.legend(fontsize="small")
        return self


def _function_band(estimator: Any, rows: Any, coverage: float) -> tuple[Array, Array] | None:
    """The band without the noise, if the model has one of any width."""
    if not accepts(unwrap(estimator, None)[0], "predict_dist", "sigma"):
        return None
    lower, upper = _ends(as_distribution(predict_dist(estimator, rows, 0.0)), coverage)
    return (lower, upper) if (lower < upper).any() else None


def _ends(dist: Distribution, coverage: float) -> tuple[Array, Array]:
    lower, upper = dist.interval(coverage)
    return lower.ravel(), upper.ravel()


def _only_column(X: Any) -> Array:
    """The column as numbers, or as dates if that is what it holds."""
    table = as_table(X)
    if table.shape[1] != 1:
        raise ValueError(
            f"PredictiveDisplay draws a model of one column, not {table.shape[1]}."
        )
    values = as_array(X.iloc[:, 0] if hasattr(X, "iloc") else X).ravel()
    return values if values.dtype.kind == "M" else load(table)[:, 0]


def _grid(x: Array, x_range: tuple[Any, Any] | None) -> Array:
    ends = np.array((x.min(), x.max()) if x_range is None else x_range)
    if x.dtype.kind != "M":
        return np.linspace(ends[0], ends[1], _GRID_POINTS)
    ticks = ends.astype("M8[us]").astype(np.int64)
    return np.linspace(ticks[0], ticks[1], _GRID_POINTS).astype(np.int64).astype("M8[us]")

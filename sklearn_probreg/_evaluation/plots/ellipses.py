"""Class ellipses over decision regions."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.common import Array, or_one
from ..._core.rows.table import load
from ..._interface.extras import import_extra
from ..._interface.inputs import as_table
from ..._interface.parameters import check_fraction
from ..wrappers import unwrap
from .axes import axes_for, column_names, like, literal

_GRID_POINTS = 300


@dataclass(eq=False)
class EllipseDisplay:
    """A Gaussian classifier of two columns: its decision regions and class ellipses.

    Make one with :meth:`from_estimator`. Behind a Pipeline's transformers, the
    ellipses are drawn as they fall in the original columns.

    Parameters
    ----------
    grid : pair of ndarray of shape (n_points, n_points)
        The plane.
    regions : ndarray of the same shape
        The position of the predicted class.
    distances : ndarray of shape (n_classes, n_points, n_points)
        The distance from each class's mean, with 1 on its ellipse.
    classes : ndarray of shape (n_classes,)
        The labels.
    data : pair of ndarray or None
        The observed rows and their labels.
    labels : list of str
        The names of the axes.

    Attributes
    ----------
    ax_, figure_ : Matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_probreg import EllipseDisplay, GaussianGenerativeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianGenerativeClassifier().fit(X[:, :2], y)
    >>> display = EllipseDisplay.from_estimator(model, X[:, :2], y)
    """

    grid: tuple[Array, ...]
    regions: Array
    distances: Array
    classes: Array
    data: tuple[Array, Array] | None
    labels: list[str]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted Gaussian classifier, or a Pipeline or a search that holds one.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X : array-like of shape (n_samples, 2)
            The rows, which set the range.
        y : array-like of shape (n_samples,), default=None
            The labels, to draw the rows as points.
        coverage : float, default=0.95
            The share of each class that its ellipse holds.
        ax : Matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : EllipseDisplay
            The drawn display.
        """
        points = load(as_table(X))
        if points.shape[1] != 2:
            raise ValueError(
                f"EllipseDisplay draws a model of two columns, not {points.shape[1]}."
            )
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        margin = 0.15 * or_one(high - low)
        grid = tuple(np.meshgrid(*np.linspace(low - margin, high + margin, _GRID_POINTS).T))
        inner, rows, _ = unwrap(estimator, like(X, [axis.ravel() for axis in grid]))
        if not hasattr(inner, "_gaussians") or not hasattr(inner, "classes_"):
            raise TypeError(f"{type(inner).__name__} is not one of the Gaussian classifiers.")
        regions = inner.classes_.searchsorted(inner.predict(rows)).reshape(grid[0].shape)
        gaussians = inner._gaussians
        falls = gaussians.constants[:, None] - gaussians.log_densities(load(as_table(rows)))
        edge = -math.log1p(-check_fraction(coverage, "coverage"))
        distances = np.sqrt(np.abs(falls) / edge).reshape(-1, *regions.shape)
        data = None if y is None else (points, np.ravel(y))
        return cls(grid, regions, distances, inner.classes_, data, column_names(X, 2)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = axes_for(self, ax)
        colors = [f"C{i}" for i in range(len(self.classes))]
        palette = import_extra("matplotlib.colors", "Plotting").ListedColormap(colors)
        ax.pcolormesh(
            *self.grid,
            self.regions,
            cmap=palette,
            vmin=-0.5,
            vmax=len(colors) - 0.5,
            alpha=0.15,
            rasterized=True,
        )
        for label, color, distances in zip(self.classes, colors, self.distances):
            ax.contour(*self.grid, distances, [1.0], colors=color)
            points = (
                np.empty((0, 2)) if self.data is None else self.data[0][self.data[1] == label]
            )
            ax.scatter(*points.T, s=14, color=color, linewidths=0, label=literal(label))
        ax.set(xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]))
        ax.legend(fontsize="small")
        return self

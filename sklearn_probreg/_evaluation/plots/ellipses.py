"""Class ellipses over decision regions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import ListedColormap, Normalize

from ..._classification.gaussian import GaussianGenerativeClassifier, GaussianNaiveBayes
from ..._core.common import Array, or_one
from ..._core.numbers import Kind, from_days
from ..._core.rows.blocks import load
from ..._interface.inputs import require_rows
from ..._interface.labels import encode_labels
from ..._interface.parameters import check_fraction, is_auto
from ..._interface.tables import as_table, read_table, rows_like
from ..wrappers import unwrap
from .base import axes_for, literal, shorten_dates

_GRID_POINTS = 300
_MARGIN = 0.15  # The margin around the rows, as a share of their range.


@dataclass(eq=False)
class EllipseDisplay:
    """A Gaussian classifier of two columns: its decision regions and class ellipses.

    Make one with :meth:`from_estimator`. Behind a Pipeline's transformers, the
    ellipses are drawn as they fall in the original columns. They span the numeric
    columns alone, so beside a flag they are bands.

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
    dates : pair of bool, default=(False, False)
        Which axes hold dates, as days since 1970.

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
    dates: tuple[bool, ...] = (False, False)

    @classmethod
    def from_estimator(
        cls,
        estimator: object,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted Gaussian classifier, or a Pipeline or a search that holds one.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X : array-like of shape (n_samples, 2)
            The rows, which set the range: numbers or dates.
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
        coverage = check_fraction(coverage, "coverage")
        table, header = read_table(X)
        header.require_quantities("X")
        points = load(table)
        if points.shape[1] != 2:
            raise ValueError(
                f"EllipseDisplay draws a model of two columns, not {points.shape[1]}."
            )
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        margin = _MARGIN * or_one(high - low)
        grid = tuple(np.meshgrid(*np.linspace(low - margin, high + margin, _GRID_POINTS).T))
        inner, rows, _ = unwrap(estimator, rows_like(X, np.reshape(grid, (2, -1)).T))
        if not isinstance(inner, GaussianGenerativeClassifier | GaussianNaiveBayes):
            raise TypeError(f"{type(inner).__name__} is not one of the Gaussian classifiers.")
        regions = inner.classes_.searchsorted(inner.predict(rows)).reshape(grid[0].shape)
        # The tails of df="auto" guard against stray values, and are no claim about the class.
        densities = (
            replace(inner._densities, df=np.inf) if is_auto(inner.df) else inner._densities
        )
        radii = densities.radii(load(as_table(rows)), coverage)
        distances = radii.reshape(-1, *regions.shape)
        data = None
        if y is not None:
            labels, codes = encode_labels(y)
            require_rows(codes, len(points), "y")
            data = points, labels[codes]
        dates = tuple(header.kind(axis) is Kind.DATE for axis in range(2))
        display = cls(grid, regions, distances, inner.classes_, data, header.names(), dates)
        return display.plot(ax)

    def _on_axes(self, columns: Iterable[Array]) -> list[Array]:
        pairs = zip(columns, self.dates)
        return [from_days(values, Kind.DATE) if dates else values for values, dates in pairs]

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax, grid = axes_for(self, ax), self._on_axes(self.grid)
        colors = [f"C{i}" for i in range(len(self.classes))]
        rows, labels = self.data or (np.empty((0, 2)), np.empty(0))
        palette = ListedColormap(colors)
        norm = Normalize(-0.5, len(colors) - 0.5)
        ax.pcolormesh(*grid, self.regions, cmap=palette, norm=norm, alpha=0.15, rasterized=True)
        for label, color, distances in zip(self.classes, colors, self.distances):
            ax.contour(*grid, distances, [1.0], colors=color)
            points = rows[labels == label] if len(rows) else rows
            x, y = self._on_axes(points.T)
            ax.scatter(x, y, s=14, color=color, linewidths=0, label=literal(label))
        shorten_dates(ax, grid[0])
        ax.set(xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]))
        ax.legend(fontsize="small", loc="upper right")  # "best" would try every grid cell.
        return self

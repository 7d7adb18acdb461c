"""A search's scores, over the degree or over the two variances."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
lazy from matplotlib.axes import Axes

from ..._core.common import Array
from ..wrappers import layers
from .base import axes_for, literal


@dataclass(eq=False)
class SearchDisplay:
    """A search's score over one parameter, as a curve, or over two, as a map.

    Each point is the best score over any other parameters, and a star marks the best
    of all. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    ticks : dict of list of str
        The values of each parameter that is shown.
    scores : ndarray
        With one axis for each of them.
    score_name : str
        What was maximised.

    Attributes
    ----------
    ax_, figure_ : Matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_probreg import BayesianPolyRegressorCV, SearchDisplay
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0.1, 0.8, 4.2, 8.7, 16.3, 24.9]
    >>> search = BayesianPolyRegressorCV(degrees=range(4)).fit(X, y)
    >>> SearchDisplay.from_estimator(search).ticks
    {'degree': ['0', '1', '2', '3']}
    """

    ticks: dict[str, list[str]]
    scores: Array
    score_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        params: str | list[str] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a :class:`BayesianPolyRegressorCV`, or a search of scikit-learn's.

        Parameters
        ----------
        estimator : estimator
            The fitted search, or a Pipeline that ends in one.
        params : str or list of str, default=None
            One or two parameters. By default those that vary, or the last two.
        ax : Matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : SearchDisplay
            The drawn display.
        """
        search = _find_search(estimator)
        results = search.cv_results_
        metric = "score" if "mean_test_score" in results else search.refit
        if f"mean_test_{metric}" not in results:
            raise ValueError("With several scorers, refit must name the one to draw.")
        keys = dict.fromkeys(key for candidate in results["params"] for key in candidate)
        labels = {k: [_label(c.get(k)) for c in results["params"]] for k in keys}
        shown = [params] if isinstance(params, str) else params
        shown = shown or [k for k in labels if len(set(labels[k])) > 1][-2:] or list(labels)[:1]
        if len(shown) > 2 or not set(shown) <= set(labels):
            raise ValueError(f"params must be one or two of {list(labels)}, not {params!r}.")
        ticks = {name: list(dict.fromkeys(labels[name])) for name in shown}
        scores = np.full([len(values) for values in ticks.values()], -np.inf)
        cells = tuple([ticks[name].index(label) for label in labels[name]] for name in shown)
        np.fmax.at(scores, cells, results[f"mean_test_{metric}"])
        name = getattr(search, "criterion", metric)
        return cls(ticks, scores, "log evidence" if name == "evidence" else name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax, scores = axes_for(self, ax), np.ma.masked_invalid(self.scores)
        best = np.unravel_index(self.scores.argmax(), scores.shape)
        for axis, (name, values) in zip((ax.xaxis, ax.yaxis), self.ticks.items()):
            axis.set_label_text(literal(name))
            axis.set_ticks(range(len(values)), [literal(value) for value in values])
        if scores.ndim == 1:
            ax.plot(scores, marker="o")
            ax.set_ylabel(literal(self.score_name))
            star = best[0], self.scores[best]
        else:
            # A few hopeless candidates would otherwise flatten the colours of the rest.
            floor = np.quantile(scores.compressed(), 0.5) if scores.count() else None
            image = ax.imshow(scores.T, origin="lower", aspect="auto", vmin=floor)
            ax.figure.colorbar(image, ax=ax, extend="min", label=literal(self.score_name))
            ax.tick_params(axis="x", labelrotation=90)
            star = best[0], best[1]
        ax.plot(*star, marker="*", ms=15, color="C3", linestyle="none")
        return self


def _find_search(model: BaseEstimator) -> BaseEstimator:
    for layer in layers(model):
        check_is_fitted(layer)
        if hasattr(layer, "cv_results_"):
            return layer
    raise TypeError(f"{type(layer).__name__} is not a search: it has no cv_results_.")


def _label(value: object) -> str:
    return f"{float(value):.4g}" if isinstance(value, Real) else str(value)

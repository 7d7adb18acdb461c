"""Nominal against observed coverage."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
lazy from matplotlib.axes import Axes

from ..._core.common import Array
from ..._core.distributions.base import Distribution
from ..._core.distributions.foreign import as_distribution
from ..._core.numbers import Kind, UserData
from ..._interface.inputs import per_row, require_rows, require_some_weight
from ..._interface.parameters import check_count
from ..._interface.tables import as_frame
from ..scorers import covered, observed
from ..wrappers import predict_dist, unwrap
from .axes import axes_for, literal
from .features import Feature, Features

_LEVELS = np.array([*np.linspace(0.05, 0.95, 19), 0.99])
_IDEAL = "ideal"


@dataclass(eq=False)
class CoverageDisplay:
    """How often a model's intervals hold the target, against how often they should.

    A curve below the diagonal is overconfident. Make one with :meth:`from_estimator`,
    on held-out rows, and pass its ``ax_`` to the next to compare several models. Good
    coverage overall can hide bad coverage in every part, which ``groups`` shows.

    Parameters
    ----------
    nominal : ndarray of shape (n_levels,)
        The intervals' probabilities.
    observed : ndarray of shape (n_levels,) or (n_groups, n_levels)
        The shares of targets inside them.
    name : str
        The curve's label, or with groups the legend's title.
    groups : list of str, default=None
        Each group's label.

    Attributes
    ----------
    ax_, figure_ : Matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, CoverageDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BayesianPolyRegressor().fit(X[:200], y[:200])
    >>> display = CoverageDisplay.from_estimator(model, X[200:], y[200:])
    """

    nominal: Array
    observed: Array
    name: str
    groups: list[str] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | int | str | None = None,
        n_bins: int = 5,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw any fitted model that :func:`predict_dist` accepts.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X, y, sample_weight, sigma : array-like
            The held-out data, as in ``fit``.
        groups : array-like of shape (n_samples,), int or str, default=None
            Draw a curve for each group of rows. It is a label for each row, the name or
            position of a column of ``X``, or ``"prediction"`` for the predicted median.
        n_bins : int, default=5
            Numbers or dates with over 12 distinct values are grouped in this many bins of
            about equal size.
        name : str, default=None
            The curve's label. By default, the regressor's class.
        ax : Matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CoverageDisplay
            The drawn display.
        """
        dist = as_distribution(predict_dist(estimator, X, sigma))
        targets = observed(y, dist)
        weight = per_row(sample_weight, len(dist), "sample_weight")
        weight = np.ones(len(dist)) if weight is None else weight
        require_some_weight(weight.sum())
        name = name or type(unwrap(estimator, None)[0]).__name__
        parts: dict[str, Array] = {name: np.arange(len(dist))}
        if groups is not None:
            feature = _grouping(groups, X, dist)
            parts = feature.groups(check_count(n_bins, "n_bins", 1))
            parts = {label: rows for label, rows in parts.items() if weight[rows].any()}
            name = f"{name},\nby {feature.name}"
        shares = np.empty((len(parts), len(_LEVELS)))
        for i, level in enumerate(_LEVELS):
            hits = covered(dist, targets, level).reshape(len(dist), -1).mean(axis=1)
            shares[:, i] = [np.average(hits[r], weights=weight[r]) for r in parts.values()]
        if groups is None:
            return cls(_LEVELS.copy(), shares[0], name).plot(ax)
        return cls(_LEVELS.copy(), shares, name, list(parts)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = axes_for(self, ax)
        if _IDEAL not in [line.get_label() for line in ax.lines]:
            ax.plot([0, 1], [0, 1], "--", color="0.5", lw=1, label=_IDEAL)
        for label, shares in zip(self.groups or [self.name], np.atleast_2d(self.observed)):
            ax.plot(self.nominal, shares, marker="o", ms=3, label=literal(label))
        ax.set(xlabel="nominal coverage", ylabel="observed coverage")
        title = literal(self.name) if self.groups else None
        ax.legend(fontsize="small", title=title, title_fontsize="small")
        return self


def _grouping(groups: UserData, X: UserData, dist: Distribution) -> Feature:
    """A column of `X` that is named "prediction" comes before the prediction."""
    if not isinstance(groups, str | Integral):
        feature = Feature.read(groups, str(getattr(groups, "name", None) or "groups"))
        require_rows(feature.values, len(dist), "groups")
        return feature
    frame = as_frame(X)
    if groups == "prediction" and (frame is None or groups not in frame.columns):
        return Feature(
            "prediction", dist.median().reshape(len(dist), -1).mean(axis=1), Kind.NUMBER
        )
    features = Features(X)
    return features[features.position(groups, "groups")]

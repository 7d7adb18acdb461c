"""Checks of a predictive distribution on held-out rows: coverage and residuals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtr, ndtri
from sklearn.base import BaseEstimator
lazy from matplotlib.axes import Axes

from ..._core.common import Array, or_one
from ..._core.distributions.base import Distribution, as_distribution
from ..._core.numbers import Kind, UserData
from ..._core.tolerances import EPS, ROUNDING, TINY
from ..._interface.inputs import per_row, require_rows, require_some_weight
from ..._interface.parameters import check_count
from ..._interface.tables import as_frame
from ..scorers import covered, observed
from ..wrappers import predict_dist, unwrap
from .base import Feature, Features, axes_for, literal, marker_size, shorten_dates

_LEVELS = np.array([*np.linspace(0.05, 0.95, 19), 0.99])
_IDEAL = "ideal"

_GUIDE_LEVELS = np.array([0.025, 0.5, 0.975])  # The levels of the grey guides.
_ROWS_PER_BIN, _MAX_BINS, _MAX_LAGS, _GUIDE_POINTS = 100, 12, 40, 200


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
    """Read `groups`. A column of `X` that is named "prediction" comes before the prediction."""
    if not isinstance(groups, str | Integral):
        feature = Feature.read(groups, str(getattr(groups, "name", None) or "groups"))
        require_rows(feature.values, len(dist), "groups")
        return feature
    frame = as_frame(X)
    if groups == "prediction" and (frame is None or groups not in frame.columns):
        medians = dist.median().reshape(len(dist), -1).mean(axis=1)
        return Feature("prediction", medians, Kind.NUMBER)
    features = Features(X)
    return features[features.position(groups, "groups")]


@dataclass(eq=False)
class ResidualDisplay:
    """Whether a regressor's errors are like the noise that it claims, in three panels.

    Each residual is the normal score of its target's place in the predictive distribution
    (Dunn and Smyth, 1996), so those of a right model are standard Gaussian, whatever its
    noise family or target map. The grey guides hold 95% of what a right model gives.

    1. Against the prediction or a column, with their running median and 95% range. A fan
       calls for :class:`HeteroscedasticRegressor`, and a bend for more terms.
    2. Against Gaussian quantiles. A curve calls for another noise family, a target map or
       :class:`CalibratedRegressorCV`.
    3. Their autocorrelation. A slow decay calls for :class:`CorrelatedNoiseRegressor`.

    Make one with :meth:`from_estimator`, on held-out rows if you can.

    Parameters
    ----------
    x : ndarray of shape (n_samples,)
        The prediction, or a column of numbers, dates or text.
    residuals : ndarray of shape (n_samples,)
        Those too extreme for float64 stand at about 8.
    autocorrelation : ndarray of shape (n_lags,)
        At lags of 1, 2 and so on.
    label : str
        The name of ``x``.

    Attributes
    ----------
    axes_ : ndarray of three Matplotlib Axes
        The panels.
    ax_, figure_ : Matplotlib Axes and Figure
        The first panel, and where it was drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, ResidualDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BayesianPolyRegressor().fit(X[:200], y[:200])
    >>> display = ResidualDisplay.from_estimator(model, X[200:], y[200:])
    >>> print(display.residuals.std().round(1))
    1.0
    """

    x: Array
    residuals: Array
    autocorrelation: Array
    label: str

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        y: ArrayLike,
        *,
        feature: int | str | None = None,
        sigma: ArrayLike | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Draw any fitted model of one target that :func:`predict_dist` accepts.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X, y : array-like
            The data, as in ``fit``.
        feature : int or str, default=None
            A column to draw against, in place of the predicted median. The
            autocorrelation follows its order, and by default that of the rows.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar, if the model was fitted with them.
        ax : Matplotlib Axes, or three of them, default=None
            Where to draw. One is split in three. By default, a new figure.

        Returns
        -------
        display : ResidualDisplay
            The drawn display.
        """
        dist = as_distribution(predict_dist(estimator, X, sigma))
        if math.prod(dist.shape[1:]) != 1:
            raise ValueError("ResidualDisplay draws a model of one target.")
        residuals = _normal_scores(dist, observed(y, dist)).ravel()
        if feature is None:
            x, ordered = Feature("prediction", dist.median().ravel(), Kind.NUMBER), residuals
        else:
            features = Features(X)
            x = features[features.position(feature, "feature")]
            ordered = residuals[np.argsort(x.values, kind="stable")]
        return cls(x.for_axis(x.values), residuals, _autocorrelation(ordered), x.name).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        given = np.ravel(np.array(ax, dtype=object))
        if len(given) not in (1, 3):
            raise ValueError(f"ax must be one Axes or three, not {len(given)}.")
        first = axes_for(self, given[0], figsize=(11, 3.6))
        self.axes_ = given if len(given) == 3 else np.array(_split(first))
        self._plot_scatter(self.axes_[0])
        self._plot_quantiles(self.axes_[1])
        self._plot_autocorrelation(self.axes_[2])
        return self

    def _plot_scatter(self, ax: Axes) -> None:
        x, is_text = self.x, self.x.dtype.kind == "U"
        if is_text:
            levels, x = np.unique(x, return_inverse=True)
            ax.set_xticks(range(len(levels)), map(literal, levels), rotation=30, ha="right")
            bins = [np.flatnonzero(x == i) for i in range(len(levels))]
        else:
            order = np.argsort(x)[: np.count_nonzero(np.isfinite(x))]
            bins = np.array_split(order, np.clip(len(order) // _ROWS_PER_BIN, 1, _MAX_BINS))
        ax.axhspan(*ndtri(_GUIDE_LEVELS[[0, -1]]), color="0.9")
        ax.axhline(0, color="0.5", lw=1)
        _points(ax, x, self.residuals)
        if len(bins) > 1:
            middles = [x[rows[len(rows) // 2]] for rows in bins]
            ranges = [np.quantile(self.residuals[rows], _GUIDE_LEVELS) for rows in bins]
            style = "_" if is_text else "-"
            ax.plot(np.array(middles), ranges, style, color="C1", ms=14, mew=2)
        ax.set(xlabel=literal(self.label), ylabel="standardised residual")
        shorten_dates(ax, x)

    def _plot_quantiles(self, ax: Axes) -> None:
        """Draw the Q-Q plot.

        The level of the `i`th smallest of `n` values has a beta distribution.
        """
        n = len(self.residuals)
        expected = ndtri(np.arange(1, n + 1) / (n + 1))
        guide = np.linspace(expected[0], expected[-1], _GUIDE_POINTS)
        ranks = ndtr(guide) * (n + 1)
        lower, middle, upper = ndtri(betaincinv(ranks, n + 1 - ranks, _GUIDE_LEVELS[:, None]))
        ax.fill_between(guide, lower, upper, color="0.9")
        ax.plot(guide, middle, color="0.5", lw=1)
        _points(ax, expected, np.sort(self.residuals))
        ax.set(xlabel="Gaussian quantile", ylabel="standardised residual, sorted")

    def _plot_autocorrelation(self, ax: Axes) -> None:
        ax.axhspan(*ndtri(_GUIDE_LEVELS[[0, -1]]) / math.sqrt(len(self.residuals)), color="0.9")
        ax.axhline(0, color="0.5", lw=1)
        ax.vlines(np.arange(len(self.autocorrelation)) + 1, 0, self.autocorrelation, lw=2)
        ax.set(xlabel="lag, in rows", ylabel="autocorrelation")
        reach = max(0.25, *np.abs(ax.get_ylim()))
        ax.set_ylim(-reach, reach)


def _normal_scores(dist: Distribution, y: Array) -> Array:
    """Return quantile residuals. A target on a point mass takes the middle of that mass."""
    just_below = y - 2 * ROUNDING * np.abs(y) - TINY
    levels = (dist.cdf(just_below) + dist.cdf(y)) / 2
    return ndtri(np.clip(levels, EPS, 1 - EPS))


def _autocorrelation(values: Array) -> Array:
    centered = values - values.mean()
    lags = range(1, min(_MAX_LAGS, len(values) // 4) + 1)
    return np.array([centered[k:] @ centered[:-k] for k in lags]) / or_one(centered @ centered)


def _points(ax: Axes, x: Array, y: Array) -> None:
    """Draw points as a line's markers, which is much faster than a scatter plot."""
    ax.plot(x, y, "o", ms=math.sqrt(marker_size(len(x))), mew=0, color="C0", alpha=0.7)


def _split(ax: Axes) -> list[Axes]:
    """Shrink the axes to a third of their place, and fill the rest with two more."""
    place = ax.get_subplotspec()
    if place is None:
        raise ValueError("ax is not a subplot, so it cannot be split. Pass three Axes.")
    cells = place.subgridspec(1, 3)
    ax.set_subplotspec(cells[0])
    return [ax, ax.figure.add_subplot(cells[1]), ax.figure.add_subplot(cells[2])]

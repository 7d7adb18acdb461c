"""The fitted curve, with its bands."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
lazy from matplotlib.axes import Axes

from ..._core.common import Array, Seed
from ..._core.distributions.base import Distribution, as_distribution
from ..._core.numbers import Kind, UserData, as_numbers
from ..._core.tolerances import NEGLIGIBLE
from ..._interface.inputs import as_targets
from ..._interface.parameters import check_count, check_fraction
from ..scorers import observed
from ..wrappers import TargetMaps, accepts, predict_dist, unwrap
from .base import Feature, Features, axes_for, literal, marker_size, shorten_dates

_GRID_POINTS, _MAX_GRID_POINTS, _REFINEMENTS, _PIXELS = 200, 10_000, 6, 400
# Segments are probed at two irrational fractions, which fall in step with no period.
_SPLITS = np.array([(3 - math.sqrt(5)) / 2, 1 / math.sqrt(2)])


@dataclass(eq=False)
class PredictiveDisplay:
    """A regressor's curve along one column, with the data, two bands and posterior draws.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid, curve : ndarray of shape (n_points,)
        Where the curve is drawn, and its prediction there. The grid is finer where the
        data is dense or the curve bends, and suits a logarithmic axis too.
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
    data_label : str, default="data"
        The name of the points.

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
    data_label: str = "data"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        feature: int | str | None = None,
        coverage: float = 0.95,
        n_draws: int = 5,
        x_range: tuple[UserData, UserData] | None = None,
        sigma: float | None = None,
        random_state: Seed = 0,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted regressor, or a Pipeline or a search that holds one.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            The targets, to draw as points.
        feature : int or str, default=None
            The column of numbers or dates to draw along, if ``X`` has several. The others
            are held at a typical row: each quantity's median, and the most common
            combination of text and 0/1 columns. Each point is moved to that row too, and
            keeps its place within its own band.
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
        features = Features(X)
        if feature is None and len(features) != 1:
            raise ValueError(
                f"PredictiveDisplay draws along one column, and X has {len(features)}. Pick "
                "one with feature=."
            )
        position = features.position(0 if feature is None else feature, "feature")
        x, typical = features[position], features.typical_rows()

        def along(values: Array) -> Distribution:
            return _one_target(estimator, features.varying(position, values, typical), sigma)

        grid = first_grid(x, x_range)
        grid = refine(grid, lambda values: np.array(_ends(along(values), coverage)))
        rows = features.varying(position, grid, typical)
        dist, data = _one_target(estimator, rows, sigma), None
        if y is not None and len(features) == 1:
            data = x.for_axis(x.values), as_targets(y, len(x.values)).ravel()
        elif y is not None:
            own = _one_target(estimator, X, sigma)
            data = x.for_axis(x.values), _moved(observed(y, own), own, along(x.values))
        function_band = _function_band(estimator, rows, coverage)
        has_draws = function_band is not None and np.isfinite(np.array(function_band)).all()
        return cls(
            grid=x.for_axis(grid),
            curve=_curve(estimator, rows, sigma, dist),
            band=_ends(dist, coverage),
            function_band=function_band,
            draws=_draws(estimator, rows, n_draws if has_draws else 0, random_state),
            data=data,
            coverage=coverage,
            labels=(x.name, str(getattr(y, "name", None) or "y")),
            data_label="data" if len(features) == 1 else "data, moved to the typical row",
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax, share = axes_for(self, ax), f"{100 * self.coverage:g}%"
        shade = partial(ax.fill_between, self.grid, color="C0", linewidth=0)
        shade(*self.band, alpha=0.15, label=f"{share} of new data")
        if self.function_band is not None:
            shade(*self.function_band, alpha=0.3, label=f"{share} for the function")
        for i, draw in enumerate(self.draws.T):
            name = None if i else "draws"
            ax.plot(self.grid, draw, color="C1", lw=0.7, alpha=0.8, label=name)
        ax.plot(self.grid, self.curve, color="C0", lw=2, label="prediction")
        if self.data is not None:
            size = marker_size(len(self.data[0]))
            label = literal(self.data_label)
            ax.scatter(*self.data, s=size, color="0.15", linewidths=0, zorder=3, label=label)
        ax.set(xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]))
        shorten_dates(ax, self.grid)
        ax.legend(fontsize="small")
        return self


def _one_target(estimator: BaseEstimator, rows: UserData, sigma: float | None) -> Distribution:
    dist = as_distribution(predict_dist(estimator, rows, sigma))
    if math.prod(dist.shape[1:]) != 1:
        raise ValueError("PredictiveDisplay draws a model of one target.")
    return dist


def _ends(dist: Distribution, coverage: float) -> tuple[Array, Array]:
    lower, upper = dist.interval(coverage)
    return lower.ravel(), upper.ravel()


def _curve(
    estimator: BaseEstimator, rows: UserData, sigma: float | None, dist: Distribution
) -> Array:
    """Return what `predict` gives, which need not be the median.

    A target map may not undo it.
    """
    regressor, X, transformers = unwrap(estimator, rows)
    if transformers or not hasattr(regressor, "predict"):
        return dist.median().ravel()
    takes_sigma = sigma is not None and accepts(regressor, "predict", "sigma")
    return np.ravel(regressor.predict(X, **({"sigma": sigma} if takes_sigma else {})))


def _function_band(
    estimator: BaseEstimator, rows: UserData, coverage: float
) -> tuple[Array, Array] | None:
    """Return the band without the noise, if the model has one of any width."""
    try:
        lower, upper = _ends(_one_target(estimator, rows, 0.0), coverage)
    except TypeError, ValueError:  # These rows were fine, so it is sigma that it refuses.
        return None
    return (lower, upper) if (lower < upper).any() else None


def _draws(estimator: BaseEstimator, rows: UserData, n_draws: int, seed: Seed) -> Array:
    regressor, X, transformers = unwrap(estimator, rows)
    if not (n_draws and accepts(regressor, "sample_y", "sigma")):
        return np.empty((len(rows), 0))
    draws = regressor.sample_y(X, n_draws, seed, sigma=0.0).reshape(len(rows), -1)
    return TargetMaps(tuple(transformers), 1).inverse(draws)


def _moved(y: Array, source: Distribution, target: Distribution) -> Array:
    """Return partial residuals, equally many interquartile ranges from either median."""
    with np.errstate(all="ignore"):
        stretch = target._interquartile_range() / source._interquartile_range()
    stretch = np.where(np.isfinite(stretch), stretch, 1)
    return np.ravel(target.median() + stretch * (y - source.median()))


def first_grid(x: Feature, x_range: tuple[UserData, UserData] | None) -> Array:
    """Return a grid of even steps, the data's quantiles and, over decades, even ratios."""
    if not x.is_quantity:
        raise ValueError(f"PredictiveDisplay draws along numbers or dates, not {x.name!r}.")
    values = x.values[np.isfinite(x.values)]
    low, high = (values.min(), values.max()) if x_range is None else _range(x, x_range)
    quantiles = np.quantile(values, np.linspace(0, 1, _GRID_POINTS))
    inside = quantiles[(low < quantiles) & (quantiles < high)]
    grid = np.append(np.linspace(low, high, _GRID_POINTS), inside)
    if low >= 0 and high > 0:
        least = min(grid[grid > 0].min(), values[values > low].min(initial=high))
        if high > 10 * least:
            grid = np.append(grid, np.geomspace(least, high, _GRID_POINTS))
    return np.unique(grid)


def _range(x: Feature, x_range: tuple[UserData, UserData]) -> Array:
    is_text = x.kind is Kind.DATE and isinstance(x_range[0], str)
    ends = np.array(x_range, "M8[us]") if is_text else list(x_range)
    return np.sort(as_numbers(ends, "x_range").astype(np.float64))


def refine(grid: Array, curves: Callable[[Array], Array]) -> Array:
    """Split in three the segments that miss the curves, as they do where a period is short."""
    values, suspects = curves(grid), np.arange(len(grid) - 1)
    for _ in range(_REFINEMENTS):
        if not len(suspects) or len(grid) > _MAX_GRID_POINTS:
            break
        points = grid[suspects, None] + _SPLITS * np.diff(grid)[suspects, None]
        found = curves(points.ravel()).reshape(len(values), *points.shape)
        with np.errstate(invalid="ignore"):
            straight = values[:, suspects, None] + _SPLITS * np.diff(values)[:, suspects, None]
            missed = (np.abs(found - straight) > _pixel(values)).any(axis=(0, 2))
        places = np.repeat(suspects[missed] + 1, len(_SPLITS))
        grid = np.insert(grid, places, points[missed].ravel())
        values = np.insert(values, places, found[:, missed].reshape(len(values), -1), axis=1)
        added = places + np.arange(len(places))
        suspects = np.union1d(added - 1, added)
    return grid


def _pixel(values: Array) -> float:
    """Return about the height of a pixel, in a plot of these values. Rounding is never one."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0
    return max(np.ptp(finite) / _PIXELS, NEGLIGIBLE * np.abs(finite).max())

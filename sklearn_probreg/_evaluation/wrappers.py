"""Reaching a regressor's distribution and summary through scikit-learn's wrappers."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core.common import Array, Seed
from .._core.distributions.base import Distribution, as_distribution
from .._core.distributions.predictive import Predictive
from .._core.distributions.transformed import Reach, map_draws, transform
from .._core.numbers import UserData
from .._core.tolerances import CONVERGED
from .._interface.columns import input_names
from .._interface.parameters import check_fraction
from .._regression.base import Regressor
from .._regression.summary import Summary


def layers(model: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield `model`, and then each estimator inside it, through scikit-learn's wrappers.

    A fitted wrapper leads to its fitted estimator, and an unfitted one to its template.
    """
    yield model
    if isinstance(model, FrozenEstimator):
        yield from layers(model.estimator)
    elif isinstance(model, Pipeline):
        yield from layers(model[-1])
    elif isinstance(model, TransformedTargetRegressor):
        inner = getattr(model, "regressor_", model.regressor)
        yield from layers(LinearRegression() if inner is None else inner)
    elif hasattr(model, "best_estimator_"):
        yield from layers(model.best_estimator_)
    elif hasattr(model, "refit") and not hasattr(model, "cv_results_"):
        yield from layers(model.estimator) if hasattr(model, "estimator") else ()


def _leading_steps(layer: BaseEstimator) -> list[TransformerMixin]:
    """Return the transformers of `X` in this layer, which only a Pipeline has."""
    steps = layer.steps[:-1] if isinstance(layer, Pipeline) else []
    return [step for _, step in steps if step not in (None, "passthrough")]


def unwrap(
    model: BaseEstimator, X: UserData
) -> tuple[BaseEstimator, UserData, list[TransformerMixin]]:
    """Return the innermost estimator, `X` as it sees it, and the target maps around it.

    The maps come outermost first. `X` may be None.
    """
    target_maps = []
    for layer in layers(model):
        check_is_fitted(layer)
        for step in _leading_steps(layer) if X is not None else ():
            X = step.transform(X)
        if isinstance(layer, TransformedTargetRegressor):
            target_maps += _steps(layer.transformer_)
    return layer, X, target_maps


def _steps(transformer: TransformerMixin | str | None) -> list[TransformerMixin]:
    """Flatten a Pipeline of maps, so that one step's overflow does not fail the next."""
    if isinstance(transformer, Pipeline):
        return [step for _, part in transformer.steps for step in _steps(part)]
    return [] if transformer in (None, "passthrough") else [transformer]


def accepts(estimator: object, method: str, parameter: str) -> bool:
    """Whether the estimator has this method, and the method this parameter."""
    function = getattr(estimator, method, None)
    return function is not None and parameter in inspect.signature(function).parameters


def has_distribution(estimator: object) -> bool:
    return hasattr(estimator, "predict_dist") or accepts(estimator, "predict", "return_std")


@dataclass(frozen=True)
class TargetMaps:
    """Fitted target transformers, as functions of arrays whose last axis is the target.

    Stored distributions of release 0.1 look for this class in this module.
    """

    transformers: tuple[TransformerMixin, ...]
    n_targets: int

    def forward(self, y: Array) -> Array:
        for transformer in self.transformers:
            y = self._apply(transformer.transform, y)
        return y

    def inverse(self, z: Array) -> Array:
        for transformer in reversed(self.transformers):
            z = self._apply(transformer.inverse_transform, z)
        return z

    def mixes_targets(self, z: Array) -> bool:
        """Whether moving one entry of the row `z` moves another target."""
        widths = {getattr(t, "n_features_in_", self.n_targets) for t in self.transformers}
        if widths != {self.n_targets}:
            return True
        images = self.inverse(np.vstack([z, z + np.diag(np.abs(z) + 1)]))
        still = np.isclose(images[1:], images[0], rtol=CONVERGED, atol=0, equal_nan=True)
        return not (still | np.eye(self.n_targets, dtype=bool)).all()

    def _apply(self, function: Callable[[Array], ArrayLike], values: Array) -> Array:
        """Apply one map.

        Transformers refuse values that are not finite, so those are returned unchanged.
        """
        table = np.reshape(values, (-1, self.n_targets))
        if not table.size:
            return values
        finite = np.isfinite(table)
        try:
            mapped = _quietly(function, np.where(finite, table, 1.0))
        except ValueError:  # Box-Cox refuses what is not positive, where a logarithm gives NaN.
            inside = finite & (table > 0)
            mapped = np.where(inside, _quietly(function, np.where(inside, table, 1.0)), np.nan)
        return np.where(finite, mapped, table).reshape(np.shape(values))


_is_probing = ContextVar("is_probing", default=False)


class _MatchesWhileProbing(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_probing.get()


class _ProbeWarning(Warning, metaclass=_MatchesWhileProbing):
    """A category that holds every warning of a thread that is probing a map, and no other."""


@np.errstate(all="ignore")
def _quietly(function: Callable[[Array], ArrayLike], table: Array) -> Array:
    """Call a map with its warnings off, because it is probed outside its domain on purpose.

    `warnings.catch_warnings` would turn them off in every thread, and can leave them off.
    """
    filters, ignore = cast(list, warnings.filters), ("ignore", None, _ProbeWarning, None, 0)
    filters.insert(0, ignore)
    try:
        with _is_probing.set(True):
            return np.reshape(np.asarray(function(table)), table.shape)
    finally:
        filters.remove(ignore)


def predict_dist(
    model: BaseEstimator, X: ArrayLike, sigma: ArrayLike | None = None
) -> Distribution:
    """The predictive distribution of a fitted model, through any wrappers.

    It sees through ``Pipeline``, the ``*SearchCV`` classes, ``FrozenEstimator`` and
    ``TransformedTargetRegressor``. Any other estimator that has
    ``predict(X, return_std=True)``, such as ``BayesianRidge``, is read as Gaussian.

    Parameters
    ----------
    model : estimator
        The fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows.
    sigma : float or array-like of shape (n_samples,), default=None
        Each row's error bar, on the scale that the inner regressor was fitted on.

    Returns
    -------
    dist : Distribution
        In the units of the original target. A target map must be monotone, and treat
        each target alone. Unless it is affine, the result has no ``mode`` or
        ``to_scipy``, and its moments and ``crps`` leave out tails that no row has shown.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_probreg import BayesianPolyRegressor, predict_dist
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), BayesianPolyRegressor()).fit(X, y)
    >>> predict_dist(model, X[:2]).sf(200).round(2)
    array([0.52, 0.01])
    """
    estimator, X, transformers = unwrap(model, X)
    reach = partial(estimator._reach, X, sigma) if isinstance(estimator, Regressor) else Reach
    dist = map_back(transformers, own_distribution(estimator, X, sigma), reach)
    return dist[:, 0] if transformers and dist.shape[1:] == (1,) else dist


def predict_interval(
    model: BaseEstimator, X: ArrayLike, coverage: float = 0.95, sigma: ArrayLike | None = None
) -> Array:
    """The central interval that holds a new observation, through any wrappers.

    Parameters
    ----------
    model, X
        The fitted model and the rows, as in :func:`predict_dist`.
    coverage : float, default=0.95
        The probability, between 0 and 1.
    sigma : float or array-like of shape (n_samples,), default=None
        Each row's error bar, on the scale that the inner regressor was fitted on.

    Returns
    -------
    interval : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
        Lower and upper ends, in the units of the original target.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.compose import TransformedTargetRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, predict_interval
    >>> X, y = load_diabetes(return_X_y=True)
    >>> logarithm = {"func": np.log, "inverse_func": np.exp}
    >>> model = TransformedTargetRegressor(BayesianPolyRegressor(), **logarithm)
    >>> predict_interval(model.fit(X, y), X[:1], 0.9).round()
    array([[ 95., 367.]])
    """
    coverage = check_fraction(coverage, "coverage")
    return np.stack(as_distribution(predict_dist(model, X, sigma)).interval(coverage), axis=-1)


def sample_y(
    model: BaseEstimator,
    X: ArrayLike,
    n_samples: int = 1,
    random_state: Seed = None,
    sigma: ArrayLike | None = None,
) -> Array:
    """Draw observations at these rows together, through any wrappers.

    The rows of one draw share the model's coefficients and any correlated noise, so a total
    over them has its true spread. ``predict_dist(model, X).rvs()`` draws each row alone.

    Parameters
    ----------
    model, X
        The fitted model and the rows, as in :func:`predict_dist`. The regressor inside must
        have a ``sample_y`` of its own.
    n_samples : int, default=1
        The number of draws.
    random_state : int, Generator or RandomState, default=None
        The source of randomness.
    sigma : float or array-like of shape (n_rows,), default=None
        Each row's error bar, on the scale that the inner regressor was fitted on.

    Returns
    -------
    y : ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
        The draws, in the units of the original target.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.compose import TransformedTargetRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, sample_y
    >>> X, y = load_diabetes(return_X_y=True)
    >>> logarithm = {"func": np.log, "inverse_func": np.exp}
    >>> model = TransformedTargetRegressor(BayesianPolyRegressor(), **logarithm)
    >>> totals = sample_y(model.fit(X, y), X, 1000, random_state=0).sum(axis=0)
    >>> int(totals.mean().round(-3))
    68000
    """
    estimator, X, transformers = unwrap(model, X)
    name = type(estimator).__name__
    if not hasattr(estimator, "sample_y"):
        raise TypeError(
            f"{name} cannot draw rows together: it has no sample_y. A search needs refit=True. "
            "For independent draws, use predict_dist(model, X).rvs()."
        )
    if sigma is not None and not accepts(estimator, "sample_y", "sigma"):
        raise ValueError(f"{name} does not take sigma.")
    options = {} if sigma is None else {"sigma": sigma}
    draws = estimator.sample_y(X, n_samples, random_state, **options)
    if not transformers:
        return draws
    dist = as_distribution(own_distribution(estimator, X, sigma))
    draws = map_draws(dist, target_maps(transformers, dist), draws.reshape(*dist.shape, -1))
    return draws[:, 0] if dist.shape[1:] == (1,) else draws


def own_distribution(
    estimator: BaseEstimator, X: ArrayLike, sigma: ArrayLike | None
) -> Distribution:
    """Return what an estimator with no wrapper around it predicts."""
    name = type(estimator).__name__
    if not has_distribution(estimator):
        raise TypeError(
            f"{name} has no predictive distribution: it needs predict_dist, or "
            "predict(X, return_std=True). A search needs refit=True. "
            "CalibratedRegressorCV gives one to any regressor."
        )
    if sigma is not None and not hasattr(estimator, "predict_dist"):
        raise ValueError(f"{name} does not take sigma.")
    if hasattr(estimator, "predict_dist"):
        return estimator.predict_dist(X, **({} if sigma is None else {"sigma": sigma}))
    return Predictive(*estimator.predict(X, return_std=True))


def map_back(
    transformers: Sequence[TransformerMixin],
    dist: Distribution,
    reach: Callable[[], Reach] = Reach,
) -> Distribution:
    """A distribution on the scale that a model was fitted on, in the target's own units."""
    if not transformers:
        return dist
    dist = as_distribution(dist)
    return transform(dist, target_maps(transformers, dist), reach)


def target_maps(transformers: Sequence[TransformerMixin], dist: Distribution) -> TargetMaps:
    """Return the transformers as a map of each target of `dist` alone."""
    maps = TargetMaps(tuple(transformers), math.prod(dist.shape[1:]))
    widths = [getattr(t, "n_features_in_", 1) for t in transformers]
    several = max([maps.n_targets, *widths]) > 1
    if transformers and several and maps.mixes_targets(np.ravel(dist.median()[0])):
        raise ValueError(
            "The target's transformer mixes the targets, as PCA does, so the spread of "
            "each one cannot be recovered. Use a transformer of each target alone, such "
            "as StandardScaler, or fit the targets as they are."
        )
    return maps


def summary(model: BaseEstimator, coverage: float = 0.95) -> Summary:
    """The table of a fitted regressor's parameters, through any wrappers.

    It sees through ``Pipeline``, the ``*SearchCV`` classes, ``FrozenEstimator`` and
    ``TransformedTargetRegressor``, and names each term as the transformers do.

    Parameters
    ----------
    model : estimator
        The fitted model.
    coverage : float, default=0.95
        The probability of each parameter's interval.

    Returns
    -------
    summary : Summary
        Of the regressor inside, and so in the units that it was fitted in.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from sklearn_probreg import MLERegressor, summary
    >>> model = make_pipeline(OneHotEncoder(drop="first"), MLERegressor())
    >>> model = model.fit([["a"], ["a"], ["b"], ["b"]], [1.0, 2.0, 5.0, 7.0])
    >>> summary(model).terms
    ['intercept', 'x0_b']
    """
    return named_summary(model, None, coverage)


def named_summary(model: BaseEstimator, names: list[str] | None, coverage: float) -> Summary:
    """Return the innermost regressor's summary, with its terms named by the steps before it.

    `names` are those of the columns that `model` takes, if they are known.
    """
    for layer in layers(model):
        check_is_fitted(layer)
        for step in _leading_steps(layer):
            try:
                names = list(step.get_feature_names_out(names))
            except AttributeError:  # The step, or a part of it, does not name its output.
                names = None
    if not hasattr(layer, "_summary"):
        raise TypeError(
            f"{type(layer).__name__} has no summary: it must be one of this package's "
            "regressors. A search needs refit=True."
        )
    return layer._summary(names or input_names(layer), coverage)

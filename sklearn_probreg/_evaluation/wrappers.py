"""Reaching the predictive distribution through scikit-learn's wrappers."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core.common import Array
from .._core.distributions.predictive import Predictive
from .._core.distributions.transformed import transform


def unwrap(model: Any, X: Any) -> tuple[Any, Any, list[Any]]:
    """The estimator inside, `X` as it sees it, and the target maps, outermost first."""
    transformers = []
    while True:
        check_is_fitted(model)
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            for _, step in model.steps[:-1] if X is not None else ():
                X = X if step in (None, "passthrough") else step.transform(X)
            model = model[-1]
        elif isinstance(model, TransformedTargetRegressor):
            transformers.append(model.transformer_)
            model = model.regressor_
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            return model, X, transformers


@dataclass(frozen=True)
class TargetMaps:
    """Fitted target transformers, as elementwise functions of arrays of any shape."""

    transformers: tuple[Any, ...]
    n_targets: int

    def forward(self, y: Array) -> Array:
        for transformer in self.transformers:
            y = self._apply(transformer.transform, y)
        return y

    def inverse(self, z: Array) -> Array:
        for transformer in reversed(self.transformers):
            z = self._apply(transformer.inverse_transform, z)
        return z

    def _apply(self, function: Any, values: Array) -> Array:
        """Transformers refuse what is not finite, so that passes by unchanged."""
        table = np.reshape(values, (-1, self.n_targets))
        finite = np.isfinite(table)
        try:
            mapped = _quietly(function, np.where(finite, table, 1.0))
        except ValueError:  # Box-Cox refuses what is not positive, where a logarithm gives NaN
            inside = finite & (table > 0)
            mapped = np.where(inside, _quietly(function, np.where(inside, table, 1.0)), np.nan)
        return np.where(finite, mapped, table).reshape(np.shape(values))


def _quietly(function: Any, table: Array) -> Array:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tails are probed on purpose
        return np.reshape(np.asarray(function(table)), table.shape)


def predict_dist(model: Any, X: ArrayLike, sigma: ArrayLike | None = None) -> Predictive:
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
    dist : Predictive
        In the units of the original target. Through a monotone but non-affine target
        map it has its density, cdf, quantiles and draws; its moments and ``crps``
        raise unless they are finite, and it has no ``mode`` or ``to_scipy``.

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
    dist = _own_distribution(estimator, X, sigma)
    if not transformers:
        return dist
    if dist.loc.shape[1:] == (1,):
        dist = dist[:, 0]
    n_targets = dist.loc.size // len(dist)
    return transform(dist, TargetMaps(tuple(transformers), n_targets))


def accepts(estimator: object, method: str, parameter: str) -> bool:
    """Whether the estimator has this method, and the method this parameter."""
    function = getattr(estimator, method, None)
    return function is not None and parameter in inspect.signature(function).parameters


def _own_distribution(estimator: Any, X: Any, sigma: Any) -> Predictive:
    if hasattr(estimator, "predict_dist"):
        return estimator.predict_dist(X, **({} if sigma is None else {"sigma": sigma}))
    name = type(estimator).__name__
    if not accepts(estimator, "predict", "return_std"):
        raise TypeError(
            f"{name} has no predictive distribution: it needs predict_dist, or "
            "predict(X, return_std=True). A search needs refit=True."
        )
    if sigma is not None:
        raise ValueError(f"{name} does not take sigma.")
    return Predictive(*estimator.predict(X, return_std=True))

"""Error bars that follow the noise."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.common import Array
from .._core.heteroscedastic.learned_noise import (
    HeteroscedasticModel,
    LearnedNoise,
    learn_noise,
)
from .._core.inference.prediction import AdditiveModel
from .._interface.parameters import check_count
from .._regression.linear import LinearRegressor
from .._regression.nonlinear import NonlinearRegressor
from .._regression.summary import Summary
from .base import LastStepWrapper, last_step


class HeteroscedasticRegressor(LastStepWrapper[LearnedNoise]):
    """Learn how the noise differs between rows, and fit a regressor with those error bars.

    The log of the noise's variance is a polynomial of the columns, plus a smooth curve
    of the fitted value. Terms that the residuals do not support are shrunk away, so
    constant noise costs almost nothing. Beyond the training rows, noise that was growing
    with the fitted value goes on growing, along a straight line.

    Error bars hand the fit to the quiet rows. So around a linear regressor with Gaussian
    noise, the mean gains a correction where the residuals show that the function is too simple
    for the noisy ones. ``summary()`` says when it is large.

    Around Gaussian noise, predictions are Student-t, with the width and the tails that
    suit the leave-one-out errors. Any other noise family keeps its shape.

    Parameters
    ----------
    estimator : regressor or Pipeline, default=None
        A linear or nonlinear regressor of this package, or a Pipeline that ends in one.
        The leading steps are fitted once, and the noise is learned from their output.
        None is ``BayesianPolyRegressor()``.
    degree : int, default=1
        The total degree of the noise's polynomial, which may have up to 2,000 terms.
        At 0 the noise follows the fitted value alone.

    Attributes
    ----------
    estimator_ : regressor or Pipeline
        A clone of ``estimator``, fitted with the learned ``sigma``. Read coefficients
        from it, and predictions from this estimator.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import HeteroscedasticRegressor
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(1, 10, 2000)
    >>> y = 3 * x + rng.normal(0, x / 10)
    >>> model = HeteroscedasticRegressor().fit(x[:, None], y)
    >>> model.predict_noise_std([[2], [5], [7]]).round(1)
    array([0.2, 0.5, 0.7])
    """

    def __init__(self, estimator: BaseEstimator | None = None, *, degree: int = 1) -> None:
        self.estimator = estimator
        self.degree = degree

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Fit the regressor and its noise, by turns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, in any form that ``estimator`` takes, in memory.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of repeats, or relative weights, as the regressor's ``weight_type`` says.
        sigma : array-like of shape (n_samples,), default=None
            Error bars that are known already. The learned ones multiply them.
        **params : dict
            For the regressor's ``fit``, such as ``groups`` or ``clusters``, or as
            ``step__name`` for a Pipeline's step. With metadata routing on, these and
            ``sample_weight`` go to each step that requests them.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        degree = check_count(self.degree, "degree")
        _require_wrappable(last_step(self._template))
        with self._transaction(fresh=True):
            X, params = self._fit_leading_steps(X, y, params | {"sample_weight": sample_weight})
            # The noise is learned with the weights that the regressor was routed.
            weight, known = params.pop("sample_weight", None), params.pop("sigma", sigma)
            regressor = self._regressor

            def fit(sigma: Array | None) -> AdditiveModel:
                return regressor.fit(X, y, weight, sigma, **params)._fitted

            with regressor._transaction():  # This sets BLAS's threads once for all the rounds.
                sample, y_is_1d = regressor._read_sample(X, y, weight, known)
                y = self._one_target(sample, y_is_1d)
                self._model = learn_noise(sample, degree, fit)
        return self

    @property
    def _predictor(self) -> HeteroscedasticModel:
        regressor = self._regressor
        return HeteroscedasticModel(self._fitted, regressor._fitted, regressor._predictor)

    @property
    def _seen(self) -> tuple[float, Array | None]:
        return super()._seen[0], self._model.extremes

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        summary = super()._summary(columns, coverage)
        figures = summary.statistics | {"mean_correction": self._model.correction}
        return replace(summary, statistics=figures)

    def predict_noise_std(self, X: ArrayLike, sigma: ArrayLike | None = None) -> Array:
        """The standard deviation of the noise alone, without the function's uncertainty.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's known error bar, if ``fit`` was given those.

        Returns
        -------
        std : ndarray of shape (n_samples,)
            In the units of ``y``.
        """
        rows = self._rows(X, sigma)
        with self._explaining(rows.X):
            return self._predictor.noise_std(rows)


def _require_wrappable(regressor: BaseEstimator) -> None:
    if not isinstance(regressor, LinearRegressor | NonlinearRegressor):
        raise ValueError(
            "estimator must be a linear or nonlinear regressor of sklearn_probreg, or a "
            f"Pipeline that ends in one, not {type(regressor).__name__}. A search, a "
            "TransformedTargetRegressor or CalibratedRegressorCV goes around "
            "HeteroscedasticRegressor, and CalibratedRegressorCV gives any other regressor "
            "error bars. Correlated noise cannot also be heteroscedastic."
        )

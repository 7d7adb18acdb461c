"""The base of the regressors. It checks the rows, and its fitted model predicts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from .._core.common import Array, Seed, as_random, require_room
from .._core.distributions.base import Distribution
from .._core.distributions.transformed import Reach
from .._core.inference.doubts import warn_of
from .._core.inference.prediction import FittedModel
from .._core.rows.sample import Sample
from .._interface.columns import input_names
from .._interface.estimator import Estimator
from .._interface.inputs import as_targets, as_weights, per_row, require_y
from .._interface.lazy import compute_beside, is_lazy
from .._interface.parameters import check_count, check_fraction, check_weight_type
from .summary import Summary


class Regressor[Model](RegressorMixin, Estimator[Model]):
    """The base of the regressors. Subclasses define `_predictor`, and may override `_rows`."""

    __metadata_request__fit = {"sigma": True}
    __metadata_request__predict = {"return_std": True, "return_cov": True, "sigma": True}
    __metadata_request__score = {"sigma": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_sample(
        self, X: object, y: object, sample_weight: object, sigma: object
    ) -> tuple[Sample, bool]:
        """Return the rows, and whether `y` was one-dimensional."""
        require_y(y, self)
        table = self._read(X)
        n_rows = table.shape[0]
        targets = as_targets(y, n_rows)
        weight = as_weights(sample_weight, n_rows)
        errors = per_row(sigma, n_rows, "sigma", zero=False)
        y, weight_type = targets.reshape(n_rows, -1), check_weight_type(self)
        return Sample(table, y, weight, errors, weight_type=weight_type), targets.ndim == 1

    @property
    def _predictor(self) -> FittedModel:
        raise NotImplementedError

    @property
    def _doubts(self) -> tuple[str, ...]:
        """What to warn of, when the uncertainty is asked for."""
        return ()

    @property
    def _seen(self) -> tuple[float, Array | None]:
        """The number of training rows, and their `extreme_residuals` if the tails are heavy."""
        return Reach().n_rows, None

    def _reach(self, X: ArrayLike, sigma: ArrayLike | None) -> Reach:
        """Return how far the training rows support the tails at these rows."""
        n_rows, extremes = self._seen
        if extremes is None:
            return Reach(n_rows)
        # The function's own uncertainty is no tail, and can go far beyond any residual.
        rows, model = self._rows(X, sigma), self._predictor
        function = model.predictive(replace(rows, sigma=np.zeros(len(rows))))
        sizes = (np.ones(len(rows)) if rows.sigma is None else rows.sigma)[:, None]
        residuals = (sizes * extremes[:, None]).reshape(2, *function.shape)
        return Reach(n_rows, *np.hypot(residuals, 2 * function._interquartile_range()))

    def _rows(self, X: ArrayLike, sigma: ArrayLike | None) -> Sample:
        self._require_fitted()
        table = self._read(X)
        return Sample(table, sigma=per_row(sigma, table.shape[0], "sigma"))

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        sigma: ArrayLike | None = None,
    ) -> Array | tuple[Array, Array]:
        """Predict the target, with its uncertainty on request.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. A Dask collection gives lazy Dask arrays.
        return_std : bool, default=False
            Also return the standard deviation of a new observation, noise included.
        return_cov : bool, default=False
            Also return the covariance between new observations at these rows.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar; 0 leaves the noise out. Needed for uncertainty if
            the model was fitted with ``sigma``.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The fitted function, plus the noise's mean for Rayleigh noise.
        y_std : ndarray of the same shape
            Only with ``return_std``.
        y_cov : ndarray of shape (n_samples, n_samples[, n_targets])
            Only with ``return_cov``.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, but not both.")
        if is_lazy(X) and not return_cov:
            return self._predict_lazily(X, return_std, sigma)
        rows, model = self._rows(X, sigma), self._predictor
        if return_std or return_cov:
            warn_of(self._doubts)
        with self._explaining(rows.X):
            if return_std:
                return model.mean_and_std(rows)
            mean = model.mean(rows)
            return (mean, model.covariance(rows)) if return_cov else mean

    def _predict_lazily(
        self, X: ArrayLike, return_std: bool, sigma: ArrayLike | None
    ) -> Array | tuple[Array, Array]:
        def of_block(
            estimator: Regressor[Model], block: ArrayLike, sigma: Array | None
        ) -> Array:
            result = estimator.predict(block, return_std, sigma=sigma)
            return np.stack(result if isinstance(result, tuple) else [result], axis=-1)

        like = np.empty((0, *self._predictor.target_shape, 2 if return_std else 1))
        both = self._lazily(of_block, like, X, sigma)
        return (both[..., 0], both[..., 1]) if return_std else both[..., 0]

    def predict_dist(self, X: ArrayLike, sigma: ArrayLike | None = None) -> Distribution:
        """The predictive distribution of a new observation at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar, as in :meth:`predict`.

        Returns
        -------
        dist : Distribution
            With one entry per row (and target).
        """
        rows = self._rows(X, sigma)
        warn_of(self._doubts)
        with self._explaining(rows.X):
            return self._predictor.predictive(rows)

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.95, sigma: ArrayLike | None = None
    ) -> Array:
        """The central interval that holds a new observation with this probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.95
            The probability, between 0 and 1.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar, as in :meth:`predict`.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        coverage = check_fraction(coverage, "coverage")
        return np.stack(self.predict_dist(X, sigma).interval(coverage), axis=-1)

    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: Seed = None,
        sigma: ArrayLike | None = None,
    ) -> Array:
        """Draw observations at these rows, with one draw of the model per column.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        n_samples : int, default=1
            The number of draws.
        random_state : int, Generator or RandomState, default=None
            The source of randomness.
        sigma : float or array-like of shape (n_rows,), default=None
            Each row's error bar; 0 draws the noise-free function.

        Returns
        -------
        y : ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The draws.
        """
        n_samples = check_count(n_samples, "n_samples", 1)
        rows, model = self._rows(X, sigma), self._predictor
        n_values = np.shape(rows.X)[0] * math.prod(model.target_shape) * n_samples
        require_room(n_values, f"{n_samples:,} draws per row", "Lower n_samples.")
        warn_of(self._doubts)
        with self._explaining(rows.X):
            return model.draw(rows, as_random(random_state), n_samples)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> float:
        """R² of :meth:`predict`. For the error bars too, use ``log_likelihood_scorer``.

        Parameters
        ----------
        X, y, sample_weight, sigma : array-like
            The rows, as in :meth:`fit`. Only Rayleigh noise predicts with ``sigma``.

        Returns
        -------
        score : float
            1 is a perfect fit, and 0 is no better than the mean of ``y``.
        """
        predict = cast(Callable[..., Array], self.predict)
        predicted, y, sample_weight = compute_beside(predict, X, y, sample_weight, sigma=sigma)
        return r2_score(as_targets(y, len(predicted)), predicted, sample_weight=sample_weight)

    def summary(self, coverage: float = 0.95) -> Summary:
        """A table of the parameters, their uncertainty, and figures of the fit.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of each parameter's interval.

        Returns
        -------
        summary : Summary
            It prints in a terminal, renders in a notebook, and has ``to_frame()``.
        """
        self._require_fitted()
        return self._summary(input_names(self), coverage)

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        """Return the summary.

        `columns` names those of `X`, which a Pipeline's steps may know.
        """
        raise NotImplementedError

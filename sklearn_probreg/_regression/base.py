"""What every regressor predicts, given its model's mean and uncertainty."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from .._core.common import Array, Seed, Table, as_random, require_room
from .._core.distributions.noise import Gaussian, Noise, gaussian_or_t
from .._core.distributions.predictive import Predictive
from .._core.rows.sample import Sample
from .._interface.estimator import Estimator
from .._interface.inputs import as_targets, per_row, require_y
from .._interface.lazy import is_lazy
from .._interface.parameters import check_count, check_fraction


class Regressor(RegressorMixin, Estimator):
    """Arrays here have a column a target, until `_shaped` hands them to the user."""

    __metadata_request__fit = {"sigma": True}
    __metadata_request__predict = {"return_std": True, "return_cov": True, "sigma": True}

    # Whether predictions average over the coefficients, or take them as known.
    _averages = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_sample(
        self, X: Any, y: Any, sample_weight: Any, sigma: Any
    ) -> tuple[Sample, bool]:
        """The rows, and whether `y` was one-dimensional."""
        require_y(y, self)
        table = self._read(X)
        n_rows = table.shape[0]
        targets = as_targets(y, n_rows)
        weight = per_row(sample_weight, n_rows, "sample_weight")
        errors = per_row(sigma, n_rows, "sigma", zero=False)
        return Sample(table, targets.reshape(n_rows, -1), weight, errors), targets.ndim == 1

    def _shaped(self, values: Array, axis: int = 1) -> Any:
        """Drop the axis of the targets, if `y` had none."""
        return values[(slice(None),) * axis + (0,)] if self._model.flat_target else values

    def _predictive_noise_vars(self) -> Array:
        return self._model.noise_vars

    def _row_noise_vars(self, sigma: Any, n_rows: int) -> Array:
        variances = self._predictive_noise_vars()
        errors = per_row(sigma, n_rows, "sigma")
        if errors is not None:
            return np.where(errors[:, None] > 0, variances, 0) * errors[:, None] ** 2
        if self._model.has_sigma:
            raise ValueError(
                "This model was fitted with sigma, so its noise depends on each row's "
                "error bar: pass sigma for these rows too (0 for the noise-free "
                "function). For a search or a scorer to pass it on, turn on "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return variances

    def _point(self, function: Array, sigma: Any) -> Array:
        """The function, plus the noise's mean if it is one-sided."""
        noise = self._model.noise
        if not noise.point:
            return function
        variances = np.nan_to_num(self._row_noise_vars(sigma, len(function)), posinf=0)
        return function + noise.point * np.sqrt(variances / noise.variance)

    def _distribution(self, table: Table, sigma: Any) -> tuple[Array, Array, Noise]:
        """Location, scale and family."""
        model = self._model
        noise = model.noise
        variance = self._row_noise_vars(sigma, table.shape[0])
        with self._explaining(table):
            if self._averages:
                loc, spread = model.mean_and_variance(table)
                spread += variance
            else:
                loc = model.mean(table)
                spread = np.zeros(loc.shape) + variance
        if self._averages and (isinstance(noise, Gaussian) or not variance.any()):
            return loc, np.sqrt(spread, out=spread), gaussian_or_t(model.noise_dof)
        scale = np.sqrt(spread / noise.variance)
        if self._averages and noise.point:
            loc = self._point(loc, sigma) - noise.point * np.nan_to_num(scale, posinf=0)
        return loc, scale, noise

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        sigma: ArrayLike | None = None,
    ) -> Any:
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
        table = self._read_new(X)
        if not (return_std or return_cov):
            with self._explaining(table):
                return self._shaped(self._point(self._model.mean(table), sigma))
        loc, scale, noise = self._distribution(table, sigma)
        if noise.point:
            loc = loc + noise.point * np.nan_to_num(scale, posinf=0)
        if noise.variance != 1:
            np.multiply(scale, noise.variance**0.5, out=scale, where=scale > 0)
        _warn_if_infinite(scale)
        if return_std:
            return self._shaped(loc), self._shaped(scale)
        return self._shaped(loc), self._shaped(self._covariance(table, scale, noise), 2)

    def _covariance(self, table: Table, std: Array, noise: Noise) -> Array:
        (n_rows, n_targets), model = std.shape, self._model
        require_room(
            n_targets * n_rows**2,
            f"The covariance of {n_rows:,} predictions",
            "Use return_std or sample_y, or fewer rows.",
        )
        if not self._averages or np.isinf(std).all():
            out = np.zeros((n_targets, n_rows, n_rows))
        else:
            out = model.covariance(table)
            out *= noise.variance if isinstance(model.noise, Gaussian) else 1.0
        out[:, range(n_rows), range(n_rows)] = std.T**2
        return out.transpose(1, 2, 0)

    def _predict_lazily(self, X: Any, return_std: bool, sigma: Any) -> Any:
        def of_block(estimator: Regressor, block: Any, sigma: Any) -> Array:
            result = estimator.predict(block, return_std, sigma=sigma)
            return np.stack(result if return_std else [result], axis=-1)

        like = np.empty((0, len(self._fitted.noise_vars), 1 + return_std))
        both = self._lazily(of_block, self._shaped(like), X, sigma)
        return (both[..., 0], both[..., 1]) if return_std else both[..., 0]

    def predict_dist(self, X: ArrayLike, sigma: ArrayLike | None = None) -> Predictive:
        """The predictive distribution of a new observation at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar, as in :meth:`predict`.

        Returns
        -------
        dist : Predictive
            With one entry a row (and target).
        """
        loc, scale, noise = self._distribution(self._read_new(X), sigma)
        _warn_if_infinite(scale)
        return Predictive(self._shaped(loc), self._shaped(scale), noise)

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
        """Draw observations at these rows, with one draw of the model a column.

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
        random = as_random(random_state)
        table, model = self._read_new(X), self._model
        if np.isinf(self._distribution(table, sigma)[1]).any():
            raise ValueError(f"Cannot draw samples. {_INFINITE}")
        mean, noise = model.mean(table), model.noise
        scale = np.sqrt(self._row_noise_vars(sigma, len(mean)) / noise.variance)
        draws = model.correlate(noise.draw(random, (*mean.shape, n_samples)))
        draws *= scale[..., None]
        if self._averages:
            draws += model.deviations(table, random, n_samples)
            draws *= self._noise_level_draws(random, n_samples)
        return self._shaped(mean[..., None] + draws)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """R² of :meth:`predict`. For the error bars too, use ``log_likelihood_scorer``.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The rows, as in :meth:`fit`.

        Returns
        -------
        score : float
            1 is a perfect fit, and 0 is no better than the mean of ``y``.
        """
        predicted = np.asarray(self.predict(X))
        return r2_score(as_targets(y, len(predicted)), predicted, sample_weight=sample_weight)

    def _noise_level_draws(self, random: Any, n_samples: int) -> Array:
        """The factor that a learned noise level adds to each draw: Gaussian becomes t."""
        model = self._model
        shape = (len(model.noise_vars), n_samples)
        if model.noise_dof == np.inf or not isinstance(model.noise, Gaussian):
            return np.ones(shape)
        return np.sqrt(model.noise_dof / random.chisquare(model.noise_dof, shape))


_INFINITE = (
    "The predictive spread is infinite: the data leaves too few degrees of freedom to "
    "learn the noise, or says nothing about a direction that these rows move in. Use "
    "more rows or fewer terms, or give noise_var and a finite prior."
)


def _warn_if_infinite(spread: Array) -> None:
    if spread.max() == np.inf:
        warnings.warn(_INFINITE, UserWarning, stacklevel=3)

"""What the linear regressors share: fitting, streaming and the coefficients."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._core.common import Array, read_only
from .._core.inference.doubts import warn_of
from .._core.inference.estimates import lag_one_autocorrelation
from .._core.inference.prediction import FittedModel
from .._core.linear.coefficients import CoefficientUncertainty
from .._core.linear.model import LinearModel, with_robust_errors
from .._core.linear.problem import Settings
from .._core.non_gaussian.linear import fit_iteratively
from .._core.numbers import UserData
from .._core.rows.basis import count_terms
from .._core.rows.sample import Sample
from .._core.rows.wide import SparseMoments
from .._interface.estimator import discount, has_statistic, merge, update
from .._interface.inputs import require_some_weight
from .._interface.lazy import is_lazy
from .._interface.parameters import check_degree
from .._interface.tables import read_header, rows_like
from .base import Regressor
from .summary import Summary, summarize, summarize_derived

_NO_MAXIMUM = (
    "The fit with {} noise did not converge. If most rows lie exactly on one fit, the "
    "likelihood has no maximum: give noise_var, or use Laplace noise."
)


class LinearRegressor(Regressor[LinearModel]):
    """The base of the linear regressors. Subclasses turn their parameters into `_settings`."""

    __metadata_request__partial_fit = {"sigma": True}

    degree: int
    merge, discount = merge, discount

    def _n_terms(self, n_columns: int) -> int:
        return count_terms(n_columns, check_degree(self.degree, n_columns))

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. Dates and durations are read as days.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of repeats, or relative weights, as ``weight_type`` says.
        sigma : array-like of shape (n_samples,), default=None
            Each row's error bar: its noise variance is ``sigma**2 * noise_var``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._transaction(fresh=True):
            sample = update(self, X, y, sample_weight, sigma)
            self._solve(sample)
        return self

    @available_if(has_statistic)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The result is that of one :meth:`fit` to all of them.

        Parameters
        ----------
        X, y, sample_weight, sigma : array-like
            The batch, as in :meth:`fit`. One row is enough, and it may have none: with
            both variances given and no intercept, the model then predicts from its prior.

        Returns
        -------
        self : object
            The updated estimator. If the batch is rejected, nothing changes.
        """
        if _is_empty(X) and np.shape(y)[:1] == (0,):
            X, y, sample_weight, sigma = self._row_of_no_weight(X, y, sigma)
        with self._transaction():
            update(self, X, y, sample_weight, sigma)
        return self

    def _row_of_no_weight(
        self, X: UserData, y: UserData, sigma: UserData
    ) -> tuple[UserData, Array, float, float | None]:
        """A row that stands for an empty batch: it shows the columns, and adds nothing."""
        shape, has_sigma = np.shape(y)[1:], sigma is not None
        if "_model" in vars(self):
            shape, has_sigma = (self._model.statistic.n_targets,), self._model.has_sigma
        row = rows_like(X, np.zeros((1, read_header(X).n_columns)))
        return row, np.zeros((1, *shape)), 0.0, 1.0 if has_sigma else None

    def _absorb(self, X: UserData, *sides: UserData) -> Sample:
        sample, y_is_1d = self._read_sample(X, *sides)
        if "_model" in vars(self) and isinstance(self._model.statistic.moments, SparseMoments):
            # Otherwise all rows would turn dense.
            sample = replace(sample, X=sparse.csr_array(sample.X[:]))
        settings = self._settings(self._n_terms(sample.X.shape[1]), sample.n_targets)
        with self._explaining(sample.X, sample.y):
            statistic = settings.statistic_of(sample, int(self.degree))
            self._join(LinearModel(statistic, settings, y_is_1d))
        return sample

    def _join(self, other: LinearModel) -> None:
        other.require_mergeable()
        self._model = self._model.merge(other) if "_model" in vars(self) else other

    def _solve(self, sample: Sample | None) -> None:
        """Find the posterior. `sample` is None if the rows are not in memory."""
        model = self._model
        require_some_weight(model.statistic.tally.total)
        if sample is not None and not model.noise.has_closed_form:
            model, converged = fit_iteratively(model, sample)
            if not converged:
                warnings.warn(_NO_MAXIMUM.format(model.noise), ConvergenceWarning, stacklevel=3)
        elif sample is not None and model.settings.has_sandwich:
            model = model.solved(with_robust_errors(model, sample))
        else:
            model = model.solved_if_needed()
        # Clustered errors already allow for correlated residuals.
        if sample is not None and sample.clusters is None:
            autocorrelation = lag_one_autocorrelation(sample.subset(), model.function)
            model = model.with_autocorrelation(autocorrelation)
        self._model = model

    @property
    def _predictor(self) -> FittedModel:
        return self._fitted.predictor

    @property
    def _doubts(self) -> tuple[str, ...]:
        return self._fitted.doubts

    @property
    def _seen(self) -> tuple[float, Array | None]:
        extremes = [p.extremes for p in self._fitted.posteriors if p.extremes is not None]
        is_whole = len(extremes) == len(self._model.posteriors)
        return self._model.problem.n_rows, np.transpose(extremes) if is_whole else None

    @property
    def _uncertainty(self) -> CoefficientUncertainty:
        warn_of(self._doubts)
        return self._model.uncertainty

    def _per_target(self, values: ArrayLike | list[float | Array]) -> Array:
        return self._model.shaped(read_only(np.asarray(values)), axis=0)

    @property
    def coef_(self) -> Array:
        return self._per_target(self._fitted.coefficients[:, 1:])

    @property
    def intercept_(self) -> Array:
        return self._per_target(self._fitted.coefficients[:, 0])

    @property
    def coef_cov_(self) -> Array:
        return self._per_target(self._uncertainty.covariances())

    @property
    def coef_std_(self) -> Array:
        return self._per_target(self._uncertainty.errors[:, 1:])

    @property
    def intercept_std_(self) -> Array:
        return self._per_target(self._uncertainty.errors[:, 0])

    @property
    def noise_var_(self) -> Array:
        return self._per_target(self._fitted.point_noise_vars)

    @property
    def powers_(self) -> Array:
        return self._fitted.basis.powers()

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        model = self._fitted
        terms = model.basis.term_names(columns)
        terms = ["intercept", *terms] if model.settings.intercept else terms
        if not model.y_is_1d:
            terms = [f"y{t}: {term}" for t in range(len(model.beliefs)) for term in terms]
        return summarize(model, type(self).__name__, terms, coverage)

    def derived(self, func: Callable[..., object], coverage: float = 0.95) -> Summary:
        """A table of any function of the coefficients, with errors by the delta method.

        Parameters
        ----------
        func : callable
            ``func(intercept, coef)``, which is called for each target alone. It returns a
            number, an array, or a dict of them by name.
        coverage : float, default=0.95
            The probability of each interval.

        Returns
        -------
        summary : Summary
            With one row per value. The errors are exact for a linear ``func``.
        """
        title = type(self).__name__
        return summarize_derived(self._fitted, title, lambda p: func(p[0], p[1:]), coverage)


def _is_empty(X: UserData) -> bool:
    """Whether `X` has columns, but no rows."""
    shape = [] if is_lazy(X) else list(getattr(X, "shape", ()))
    return len(shape) == 2 and shape[0] == 0

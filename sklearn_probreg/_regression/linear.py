"""What the linear regressors share: fitting, streaming and the coefficients."""

import warnings
from collections import Counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._core.common import Array, read_only
from .._core.distributions.noise import Gaussian
from .._core.inference.residuals import lag_one_autocorrelation
from .._core.linear.model import LinearModel
from .._core.linear.solve import Settings
from .._core.linear.statistic import SufficientStatistic
from .._core.robust.linear import solve_iteratively
from .._core.rows.basis import count_terms, monomials
from .._core.rows.sample import Sample
from .._core.threads import serial_blas_for
from .._interface.inputs import require_some_weight
from .._interface.streaming import Streaming, has_statistic
from .base import Regressor
from .summary import Summary, by_target, coefficient_columns

_NO_MAXIMUM = (
    "The fit with {} noise did not converge. If most rows lie exactly on one fit, the "
    "likelihood has no maximum: give noise_var, or use Laplace noise."
)


class LinearRegressor(Regressor, Streaming):
    """Subclasses turn their parameters into `_settings`, and name what they report."""

    __metadata_request__partial_fit = {"sigma": True}

    _model: LinearModel
    _tests_coefficients = False

    def _degree(self) -> int:
        return 1

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        raise NotImplementedError

    def _statistics(self) -> dict[str, Any]:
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
            How many times each row was observed.
        sigma : array-like of shape (n_samples,), default=None
            Each row's error bar: its noise variance is ``sigma**2 * noise_var``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._transaction(fresh=True):
            self._solve(self._update(X, y, sample_weight, sigma))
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
            The batch, as in :meth:`fit`. One row is enough.

        Returns
        -------
        self : object
            The updated estimator. If the batch is rejected, nothing changes.
        """
        with self._transaction():
            self._update(X, y, sample_weight, sigma)
        return self

    def _absorb(self, X: Any, *sides: Any) -> Sample:
        sample, flat_target = self._read_sample(X, *sides)
        degree = self._degree()
        n_terms = count_terms(sample.X.shape[1], degree)
        settings = self._settings(n_terms, sample.n_targets)
        n_rows = len(sample) + n_terms  # with those of the statistic so far
        with self._explaining(sample.X, sample.y), serial_blas_for(n_rows, n_terms):
            statistic = SufficientStatistic.of(sample, degree, settings.intercept)
            self._join(LinearModel(statistic, settings, flat_target))
        return sample

    def _join(self, other: LinearModel) -> None:
        if "_model" in vars(self):
            statistic = self._model.statistic.merge(other.statistic)
            other = LinearModel(statistic, other.settings, self._model.flat_target)
        self._model = other

    def _solve(self, sample: Sample | None) -> None:
        """Solve now, with the rows if they are at hand."""
        model = self._model
        require_some_weight(model.statistic.tally.total)
        with serial_blas_for(int(model.statistic.tally.count), model.basis.n_terms):
            if sample is not None and not isinstance(model.noise, Gaussian):
                model.solved, converged = solve_iteratively(model, sample)
                if not converged:
                    warnings.warn(
                        _NO_MAXIMUM.format(model.noise), ConvergenceWarning, stacklevel=3
                    )
            model.solved = model.posteriors
            if sample is not None:
                model.autocorrelation = lag_one_autocorrelation(sample.subset(), model.mean)

    def _per_target(self, values: Any) -> Any:
        return self._shaped(read_only(np.asarray(values)), axis=0)

    @property
    def coef_(self) -> Array:
        return self._per_target(self._fitted.coefficients[:, 1:])

    @property
    def intercept_(self) -> Any:
        return self._per_target(self._fitted.coefficients[:, 0])

    @property
    def coef_cov_(self) -> Array:
        return self._per_target(self._fitted.coefficient_covariances())

    @property
    def coef_std_(self) -> Array:
        return self._per_target(np.sqrt(self._fitted.coefficient_variances[:, 1:]))

    @property
    def intercept_std_(self) -> Any:
        return self._per_target(np.sqrt(self._fitted.coefficient_variances[:, 0]))

    @property
    def noise_var_(self) -> Any:
        return self._per_target(self._fitted.noise_vars)

    def summary(self, coverage: float = 0.95) -> Summary:
        """A table of the coefficients, their uncertainty, and figures of the fit.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of each coefficient's interval.

        Returns
        -------
        summary : Summary
            It prints in a terminal, renders in a notebook, and has ``to_frame()``.
        """
        model = self._fitted
        shown = slice(not model.settings.intercept, None)
        n_targets = len(model.posteriors)
        terms = ["intercept", *self._term_names()][shown]
        if not model.flat_target:
            terms = [f"y{t}: {term}" for t in range(n_targets) for term in terms]
        columns = coefficient_columns(
            model.coefficients[:, shown].ravel(),
            np.sqrt(model.coefficient_variances[:, shown]).ravel(),
            np.tile(~model.unidentified_coefficients()[shown], n_targets),
            model.noise_dof,
            coverage,
            self._tests_coefficients,
        )
        statistics = {
            "n_rows": model.problem.n_rows,
            "noise_var": np.atleast_1d(self.noise_var_),
            **self._statistics(),
            "residual_autocorrelation": model.autocorrelation,
        }
        statistics = by_target(statistics, model.flat_target)
        return Summary(type(self).__name__, terms, columns, statistics, coverage)

    def _term_names(self) -> list[str]:
        names = self._input_names()
        return [
            " ".join(names[j] + f"^{power}" * (power > 1) for j, power in Counter(term).items())
            for term in monomials(len(names), self._model.basis.degree)
        ]


class PriorRegressor(LinearRegressor):
    """A linear regressor with a prior on its coefficients."""

    @property
    def prior_var_(self) -> Any:
        model = self._fitted
        return self._per_target([model.prior_variance(p) for p in model.posteriors])

    def _statistics(self) -> dict[str, Any]:
        posteriors = self._model.posteriors
        evidence = [posterior.log_evidence for posterior in posteriors]
        if None in evidence:
            return {}
        return {"log_evidence": evidence, "n_effective": [p.n_effective for p in posteriors]}

"""Linear regression at a single point: maximum likelihood, or maximum a posteriori."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array
from .._core.distributions.noise import Noise
from .._core.linear.problem import Settings
from .._interface import parameters
from .._interface.labels import as_clusters
from .linear import LinearRegressor


class MLERegressor(LinearRegressor):
    """Linear regression by maximum likelihood, with standard errors.

    With Gaussian noise this is least squares. Collinear and constant columns get the
    minimum-norm solution on equilibrated columns, cut only at rounding level. Prediction
    intervals include the uncertainty of the coefficients and of the noise level: with
    Gaussian noise they are the classical ones.

    Parameters
    ----------
    degree : int, default=1
        The polynomial's total degree, as in :class:`BayesianPolyRegressor`.
    noise : {"gaussian", "laplace", "rayleigh", "student_t"} or Noise, default="gaussian"
        The noise family. Only Gaussian noise has ``partial_fit``, ``merge`` and
        ``discount``.
    noise_var : "auto", float or array-like of shape (n_targets,), default="auto"
        The noise's variance, or "auto" to learn it.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    plug_in : bool, default=False
        Whether predictions take the coefficients and the noise level as known. That is
        the textbook form, and its intervals are too narrow on few rows.
    cov_type : {"auto", "model", "robust", "HC1"}, default="auto"
        "model" trusts the noise family. "robust" is the sandwich estimate (HC3 for least
        squares), which holds where the noise varies, and needs all the rows in ``fit``.
        "HC1" is Stata's and statsmodels' sandwich, with or without ``clusters``.
        "auto" is "robust" for Laplace noise, and otherwise "model".
    weight_type : {"auto", "counts", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BayesianPolyRegressor`.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (n_terms,)
        The coefficients and their standard errors. With 2-D ``y``, these and the
        attributes below gain a first axis of length ``n_targets``.
    intercept_, intercept_std_ : float
        The intercept and its standard error.
    coef_cov_ : ndarray of shape (n_terms, n_terms)
        The coefficients' covariance, by ``cov_type``. For Gaussian noise the model's own
        comes from ``RSS / (n - rank_)``.
    noise_ : Noise
        The noise family, with ``df`` learned if it was ``StudentT(df="auto")``.
    noise_var_ : float
        The noise's variance: ``RSS / n`` if learned, for Gaussian noise.
    noise_cov_ : ndarray of shape (n_targets, n_targets)
        The mean products of the targets' residuals.
    rank_ : int
        The rank of the design, the intercept's column included.
    log_likelihood_ : float
        The maximised log-likelihood.
    powers_ : ndarray of shape (n_terms, n_features)
        The exponents of each term, in the order of ``PolynomialFeatures``.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn_probreg import MLERegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [0.1, 0.9, 2.1, 2.9, 40.0]
    >>> MLERegressor().fit(X, y).coef_.round(2)
    array([8.18])
    >>> MLERegressor(noise="student_t", noise_var=0.01).fit(X, y).coef_.round(2)
    array([0.95])
    """

    __metadata_request__fit = {"clusters": True}

    def __init__(
        self,
        *,
        degree: int = 1,
        noise: str | Noise = "gaussian",
        noise_var: str | ArrayLike = "auto",
        fit_intercept: bool = True,
        plug_in: bool = False,
        cov_type: str = "auto",
        weight_type: str = "auto",
    ) -> None:
        self.degree = degree
        self.noise = noise
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept
        self.plug_in = plug_in
        self.cov_type = cov_type
        self.weight_type = weight_type

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y, sample_weight, sigma : array-like
            The data, as in :meth:`BayesianPolyRegressor.fit`.
        clusters : array-like of shape (n_samples,), default=None
            A label for each row, such as its school or patient. The standard errors then
            allow any correlation within a cluster. Unless ``cov_type="HC1"`` they are CR2,
            with each coefficient's own degrees of freedom, and are infinite for a
            coefficient that rests on one cluster.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if clusters is None:
            return super().fit(X, y, sample_weight, sigma)
        with self._transaction(fresh=True):
            sample = self._absorb(X, y, sample_weight, sigma)
            settings = replace(self._model.settings, is_clustered=True)
            self._model = replace(self._model, settings=settings)
            self._solve(replace(sample, clusters=as_clusters(clusters, len(sample))))
        return self

    def _has_statistic(self) -> bool:
        return parameters.has_closed_form(self.noise) and self.cov_type not in ("robust", "HC1")

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        noise = parameters.check_noise(self.noise)
        return Settings(
            prior_var=math.inf,
            prior_mean=0.0,
            noise_var=parameters.check_noise_var(self.noise_var, n_targets),
            intercept=parameters.check_flag(self.fit_intercept, "fit_intercept"),
            noise=noise,
            maximum_likelihood=True,
            plug_in=parameters.check_flag(self.plug_in, "plug_in"),
            cov_type=parameters.check_cov_type(self.cov_type, noise),
        )

    @property
    def noise_(self) -> Noise:
        return self._fitted.noise

    @property
    def noise_cov_(self) -> Array:
        return self._fitted.residual_covariance()

    @property
    def rank_(self) -> int:
        return self._fitted.rank

    @property
    def log_likelihood_(self) -> Array:
        return self._per_target(self._fitted.log_likelihoods())


class MAPRegressor(LinearRegressor):
    """Linear regression at the mode of likelihood times prior: ridge, or the lasso.

    With Gaussian noise and prior this is ridge regression with
    ``alpha = noise_var / prior_var``. With a Laplace prior it is the lasso with
    ``alpha = noise_var * sqrt(2 / prior_var) / n_samples``. Prediction intervals
    include the uncertainty of the coefficients and of the noise level.

    Parameters
    ----------
    degree : int, default=1
        The polynomial's total degree, as in :class:`BayesianPolyRegressor`.
    prior : {"gaussian", "laplace"}, default="gaussian"
        The prior's family. The Laplace prior gives exact zeros. It takes no matrix, and
        "auto" puts it on the standardised monomials.
    prior_var : {"auto", "isotropic", "ard"}, float or array-like, default="auto"
        The prior's variance, as in :class:`BayesianPolyRegressor`. A learned one
        comes from the evidence of the model with Gaussian noise and prior.
    prior_mean : float or array-like of shape (n_terms,), default=0.0
        The prior's mean.
    noise : {"gaussian", "laplace", "rayleigh", "student_t"} or Noise, default="gaussian"
        The noise family. Only Gaussian noise has ``partial_fit``, ``merge`` and
        ``discount``.
    noise_var : "auto", float or array-like of shape (n_targets,), default="auto"
        The noise's variance, or "auto" to learn it.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Its prior is flat.
    plug_in : bool, default=False
        Whether predictions take the coefficients and the noise level as known. That is
        the textbook form, and its intervals are too narrow on few rows.
    weight_type : {"auto", "counts", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BayesianPolyRegressor`.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (n_terms,)
        The coefficients and their posterior standard deviations. With 2-D ``y``,
        these and the attributes below gain a first axis of length ``n_targets``.
    intercept_, intercept_std_ : float
        The same for the intercept.
    coef_cov_ : ndarray of shape (n_terms, n_terms)
        The posterior covariance, from the curvature at the mode. A Laplace prior has
        no curvature, so a Gaussian prior of the same variance stands in for it.
    prior_var_ : float or ndarray
        The prior's variance, in a form that ``prior_var`` accepts.
    noise_ : Noise
        The noise family, with ``df`` learned if it was ``StudentT(df="auto")``.
    noise_var_ : float
        The noise's variance.
    powers_ : ndarray of shape (n_terms, n_features)
        The exponents of each term, in the order of ``PolynomialFeatures``.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import MAPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> lasso = MAPRegressor(prior="laplace", prior_var=1e3, noise_var=3e3).fit(X, y)
    >>> lasso.coef_.nonzero()[0]
    array([2, 3, 6, 8])
    """

    def __init__(
        self,
        *,
        degree: int = 1,
        prior: str = "gaussian",
        prior_var: str | ArrayLike = "auto",
        prior_mean: ArrayLike = 0.0,
        noise: str | Noise = "gaussian",
        noise_var: str | ArrayLike = "auto",
        fit_intercept: bool = True,
        plug_in: bool = False,
        weight_type: str = "auto",
    ) -> None:
        self.degree = degree
        self.prior = prior
        self.prior_var = prior_var
        self.prior_mean = prior_mean
        self.noise = noise
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept
        self.plug_in = plug_in
        self.weight_type = weight_type

    def _has_statistic(self) -> bool:
        return parameters.has_closed_form(self.noise)

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        prior = parameters.check_option(self.prior, "prior", ("gaussian", "laplace"))
        sparse = prior == "laplace"
        prior_var = parameters.check_prior_var(self.prior_var, n_terms)
        if sparse and np.ndim(prior_var) == 2:
            raise ValueError(
                "With prior='laplace' the coefficients are independent: prior_var must "
                "be a number or a vector, not a matrix."
            )
        noise = parameters.check_noise(self.noise)
        return Settings(
            prior_var=prior_var,
            prior_mean=parameters.check_prior_mean(self.prior_mean, n_terms),
            noise_var=parameters.check_noise_var(self.noise_var, n_targets),
            intercept=parameters.check_flag(self.fit_intercept, "fit_intercept"),
            noise=noise,
            cov_type=noise.default_cov_type,
            sparse_prior=sparse,
            plug_in=parameters.check_flag(self.plug_in, "plug_in"),
        )

    @property
    def noise_(self) -> Noise:
        return self._fitted.noise

    @property
    def prior_var_(self) -> Array:
        return self._per_target(self._fitted.prior_variances())

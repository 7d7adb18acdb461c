"""Maximum likelihood."""

import math

from numpy.typing import ArrayLike

from .._core.common import Array
from .._core.distributions.noise import Noise
from .._core.linear.settings import Settings
from .._interface.parameters import check_flag, check_noise, check_noise_var, is_gaussian
from .linear import LinearRegressor


class MLERegressor(LinearRegressor):
    """Linear regression by maximum likelihood, with standard errors.

    With Gaussian noise this is least squares. Collinear and constant columns get the
    minimum-norm solution on equilibrated columns, cut only at rounding level. The
    predictive distribution is the noise's, centred on the fit: for intervals that
    include the coefficients' uncertainty, use
    ``BayesianPolyRegressor(prior_var=np.inf)``.

    Parameters
    ----------
    noise : {"gaussian", "laplace", "rayleigh", "student_t"} or Noise, default="gaussian"
        The noise family. Only Gaussian noise has ``partial_fit``, ``merge`` and
        ``discount``.
    noise_var : "auto", float or array-like of shape (n_targets,), default="auto"
        The noise's variance, or "auto" to learn it.
    fit_intercept : bool, default=True
        Whether to fit an intercept.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (n_features,)
        The coefficients and their standard errors. With 2-D ``y``, these and the
        attributes below gain a first axis of length ``n_targets``.
    intercept_, intercept_std_ : float
        The intercept and its standard error.
    coef_cov_ : ndarray of shape (n_features, n_features)
        The coefficients' covariance: from ``RSS / (n - rank_)`` for Gaussian noise,
        from the expected information for Laplace noise, and otherwise from the
        observed information (Rayleigh's expected information is infinite).
    noise_var_ : float
        The noise's variance: ``RSS / n`` if learned, for Gaussian noise.
    noise_cov_ : ndarray of shape (n_targets, n_targets)
        The mean products of the targets' residuals.
    rank_ : int
        The rank of the design, the intercept's column included.
    log_likelihood_ : float
        The maximised log-likelihood.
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

    def __init__(
        self,
        *,
        noise: str | Noise = "gaussian",
        noise_var: str | ArrayLike = "auto",
        fit_intercept: bool = True,
    ) -> None:
        self.noise = noise
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept

    def _has_statistic(self) -> bool:
        return is_gaussian(self.noise)

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        return Settings(
            prior_var=math.inf,
            prior_mean=0.0,
            noise_var=check_noise_var(self.noise_var, n_targets),
            intercept=check_flag(self.fit_intercept, "fit_intercept"),
            noise=check_noise(self.noise),
            maximum_likelihood=True,
            plug_in=True,
        )

    @property
    def noise_cov_(self) -> Array:
        return self._fitted.residual_covariance()

    @property
    def rank_(self) -> int:
        return self._fitted.rank

    @property
    def log_likelihood_(self) -> Array:
        return self._per_target(self._fitted.log_likelihoods())

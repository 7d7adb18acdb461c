"""The whole posterior."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array, Seed, as_random
from .._core.linear.settings import Settings
from .._interface.parameters import (
    check_count,
    check_flag,
    check_noise_var,
    check_prior_mean,
    check_prior_var,
)
from .linear import PriorRegressor


class BayesianPolyRegressor(PriorRegressor):
    """Bayesian linear and polynomial regression, in closed form.

    Predictions average over the posterior, so they widen away from the data. If the
    noise is learned they are Student-t, and ``prior_var=np.inf`` then gives the exact
    classical prediction interval.

    Parameters
    ----------
    degree : int, default=1
        The polynomial's total degree. ``X`` is expanded inside, in standardised
        coordinates, so raw years are no trouble. Degree 0 is the constant model.
    prior_var : {"auto", "isotropic", "ard"}, float or array-like, default="auto"
        The prior variance of the coefficients of the raw monomials: a number, a
        vector, or a covariance matrix. ``np.inf`` is flat, and a zero in a vector
        pins that coefficient. The names learn it from the evidence:

        - "auto": one variance for the standardised terms, so units do not matter.
          Flags, one-hot levels and splines count as having a spread of 0.5.
        - "isotropic": one variance for the raw coefficients, as in ``BayesianRidge``.
        - "ard": one variance per standardised term, with irrelevant terms pruned.
          A pruned coefficient is 0, with the error that it would have if kept.
    prior_mean : float or array-like of shape (n_terms,), default=0.0
        The prior mean of the coefficients.
    noise_var : "auto", float or array-like of shape (n_targets,), default="auto"
        The noise's variance, or "auto" to learn it from the evidence.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Its prior is flat.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (n_terms,)
        The posterior means and standard deviations, given ``noise_var_``. With 2-D
        ``y``, these and the attributes down to ``log_evidence_`` gain a first axis
        of length ``n_targets``.
    intercept_, intercept_std_ : float
        The same for the intercept.
    coef_cov_ : ndarray of shape (n_terms, n_terms)
        The posterior covariance, given ``noise_var_``.
    prior_var_ : float or ndarray
        The prior's variance, in a form that ``prior_var`` accepts.
    noise_var_ : float
        The noise's variance.
    log_evidence_ : float
        The log marginal likelihood. A flat prior counts as a density of 1.
    powers_ : ndarray of shape (n_terms, n_features)
        The exponents of each term, in the order of ``PolynomialFeatures``.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import BayesianPolyRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (25, 1))
    >>> y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.2, 25)
    >>> model = BayesianPolyRegressor(degree=3).fit(X, y)
    >>> mean, std = model.predict([[0.25], [1.5]], return_std=True)
    >>> bool(std[1] > 5 * std[0])
    True
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        prior_var: str | ArrayLike = "auto",
        prior_mean: ArrayLike = 0.0,
        noise_var: str | ArrayLike = "auto",
        fit_intercept: bool = True,
    ) -> None:
        self.degree = degree
        self.prior_var = prior_var
        self.prior_mean = prior_mean
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        return self._settings_for(self.prior_var, self.noise_var, n_terms, n_targets)

    def _settings_for(
        self, prior_var: object, noise_var: object, n_terms: int, n_targets: int
    ) -> Settings:
        return Settings(
            prior_var=check_prior_var(prior_var, n_terms),
            prior_mean=check_prior_mean(self.prior_mean, n_terms),
            noise_var=check_noise_var(noise_var, n_targets),
            intercept=check_flag(self.fit_intercept, "fit_intercept"),
        )

    @property
    def log_evidence_(self) -> Array:
        return self._per_target(np.array([p.log_evidence for p in self._fitted.posteriors]))

    def sample_coef(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw coefficients from the posterior.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, Generator or RandomState, default=None
            The source of randomness.

        Returns
        -------
        coef : ndarray of shape (n_samples, n_terms) or (n_samples, n_targets, n_terms)
            Student-t draws if the noise was learned, and otherwise Gaussian.
        intercept : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The intercept that goes with each.
        """
        n_samples = check_count(n_samples, "n_samples", 1)
        model = self._fitted
        draws = model.draw_coefficients(as_random(random_state), n_samples)
        return model.shaped(draws[..., 1:]), model.shaped(draws[..., 0])

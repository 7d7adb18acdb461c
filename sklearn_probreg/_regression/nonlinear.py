"""Any function of its parameters."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, column_or_1d

from .._core.common import Array, Seed, as_random, read_only, require_finite
from .._core.curves.curve import Curve, as_argument
from .._core.curves.model import NonlinearModel, finish
from .._core.curves.nonlinear import best_estimate
from .._core.curves.objective import CurveProblem
from .._core.distributions.noise import Noise
from .._core.rows.sample import Sample
from .._core.rows.table import load
from .._core.threads import serial_blas_for
from .._interface.inputs import require_some_weight
from .._interface.parameters import check_count, check_noise
from .nonlinear_parameters import (
    check_bounds,
    check_noise_cov,
    check_prior,
    check_start,
    find_start,
    parameter_names,
)
from .parametric import ParametricRegressor


class NonlinearRegressor(ParametricRegressor[NonlinearModel]):
    """Fit any ``curve_fit``-style function by maximum likelihood, or with a prior.

    The predictive distribution is the noise's, widened by the linearised uncertainty
    of the parameters. With learned Gaussian noise it is the classical Student-t. A
    warning names the parameters in which the optimum is not a strict one.

    Parameters
    ----------
    model : callable
        ``model(x, *params)``, where ``x`` is 1-D for one column and ``X.T``
        otherwise. It returns an array shaped like ``y``.
    p0 : array-like of shape (n_params,), default=None
        The start. Only a model with a ``start(x, y, weight)`` method, like those of
        :mod:`sklearn_probreg.curves`, can do without.
    jac : callable, default=None
        ``jac(x, *params)``, of shape ``(*y.shape, n_params)``. By default, central
        differences with a step tuned to each parameter.
    bounds : pair of float or array-like, default=None
        Lower and upper bounds of the parameters.
    noise : {"gaussian", "laplace", "rayleigh", "student_t"} or Noise, default="gaussian"
        The noise family.
    noise_var : "auto", float or array-like, default="auto"
        The noise's variance. For a vector-valued model, also one an output or, with
        Gaussian noise, a covariance matrix, which "auto" then learns.
    prior_var : float or array-like, default=inf
        The variance of a Gaussian prior on the parameters: a number, a vector or a
        matrix.
    prior_mean : float or array-like of shape (n_params,), default=0.0
        Its mean.
    n_starts : int, default=1
        The number of starts, of which the best fit is kept. After ``p0``, they are
        drawn within the bounds, or around ``p0`` where there are none.
    random_state : int, Generator or RandomState, default=None
        The source of those starts.

    Attributes
    ----------
    params_, params_std_ : ndarray of shape (n_params,)
        The parameters, and their standard errors: infinite where not identified.
    params_cov_ : ndarray of shape (n_params, n_params)
        Their covariance: ``curve_fit``'s, for Gaussian noise.
    params_names_ : list of str
        Their names, from the model's signature.
    noise_var_ : float or ndarray of shape (n_targets,)
        The noise's variance: ``RSS / n`` if learned, for Gaussian noise.
    noise_cov_ : ndarray of shape (n_targets, n_targets)
        The noise's covariance between outputs.
    log_likelihood_ : float
        The log-likelihood at the fit.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> def decay(t, start, rate):
    ...     return start * np.exp(-rate * t)
    >>> X, y = [[0], [1], [2], [3], [4]], [10.1, 6.0, 3.7, 2.2, 1.4]
    >>> model = NonlinearRegressor(decay, p0=[1, 1]).fit(X, y)
    >>> model.params_names_, model.params_.round(1)
    (['start', 'rate'], array([10.1,  0.5]))
    """

    def __init__(
        self,
        model: Callable[..., Any],
        p0: ArrayLike | None = None,
        *,
        jac: Callable[..., Any] | None = None,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        noise: str | Noise = "gaussian",
        noise_var: str | ArrayLike = "auto",
        prior_var: ArrayLike = math.inf,
        prior_mean: ArrayLike = 0.0,
        n_starts: int = 1,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.p0 = p0
        self.jac = jac
        self.bounds = bounds
        self.noise = noise
        self.noise_var = noise_var
        self.prior_var = prior_var
        self.prior_mean = prior_mean
        self.n_starts = n_starts
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Both depend on the user's model, so neither can be promised.
        tags.target_tags.multi_output = False
        tags.regressor_tags.poor_score = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Fit the parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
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
        n_starts = check_count(self.n_starts, "n_starts", 1)
        with self._transaction(fresh=True):
            sample, y_is_1d = self._read_sample(X, y, sample_weight, sigma)
            if not y_is_1d and sample.n_targets == 1:
                y_is_1d = column_or_1d(sample.y, warn=True).ndim == 1
            objective, start = self._objective(sample, y_is_1d)
            with serial_blas_for(len(sample), len(start)):
                best = best_estimate(objective, start, n_starts, as_random(self.random_state))
                self._model = finish(objective, best, has_sigma=sigma is not None)
            self.params_names_ = parameter_names(self.model, len(start))
            self._warn(best.converged)
        return self

    def _objective(self, sample: Sample, y_is_1d: bool) -> tuple[CurveProblem, Array]:
        require_some_weight(sample.weights().sum())
        part = sample.subset().part()
        with self._explaining(sample.X, sample.y):
            x = as_argument(require_finite(load(part.X)))
            assert part.y is not None
            y = require_finite(load(part.y))
        noise = check_noise(self.noise)
        sigma = np.ones(len(y)) if part.sigma is None else part.sigma
        noise_cov = check_noise_cov(self.noise_var, y.shape[1], noise)
        weight = part.weights() * part.tally().weight_rescaling(noise_cov is None)
        start = find_start(self.model, self.p0, x, y, weight / sigma**2)
        jac = self.jac or getattr(self.model, "jacobian", None)
        shape = y.shape[:1] if y_is_1d else y.shape
        curve = Curve(self.model, jac, x, shape, check_bounds(self.bounds, len(start)))
        start = check_start(curve, start, given=self.p0 is not None)
        prior = check_prior(self.prior_var, self.prior_mean, len(start))
        return CurveProblem(curve, y, weight, part.whitening, prior, noise, noise_cov), start

    def _warn(self, converged: bool) -> None:
        if not converged:
            message = "The fit did not converge. Try another p0, bounds, or more n_starts."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif self._model.unidentified.any():
            names = ", ".join(np.array(self.params_names_)[self._model.unidentified])
            message = (
                f"The optimum is not a strict one in {names}: other values fit as well "
                "or better. Try another p0, a prior, or fewer parameters."
            )
            warnings.warn(message, UserWarning, stacklevel=3)

    @property
    def params_(self) -> Array:
        return read_only(self._fitted.params)

    @property
    def params_cov_(self) -> Array:
        return self._fitted.params_covariance()

    @property
    def params_std_(self) -> Array:
        return np.sqrt(self.params_cov_.diagonal())

    @property
    def noise_cov_(self) -> Array:
        return read_only(self._fitted.noise_cov)

    @property
    def noise_var_(self) -> Any:
        return self._fitted.shaped(self.noise_cov_.diagonal(), axis=0)

    @property
    def log_likelihood_(self) -> float:
        return self._fitted.log_likelihood

    def _parameter_names(self, input_names: list[str]) -> list[str]:
        return self.params_names_

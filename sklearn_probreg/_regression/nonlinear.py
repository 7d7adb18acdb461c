"""Any function of its parameters."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, column_or_1d

from .._core.common import Array, Seed, read_only
from .._core.distributions.noise import Noise
from .._core.inference.doubts import warn_of
from .._core.inference.sandwich import RobustRows
from .._core.nonlinear.model import NonlinearModel, build_model
from .._core.nonlinear.problem import (
    Curve,
    CurveData,
    CurveProblem,
    Function,
    ParameterSpace,
    Solution,
)
from .._core.nonlinear.profile import profile_intervals
from .._core.nonlinear.solve import beats_a_constant, best_solution, random_starts
from .._core.tolerances import ROUGH
from .._interface.inputs import require_some_weight
from .._interface.labels import as_clusters
from .._interface.parameters import check_count, check_cov_type, check_fraction, check_noise
from .base import Regressor
from .nonlinear_parameters import (
    check_jac,
    check_noise_cov,
    check_parameters,
    check_prior,
    check_sigma_matrix,
)
from .summary import Summary, summarize, summarize_derived

type PerParameter = ArrayLike | Mapping[str, float]
type Ends = tuple[float | None, float | None]

# This is enough to tell whether a fit is too small to wake BLAS's threads.
_USUAL_PARAMETERS = 4
_NOT_CONVERGED = "The fit did not converge. Try another p0, bounds, or more n_starts."
_NOT_STRICT = (
    "The optimum is not a strict one in {}: other values fit as well or better. Try another "
    "p0, a prior, or fixing some parameters."
)
_NO_BETTER = (
    "The fit is no better than a constant: either the model does not suit the data, or this is "
    "a poor local optimum. Try another p0, bounds, or more n_starts."
)


class NonlinearRegressor(Regressor[NonlinearModel]):
    """Fit any ``curve_fit``-style function by maximum likelihood, or with a prior.

    The predictive distribution is the noise's, widened by the linearised uncertainty
    of the parameters. With learned Gaussian noise it is the classical Student-t. A
    warning says if the fit stopped short of an optimum, is no better than a constant, or
    has parameters in which the optimum is not a strict one.

    Parameters
    ----------
    model : callable
        ``model(x, *params)``, where ``x`` is 1-D for one column and ``X.T``
        otherwise. It returns an array shaped like ``y``.
    p0 : array-like of shape (n_params,) or dict, default=None
        The start. A model with a ``start(x, y, weight)`` method, like those of
        :mod:`sklearn_probreg.curves`, finds what is left out. A dict or a labelled Series
        is read by the parameters' names, here and below.
    jac : callable or {"2-point", "3-point", "cs"}, default=None
        ``jac(x, *params)``, of shape ``(*y.shape, n_params)``. By default, and for SciPy's
        names, central differences with a step tuned to each parameter.
    bounds : pair of array-like, scipy.optimize.Bounds or dict, default=None
        ``(lower, upper)``, or ``{name: (lower, upper)}``. None leaves an end open.
    fixed : dict, list of str or mask, default=None
        ``{name: value}``, or the parameters to hold at ``p0``. They stay in ``params_``,
        with a standard error of 0, and cost no degree of freedom.
    noise : {"gaussian", "laplace", "rayleigh", "student_t"} or Noise, default="gaussian"
        The noise family.
    noise_var : "auto", float or array-like, default="auto"
        The noise's variance. For a vector-valued model, also one per output or, with
        Gaussian noise, a covariance matrix, which "auto" then learns.
    prior_var : float, array-like or dict, default=inf
        The variance of a Gaussian prior on the parameters: a number, a vector or a
        matrix.
    prior_mean : float, array-like of shape (n_params,) or dict, default=0.0
        Its mean.
    cov_type : {"auto", "model", "robust", "HC1"}, default="auto"
        How to find the standard errors, as in :class:`MLERegressor`.
    n_starts : int, default=1
        The number of starts, of which the best fit is kept. After ``p0``, they are
        drawn within the bounds, or around ``p0`` where there are none.
    random_state : int, Generator or RandomState, default=None
        The source of those starts.
    weight_type : {"auto", "counts", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BayesianPolyRegressor`.

    Attributes
    ----------
    params_, params_std_ : ndarray of shape (n_params,)
        The parameters, and their standard errors: infinite where not identified.
    params_cov_ : ndarray of shape (n_params, n_params)
        Their covariance: ``curve_fit``'s, for Gaussian noise.
    params_names_ : list of str
        Their names, from the model's signature.
    noise_ : Noise
        The noise family, with any parameter of its own that was learned.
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

    __metadata_request__fit = {"clusters": True}

    def __init__(
        self,
        model: Function,
        p0: PerParameter | None = None,
        *,
        jac: Function | str | None = None,
        bounds: tuple[PerParameter, PerParameter] | Bounds | Mapping[str, Ends] | None = None,
        fixed: Mapping[str, float] | Sequence[str] | Sequence[bool] | None = None,
        noise: str | Noise = "gaussian",
        noise_var: str | ArrayLike = "auto",
        prior_var: PerParameter = math.inf,
        prior_mean: PerParameter = 0.0,
        cov_type: str = "auto",
        n_starts: int = 1,
        random_state: Seed = None,
        weight_type: str = "auto",
    ) -> None:
        self.model = model
        self.p0 = p0
        self.jac = jac
        self.bounds = bounds
        self.fixed = fixed
        self.noise = noise
        self.noise_var = noise_var
        self.prior_var = prior_var
        self.prior_mean = prior_mean
        self.cov_type = cov_type
        self.n_starts = n_starts
        self.random_state = random_state
        self.weight_type = weight_type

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
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Fit the parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Dates and durations are read as days.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of repeats, or relative weights, as ``weight_type`` says.
        sigma : array-like of shape (n_samples,) or (n_samples, n_samples), default=None
            Each row's error bar: its noise variance is ``sigma**2 * noise_var``. A matrix
            is the errors' covariance between rows, which ``noise_var`` multiplies.
        clusters : array-like of shape (n_samples,), default=None
            A label for each row, such as its plate or animal. The standard errors then
            allow any correlation within a cluster, as in :meth:`MLERegressor.fit`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        n_starts = check_count(self.n_starts, "n_starts", 1)
        noise = check_noise(self.noise)
        cov_type = check_cov_type(self.cov_type, noise)
        with self._transaction(fresh=True):
            data = self._read_data(X, y, sample_weight, sigma, noise)
            codes = as_clusters(clusters, data.sample.X.shape[0])
            rows = RobustRows(
                data.sample if codes is None else replace(data.sample, clusters=codes), cov_type
            )
            given = self.model, self.p0, self.bounds, self.fixed
            parameters = check_parameters(*given, data, noise)
            self.params_names_ = parameters.names
            problem = self._problem(data, parameters.bounds, noise)
            start = parameters.start[problem.space.free]
            others = random_starts(problem.space, start, n_starts - 1, self.random_state)
            best = best_solution(problem, start, others)
            self._model = build_model(problem, best, sigma is not None, rows)
            self._warn(problem, best)
        return self

    def _n_terms(self, n_columns: int) -> int:
        return _USUAL_PARAMETERS

    def _read_data(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        sigma: ArrayLike | None,
        noise: Noise,
    ) -> CurveData:
        is_matrix = sigma is not None and np.ndim(sigma) == 2
        sample, y_is_1d = self._read_sample(X, y, sample_weight, None if is_matrix else sigma)
        if not y_is_1d and sample.n_targets == 1:
            y_is_1d = column_or_1d(sample.y, warn=True).ndim == 1
        if sample.weight is not None:
            require_some_weight(sample.weight.sum())
        errors = None
        if is_matrix:
            errors = check_sigma_matrix(sigma, len(sample), noise, sample_weight)
        with self._explaining(sample.X, sample.y):
            return CurveData.of(sample, y_is_1d, errors)

    def _problem(self, data: CurveData, bounds: Array, noise: Noise) -> CurveProblem:
        noise_cov = check_noise_cov(self.noise_var, len(data.y), noise)
        jac = check_jac(self.jac, self.model)
        return CurveProblem(
            curve=Curve(self.model, jac, data.x, data.y_shape, ParameterSpace(bounds)),
            y=data.y,
            weight=data.weight(learns_variance=noise_cov is None),
            whitening=data.whitening,
            prior=check_prior(self.prior_var, self.prior_mean, self.params_names_),
            noise=noise,
            noise_cov=noise_cov,
        )

    def _warn(self, problem: CurveProblem, best: Solution) -> None:
        model, r_squared = self._model, self._model.goodness["r_squared"]
        if not best.converged:
            warnings.warn(_NOT_CONVERGED, ConvergenceWarning, stacklevel=3)
            return
        if model.unidentified.any():
            names = ", ".join(np.array(self.params_names_)[model.unidentified])
            warnings.warn(_NOT_STRICT.format(names), stacklevel=3)
        may_be_flat = r_squared is None or not min(np.ravel(r_squared)) > ROUGH
        if may_be_flat and len(best.params) and not beats_a_constant(problem, best):
            warnings.warn(_NO_BETTER, stacklevel=3)
        if caveat := best.noise.caveat(model.n_rows, model.n_fitted):
            warnings.warn(caveat, stacklevel=3)

    def profile_interval(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coverage: float = 0.95,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Array:
        """Each parameter's interval from its profile likelihood, with the others refitted.

        Unlike the intervals of :meth:`summary`, these follow the model's curvature, so they
        hold on few rows and need not be symmetric. A learned noise makes the test an F test.

        Parameters
        ----------
        X, y : array-like
            The rows that :meth:`fit` was given, which the model does not keep.
        coverage : float, default=0.95
            The probability, between 0 and 1.
        sample_weight, sigma : array-like, default=None
            As they were given to :meth:`fit`.

        Returns
        -------
        interval : ndarray of shape (n_params, 2)
            Lower and upper ends. An end that the data does not set is the parameter's
            bound, or infinite.
        """
        model, coverage = self._fitted, check_fraction(coverage, "coverage")
        data = self._read_data(X, y, sample_weight, sigma, model.noise)
        problem = self._problem(data, model.bounds, model.noise)
        warn_of(self._doubts)
        return profile_intervals(problem, model, coverage)

    @property
    def params_(self) -> Array:
        return read_only(self._fitted.params)

    @property
    def params_cov_(self) -> Array:
        warn_of(self._doubts)
        return self._fitted.params_covariance()

    @property
    def params_std_(self) -> Array:
        return np.sqrt(self.params_cov_.diagonal())

    @property
    def noise_(self) -> Noise:
        return self._fitted.noise

    @property
    def noise_cov_(self) -> Array:
        return read_only(self._fitted.noise_cov)

    @property
    def noise_var_(self) -> float | Array:
        return self._fitted.shaped(self.noise_cov_.diagonal(), axis=0)

    @property
    def log_likelihood_(self) -> float:
        return self._fitted.log_likelihood

    @property
    def _predictor(self) -> NonlinearModel:
        return self._fitted

    @property
    def _doubts(self) -> tuple[str, ...]:
        return self._fitted.doubts

    @property
    def _seen(self) -> tuple[float, Array | None]:
        return self._fitted.n_rows, self._model.extremes

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        return summarize(self._fitted, type(self).__name__, self.params_names_, coverage)

    def derived(self, func: Callable[..., object], coverage: float = 0.95) -> Summary:
        """A table of any function of the parameters, with errors by the delta method.

        Parameters
        ----------
        func : callable
            ``func(*params)``. It returns a number, an array, or a dict of them by name.
        coverage : float, default=0.95
            The probability of each interval.

        Returns
        -------
        summary : Summary
            With one row per value. The errors are exact for a linear ``func``.
        """
        title = type(self).__name__
        return summarize_derived(self._fitted, title, lambda p: func(*p), coverage)

"""Bayesian polynomial regression, and the search over its degree and variances."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import get_config
from sklearn.model_selection import check_cv

from .._core.common import Array, Seed, as_random
from .._core.inference.doubts import warn_of
from .._core.linear import candidates
from .._core.linear.candidates import CRITERIA, AveragedLinearModel
from .._core.linear.model import LinearModel
from .._core.linear.problem import Settings
from .._core.linear.statistic import SufficientStatistic
from .._core.rows.basis import count_terms
from .._core.rows.sample import Sample
from .._core.tolerances import TINY
from .._interface import parameters
from .._interface.inputs import require_some_weight
from .linear import LinearRegressor


class BayesianPolyRegressor(LinearRegressor):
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

        - "auto": one variance for the standardised inputs, so units do not matter. A flag, a
          one-hot level or a spline counts as on in half the rows. Above degree 1 the prior is
          on Legendre polynomials, and falls with their degree, so a high degree is safe.
        - "isotropic": one variance for the raw coefficients, as in ``BayesianRidge``.
        - "ard": one variance per standardised term, with irrelevant terms pruned.
          A pruned coefficient is 0, with the error that it would have if kept.
    prior_mean : float or array-like of shape (n_terms,), default=0.0
        The prior mean of the coefficients.
    noise_var : "auto", float or array-like of shape (n_targets,), default="auto"
        The noise's variance, or "auto" to learn it from the evidence.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Its prior is flat.
    weight_type : {"auto", "counts", "relative"}, default="auto"
        What ``sample_weight`` means. "counts" are repeats of a row. "relative" weights, such
        as populations, say only which rows matter more: their scale changes nothing. "auto"
        reads whole numbers as counts and any others as relative, and warns with the
        uncertainty if whole numbers average over 4.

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
        weight_type: str = "auto",
    ) -> None:
        self.degree = degree
        self.prior_var = prior_var
        self.prior_mean = prior_mean
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type

    def _settings(self, n_terms: int, n_targets: int) -> Settings:
        return self._settings_for(self.prior_var, self.noise_var, n_terms, n_targets)

    def _settings_for(
        self, prior_var: object, noise_var: object, n_terms: int, n_targets: int
    ) -> Settings:
        return Settings(
            prior_var=parameters.check_prior_var(prior_var, n_terms),
            prior_mean=parameters.check_prior_mean(self.prior_mean, n_terms),
            noise_var=parameters.check_noise_var(noise_var, n_targets),
            intercept=parameters.check_flag(self.fit_intercept, "fit_intercept"),
        )

    @property
    def prior_var_(self) -> Array:
        return self._per_target(self._fitted.prior_variances())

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
        n_samples = parameters.check_count(n_samples, "n_samples", 1)
        warn_of(self._doubts)
        model = self._fitted
        draws = model.draw_coefficients(as_random(random_state), n_samples)
        return model.shaped(draws[..., 1:]), model.shaped(draws[..., 0])


class BayesianPolyRegressorCV(BayesianPolyRegressor):
    """Choose the degree and the variances of a :class:`BayesianPolyRegressor`.

    All candidates share one statistic per fold, and one decomposition per fold and
    degree, so a large grid costs little more than one fit. Afterwards the estimator
    behaves as the chosen model, fitted to all the rows, and has its attributes.

    Parameters
    ----------
    degrees : sequence of int, default=(1,)
        The candidate degrees.
    prior_vars : sequence, default=("auto",)
        The candidate values of ``prior_var``.
    noise_vars : sequence, default=("auto",)
        The candidate values of ``noise_var``.
    prior_mean : float or array-like of shape (n_terms,), default=0.0
        The prior mean of the coefficients.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    criterion : str, default="evidence"
        What to maximise. "evidence" needs no held-out rows, and refuses a flat
        prior. "log_likelihood", "neg_crps" and "neg_mean_squared_error" use ``cv``.
    cv : int, splitter or iterable of splits, default=None
        As in ``GridSearchCV``. None is leave-one-out in closed form, in which a
        learned variance is learned once, from all the rows.
    average : bool, default=False
        Whether to predict with the mixture of all candidates, weighted by their posterior
        probability, which is more honest on few rows. It needs the evidence criterion.
        The attributes, ``summary`` and ``sample_coef`` stay those of the best candidate.
    verbose : bool, default=False
        Whether to show progress, on standard error.
    weight_type : {"auto", "counts", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BayesianPolyRegressor`.

    Attributes
    ----------
    best_params_ : dict
        The chosen ``degree``, ``prior_var`` and ``noise_var``.
    best_score_ : float
        Their score.
    best_index_ : int
        Their position in ``cv_results_``.
    cv_results_ : dict of ndarray
        The scores, keyed and ordered as in ``GridSearchCV``. With the evidence,
        ``posterior_probability`` weighs the candidates under a uniform prior.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import BayesianPolyRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (100, 1))
    >>> y = X[:, 0] ** 3 - X[:, 0] + rng.normal(0, 0.5, 100)
    >>> BayesianPolyRegressorCV(degrees=range(8)).fit(X, y).best_params_["degree"]
    3
    """

    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        degrees: Sequence[int] = (1,),
        *,
        prior_vars: Sequence[object] = ("auto",),
        noise_vars: Sequence[object] = ("auto",),
        prior_mean: ArrayLike = 0.0,
        fit_intercept: bool = True,
        criterion: str = "evidence",
        cv: object = None,
        average: bool = False,
        verbose: bool = False,
        weight_type: str = "auto",
    ) -> None:
        self.degrees = degrees
        self.prior_vars = prior_vars
        self.noise_vars = noise_vars
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.criterion = criterion
        self.cv = cv
        self.average = average
        self.verbose = verbose
        self.weight_type = weight_type

    def _has_statistic(self) -> bool:
        return False

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every candidate, and fit the best one to all the rows.

        Parameters
        ----------
        X, y, sample_weight, sigma : array-like
            The data, as in :meth:`BayesianPolyRegressor.fit`, in memory.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, for a splitter that needs it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        parameters.check_option(self.criterion, "criterion", ["evidence", *CRITERIA])
        if parameters.check_flag(self.average, "average") and self.criterion != "evidence":
            raise ValueError(
                "average=True weighs the candidates by their evidence, so it needs "
                f"criterion='evidence', not {self.criterion!r}."
            )
        # With routing, the groups may be meant for a splitter outside this estimator.
        unused = self.cv is None or self.criterion == "evidence"
        if groups is not None and unused and not get_config()["enable_metadata_routing"]:
            raise ValueError("groups needs a held-out criterion, and a group splitter as cv.")
        with self._transaction(fresh=True):
            sample, y_is_1d = self._read_sample(X, y, sample_weight, sigma)
            require_some_weight(sample.weights().sum())
            grid = self._grid(sample, y_is_1d)
            with self._explaining(sample.X, sample.y):
                statistic = grid.statistic(sample)
                scores = self._scores(grid, statistic, sample, groups)
            self._report(grid.params, scores)
            self._model = grid.candidate(statistic, self.best_index_)
            self._solve(sample)
            if self.average:
                fitted = [model for models in grid.fit(statistic) for model in models]
                probabilities = np.asarray(self.cv_results_["posterior_probability"])
                self._model = AveragedLinearModel.of(self._model, fitted, probabilities)
        return self

    def _degrees(self, n_inputs: int) -> list[int]:
        degrees = _listed(self.degrees, "degrees")
        check = partial(parameters.check_degree, n_inputs=n_inputs, name="Each of degrees")
        return list(map(check, degrees))

    def _n_terms(self, n_columns: int) -> int:
        return count_terms(n_columns, max(self._degrees(n_columns)))

    def _grid(self, sample: Sample, y_is_1d: bool) -> _Grid:
        n_inputs = sample.X.shape[1]
        degrees = self._degrees(n_inputs)
        noise_vars = _listed(self.noise_vars, "noise_vars")
        pairs = list(product(noise_vars, _listed(self.prior_vars, "prior_vars")))
        sizes = [(count_terms(n_inputs, degree), sample.n_targets) for degree in degrees]
        settings = [
            [self._settings_for(prior, noise, *size) for noise, prior in pairs]
            for size in sizes
        ]
        has_flat_prior = any(np.any(s.prior_var == np.inf) for s in settings[0])
        if self.criterion == "evidence" and has_flat_prior:
            raise ValueError(
                "The evidence of a flat prior (prior_var=inf) depends on the units, so it "
                "cannot rank models. Use finite prior_vars, or criterion='log_likelihood'."
            )
        params = [
            {"degree": degree, "noise_var": noise, "prior_var": prior}
            for degree, (noise, prior) in product(degrees, pairs)
        ]
        verbose = parameters.check_flag(self.verbose, "verbose")
        return _Grid(params, degrees, settings, y_is_1d, verbose)

    def _scores(
        self,
        grid: _Grid,
        statistic: SufficientStatistic,
        sample: Sample,
        groups: ArrayLike | None,
    ) -> Array:
        """Return one row per split, and one column per candidate."""
        if self.criterion == "evidence":
            return grid.scores(statistic, "evidence", candidates.log_evidences)[None]
        criterion = CRITERIA[self.criterion]
        if self.cv is None:
            seen = sample.subset()
            score = partial(candidates.leave_one_out_scores, criterion=criterion, sample=seen)
            return grid.scores(statistic, "leave-one-out", score)[None]
        rows = np.arange(len(sample))
        splitter = check_cv(self.cv)
        scores = []
        assert sample.y is not None
        labels = sample.y[:, 0] if grid.y_is_1d else sample.y
        for i, (train, test) in enumerate(splitter.split(rows, labels, groups)):
            seen, unseen = sample.subset(rows[train]), sample.subset(rows[test])
            if not (len(seen) and len(unseen)):
                raise ValueError(f"Split {i} of cv has no row with any weight on one side.")
            score = partial(candidates.held_out_scores, criterion=criterion, sample=unseen)
            scores.append(grid.scores(grid.statistic(seen), f"split {i + 1}", score))
        if not scores:
            raise ValueError("cv gave no splits. An iterator of splits can be used only once.")
        return np.array(scores)

    def _report(self, params: list[dict[str, object]], scores: Array) -> None:
        results: dict[str, object] = {"params": params}
        for key in params[0]:
            results[f"param_{key}"] = np.fromiter((p[key] for p in params), dtype=object)
        if self.cv is not None and self.criterion != "evidence":
            results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
        with np.errstate(invalid="ignore"):  # A candidate with no score ranks last.
            means = np.fmax(scores.mean(axis=0), -np.inf)
            spreads = np.fmin(scores.std(axis=0), np.inf)
        results["mean_test_score"] = means
        results["std_test_score"] = spreads
        results["rank_test_score"] = np.sort(-means).searchsorted(-means).astype(np.int32) + 1
        if self.criterion == "evidence":
            results["posterior_probability"] = softmax(means.clip(-1 / TINY, 1 / TINY))
        self.cv_results_, self.best_index_ = results, int(means.argmax())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means[self.best_index_])


@dataclass(frozen=True)
class _Grid:
    """The candidates, which can be fitted to any subset of the rows."""

    params: list[dict[str, object]]  # The candidates as the user gave them.
    degrees: list[int]
    settings: list[list[Settings]]  # The same candidates, checked, for each of the degrees.
    y_is_1d: bool
    verbose: bool

    def statistic(self, sample: Sample) -> SufficientStatistic:
        intercept = self.settings[0][0].intercept
        with_ranges = any(settings.standardises_terms for settings in self.settings[0])
        return SufficientStatistic.of(sample, max(self.degrees), intercept, with_ranges)

    def candidate(self, statistic: SufficientStatistic, index: int) -> LinearModel:
        row, column = divmod(index, len(self.settings[0]))
        truncated = statistic.truncated(self.degrees[row])
        return LinearModel(truncated, self.settings[row][column], self.y_is_1d)

    def fit(self, statistic: SufficientStatistic) -> Iterator[list[LinearModel]]:
        """Yield the models of each degree in turn."""
        for degree, settings in zip(self.degrees, self.settings):
            yield candidates.fit_candidates(statistic.truncated(degree), settings, self.y_is_1d)

    def scores(
        self,
        statistic: SufficientStatistic,
        stage: str,
        score: Callable[[list[LinearModel]], Array],
    ) -> Array:
        scores = []
        for i, models in enumerate(self.fit(statistic)):
            if self.verbose:
                place = f"degree {self.degrees[i]} ({i + 1} of {len(self.degrees)})"
                print(f"[{stage}] {place}: {len(models)} candidates", file=sys.stderr)
            scores.append(score(models))
        return np.hstack(scores)


def _listed(values: object, name: str) -> list[object]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence of candidates, such as [{values!r}].")
    if not (listed := list(values)):
        raise ValueError(f"{name} is empty: give at least one candidate.")
    return listed

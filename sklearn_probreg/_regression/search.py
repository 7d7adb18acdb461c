"""Choosing the degree and the variances in one pass."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.model_selection import check_cv

from .._core.common import Array
from .._core.linear.held_out import CRITERIA, held_out_scores, leave_one_out_scores
from .._core.linear.model import LinearModel
from .._core.linear.search import fit_candidates, log_evidences
from .._core.linear.settings import Settings
from .._core.linear.statistic import SufficientStatistic
from .._core.rows.basis import count_terms
from .._core.rows.sample import Sample
from .._core.threads import serial_blas_for
from .._interface.inputs import require_some_weight
from .._interface.parameters import check_count, check_flag, check_option
from .bayesian import BayesianPolyRegressor


class BayesianPolyRegressorCV(BayesianPolyRegressor):
    """Choose the degree and the variances of a :class:`BayesianPolyRegressor`.

    All candidates share one statistic a fold, and one decomposition a fold and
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
    verbose : bool, default=False
        Whether to show progress, on standard error.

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
        prior_vars: Sequence[Any] = ("auto",),
        noise_vars: Sequence[Any] = ("auto",),
        prior_mean: ArrayLike = 0.0,
        fit_intercept: bool = True,
        criterion: str = "evidence",
        cv: Any = None,
        verbose: bool = False,
    ) -> None:
        self.degrees = degrees
        self.prior_vars = prior_vars
        self.noise_vars = noise_vars
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.criterion = criterion
        self.cv = cv
        self.verbose = verbose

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
        check_option(self.criterion, "criterion", ["evidence", *CRITERIA])
        if groups is not None and (self.cv is None or self.criterion == "evidence"):
            raise ValueError("groups needs a held-out criterion, and a group splitter as cv.")
        with self._transaction(fresh=True):
            sample, y_is_1d = self._read_sample(X, y, sample_weight, sigma)
            require_some_weight(sample.weights().sum())
            params, grid = self._grid(sample)
            search = _Search(grid, y_is_1d, check_flag(self.verbose, "verbose"))
            n_terms = count_terms(sample.X.shape[1], search.top_degree)
            with self._explaining(sample.X, sample.y), serial_blas_for(len(sample), n_terms):
                statistic = search.statistic(sample)
                scores = self._scores(search, statistic, sample, groups)
            self._report(params, scores)
            degree, candidates = grid[self.best_index_ // len(grid[0][1])]
            settings = candidates[self.best_index_ % len(candidates)]
            self._model = LinearModel(statistic.truncated(degree), settings, y_is_1d)
            self._solve(sample)
        return self

    def _grid(
        self, sample: Sample
    ) -> tuple[list[dict[str, Any]], list[tuple[int, list[Settings]]]]:
        """Every candidate's parameters, and the same as settings, grouped by degree."""
        degrees = [check_count(d, "Each of degrees") for d in _listed(self.degrees, "degrees")]
        pairs = list(
            product(
                _listed(self.noise_vars, "noise_vars"), _listed(self.prior_vars, "prior_vars")
            )
        )
        grid = []
        for degree in degrees:
            shape = count_terms(sample.X.shape[1], degree), sample.n_targets
            grid.append((degree, [self._settings_for(p, n, *shape) for n, p in pairs]))
        flat = any(np.any(s.prior_var == np.inf) for s in grid[0][1])
        if flat and self.criterion == "evidence":
            raise ValueError(
                "The evidence of a flat prior (prior_var=inf) depends on the units, so it "
                "cannot rank models. Use finite prior_vars, or criterion='log_likelihood'."
            )
        keys = ("degree", "noise_var", "prior_var")
        return [dict(zip(keys, (d, *pair))) for d in degrees for pair in pairs], grid

    def _scores(
        self, search: "_Search", statistic: SufficientStatistic, sample: Sample, groups: Any
    ) -> Array:
        """One row a split, and one column a candidate."""
        if self.criterion == "evidence":
            return search.scores(statistic, "evidence", log_evidences)[None]
        criterion = CRITERIA[self.criterion]
        if self.cv is None:
            judge = partial(leave_one_out_scores, criterion=criterion, sample=sample.subset())
            return search.scores(statistic, "leave-one-out", judge)[None]
        rows = np.arange(len(sample))
        splitter = check_cv(self.cv)
        scores = []
        assert sample.y is not None
        labels = sample.y[:, 0] if search.y_is_1d else sample.y
        for i, (train, test) in enumerate(splitter.split(rows, labels, groups)):
            seen, unseen = sample.subset(rows[train]), sample.subset(rows[test])
            if not (len(seen) and len(unseen)):
                raise ValueError(f"Split {i} of cv has no row with any weight on one side.")
            judge = partial(held_out_scores, criterion=criterion, sample=unseen)
            scores.append(search.scores(search.statistic(seen), f"split {i + 1}", judge))
        if not scores:
            raise ValueError("cv gave no splits. An iterator of splits can be used only once.")
        return np.array(scores)

    def _report(self, params: list[dict[str, Any]], scores: Array) -> None:
        results: dict[str, Any] = {"params": params}
        for key in params[0]:
            results[f"param_{key}"] = np.fromiter((p[key] for p in params), dtype=object)
        if self.cv is not None and self.criterion != "evidence":
            results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
        with np.errstate(invalid="ignore"):
            means = np.nan_to_num(
                scores.mean(axis=0), nan=-np.inf, posinf=np.inf, neginf=-np.inf
            )
            spreads = np.nan_to_num(scores.std(axis=0), nan=np.inf)
        results["mean_test_score"] = means
        results["std_test_score"] = spreads
        results["rank_test_score"] = rankdata(-means, method="min").astype(np.int32)
        if self.criterion == "evidence":
            results["posterior_probability"] = softmax(means.clip(-1e300, 1e300))
        self.cv_results_, self.best_index_ = results, int(means.argmax())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means[self.best_index_])


class _Search:
    """The grid, fitted to any subset of the rows."""

    def __init__(
        self, grid: list[tuple[int, list[Settings]]], y_is_1d: bool, verbose: bool
    ) -> None:
        self.grid = grid
        self.top_degree = max(degree for degree, _ in grid)
        self.y_is_1d = y_is_1d
        self.verbose = verbose

    def statistic(self, sample: Sample) -> SufficientStatistic:
        return SufficientStatistic.of(sample, self.top_degree, self.grid[0][1][0].intercept)

    def scores(
        self, statistic: SufficientStatistic, stage: str, judge: Callable[..., Array]
    ) -> Array:
        scores = []
        for i, (degree, candidates) in enumerate(self.grid):
            if self.verbose:
                place = f"degree {degree} ({i + 1} of {len(self.grid)})"
                print(f"[{stage}] {place}: {len(candidates)} candidates", file=sys.stderr)
            models = fit_candidates(statistic.truncated(degree), candidates, self.y_is_1d)
            scores.append(judge(models))
        return np.hstack(scores)


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence of candidates, such as [{values!r}].")
    if not (candidates := list(values)):
        raise ValueError(f"{name} is empty: give at least one candidate.")
    return candidates

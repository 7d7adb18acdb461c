"""Scorers that judge the whole predictive distribution, for ``scoring=``."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.common import Array
from .._core.distributions.base import Distribution, as_distribution
from .._core.inference.doubts import hushed
from .._interface.inputs import as_targets, per_row, require_some_weight
from .._interface.lazy import compute_beside
from .._interface.parameters import check_fraction
from .wrappers import predict_dist


def observed(y: ArrayLike, dist: Distribution) -> Array:
    """Return `y`, shaped like the distribution."""
    values = as_targets(y, len(dist))
    if values.size != math.prod(dist.shape):
        raise ValueError(f"y has shape {values.shape}, but the model predicts {dist.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("Input y contains NaN or infinity.")
    return values.reshape(dist.shape)


def covered(dist: Distribution, y: Array, coverage: float) -> Array:
    lower, upper = dist.interval(coverage)
    return (lower <= y) & (y <= upper)


@dataclass(frozen=True)
class Scorer:
    """The type of ``log_likelihood_scorer``, ``neg_crps_scorer`` and ``coverage_scorer(p)``.

    ``scorer(estimator, X, y, sample_weight=None, sigma=None)`` is the weighted mean of a
    score of each row and target, for any model that :func:`predict_dist` accepts. The
    first two are the log density and minus the CRPS, and higher is better.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_probreg import BayesianPolyRegressor, log_likelihood_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cross_val_score(BayesianPolyRegressor(), X, y, scoring=log_likelihood_scorer).round(1)
    array([-5.4, -5.4, -5.5, -5.4, -5.4])
    """

    kind: str
    coverage: float = 0.0

    def __call__(
        self,
        estimator: BaseEstimator,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> float:
        of_rows = partial(self._of_rows, estimator)
        scores, sample_weight = compute_beside(of_rows, X, sample_weight, y=y, sigma=sigma)
        weight = per_row(sample_weight, len(scores), "sample_weight")
        if weight is None:
            return float(scores.mean())
        require_some_weight(weight.sum())
        return float(np.average(scores[weight > 0], weights=weight[weight > 0]))

    def _of_rows(
        self, estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, sigma: ArrayLike | None
    ) -> Array:
        with hushed():  # A grid holds wrong variances on purpose, and the score shows them.
            dist = as_distribution(predict_dist(estimator, X, sigma))
        return self._of_entries(dist, observed(y, dist)).reshape(len(dist), -1).mean(axis=1)

    def _of_entries(self, dist: Distribution, y: Array) -> Array:
        if self.kind == "coverage":
            return covered(dist, y, self.coverage)
        return dist.logpdf(y) if self.kind == "log_likelihood" else -dist.crps(y)

    def __repr__(self) -> str:
        return f"{self.kind}_scorer" + (f"({self.coverage})" if self.coverage else "")

    def _accept_sample_weight(self) -> bool:
        """Tell a search, when metadata routing is off, that this scorer takes weights."""
        return True

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        request.score.add_request(param="sigma", alias=True)
        return request


log_likelihood_scorer = Scorer("log_likelihood")
neg_crps_scorer = Scorer("neg_crps")


def coverage_scorer(coverage: float = 0.95) -> Scorer:
    """A scorer of the share of targets that fall inside their predictive interval.

    It is a check to report, and not a score to maximise: wider is always higher.

    Parameters
    ----------
    coverage : float, default=0.95
        The intervals' nominal probability, which an honest model's score is near.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, sample_weight=None, sigma=None)``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, coverage_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(coverage_scorer(0.9)(BayesianPolyRegressor().fit(X, y), X, y), 1)
    0.9
    """
    return Scorer("coverage", check_fraction(coverage, "coverage"))

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn
from scipy import special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_probreg import (
    BayesianPolyRegressor,
    coverage_scorer,
    log_likelihood_scorer,
    neg_crps_scorer,
    predict_dist,
)
from tests.helpers import assert_close, linear_data

X, y = linear_data()
SCORERS = {"ll": log_likelihood_scorer, "crps": neg_crps_scorer, "in": coverage_scorer(0.5)}


def pipeline():
    return make_pipeline(StandardScaler(), "passthrough", BayesianPolyRegressor())


@pytest.mark.parametrize(
    "model",
    [
        pipeline(),
        GridSearchCV(pipeline(), {"standardscaler__with_std": [True]}),
        RandomizedSearchCV(BayesianPolyRegressor(), {"degree": [0, 1]}, n_iter=2),
        FrozenEstimator(pipeline().fit(X, y)),
        TransformedTargetRegressor(pipeline(), transformer=StandardScaler()),
        TransformedTargetRegressor(pipeline(), func=np.negative, inverse_func=np.negative),
    ],
    ids=lambda model: type(model).__name__,
)
def test_wrappers_are_seen_through(model):
    ours, bare = (
        predict_dist(model.fit(X, y), X),
        BayesianPolyRegressor().fit(X, y).predict_dist(X),
    )
    assert_close(ours.logpdf(y), bare.logpdf(y), 7)
    assert_close(ours.crps(y), bare.crps(y), 7)


def test_peers_are_scored_on_the_same_footing():
    peer = BayesianRidge().fit(X, y)
    expected = stats.norm(*peer.predict(X, return_std=True)).logpdf(y).mean()
    assert_close(pickle.loads(pickle.dumps(log_likelihood_scorer))(peer, X, y), expected)
    with pytest.raises(TypeError, match="Ridge has no predictive distribution"):
        log_likelihood_scorer(Ridge().fit(X, y), X, y)


def scores_by_hand(sides):
    rows = []
    for train, test in KFold(2).split(X):
        model = BayesianPolyRegressor().fit(
            X[train], y[train], **{k: v[train] for k, v in sides.items()}
        )
        dist = model.predict_dist(X[test], sides["sigma"][test] if "sigma" in sides else None)
        each = [
            dist.logpdf(y[test]),
            -dist.crps(y[test]),
            np.abs(dist.cdf(y[test]) - 0.5) < 0.25,
        ]
        rows.append(np.average(each, axis=1, weights=sides["sample_weight"][test]))
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("scoring", [log_likelihood_scorer, SCORERS], ids=["alone", "dict"])
def test_a_search_weighs_its_scores(rng, scoring):
    sides = {"sample_weight": rng.uniform(1, 5, 40)}
    search = GridSearchCV(BayesianPolyRegressor(), {}, scoring=scoring, cv=2, refit=False)
    results = search.fit(X, y, **sides).cv_results_
    ours = [value[0] for key, value in results.items() if key.startswith("mean_test")]
    assert_close(ours, scores_by_hand(sides)[: len(ours)])


def test_routing_carries_sigma_and_return_std(rng):
    sides = {"sample_weight": rng.uniform(1, 5, 40), "sigma": rng.uniform(0.5, 2, 40)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = BayesianPolyRegressor().set_fit_request(sample_weight=True)
        results = cross_validate(model, X, y, scoring=SCORERS, cv=2, params=sides)
        fitted = pipeline().fit(X, y, sigma=sides["sigma"])
        std = fitted.predict(X, return_std=True, sigma=sides["sigma"])[1]
    assert_close([results[f"test_{name}"].mean() for name in SCORERS], scores_by_hand(sides))
    assert_close(std, predict_dist(fitted, X, sides["sigma"]).std())
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        log_likelihood_scorer(fitted, X, y)


class Gamma:
    """A user's regressor, whose distribution is SciPy's and has no loc or scale."""

    __sklearn_tags__ = Ridge().__sklearn_tags__

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict_dist(self, X):
        return stats.gamma(2 + X[:, 0] ** 2)


def test_a_users_own_distribution_is_scored():
    target, shape = np.exp(y / 4), 2 + X[:, 0] ** 2
    dist, richer = stats.gamma(shape), stats.gamma(shape + 1)
    crps = target * (2 * dist.cdf(target) - 1) - shape * (2 * richer.cdf(target) - 1)
    crps -= 1 / special.beta(0.5, shape)
    expected = [dist.logpdf(target), -crps, np.abs(dist.cdf(target) - 0.5) < 0.25]
    for scorer, scores in zip(SCORERS.values(), expected):
        assert_close(scorer(Gamma(), X, target), scores.mean())


def test_scorers_read_dask_collections(rng):
    model, weight = BayesianPolyRegressor().fit(X, y), rng.uniform(size=40)
    lazy = [da.from_array(part, chunks=(15, -1)[: part.ndim]) for part in (X, y, weight)]
    for scorer in SCORERS.values():
        assert_close(scorer(model, *lazy), scorer(model, X, y, weight))

import pickle

import numpy as np
import pytest
import sklearn
from scipy import integrate, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

from sklearn_probreg import (
    BayesianPolyRegressor,
    MLERegressor,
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


def through_exp(**settings):
    inner = BayesianPolyRegressor(**settings)
    return TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, np.exp(y))


def test_a_log_target_is_lognormal():
    model = through_exp(noise_var=0.25)
    mean, std = model.regressor_.predict(X, return_std=True)
    ours, peer = predict_dist(model, X), stats.lognorm(std, scale=np.exp(mean))
    for name, args in [("logpdf", [np.exp(y)]), ("cdf", [np.exp(y)]), ("ppf", [0.9])]:
        assert_close(getattr(ours, name)(*args), getattr(peer, name)(*args), 7)
    assert_close(ours.mean(), peer.mean())
    assert_close(ours.std(), peer.std())
    assert (ours.pdf(-1) == 0).all()
    at, row = np.exp(y[0]), stats.lognorm(std[0], scale=np.exp(mean[0]))
    parts = [
        integrate.quad(lambda t: (row.cdf(t) - (t > at)) ** 2, *ends)[0]
        for ends in [(0, at), (at, np.inf)]
    ]
    assert_close(ours[:1].crps(at), [sum(parts)], 6)


def test_a_student_t_through_exp_has_no_mean():
    dist = predict_dist(through_exp(), X)
    assert np.isfinite(dist.logpdf(np.exp(y))).all()
    assert (dist.rvs(random_state=0) > 0).all()
    for call in (dist.mean, dist.std, lambda: dist.crps(1.0)):
        with pytest.raises(ValueError, match="no finite moments"):
            call()


@pytest.mark.parametrize(
    "settings",
    [
        {"func": np.sqrt, "inverse_func": np.square},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.reciprocal, "inverse_func": np.reciprocal},
        {"transformer": PowerTransformer()},
    ],
    ids=["sqrt", "log1p", "reciprocal", "power"],
)
def test_any_monotone_map_has_a_consistent_density(settings):
    target = 20 + y
    model = TransformedTargetRegressor(BayesianPolyRegressor(), **settings).fit(X, target)
    dist = predict_dist(model, X)
    assert_close(
        dist.pdf(target), (dist.cdf(target + 1e-5) - dist.cdf(target - 1e-5)) / 2e-5, 6
    )
    assert_close(dist.cdf(dist.ppf(0.2)), np.full(40, 0.2))
    assert_close(dist.median(), model.predict(X))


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


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="it gives scorers weights only by routing"
)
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


def test_box_cox_has_its_moments_and_its_edge(rng):
    target = rng.gamma(1.5, size=40)
    model = TransformedTargetRegressor(MLERegressor(), transformer=PowerTransformer("box-cox"))
    dist = predict_dist(model.fit(X, target), X[:2])
    draws = dist.rvs((100_000, 2), random_state=0)
    assert_close(dist.mean(), draws.mean(axis=0), 2)
    assert_close(dist.std(), draws.std(axis=0), 1.7)
    assert dist.cdf(-1.0).tolist() == dist.pdf(-1.0).tolist() == [0, 0]

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_score,
)

from sklearn_probreg import (
    BayesianPolyRegressor,
    BayesianPolyRegressorCV,
    MLERegressor,
    log_likelihood_scorer,
    neg_crps_scorer,
)
from tests.helpers import assert_close, linear_data

SCORERS = {
    "log_likelihood": log_likelihood_scorer,
    "neg_crps": neg_crps_scorer,
    "neg_mean_squared_error": "neg_mean_squared_error",
}


def compare(criterion, priors, noises, cv, X, y, **fit):
    grid = {"degree": [0, 1, 3], "prior_var": priors, "noise_var": noises}
    with sklearn.config_context(enable_metadata_routing=True):
        model = BayesianPolyRegressor().set_fit_request(sample_weight=True)
        brute = GridSearchCV(model, grid, scoring=SCORERS[criterion], cv=cv or LeaveOneOut())
        brute.fit(X, y, **fit)
    ours = BayesianPolyRegressorCV(
        [0, 1, 3], prior_vars=priors, noise_vars=noises, criterion=criterion, cv=cv
    ).fit(X, y, **fit)
    assert ours.cv_results_["params"] == brute.cv_results_["params"]
    assert_allclose(
        ours.cv_results_["mean_test_score"], brute.cv_results_["mean_test_score"], 1e-8
    )
    assert ours.best_params_ == brute.best_params_
    assert_close(ours.best_score_, brute.best_score_)
    assert_close(ours.predict_interval(X), brute.best_estimator_.predict_interval(X))


@pytest.mark.parametrize("criterion", SCORERS)
@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(2), GroupKFold(3)], ids=repr)
def test_folds_equal_brute_force(criterion, cv):
    groups = {"groups": np.arange(60) % 7} if isinstance(cv, GroupKFold) else {}
    priors = ["auto", "ard", 0.03, 5.0, np.inf]
    compare(criterion, priors, ["auto", 0.2], cv, *linear_data(0, 60, 2), **groups)


@pytest.mark.parametrize("criterion", SCORERS)
@pytest.mark.parametrize("shape", [(25, 2), (8, 3)])
def test_leave_one_out_equals_brute_force(criterion, shape):
    compare(criterion, [0.03, 5.0], [0.2, 1.1], None, *linear_data(0, *shape))


def test_weighted_folds_of_two_targets_equal_brute_force(rng):
    X, y = linear_data(0, 60, 2)
    Y, weight = np.column_stack([y, X[:, 0] ** 3 + rng.normal(size=60)]), rng.integers(1, 4, 60)
    compare("log_likelihood", ["auto", 1.0], ["auto"], 3, X, Y, sample_weight=weight)


def test_evidence_is_each_candidates_own():
    X, y = linear_data(d=2)
    search = BayesianPolyRegressorCV(range(4), prior_vars=["auto", 1.0]).fit(X + 5, y)
    results = search.cv_results_
    own = [BayesianPolyRegressor(**p).fit(X + 5, y).log_evidence_ for p in results["params"]]
    assert_close(results["mean_test_score"], own)
    assert_close(results["posterior_probability"], np.exp(own) / np.exp(own).sum())


def test_evidence_finds_a_cubic_on_raw_years():
    years, chosen = np.linspace(1950, 2020, 100), []
    truth = np.polynomial.Polynomial([1, -2, 0.5, 3], domain=[1950, 2020])(years)
    for seed in range(100):
        y = truth + np.random.default_rng(seed).normal(0, 0.3, 100)
        search = BayesianPolyRegressorCV(range(10)).fit(years[:, None], y)
        chosen.append(search.best_params_["degree"])
    assert chosen.count(3) >= 90


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1, 1e6])
@pytest.mark.parametrize("n", [25, 200])
def test_ard_keeps_three_terms_among_thirty(n, unit):
    exact = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, units = rng.normal(size=(n, 30)), 10.0 ** rng.integers(-6, 6, 30)
        y = X[:, [3, 11, 20]] @ [2, -1.5, 3] + 0.3 * rng.normal(size=n)
        model = BayesianPolyRegressor(prior_var="ard").fit(X * units, y * unit)
        assert_allclose((model.coef_ * units / unit)[[3, 11, 20]], [2, -1.5, 3], atol=0.4)
        exact += np.count_nonzero(model.coef_) == 3
    assert exact >= 12


def test_verbose_shows_progress(capsys):
    BayesianPolyRegressorCV(range(3), verbose=True).fit(*linear_data())
    assert "degree 2 (3 of 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"degrees": []}, "degrees is empty"),
        ({"prior_vars": ()}, "prior_vars is empty"),
        ({"degrees": [1, -1]}, "degrees must be an integer, 0 or more"),
        ({"prior_vars": [1.0, np.inf]}, "flat prior"),
        ({"noise_vars": "auto"}, "sequence of candidates"),
        ({"criterion": "r2"}, "criterion must be one of"),
    ],
)
def test_errors_name_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        BayesianPolyRegressorCV(**settings).fit(*linear_data())


@pytest.mark.parametrize("criterion", SCORERS)
@pytest.mark.parametrize("wide", [False, True])
def test_leave_one_out_of_a_row_that_decides_a_coefficient(criterion, wide):
    X, y = linear_data(0, 20, 50 if wide else 1)
    X = 1e7 * X if wide else np.column_stack([X, np.eye(20)[:, [4, 9]]])
    grid = {"prior_vars": [1e-14, 1.0, np.inf], "noise_vars": [0.1], "criterion": criterion}
    ours, refitted = (
        BayesianPolyRegressorCV(cv=cv, **grid).fit(X, y).cv_results_["mean_test_score"]
        for cv in (None, LeaveOneOut())
    )
    assert np.isfinite(refitted[:2]).all()
    assert_allclose(ours, refitted, 1e-8)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_average_is_the_mixture_of_separate_fits(rng, n_targets):
    X, y = linear_data(1, 14, 1, noise=1.0)
    y = y if n_targets == 1 else np.column_stack([y, rng.normal(size=14)])
    search = BayesianPolyRegressorCV(range(4), prior_vars=["auto", 0.5], average=True).fit(X, y)
    fits = [BayesianPolyRegressor(**p).fit(X, y) for p in search.cv_results_["params"]]
    shares, new = softmax([np.sum(fit.log_evidence_) for fit in fits]), X[:3] + 0.5

    def average(of):
        return np.average([of(fit) for fit in fits], axis=0, weights=shares)

    mean, density = (
        average(lambda m: m.predict(new)),
        average(lambda m: m.predict_dist(new).pdf(y[:3])),
    )
    squares = average(
        lambda m: m.predict(new, return_cov=True)[1] + m.predict(new)[:, None] * m.predict(new)
    )
    covariance = squares - mean[:, None] * mean
    assert_close(search.coef_, fits[search.best_index_].coef_)
    assert_close(search.predict(new), mean)
    assert_close(search.predict_dist(new).pdf(y[:3]), density)
    assert_close(search.predict(new, return_cov=True)[1], covariance)
    assert_close(search.predict(new, return_std=True)[1] ** 2, covariance.diagonal().T)
    draws = search.sample_y(new, 200_000, 0).reshape(3, n_targets, -1)[:, 0]
    assert_close(np.cov(draws), covariance.reshape(3, 3, -1)[..., 0], 1.5)


@pytest.mark.parametrize("n", [8, 12])
def test_the_average_covers_a_sine_on_few_rows(rng, n):
    search, hits = BayesianPolyRegressorCV(range(8), average=True), []
    for _ in range(150):
        X = rng.uniform(0, 1, (n + 50, 1))
        y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.2, n + 50)
        levels = search.fit(X[:n], y[:n]).predict_dist(X[n:]).cdf(y[n:])
        hits.append(np.abs(levels - 0.5) < 0.475)
    assert 0.92 <= np.mean(hits) <= 0.98


def test_the_average_needs_the_evidence():
    with pytest.raises(ValueError, match="needs criterion='evidence'"):
        BayesianPolyRegressorCV(average=True, criterion="neg_crps").fit(*linear_data())


@pytest.mark.parametrize("criterion", ["evidence", "log_likelihood"])
def test_routed_groups_may_be_for_an_outer_splitter(criterion):
    (X, y), groups = linear_data(), np.arange(40) % 4
    model, splits = BayesianPolyRegressorCV(criterion=criterion), GroupKFold(4)
    expected = cross_val_score(model, X, y, cv=splits, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_close(
            cross_val_score(model, X, y, cv=splits, params={"groups": groups}), expected
        )


def test_a_rayleigh_fit_is_scored_with_its_routed_error_bars(rng):
    (X, y), sigma = linear_data(), rng.uniform(0.5, 2, 40)
    model, (train, test) = MLERegressor(noise="rayleigh"), np.split(np.arange(40), 2)
    with sklearn.config_context(enable_metadata_routing=True):
        [score] = cross_val_score(model, X, y, cv=[(train, test)], params={"sigma": sigma})
    predicted = model.fit(X[train], y[train], sigma=sigma[train]).predict(
        X[test], sigma=sigma[test]
    )
    assert_close(score, r2_score(y[test], predicted))


def test_leave_one_out_takes_out_a_relative_weight_whole(rng):
    (X, y), weight = linear_data(n=15), rng.lognormal(1, 1, 15)
    given = {"prior_var": 2.0, "noise_var": 0.5}
    errors = [
        BayesianPolyRegressor(**given).fit(X[a], y[a], weight[a]).predict(X[b])[0] - y[b][0]
        for a, b in LeaveOneOut().split(X)
    ]
    search = BayesianPolyRegressorCV(
        prior_vars=[2.0], noise_vars=[0.5], criterion="neg_mean_squared_error"
    )
    assert_close(
        search.fit(X, y, weight).best_score_, -np.average(np.square(errors), 0, weight)
    )


def test_evidences_of_differently_scaled_weights_are_not_compared(rng):
    search = BayesianPolyRegressorCV(prior_vars=["auto", 1.0], noise_vars=[1.0])
    with pytest.raises(ValueError, match="cannot be compared"):
        search.fit(*linear_data(), rng.uniform(0.5, 2, 40))

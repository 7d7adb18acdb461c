import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, TimeSeriesSplit

from sklearn_probreg import (
    BayesianPolyRegressor,
    BayesianPolyRegressorCV,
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

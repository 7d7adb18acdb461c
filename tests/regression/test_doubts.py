"""What weights mean, and the warnings that go with doubtful uncertainty."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sklearn_probreg as pr
from tests.helpers import Ramp, assert_close, linear_data, outputs, with_ones

X, y = linear_data(n=60)
PEOPLE = np.random.default_rng(0).integers(400, 20_000, 60)
MODELS = [
    pr.MLERegressor(),
    pr.MLERegressor(noise="laplace"),
    pr.MLERegressor(noise="student_t"),
    pr.MAPRegressor(),
    pr.BayesianPolyRegressor(2),
    pr.NonlinearRegressor(Ramp(), [0.0, 1.0]),
    pr.NonlinearRegressor(Ramp(), [0.0, 1.0], noise="student_t"),
]
SEARCH = pr.BayesianPolyRegressorCV([1, 2], criterion="log_likelihood")
pytestmark = pytest.mark.filterwarnings("error")


def questions(model):
    """Each way to ask for the model's uncertainty."""
    errors = "params_std_" if isinstance(model, pr.NonlinearRegressor) else "coef_std_"
    return [
        lambda: model.predict(X, return_std=True),
        lambda: model.predict(X, return_cov=True),
        lambda: model.predict_interval(X),
        lambda: pr.predict_dist(model, X),
        lambda: model.sample_y(X),
        model.summary,
        lambda: getattr(getattr(model, "estimator_", model), errors),
    ]


def assert_warns_only_with_uncertainty(model, match):
    model.predict(X), model.score(X, y)
    for scorer in (pr.log_likelihood_scorer, pr.neg_crps_scorer, pr.coverage_scorer()):
        scorer(model, X, y)
    for ask in questions(model):
        with pytest.warns(UserWarning, match=match):
            ask()


@pytest.mark.parametrize("model", [*MODELS, SEARCH, pr.HeteroscedasticRegressor()], ids=repr)
def test_large_whole_weights_are_ambiguous(model):
    assert_warns_only_with_uncertainty(clone(model).fit(X, y, PEOPLE // 100), "weight_type")


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_small_counts_and_stated_counts_are_quiet(model):
    stated = clone(model).set_params(weight_type="counts")
    for fit in (clone(model).fit(X, y, PEOPLE % 6), stated.fit(X, y, PEOPLE // 100)):
        assert all(ask() is not None for ask in questions(fit))


@pytest.mark.parametrize(
    "wrapper", [clone, pr.HeteroscedasticRegressor, pr.CalibratedRegressorCV]
)
@pytest.mark.parametrize("model", [*MODELS[::2], SEARCH], ids=repr)
def test_relative_weights_have_no_scale(model, wrapper):
    stated = wrapper(clone(model).set_params(weight_type="relative")).fit(X, y, PEOPLE)
    assert_close(outputs(stated, X), outputs(wrapper(model).fit(X, y, PEOPLE / 777), X), 4)


def test_stated_relative_weights_have_no_scale_under_given_variances():
    model = pr.MAPRegressor(prior_var=0.1, noise_var=0.3, weight_type="relative")
    assert_close(*(outputs(model.fit(X, y, PEOPLE * unit), X) for unit in (1, 1e-7)))


def test_fractional_counts_are_statsmodels_frequency_weights():
    weight = PEOPLE / 3000
    peer = sm.GLM(y, with_ones(X), freq_weights=weight).fit()
    assert_close(
        pr.MLERegressor(weight_type="counts").fit(X, y, weight).coef_std_, peer.bse[1:]
    )


@pytest.mark.parametrize("weight_type", ["counts", "relative"])
def test_a_stream_reads_weights_as_one_fit_does(weight_type):
    weight = np.where(np.arange(60) < 30, PEOPLE, PEOPLE / 7)
    stream = pr.BayesianPolyRegressor(weight_type=weight_type)
    for rows in np.array_split(np.arange(60), 4):
        stream.partial_fit(X[rows], y[rows], weight[rows])
    assert_close(outputs(stream, X), outputs(clone(stream).fit(X, y, weight), X))


def test_a_classifier_too_reads_rounded_counts_as_counts():
    counts, labels = PEOPLE % 5 + 1, y > np.median(y)
    fits = [pr.GaussianNaiveBayes().fit(X, labels, w) for w in (counts, counts * (1 + 1e-15))]
    assert np.array_equal(*(fit.predict_proba(X) for fit in fits))


def test_an_unknown_weight_type_is_refused():
    with pytest.raises(ValueError, match="weight_type must be one of"):
        pr.MLERegressor(weight_type="frequency").fit(X, y)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_noise_var_that_the_residuals_contradict(model):
    fit = clone(model).set_params(noise_var=0.02).fit(X, y)
    assert_warns_only_with_uncertainty(fit, "times the given noise_var")


@pytest.mark.parametrize("noise", ["gaussian", "student_t", "laplace"])
@pytest.mark.parametrize("n", [6, 20, 300])
def test_a_true_or_generous_noise_var_is_quiet(rng, noise, n):
    for _ in range(40):
        rows = rng.normal(size=(n, 2))
        target = rows[:, 0] + rng.normal(size=n)
        target[0] += 1000 * (noise != "gaussian" and n > 6)
        for noise_var in (1.0, 100.0):
            model = pr.MLERegressor(noise=noise, noise_var=noise_var)
            with warnings.catch_warnings(action="ignore"):
                model.fit(rows, target)
            assert np.isfinite(model.predict_interval(rows)).all()


def test_searches_and_calibration_are_quiet_about_wrong_variances():
    grid, wrong = [1e-4, 0.25], pr.BayesianPolyRegressor(noise_var=1e-4)
    search = GridSearchCV(wrong, {"noise_var": grid}, scoring=pr.log_likelihood_scorer)
    averaged = pr.BayesianPolyRegressorCV(noise_vars=[0.08, 0.25], average=True)
    for model in (search, averaged, pr.CalibratedRegressorCV(wrong)):
        assert np.ptp(pr.predict_interval(model.fit(X, y), X[:1])) > 1.5
    assert model.sample_y(X).std() > 0.4
    with pytest.warns(UserWarning, match="noise_var"):
        model.predict_interval(X, sigma=0)

"""The Gaussian-noise regressors against other libraries and published answers."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge

from benchmarks import nist
from sklearn_probreg import BayesianPolyRegressor, MLERegressor
from tests.helpers import linear_data, with_ones


@pytest.mark.parametrize("data", [linear_data(), load_diabetes(return_X_y=True)])
def test_isotropic_prior_is_bayesian_ridge(data):
    X, y = data[0], data[1] - data[1].mean()
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-12, max_iter=10_000, **flat).fit(X, y)
    ours = BayesianPolyRegressor(prior_var="isotropic", fit_intercept=False).fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, rtol=1e-6)
    assert_allclose(ours.coef_cov_, peer.sigma_, rtol=1e-6)
    assert_allclose(
        [ours.prior_var_, ours.noise_var_], [1 / peer.lambda_, 1 / peer.alpha_], 1e-6
    )
    assert_allclose(ours.predict_dist(X).scale, peer.predict(X, return_std=True)[1], rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_and_intervals_are_statsmodels(rng, weighted):
    X, y = linear_data()
    sigma = rng.uniform(0.5, 3, len(y)) if weighted else None
    weights = sigma**-2 if weighted else np.ones(len(y))
    peer = sm.WLS(y, with_ones(X), weights).fit()
    mle = MLERegressor().fit(X, y, sigma=sigma)
    assert_allclose(np.append(mle.intercept_std_, mle.coef_std_), peer.bse, rtol=1e-8)
    assert_allclose(mle.log_likelihood_, peer.llf, rtol=1e-8)
    flat = BayesianPolyRegressor(prior_var=np.inf).fit(X, y, sigma=sigma)
    prediction = peer.get_prediction(with_ones(X + 1), weights=weights)
    assert_allclose(
        flat.predict_interval(X + 1, sigma=sigma), prediction.conf_int(obs=True), 1e-8
    )
    assert_allclose(flat.predict_interval(X + 1, sigma=0), prediction.conf_int(), rtol=1e-8)


def test_nist_linear_through_the_degree(reference):
    scores = []
    for name in nist.LINEAR:
        problem = nist.load(reference, name)
        model = BayesianPolyRegressor(
            problem.degree, prior_var=np.inf, fit_intercept=problem.intercept
        ).fit(problem.X, problem.y)
        scores.append(nist.digits(nist.coefficients(model, problem), problem.certified))
        if problem.errors.all():
            assert nist.digits(model.coef_std_, problem.errors[problem.intercept :]) >= 7, name
    assert min(scores) >= 7, scores
    assert np.mean(scores) >= 11, scores


@pytest.mark.parametrize("name", nist.LINEAR)
def test_nist_linear_on_raw_monomials(reference, name):
    problem = nist.load(reference, name)
    model = MLERegressor(fit_intercept=problem.intercept).fit(problem.monomials(), problem.y)
    assert nist.digits(nist.coefficients(model, problem), problem.certified) >= 6


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_bishops_table(reference, degree):
    points, table = (
        np.loadtxt(reference / "tables" / f"prml_{name}.csv", delimiter=",", skiprows=1)
        for name in ("curvefitting", "table_1_1")
    )
    model = BayesianPolyRegressor(degree, prior_var=np.inf).fit(points[:, :1], points[:, 1])
    ours, printed = np.append(model.intercept_, model.coef_), table[table[:, 0] == degree, 2]
    assert_allclose(ours, printed, atol=0.005, rtol=1e-4 * (degree == 9))


@pytest.mark.parametrize("n, d", [(12, 5), (25, 3), (30, 60)])
def test_default_intervals_cover(n, d):
    hits = []
    for seed in range(400):
        X, y = linear_data(seed, n + 50, d, noise=1.0)
        lower, upper = BayesianPolyRegressor().fit(X[:n], y[:n]).predict_interval(X[n:]).T
        hits.append((lower < y[n:]) & (y[n:] < upper))
    assert 0.92 <= np.mean(hits) <= 0.97

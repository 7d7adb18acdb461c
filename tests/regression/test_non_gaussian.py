"""Linear fits under Laplace, Rayleigh, Student-t and user-made noise, and the lasso."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from sklearn_probreg import MAPRegressor, MLERegressor, NonlinearRegressor
from sklearn_probreg.noise import Laplace, Noise, StudentT
from tests.helpers import NOISES, assert_close, linear_data, seeds, with_ones


class Logistic(Noise):
    variance = np.pi**2 / 3

    def logpdf(self, z):
        return -z - 2 * np.logaddexp(0, -z)

    def derivatives(self, z):
        return np.tanh(z / 2), 2 * expit(z) * expit(-z)

    def cdf(self, z):
        return expit(z)

    def ppf(self, q):
        return logit(q)


SMOOTH = [
    pytest.param("rayleigh", stats.rayleigh(), id="rayleigh"),
    pytest.param("student_t", stats.t(4), id="t4"),
    pytest.param(StudentT(2.5), stats.t(2.5), id="t2.5"),
    pytest.param(Logistic(), stats.logistic(), id="logistic"),
]
FAMILIES = [*SMOOTH, pytest.param("laplace", stats.laplace(), id="laplace")]


def simulate(family, n, d=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, 1 + X @ np.arange(1, d + 1) + 0.7 * family.rvs(n, random_state=rng)


def pinball(residuals, quantile):
    return (residuals * (quantile - (residuals < 0))).sum()


def quantile_data(name):
    if name in ("engel", "stackloss"):
        data = getattr(sm.datasets, name).load()
        return data.exog.to_numpy(), data.endog.to_numpy()
    X, y = linear_data(0, 4000 if name.startswith("tall") else 80)
    if name.endswith("ties"):
        return X.round(), y.round()
    if name == "tall rare":
        X[:, 0] = np.arange(len(X)) < 3
    return (np.column_stack([X, X[:, 0] - X[:, 1]]) if name == "collinear" else X), y


@pytest.mark.parametrize("quantile", [0.5, 0.1, 0.99])
@pytest.mark.parametrize(
    "name", ["engel", "stackloss", "ties", "collinear", "tall", "tall ties", "tall rare"]
)
def test_laplace_reaches_the_linear_programme(name, quantile):
    X, y = quantile_data(name)
    # The dual has one constraint per coefficient, and its optimum is the least loss.
    terms = np.vstack([np.ones(len(X)), X.T])
    bounds = (quantile - 1, quantile)
    dual = optimize.linprog(-y, A_eq=terms, b_eq=np.zeros(len(terms)), bounds=bounds)
    for unit in (1, 1e-9):
        ours = MLERegressor(noise=Laplace(quantile)).fit(X, y * unit).predict(X) / unit
        assert_close(pinball(y - ours, quantile), -dual.fun, 9)


@pytest.mark.parametrize("noise, family", SMOOTH)
def test_smooth_fit_is_a_strict_maximum(rng, noise, family):
    X, y = simulate(family, 200)
    sigma, weight = rng.uniform(0.8, 1.25, 200), rng.integers(1, 4, 200)
    model = MLERegressor(noise=noise, plug_in=True).fit(X, y, sample_weight=weight, sigma=sigma)

    def cost(p):
        scale = np.exp(p[-1]) * sigma
        return -weight @ (family.logpdf((y - with_ones(X) @ p[:-1]) / scale) - np.log(scale))

    ours = np.r_[model.intercept_, model.coef_, np.log(model.noise_var_ / family.var()) / 2]
    assert_close(model.log_likelihood_, -cost(ours), 10)
    assert optimize.minimize(cost, ours, method="Nelder-Mead").fun > cost(ours) - 1e-9
    assert np.abs(approx_fprime(ours, cost, 1e-6, centered=True)).max() < 1e-5
    hessian = approx_hess3(ours, cost, 1e-4)
    assert np.linalg.eigvalsh(hessian)[0] > 0
    assert_close(model.coef_cov_, np.linalg.inv(hessian)[1:3, 1:3], 4)
    assert_close(weight @ model.predict_dist(X, sigma).logpdf(y), -cost(ours), 10)


@pytest.mark.parametrize("noise, family", FAMILIES)
def test_simulated_parameters_are_recovered(noise, family):
    X, y = simulate(family, 60_000)
    model = MLERegressor(noise=noise).fit(X, y)
    assert (np.abs(model.coef_ - [1, 2]) < 4 * model.coef_std_).all()
    assert abs(model.intercept_ - 1) < 4 * model.intercept_std_ < 0.03
    assert_allclose(model.noise_var_, 0.49 * family.var(), rtol=0.03)
    assert_allclose(model.predict([[0, 0]]), 1 + 0.7 * family.mean(), atol=0.02)


@pytest.mark.parametrize("noise, family", FAMILIES)
def test_standard_errors_match_the_spread_of_fits(noise, family):
    fits = [MLERegressor(noise=noise).fit(*simulate(family, 400, seed=s)) for s in range(150)]
    scores = np.array([(fit.coef_ - [1, 2]) / fit.coef_std_ for fit in fits])
    assert 0.85 < scores.std() < 1.25


@given(seeds, st.integers(-9, 9), st.integers(-9, 9))
@pytest.mark.parametrize("prior", [None, "gaussian", "laplace"])
@pytest.mark.parametrize("noise", NOISES[1:])
def test_weights_are_repeats_in_any_units(noise, prior, seed, x_power, y_power):
    X, y = linear_data(seed)
    repeats = np.random.default_rng(seed).integers(1, 4, len(y))
    model = MAPRegressor(noise=noise, prior=prior) if prior else MLERegressor(noise=noise)
    expected = model.fit(X.repeat(repeats, 0), y.repeat(repeats)).predict_interval(X)
    model.fit(X * 10.0**x_power, y * 10.0**y_power, sample_weight=repeats)
    assert_close(model.predict_interval(X * 10.0**x_power) / 10.0**y_power, expected, 6)


@given(seeds, st.sampled_from([(50, 8), (12, 30)]), st.floats(-4, 0))
def test_the_lasso_is_scikit_learns(seed, shape, power):
    X, y = linear_data(seed, *shape)
    X[:, 1] += 3 * X[:, 0]
    model = MAPRegressor(prior="laplace", prior_var=10**power, noise_var=0.8).fit(X, y)
    alpha = 0.8 * np.sqrt(2 / 10**power) / len(y)
    peer = Lasso(alpha, tol=1e-13, max_iter=10**6).fit(X, y)
    assert_close(model.coef_, peer.coef_, 7)
    assert np.array_equal(model.coef_ == 0, peer.coef_ == 0)


@pytest.mark.parametrize(
    "prior, shape", [("gaussian", stats.norm()), ("laplace", stats.laplace())]
)
@pytest.mark.parametrize("noise, family", FAMILIES)
def test_map_is_the_mode(rng, noise, family, prior, shape):
    X, y = simulate(family, 60)
    X = np.column_stack([X, 0.05 * rng.normal(size=60)])
    model = MAPRegressor(prior=prior, prior_var=0.02, noise=noise, noise_var=2.0).fit(X, y)

    def cost(p):
        fit = family.logpdf((y - with_ones(X) @ p) * family.std() / np.sqrt(2)).sum()
        return -fit - shape.logpdf(p[1:] * shape.std() / np.sqrt(0.02)).sum()

    ours = np.append(model.intercept_, model.coef_)
    assert optimize.minimize(cost, ours, method="Nelder-Mead").fun > cost(ours) - 1e-8
    assert (model.coef_[2] == 0) == (prior == "laplace")


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("d", [12, 25, 100])
def test_learned_noise_does_not_collapse_on_wide_data(noise, prior, d):
    for seed in range(5):
        model = MAPRegressor(noise=noise, prior=prior).fit(*linear_data(seed, 30, d, noise=3))
        assert model.noise_var_ > 0.9


def test_user_noise_works_in_the_nonlinear_regressor():
    X, y = simulate(stats.logistic(), 100, d=1)
    linear = MLERegressor(noise=Logistic()).fit(X, y)
    line = NonlinearRegressor(lambda x, a, b: a + b * x, [0, 0], noise=Logistic()).fit(X, y)
    assert_close(line.params_, np.append(linear.intercept_, linear.coef_), 6)
    assert_close(line.params_std_, np.append(linear.intercept_std_, linear.coef_std_), 5)


def test_rayleigh_without_an_intercept(rng):
    X = rng.uniform(1, 2, (300, 2))
    y = X @ [1, 2] + rng.rayleigh(0.1, 300)
    model = MLERegressor(noise="rayleigh", fit_intercept=False)
    assert_allclose(model.fit(X, y).coef_, [1, 2], atol=0.03)
    with pytest.raises(ValueError, match="passes under every row"):
        model.fit([[1], [-1], [2]], [-1, -1, -3])


@pytest.mark.parametrize("method", ["partial_fit", "merge", "discount"])
def test_iterative_models_do_not_offer_streaming(method):
    assert not hasattr(MLERegressor(noise="laplace"), method)
    assert hasattr(MAPRegressor(prior="laplace"), method)


@pytest.mark.parametrize("fill", [1e9, -1e15, 1e20, 9.97e36])
@pytest.mark.parametrize("noise", ["laplace", "student_t"])
@pytest.mark.parametrize("n", [61, 30_001])
def test_a_fill_value_is_an_outlier_like_any_other(n, noise, fill):
    X, y = linear_data(0, n)
    wild, mild = (np.where(np.arange(n) % 50 == 3, v, y) for v in (fill, np.sign(fill) * 1e3))
    ours, expected = (MLERegressor(noise=noise).fit(X, target) for target in (wild, mild))
    assert_close(ours.coef_, expected.coef_, 7 if noise == "laplace" else 3)
    assert noise == "laplace" or abs(ours.noise_var_ / expected.noise_var_ - 1) < 1e-2


def test_student_t_on_mostly_tied_targets_keeps_a_spread():
    X, y = linear_data(0, 60)[0], np.where(np.arange(60) % 10, 0, 5.0)
    with pytest.warns(ConvergenceWarning, match="no maximum"):
        model = MLERegressor(noise="student_t").fit(X, y)
    assert np.abs(model.predict(X)).max() < 1e-9
    assert_allclose(model.noise_var_, np.mean(y**2))


def test_a_family_of_the_users_converts_to_scipy():
    X, y = linear_data()
    dist = MLERegressor(noise=Logistic()).fit(X, y).predict_dist(X)
    expected = stats.logistic(dist.loc, dist.scale)
    assert_close(dist.to_scipy().logpdf(y), expected.logpdf(y))
    assert_close(dist.to_scipy().ppf(0.9), expected.ppf(0.9))

"""The Gaussian-noise regressors against dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from sklearn_probreg import BayesianPolyRegressor, MAPRegressor, MLERegressor
from tests.helpers import (
    assert_close,
    dense_posterior,
    exact_polynomial_posterior,
    linear_data,
    seeds,
    with_ones,
)

variances = st.floats(-2, 2).map(lambda power: 10.0**power)
DEFAULTS = [
    MLERegressor(),
    MAPRegressor(),
    MAPRegressor(prior="laplace"),
    BayesianPolyRegressor(),
    BayesianPolyRegressor(2),
    BayesianPolyRegressor(prior_var="ard"),
    BayesianPolyRegressor(2, prior_var=np.inf),
]


@given(
    seeds, st.integers(2, 30), st.integers(1, 4), st.integers(1, 3), st.booleans(), variances
)
@pytest.mark.parametrize("form", ["number", "vector", "matrix"])
def test_posterior_prediction_and_evidence(form, seed, n, d, degree, intercept, noise_var):
    rng = np.random.default_rng(seed)
    X, y = linear_data(seed, n, d)
    X_new, sigma = rng.normal(size=(4, d)), rng.uniform(0.5, 2, n)
    expand = PolynomialFeatures(degree, include_bias=False).fit(X)
    p = expand.n_output_features_
    root, mean, spread = rng.normal(size=(p, 2 * p)), rng.normal(size=p), rng.uniform(0.1, 3, p)
    prior, prior_cov = {
        "number": (0.7, 0.7 * np.eye(p)),
        "vector": (spread, np.diag(spread)),
        "matrix": (root @ root.T / p,) * 2,
    }[form]
    model = BayesianPolyRegressor(
        degree, prior_var=prior, prior_mean=mean, noise_var=noise_var, fit_intercept=intercept
    ).fit(X, y, sigma=sigma)

    weights, cov, evidence = dense_posterior(
        expand.transform(X), y, prior_cov, mean, noise_var * sigma**2, intercept
    )
    new = with_ones(expand.transform(X_new))[:, 1 - intercept :]
    joint = new @ cov @ new.T + 4 * noise_var * np.eye(4)
    assert np.array_equal(model.powers_, expand.powers_)
    assert_close(model.coef_, weights[-p:], 7)
    assert_close(model.coef_cov_, cov[-p:, -p:], 7)
    assert_close(model.coef_std_, np.sqrt(cov.diagonal()[-p:]), 7)
    assert_close(model.intercept_std_, np.sqrt(cov[0, 0]) * intercept, 7)
    assert_close(model.log_evidence_, evidence, 7)
    assert_close(model.predict(X_new), new @ weights, 7)
    assert_close(model.predict(X_new, return_cov=True, sigma=2)[1], joint, 7)
    assert_close(model.predict(X_new, return_std=True, sigma=2)[1] ** 2, joint.diagonal(), 7)


@pytest.mark.parametrize("shape", [(300, 70), (40, 70), (20_000, 10)])
@pytest.mark.parametrize("prior_var", [1e-2, 1e2])
def test_large_models_at_given_variances(shape, prior_var):
    X, y = linear_data(1, *shape)
    design, d = with_ones(X), shape[1]
    cov = np.linalg.inv(design.T @ design / 0.3 + np.diag([0] + [1 / prior_var] * d))
    model = BayesianPolyRegressor(prior_var=prior_var, noise_var=0.3).fit(X, y)
    assert_close(model.coef_, (cov @ design.T @ y / 0.3)[1:])
    assert_close(model.coef_cov_, cov[1:, 1:])
    assert_close(
        model.predict(X[:5], return_std=True)[1] ** 2,
        0.3 + (design[:5] @ cov * design[:5]).sum(axis=1),
    )
    if len(X) < 1000:
        expected = dense_posterior(X, y, prior_var * np.eye(d), np.zeros(d), 0.3, True)[2]
        assert_close(model.log_evidence_, expected)


@given(seeds, st.integers(2, 30), st.integers(1, 12), variances, variances)
def test_map_is_the_posterior_mean_and_ridge(seed, n, d, prior_var, noise_var):
    X, y = linear_data(seed, n, d)
    ridge = Ridge(noise_var / prior_var, solver="svd").fit(X, y)
    for kind in (MAPRegressor, BayesianPolyRegressor):
        model = kind(prior_var=prior_var, noise_var=noise_var).fit(X, y)
        assert_close(model.coef_, ridge.coef_)
        assert_close(model.predict(X), ridge.predict(X))


@given(seeds, st.integers(8, 30), st.integers(1, 5))
def test_flat_prior_is_the_mle(seed, n, d):
    X, y = linear_data(seed, n, d)
    weights, (rss,), *_ = np.linalg.lstsq(with_ones(X), y, rcond=None)
    mle = MLERegressor(plug_in=True).fit(X, y)
    for model in (mle, MAPRegressor(prior_var=np.inf), BayesianPolyRegressor(prior_var=np.inf)):
        model.fit(X, y)
        assert_close(np.append(model.intercept_, model.coef_), weights)
    assert_close(mle.noise_var_, rss / n)
    assert_close(mle.log_likelihood_, mle.predict_dist(X).logpdf(y).sum())


def test_vector_prior_mixes_flat_pinned_and_finite():
    X, y = linear_data(d=3)
    model = BayesianPolyRegressor(
        prior_var=[np.inf, 0, 0.1], prior_mean=[0, 3, 1], noise_var=0.4
    )
    model.fit(X, y)
    design = with_ones(X[:, [0, 2]])
    cov = np.linalg.inv(design.T @ design / 0.4 + np.diag([0, 0, 10]))
    weights = cov @ (design.T @ (y - 3 * X[:, 1]) / 0.4 + [0, 0, 10])
    assert_close(model.coef_, [weights[1], 3, weights[2]])
    assert_close(model.coef_std_, np.sqrt([cov[1, 1], 0, cov[2, 2]]))


@pytest.mark.parametrize("degree", [2, 5, 8])
@pytest.mark.parametrize("prior_var", [1e-12, 1.0, 1e6, np.inf])
def test_given_prior_on_raw_years(rng, degree, prior_var):
    x, x_new = np.linspace(1960, 2020, 50), np.array([1965.5, 2000.25, 2025.0])
    y = np.sin((x - 1990) / 15) + 0.1 * rng.normal(size=50)
    model = BayesianPolyRegressor(degree, prior_var=prior_var, noise_var=0.01).fit(
        x[:, None], y
    )
    weights, mean, variance = exact_polynomial_posterior(x, y, degree, prior_var, 0.01, x_new)
    ours = model.predict(x_new[:, None], return_std=True)
    assert_close(ours[0], mean)
    assert_allclose(ours[1] ** 2, variance, rtol=1e-8)
    # A coefficient that the prior holds near zero is judged against its own spread.
    assert (np.abs(model.coef_ - weights[1:]) < 1e-4 * model.coef_std_).all()


@given(seeds, st.sampled_from([(30, 3), (12, 2), (8, 20)]))
@pytest.mark.filterwarnings("ignore:The predictive spread is infinite")
@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_weights_are_repeats(model, seed, shape):
    X, y = linear_data(seed, *shape)
    repeats = np.random.default_rng(seed).integers(0, 4, len(y))
    repeats[:7] |= 1
    weighted = clone(model).fit(X, y, sample_weight=repeats)
    repeated = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    for ours, theirs in zip(*(m.predict(X, return_std=True) for m in (weighted, repeated))):
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)


@given(seeds, st.lists(st.integers(-9, 9), min_size=4, max_size=4))
@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_units_do_not_matter(model, seed, powers):
    X, y = linear_data(seed)
    *units, y_unit = 10.0 ** np.array(powers)
    mean, std = clone(model).fit(X, y).predict(X + 1, return_std=True)
    moved = clone(model).fit((X + 100) * units, (y - 50) * y_unit)
    new_mean, new_std = moved.predict((X + 101) * units, return_std=True)
    assert_close(new_mean / y_unit + 50, mean, 6)
    assert_close(new_std / y_unit, std, 6)


@given(seeds, st.integers(1, 7), st.sampled_from([8, 25]), st.booleans())
def test_no_grid_point_beats_the_learned_variances(seed, degree, n, intercept):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, (n + degree, 1))
    X, y = x ** np.arange(1, degree + 1), np.sin(x[:, 0]) + 0.2 * rng.normal(size=len(x))
    model = BayesianPolyRegressor(prior_var="isotropic", fit_intercept=intercept).fit(X, y)
    centred, target = (X - X.mean(0), y - y.mean()) if intercept else (X, y)
    left, values, _ = np.linalg.svd(centred, full_matrices=False)
    along, dof = left.T @ target, len(y) - intercept
    prior, noise = np.meshgrid(np.logspace(-12, 3, 150), np.logspace(-4, 1, 150))
    each = prior[..., None] * values**2 + noise[..., None]
    cost = (np.log(each) + along**2 / each).sum(axis=-1) + (dof - degree) * np.log(noise)
    cost += (target @ target - along @ along) / noise + dof * np.log(2 * np.pi)
    best = -(cost.min() + intercept * np.log(len(y))) / 2
    assert best - 1e-7 <= model.log_evidence_ < best + 0.1


@given(seeds, st.sampled_from([(50, 3), (12, 5), (15, 30)]))
def test_auto_maximises_the_guarded_evidence(seed, shape):
    X, y = linear_data(seed, *shape, noise=2.0)
    n, d = shape
    model, Z = BayesianPolyRegressor().fit(X, y), (X - X.mean(0)) / X.std(0)

    def objective(prior_var, noise_var):
        odds = prior_var / noise_var * n * d / (n - 1)
        evidence = dense_posterior(Z, y, prior_var * np.eye(d), np.zeros(d), noise_var, True)[2]
        return evidence + np.log(odds / (1 + odds) ** 2) / 2

    prior_var, factors = (model.prior_var_ * X.var(0)).mean(), [0.01, 0.5, 0.99, 1.01, 2, 100]
    rivals = [objective(prior_var * a, model.noise_var_ * b) for a in factors for b in factors]
    assert objective(prior_var, model.noise_var_) > max(rivals)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("prior_var", ["auto", "isotropic", "ard"])
def test_learned_variances_can_be_given_back(degree, prior_var):
    X, y = linear_data(d=2)
    model = BayesianPolyRegressor(degree, prior_var=prior_var).fit(X, y)
    again = BayesianPolyRegressor(
        degree, prior_var=model.prior_var_, noise_var=model.noise_var_
    )
    assert_close(again.fit(X, y).coef_, model.coef_, 7)
    assert_close(again.log_evidence_, model.log_evidence_, 7)


@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_each_target_is_fitted_as_if_alone(rng, model):
    X, y = linear_data()
    Y = np.column_stack([y, 1e4 * (X[:, 0] + rng.normal(size=len(y)))])
    both = clone(model).fit(X, Y)
    for t in range(2):
        alone = clone(model).fit(X, Y[:, t])
        for name in ("coef_", "intercept_", "coef_cov_", "noise_var_"):
            assert_close(getattr(both, name)[t], getattr(alone, name), 7)
        assert_close(both.predict_interval(X)[:, t], alone.predict_interval(X), 7)


def test_noise_covariance_between_targets(rng):
    X, Y = rng.normal(size=(2, 30, 2))
    model = MLERegressor().fit(X, Y)
    assert_close(model.noise_cov_, np.cov((Y - model.predict(X)).T, bias=True))


def test_degree_zero_is_the_constant_model():
    X, y = linear_data()
    expected = stats.t(39, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / 40)).interval(0.9)
    assert_close(BayesianPolyRegressor(0).fit(X, y).predict_interval(X[:1], 0.9)[0], expected)


@pytest.mark.parametrize("shape, noise_var", [((15, 2), "auto"), ((4, 6), 0.3)])
def test_draws_follow_the_posterior(shape, noise_var):
    X, y = linear_data(0, *shape)
    model = BayesianPolyRegressor(noise_var=noise_var).fit(X, y)
    mean, cov = model.predict(X[:3] + 2, return_cov=True)
    draws = model.sample_y(X[:3] + 2, 200_000, random_state=0)
    assert_close(draws.mean(axis=1), mean, 2)
    assert_close(np.cov(draws), cov, 1.7)
    coef, intercept = model.sample_coef(200_000, np.random.default_rng(0))
    functions = (X[:3] + 2) @ coef.T + intercept
    assert_close(np.cov(functions), model.predict(X[:3] + 2, return_cov=True, sigma=0)[1], 1.7)
    assert (np.abs(coef.mean(axis=0) - model.coef_) < 3 * model.coef_std_ / 200_000**0.5).all()


@pytest.mark.parametrize("degree, d", [(1, 1), (1, 30), (3, 2)])
@pytest.mark.parametrize("prior_var", ["auto", "ard", np.inf])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_rows_are_predicted_as_few_are(degree, d, prior_var, intercept):
    X, y = linear_data(0, 30_000, d)
    X = X * np.logspace(-3, 3, d) + 100 * intercept
    model = BayesianPolyRegressor(degree, prior_var=prior_var, fit_intercept=intercept)
    mean, std = model.fit(X[:200], y[:200]).predict(X, return_std=True, sigma=0)
    few_mean, covariance = model.predict(X[::100], return_cov=True, sigma=0)
    assert_close(mean[::100], few_mean, 11)
    assert_close(std[::100], np.sqrt(covariance.diagonal()), 11)


def test_a_partly_flat_prior_on_a_polynomial():
    X, y = linear_data(0, 30, 1)
    model = BayesianPolyRegressor(3, prior_var=[np.inf, 0.5, np.inf], noise_var=0.3).fit(X, y)
    design = X ** [0, 1, 2, 3]
    covariance = np.linalg.inv(design.T @ design / 0.3 + np.diag([0, 0, 2, 0]))
    assert_close(model.coef_, (covariance @ design.T @ y / 0.3)[1:])
    assert_close(model.coef_cov_, covariance[1:, 1:])


def test_draws_on_wide_data_have_the_posterior_covariance():
    X, y = linear_data(0, 3, 6)
    model = BayesianPolyRegressor(prior_var=2.0, noise_var=0.3).fit(X, y)
    covariance = dense_posterior(X, y, 2 * np.eye(6), np.zeros(6), 0.3, True)[1]
    assert_close(np.cov(model.sample_coef(200_000, 0)[0].T), covariance[1:, 1:], 1.8)

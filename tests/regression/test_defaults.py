"""Defaults on data that is not tidy: few rows, indicators, odd weights and exact fits."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from sklearn_probreg import (
    BayesianPolyRegressor,
    BayesianPolyRegressorCV,
    MAPRegressor,
    MLERegressor,
)
from tests.helpers import assert_close, linear_data, outputs, seeds, with_ones

GRID = np.linspace(0, 1, 100)[:, None]
BASES = {
    "bumps": lambda x: rbf_kernel(x, np.linspace(0, 1, 16)[:, None], gamma=150),
    "splines": SplineTransformer(n_knots=12).fit(GRID).transform,
}
LEARNED = [BayesianPolyRegressor(), BayesianPolyRegressor(prior_var="ard"), MAPRegressor()]


def levels_data(seed=0, n=300, n_seen=5):
    """A number, and six one-hot levels of which only the first few occur."""
    rng = np.random.default_rng(seed)
    level, x = rng.integers(0, n_seen, n), rng.normal(size=n)
    y = np.array([4, -2, 0, 5, -6, 3])[level] + x + rng.normal(size=n)
    return np.column_stack([x, np.eye(6)[level]]), y


def test_least_squares_gives_the_classical_intervals():
    X, y = linear_data(3, 14, 4)
    peer = sm.OLS(y, with_ones(X)).fit().get_prediction(with_ones(X + 1))
    model = MLERegressor().fit(X, y)
    assert_allclose(model.predict_interval(X + 1), peer.conf_int(obs=True))
    assert_allclose(model.predict_interval(X + 1, sigma=0), peer.conf_int())


@pytest.mark.parametrize("kind", [MLERegressor, MAPRegressor])
def test_plug_in_is_the_noise_about_the_same_fit(kind):
    X, y = linear_data(1, 15, 3)
    default, textbook = kind().fit(X, y), kind(plug_in=True).fit(X, y)
    for name in ("coef_", "coef_cov_", "noise_var_"):
        assert np.array_equal(getattr(default, name), getattr(textbook, name))
    expected = stats.norm(default.predict(X), default.noise_var_**0.5).interval(0.95)
    assert_close(textbook.predict_interval(X), np.transpose(expected))
    assert_close(textbook.predict(X, return_cov=True)[1], default.noise_var_ * np.eye(15))
    assert_close(
        textbook.sample_y(X, 50_000, 0).var(axis=1), np.full(15, default.noise_var_), 1.5
    )


@pytest.mark.parametrize(
    "model, n, d", [(MLERegressor(), 10, 4), (MAPRegressor(), 25, 50), (MAPRegressor(), 12, 5)]
)
def test_intervals_cover_on_few_rows(model, n, d):
    hits = []
    for seed in range(200):
        X, y = linear_data(seed, n + 50, d, noise=1.0)
        lower, upper = model.fit(X[:n], y[:n]).predict_interval(X[n:]).T
        hits.append((lower < y[n:]) & (y[n:] < upper))
    assert 0.92 <= np.mean(hits) <= 0.97


def test_degree_is_the_expanded_fit():
    X, y = linear_data(2, 50, 2)
    terms = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    peer, model = sm.OLS(y, with_ones(terms)).fit(), MLERegressor(degree=3).fit(X, y)
    assert_allclose(model.summary().to_frame().iloc[:, :2].T, [peer.params, peer.bse])
    ridge = MAPRegressor(degree=3, prior_var=0.5, noise_var=2.0).fit(X, y)
    assert_close(ridge.coef_, Ridge(4.0).fit(terms, y).coef_)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("n, reach", [(12, 1), (30, 1), (80, 0.6)])
@pytest.mark.parametrize("prior_var", ["auto", "ard"])
def test_local_bases_are_as_safe_as_in_bayesian_ridge(prior_var, basis, n, reach):
    worst = np.zeros(2)
    for seed in range(100, 120):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, reach, (n, 1))
        y = np.cos(5 * x[:, 0]) + rng.normal(0, 0.2, n)
        models = BayesianPolyRegressor(prior_var=prior_var), BayesianRidge()
        curves = [model.fit(BASES[basis](x), y).predict(BASES[basis](GRID)) for model in models]
        worst = np.maximum(worst, np.sqrt(((curves - np.cos(5 * GRID.T)) ** 2).mean(axis=1)))
    assert worst[0] < (1.1 * worst[1] if prior_var == "auto" else 1)


@pytest.mark.parametrize(
    "model",
    [*LEARNED, BayesianPolyRegressor(2), BayesianPolyRegressorCV([1, 2], average=True)],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_unseen_level_is_as_uncertain_as_the_levels_differ(model, form):
    X, y = levels_data()
    seen, unseen = clone(model).fit(form(X), y).predict(np.eye(7)[[1, 6]], True, sigma=0)[1]
    assert seen < 0.3
    assert 2 < unseen < 15


def test_indicators_share_the_prior_of_a_column_with_spread_one_half():
    X, y = levels_data()
    variances = BayesianPolyRegressor().fit(X, y).prior_var_
    assert_close(variances * np.append(X[:, 0].var(), [0.25] * 6), np.full(7, variances[1] / 4))


def test_a_skewed_quantity_in_tiny_units_keeps_its_own_scale(rng):
    X, _ = levels_data()
    X[:, 0] = rng.lognormal(0, 1.2, len(X))
    y = X @ [2, 1, 0, -1, 2, 0, 0] + rng.normal(size=len(X))
    X[:, 0] *= 1e-7
    model = BayesianPolyRegressor().fit(X, y)
    assert_allclose(model.coef_[0], 2e7, rtol=0.03)
    assert model.predict(np.eye(7)[6:], return_std=True, sigma=0)[1] > 1


@pytest.mark.parametrize("unit", [1e-3, 1e-16])
@pytest.mark.parametrize("shift", [0.1, 10])
def test_a_signed_or_unskewed_column_in_tiny_units_is_no_indicator(unit, shift):
    X, y = linear_data(noise=20)
    X = X - X.mean(axis=0) + shift
    tiny = BayesianPolyRegressor().fit(X * unit, y)
    assert_close(outputs(tiny, X * unit), outputs(BayesianPolyRegressor().fit(X, y), X))


@given(seeds)
@pytest.mark.parametrize("degree", [1, 2])
def test_batches_agree_on_indicators_and_relative_weights(degree, seed):
    (X, y), rng = levels_data(seed, 60), np.random.default_rng(seed)
    X = np.column_stack(
        [X, rng.beta(0.3, 3, 60), rng.beta(0.3, 3, 60) + 2 * (np.arange(60) == 7)]
    )
    weight = np.where(np.arange(60) < 30, 2.0, rng.uniform(0.1, 3, 60))
    model = BayesianPolyRegressor(degree)
    for rows in np.array_split(np.arange(60), 9):
        model.partial_fit(X[rows], y[rows], weight[rows])
    assert_close(outputs(model, X), outputs(clone(model).fit(X, y, weight), X), 6)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_flag_that_falls_silent_in_a_forgetting_stream(rng, degree):
    model = BayesianPolyRegressor(degree)
    for step in range(300):
        X = np.column_stack([rng.normal(size=15), (rng.random(15) < 0.4) * (step < 10)])
        model.partial_fit(X, X @ [2, -1] + rng.normal(size=15)).discount(0.8)
    assert 1.5 < model.predict([[0, 1]], return_std=True)[1] < 20


@pytest.mark.parametrize("kind", ["decay", "precision", "normalised"])
@pytest.mark.parametrize("model", [MLERegressor(), BayesianPolyRegressor()], ids=repr)
def test_weights_that_are_not_counts(rng, model, kind):
    hits = []
    for _ in range(150):
        x, spread = rng.normal(size=600), rng.uniform(0.02, 0.1, 600)
        weight, noise = {
            "decay": (0.97 ** np.arange(600), 0.5),
            "precision": (spread**-2, spread),
            "normalised": (spread / spread.sum(), 0.5),
        }[kind]
        table = (
            model.fit(x[:, None], x + noise * rng.normal(size=600), weight).summary().columns
        )
        hits.append(table["lower"][1] < 1 < table["upper"][1])
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e6])
def test_relative_weights_stand_for_their_effective_size(rng, unit):
    (X, y), weight = linear_data(), rng.uniform(0.1, 2, 40)
    model = MLERegressor().fit(X, y, weight * unit)
    assert_close(model.summary().statistics["n_rows"], weight.sum() ** 2 / (weight @ weight))
    halved = model.summary().statistics["n_rows"] / 2
    assert_close(model.discount(0.5).summary().statistics["n_rows"], halved)


def test_given_variances_take_weights_as_ridge_does(rng):
    (X, y), weight = linear_data(), rng.uniform(0.01, 0.2, 40)
    model = MAPRegressor(prior_var=1.0, noise_var=3.0).fit(X, y, weight)
    assert_close(model.coef_, Ridge(3.0).fit(X, y, weight).coef_)


@pytest.mark.parametrize("noise", [0, 1e-10, 1e-6, 1e-3, 1])
@pytest.mark.parametrize("seed", range(12))
def test_the_lasso_is_optimal_on_collinear_columns(seed, noise):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(0, 50, (80, 3))
    X = np.hstack([numbers, numbers[:, :1] + numbers[:, 1:2]])
    X = np.hstack([X, *(np.eye(k)[rng.integers(0, k, 80)] for k in (2, 7, 12))])
    y = numbers @ [2, 1, -1] + X[:, 6] + noise * rng.normal(size=80)
    model = MAPRegressor(prior="laplace").fit(X, y)
    rates, centred = np.sqrt(2 / model.prior_var_), X - X.mean(axis=0)
    slopes, limits = centred.T @ (y - model.predict(X)), model.noise_var_ * rates
    wanted = np.where(model.coef_, np.sign(model.coef_) * limits, slopes.clip(-limits, limits))
    assert (np.abs(slopes - wanted) <= 1e-10 * np.linalg.norm(y) * X.std(axis=0) * 9).all()
    # Among all the coefficients with these predictions, none has a smaller penalty.
    rates = rates / rates.max()
    rival = linprog(
        np.tile(rates, 2), A_eq=np.c_[centred, -centred], b_eq=centred @ model.coef_
    )
    assert rates @ np.abs(model.coef_) <= rival.fun * (1 + 1e-6)


def test_a_pruned_term_has_the_error_that_it_would_if_kept(rng):
    X = rng.normal(size=(200, 8))
    y = 4 * X[:, 0] + rng.normal(size=200)
    model = BayesianPolyRegressor(prior_var="ard").fit(X, y)
    table, pruned = model.summary(), model.coef_ == 0
    assert pruned.sum() >= 5
    assert table.columns["pruned"].tolist() == [False, *pruned]
    assert "~ Pruned" in str(table)
    assert_close(model.coef_cov_.diagonal(), model.coef_std_**2)
    for j in np.flatnonzero(pruned):
        peer = sm.OLS(y, with_ones(X[:, [*np.flatnonzero(~pruned), j]])).fit()
        assert_allclose(model.coef_std_[j], peer.bse[-1], rtol=0.03)


@pytest.mark.parametrize("effect", [0.2, 0.45])
def test_a_weak_effect_is_covered_whether_pruned_or_not(rng, effect):
    hits = []
    for _ in range(150):
        X = rng.normal(size=(45, 12))
        y = 2 * X[:, 5] + effect * X[:, 0] + rng.normal(size=45)
        table = BayesianPolyRegressor(prior_var="ard").fit(X, y).summary().columns
        hits.append(table["lower"][1] < effect < table["upper"][1])
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize(
    "model", [*LEARNED, MLERegressor(), MLERegressor(plug_in=True)], ids=repr
)
@pytest.mark.parametrize("kind", ["constant", "exact"])
def test_noise_learned_as_zero_warns_when_uncertainty_is_asked_for(model, kind):
    X, _ = linear_data(0, 8, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = clone(model).fit(X, np.full(8, 0.3) if kind == "constant" else X @ [1, 2])
        model.predict(X)
    for ask in (model.predict_dist, model.sample_y, lambda _: model.summary()):
        with pytest.warns(UserWarning, match="give noise_var"):
            ask(X)


@pytest.mark.parametrize(
    "start, span, degree", [(1950, 70, 8), (1990, 30, 6), (1.7e9, 3e6, 5), (1.7e9, 3600, 3)]
)
def test_rank_lost_to_rounding_warns(rng, start, span, degree):
    x = start + np.linspace(0, span, 90)[:, None]
    y = np.sin(8 * (x[:, 0] - start) / span) + rng.normal(0, 0.1, 90)
    with pytest.warns(UserWarning, match="degree="):
        MLERegressor().fit(x ** np.arange(1, degree + 1), y)


@pytest.mark.filterwarnings("error")
def test_exact_collinearity_stays_quiet():
    X, y = levels_data()
    years = np.linspace(1950, 2020, len(y))[:, None] ** np.arange(5)
    assert MLERegressor().fit(np.column_stack([X, years, 3 * X[:, 0]]), y).rank_ == 10


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_an_empty_batch_leaves_the_prior(degree, form):
    X, y = linear_data(0, 4, 2)
    model = BayesianPolyRegressor(
        degree, prior_var=2.0, prior_mean=0.5, noise_var=0.3, fit_intercept=False
    ).partial_fit(form(X[:0]), y[:0])
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    mean, covariance = model.predict(X, return_cov=True)
    assert_close(mean, terms.sum(axis=1) / 2)
    assert_close(covariance, 2 * terms @ terms.T + 0.3 * np.eye(4))
    assert_close(
        model.sample_coef(100_000, 0)[0].var(axis=0), np.full(terms.shape[1], 2.0), 1.7
    )
    assert_close(outputs(model.partial_fit(X, y), X), outputs(clone(model).fit(X, y), X))


def test_no_seed_follows_numpys_global_one():
    (X, y), draws = linear_data(), []
    model = BayesianPolyRegressor().fit(X, y)
    for seed in (1, 1, 2):
        np.random.seed(seed)  # noqa: NPY002
        draws.append(model.sample_y(X))
    assert np.array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])


@pytest.mark.parametrize("degree, d", [(10**6, 1), (100, 100_000), (12, 50)])
def test_a_huge_degree_is_refused(degree, d):
    for model in (MLERegressor(degree=degree), BayesianPolyRegressorCV([1, degree])):
        with pytest.raises(ValueError, match="the limit is"):
            model.fit(*linear_data(0, 3, d))


def test_a_huge_number_of_draws_is_refused():
    X, y = linear_data()
    model = BayesianPolyRegressor().fit(X, y)
    for draw in (lambda n: model.sample_y(X, n), model.sample_coef):
        with pytest.raises(ValueError, match="Lower n_samples"):
            draw(10**12)


@pytest.mark.parametrize("prior_var", ["auto", "ard"])
@pytest.mark.parametrize("target", [np.sin, lambda x: np.exp(x / 2)])
def test_bumps_beyond_the_data_stay_tame(prior_var, target):
    def bumps(x):
        return np.exp(-((x[:, None] - np.arange(0, 13, 2.0)) ** 2))

    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 6, 70)
        model = BayesianPolyRegressor(prior_var=prior_var)
        model.fit(bumps(x), target(x) + rng.normal(0, 0.3, 70))
        assert np.abs(model.predict(bumps(np.array([8.0, 10, 12])))).max() < 5 * target(x).max()


def test_weights_that_leave_too_few_rows_say_so():
    X, y = linear_data(0, 200, 10)
    weight = np.r_[100.5, np.ones(199)]
    with pytest.warns(UserWarning, match="200 rows stand for only 8.7.*pass sigma"):
        model = MLERegressor().fit(X, y, weight)
    assert_close(model.noise_var_, np.average((y - model.predict(X)) ** 2, weights=weight))


def test_an_empty_batch_suits_any_stream():
    X, y = linear_data()
    model = MLERegressor().fit(X, np.column_stack([y, -y]), sigma=np.full(40, 2.0))
    expected = model.predict(X, return_std=True, sigma=1)
    assert_close(model.partial_fit(X[:0], []).predict(X, return_std=True, sigma=1), expected)
    with pytest.raises(ValueError, match="0 sample"):
        model.partial_fit(X[:0], y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", ["laplace", "student_t"])
def test_a_fill_value_does_not_make_the_noise_look_like_rounding(noise):
    X, y = linear_data()
    y[7] = 1e20
    assert 1 < np.ptp(MLERegressor(noise=noise).fit(X, y).predict_interval(X[:1])) < 5


@pytest.mark.parametrize("unit", [1e-2, 1e-6])
def test_a_strong_effect_of_a_column_that_looks_like_an_indicator_is_kept(rng, unit):
    """A concentration lies in [0, 1] and is mostly near 0, but that range is not its scale."""
    X = rng.normal(size=(200, 30))
    X[:, 0] = rng.exponential(size=200) ** 2 * unit / 30
    y = X[:, 0] / X[:, 0].std() + X[:, 1:].sum(axis=1) + rng.normal(size=200)
    exact = sm.OLS(y, with_ones(X)).fit()
    assert_allclose(BayesianPolyRegressor().fit(X, y).coef_[0], exact.params[1], rtol=0.03)

"""The shape of the learned prior: Legendre polynomials, flags and local bases."""

import math

import numpy as np
import pytest
from hypothesis import given
from scipy import sparse
from scipy.special import eval_legendre
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler, SplineTransformer, StandardScaler

from sklearn_probreg import BayesianPolyRegressor, BayesianPolyRegressorCV, MAPRegressor
from tests.helpers import assert_close, dense_posterior, linear_data, outputs, seeds, with_ones

LEARNED = [
    BayesianPolyRegressor(),
    BayesianPolyRegressor(3),
    BayesianPolyRegressor(2, prior_var="ard"),
    MAPRegressor(degree=2, prior="laplace"),
    MAPRegressor(noise="student_t"),
]
SPLINES = SplineTransformer(n_knots=9).fit([[0], [1]]).transform


def legendre_terms(X, train, powers):
    """Products of polynomials of unit variance, each times the deviation of its prior."""
    u, degrees = (X - train.mean(axis=0)) / (3**0.5 * train.std(axis=0)), powers.sum(axis=1)
    factors = eval_legendre(powers, u[:, None, :]) * np.sqrt(2 * powers + 1)
    at_rows = eval_legendre(
        powers, (train - train.mean(axis=0))[:, None] / (3**0.5 * train.std(axis=0))
    )
    spreads = (at_rows * np.sqrt(2 * powers + 1)).prod(axis=2).std(axis=0)
    return (
        factors.prod(axis=2)
        / np.maximum(spreads / 10, 1)
        * np.sqrt(degrees**-3.0 / np.bincount(degrees)[degrees])
    )


@pytest.mark.parametrize("n, d, degree", [(40, 3, 2), (12, 1, 9), (50, 2, 5), (30, 7, 3)])
def test_the_posterior_is_that_of_legendre_polynomials(n, d, degree):
    X, y = linear_data(1, n, d)
    X, y, new = 50 + X * np.arange(1, d + 1), y + X[:, 0] ** 2, slice(None, None, 3)
    model = BayesianPolyRegressor(degree).fit(X, y)
    terms = legendre_terms(X, X, model.powers_)
    prior = model._model.posteriors[0].prior_scale * np.eye(terms.shape[1])
    mean, covariance, evidence = dense_posterior(
        terms, y, prior, np.zeros(len(prior)), model.noise_var_, intercept=True
    )
    rows = with_ones(legendre_terms(X[new] + 0.3, X, model.powers_))
    dist = model.predict_dist(X[new] + 0.3, sigma=0)
    assert_close(dist.loc, rows @ mean, 7)
    assert_close(dist.scale**2, (rows @ covariance * rows).sum(axis=1), 6)
    assert_close(model.log_evidence_, evidence, 7)


@pytest.mark.parametrize("d, degree", [(2, 2), (2, 4), (7, 3)])
def test_the_learned_polynomial_prior_can_be_given_back(d, degree):
    X, y = linear_data(2, 60, d)
    model = BayesianPolyRegressor(degree).fit(X, y)
    given = BayesianPolyRegressor(
        degree, prior_var=model.prior_var_, noise_var=model.noise_var_
    )
    assert_close(given.fit(X, y).predict(X), model.predict(X), 6)


@pytest.mark.parametrize("degree", [5, 9, 25, 100])
def test_a_high_degree_follows_a_sine_through_ten_points(rng, degree):
    X, grid = np.linspace(0, 1, 10)[:, None], np.linspace(0.03, 0.97, 30)
    errors, hits, truth = [], [], np.sin(2 * math.pi * grid)
    for _ in range(150 if degree < 10 else 40):
        y = np.sin(2 * math.pi * X[:, 0]) + rng.normal(0, 0.25, 10)
        dist = BayesianPolyRegressor(degree).fit(X, y).predict_dist(grid[:, None], sigma=0)
        errors.append(np.sqrt(np.mean((dist.mean() - truth) ** 2)))
        hits.append(np.abs(dist.cdf(truth) - 0.5) < 0.475)
    assert np.mean(errors) < (0.21 if degree < 10 else 0.24)
    assert np.mean(hits) > 0.85


@pytest.mark.parametrize("degree", range(3, 10))
def test_bishops_ten_points(reference, degree):
    x, y = np.loadtxt(
        reference / "tables" / "prml_curvefitting.csv", delimiter=",", skiprows=1
    ).T
    assert BayesianPolyRegressor(degree).fit(x[:, None], y).score(x[:, None], y) > 0.8


@pytest.mark.parametrize("degree", [9, 19, 28])
def test_a_high_degree_does_not_go_flat_on_a_skewed_input(rng, degree):
    x = rng.lognormal(size=(400, 1))
    y = np.cos(2 * np.log(x[:, 0])) + rng.normal(0, 0.2, 400)
    assert BayesianPolyRegressor(degree).fit(x, y).score(x, y) > 0.7


def test_a_dose_beside_wide_sparse_columns_keeps_its_own_units(rng):
    words, dose = sparse.random_array((200, 2000), density=0.02, rng=0), rng.lognormal(size=200)
    dose[:3] = 0
    y = 0.5 * dose + rng.normal(0, 0.2, 200)
    X = sparse.hstack([1e-6 * dose[:, None], words], format="csr")
    assert BayesianPolyRegressor().fit(X, y).coef_[0] > 0.35e6


def mixed_table(rng, n=60):
    """A number, two skewed amounts, a share, a common and a rare flag, and three levels."""
    amounts, flags = rng.lognormal(0, 1.3, (n, 2)), rng.random((n, 2)) < [0.7, 0.06]
    flags[:2] = [[True, False], [False, True]]
    levels = np.eye(3)[np.arange(n) % 3]
    X = np.column_stack([rng.normal(size=n), amounts, rng.beta(1, 3, n), flags, levels])
    return X, X @ [1, 0.1, 0.3, 1, 1, 2, 0, 1, -1] + rng.normal(size=n)


@given(seeds)
@pytest.mark.parametrize("model", LEARNED[:4], ids=repr)
def test_units_and_coding_change_nothing(model, seed):
    rng = np.random.default_rng(seed)
    X, y = mixed_table(rng)
    expected = outputs(clone(model).fit(X, y), X)
    units = 10 ** rng.uniform(-8, 4, 9) * rng.choice([-1, 1], 9)
    recoded = [X * np.abs(units), (X + rng.integers(-2, 3, 9)) * units]
    for rows in [*recoded, *(s.fit_transform(X) for s in (StandardScaler(), MinMaxScaler()))]:
        assert_close(outputs(clone(model).fit(rows, y), rows), expected, 4)


@pytest.mark.parametrize("model", LEARNED, ids=repr)
@pytest.mark.parametrize("off, on", [(1, 0), (1, 2), (0, 1e-5), (-1, 1), (0, 0.5)])
def test_a_flag_is_any_two_values(rng, model, off, on):
    X, y = mixed_table(rng)
    recoded = X.copy()
    recoded[:, 4:] = np.where(X[:, 4:], on, off)
    expected = outputs(clone(model).fit(X, y), X)
    assert_close(outputs(clone(model).fit(recoded, y), recoded), expected, 5)


def test_a_flag_that_was_always_on_is_as_unknown_as_one_that_never_was(rng):
    X, y = mixed_table(rng)
    X[:, 5], new = 0, X[X[:, 5] == 1]
    swap = np.where(np.arange(9) == 5, -1, 1)
    expected = outputs(BayesianPolyRegressor().fit(X, y), new)
    model = BayesianPolyRegressor().fit(X * swap + (swap < 0), y)
    assert_close(outputs(model, new * swap + (swap < 0)), expected)
    assert model.coef_std_[5] > 0.3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_dose_beside_splines_keeps_its_own_units(rng, form):
    x, dose = rng.uniform(0, 0.8, (150, 1)), rng.lognormal(0, 1.2, 150)
    y = np.sin(6 * x[:, 0]) + 0.1 * dose + rng.normal(0, 0.3, 150)
    fits = [
        BayesianPolyRegressor().fit(form(np.c_[dose * unit, SPLINES(x)]), y)
        for unit in (1, 1e-7)
    ]
    assert_close(fits[1].coef_ * np.r_[1e-7, np.ones(11)], fits[0].coef_)
    assert np.ptp(fits[1].prior_var_[1:]) < 1e-9 * fits[1].prior_var_[1]


@pytest.mark.parametrize("width, n_bumps", [(0.015, 70), (0.05, 300), (0.1, 9), (0.13, 12)])
def test_bumps_that_the_rows_barely_reach_stay_tame(rng, width, n_bumps):
    def bumps(x):
        return np.exp(-(((x - np.linspace(0, 1, n_bumps)) / width) ** 2) / 2)

    for _ in range(10):
        x = rng.uniform(0, 0.35, (40, 1))
        model = BayesianPolyRegressor().fit(
            bumps(x), np.sin(6 * x[:, 0]) + rng.normal(0, 0.2, 40)
        )
        assert np.abs(outputs(model, bumps(np.linspace(0, 1, 50)[:, None]))).max() < 4


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["flags", "scaled flags", "splines"])
def test_long_data_has_the_prior_of_its_short_batches(rng, kind, form):
    """Of long data, a few rows and the moments stand in for the ranges where they can."""
    n = 60_000
    flags = np.column_stack([rng.random(n) < 0.3, np.arange(n) == 7, np.zeros(n), np.ones(n)])
    others = {
        "flags": flags,
        "scaled flags": 3 * flags - 1,
        "splines": SPLINES(rng.random((n, 1))),
    }
    X = np.column_stack([rng.normal(size=n), 5 * rng.lognormal(size=n), others[kind]])
    y, stream = X[:, :3].sum(axis=1) + rng.normal(size=n), BayesianPolyRegressor()
    for rows in np.array_split(np.arange(n), 12):
        stream.partial_fit(X[rows], y[rows])
    assert_close(BayesianPolyRegressor().fit(form(X), y).prior_var_, stream.prior_var_, 6)


def test_each_degree_of_a_search_has_its_own_fits_evidence(rng):
    X, y = mixed_table(rng)
    search = BayesianPolyRegressorCV(range(4)).fit(X, y)
    expected = [BayesianPolyRegressor(degree).fit(X, y).log_evidence_ for degree in range(4)]
    assert_close(search.cv_results_["mean_test_score"], expected, 7)

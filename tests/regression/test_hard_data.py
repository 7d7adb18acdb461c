"""Data on which a regressor can be silently wrong, and data with no ordinary answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_diabetes

from sklearn_probreg import BayesianPolyRegressor, MAPRegressor, MLERegressor
from tests.helpers import (
    NOISES,
    assert_close,
    exact_polynomial_posterior,
    linear_data,
    with_ones,
)

MODELS = [MLERegressor(), MAPRegressor(), BayesianPolyRegressor()]
EVERY_FAMILY = [
    BayesianPolyRegressor(),
    BayesianPolyRegressor(2, prior_var="ard"),
    BayesianPolyRegressor(prior_var="isotropic"),
    BayesianPolyRegressor(prior_var=1.0),
    *(MLERegressor(noise=noise) for noise in NOISES),
    *(MLERegressor(noise=noise, noise_var=1.0) for noise in NOISES),
    *(MAPRegressor(noise=n, prior=p) for n in NOISES for p in ("gaussian", "laplace")),
]


@pytest.mark.parametrize("unit", [1e3, 1e-6, 1e-100, 1e100])
def test_diabetes_in_other_units(unit):
    X, y = load_diabetes(return_X_y=True)
    model = BayesianPolyRegressor().fit(X, y * unit)
    assert model.score(X, y * unit) > 0.51
    assert_allclose(model.predict(X, return_std=True)[1] / unit, 55, rtol=0.05)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_values_whose_squares_leave_float64_are_refused(model, unit):
    X, y = linear_data()
    with pytest.raises(ValueError, match="float64"):
        clone(model).fit(X, y * unit)


@pytest.mark.parametrize("n", [40, 50_000])
@pytest.mark.parametrize("unit", [1e-155, 1e-160, 1e-200])
def test_a_column_that_underflows_counts_as_zero(n, unit):
    X, y = linear_data(n=n)
    model = BayesianPolyRegressor().fit(X * [1, 1, unit], y)
    assert_close(model.coef_, [*BayesianPolyRegressor().fit(X[:, :2], y).coef_, 0])


def test_degree_five_on_raw_years(rng):
    years = np.linspace(1950, 2020, 200)
    truth = np.polynomial.Legendre([1, 2, -1, 1, 0.5, 2], domain=[1950, 2020])(years)
    y = truth + 0.05 * rng.normal(size=200)
    model = BayesianPolyRegressor(5).fit(years[:, None], y)
    assert np.abs(model.predict(years[:, None]) - truth).max() < 0.06
    assert_allclose(model.noise_var_, 0.05**2, rtol=0.25)


@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_unix_time_beside_a_flag(rng, model, n):
    X = np.column_stack([1.7e9 + rng.uniform(0, 3e7, n), rng.integers(0, 2, n)])
    y = (X - [1.7e9, 0]) @ [1e-7, 5] + 0.1 * rng.normal(size=n)
    assert_allclose(clone(model).fit(X, y).coef_, [1e-7, 5], rtol=0.03)


def test_wide_data_keeps_its_noise():
    fits = [BayesianPolyRegressor().fit(*linear_data(s, 30, 100, noise=5)) for s in range(30)]
    assert min(fit.noise_var_ for fit in fits) > 2.5


def test_weak_slopes_keep_a_prior():
    for seed in range(30):
        X, y = linear_data(seed, 50, 3, noise=30)
        model = BayesianPolyRegressor().fit(X, y)
        assert (model.coef_std_ > 0.1 * MLERegressor().fit(X, y).coef_std_).all()


def test_a_repeated_row_of_wide_data_does_not_remove_the_noise():
    X, y = linear_data(0, 30, 100, noise=5)
    once = BayesianPolyRegressor().fit(X, y)
    twice = BayesianPolyRegressor().fit(X, y, sample_weight=[2] + [1] * 29)
    assert_allclose(twice.noise_var_, once.noise_var_, rtol=0.5)


def test_the_square_of_a_balanced_two_level_column_is_constant(rng):
    x = np.tile([0.1, 0.7], 20)[:, None]
    y = 3 * x[:, 0] + rng.normal(size=40)
    line, parabola = (BayesianPolyRegressor(degree).fit(x, y) for degree in (1, 2))
    assert_close(parabola.predict([[0.4], [2.0]]), line.predict([[0.4], [2.0]]))


def test_float32_with_a_large_offset(rng):
    X = (1e4 + rng.normal(size=(500_000, 3))).astype(np.float32)
    y = ((X - 1e4) @ [1, -2, 3] + rng.normal(size=len(X))).astype(np.float32)
    expected = np.linalg.lstsq(with_ones(X.astype(float) - 1e4), y.astype(float), rcond=None)[0]
    model = MLERegressor().fit(X, y)
    assert_close(model.coef_, expected[1:], 10)
    assert_close(model.predict(X[:9]), with_ones(X[:9].astype(float) - 1e4) @ expected, 10)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_weights_that_sum_to_one(model):
    X, y = linear_data()
    shares = clone(model).fit(X, y, sample_weight=np.full(40, 1 / 40))
    assert_close(shares.predict_interval(X), clone(model).fit(X, y).predict_interval(X))


@pytest.mark.parametrize("n", [60, 30_000])
def test_one_hot_columns_get_the_minimum_norm_solution(rng, n):
    X = np.column_stack([np.eye(4)[rng.integers(0, 4, n)], rng.normal(size=(n, 6)), np.ones(n)])
    y = X @ np.arange(11) + rng.normal(size=n)
    model, sizes = MLERegressor().fit(X, y), X[:, :-1].std(axis=0)
    unit = (X[:, :-1] - X[:, :-1].mean(axis=0)) / sizes
    assert model.rank_ == 10
    assert_close(model.coef_, [*np.linalg.pinv(unit, rcond=1e-10) @ y / sizes, 0])
    flat = BayesianPolyRegressor(prior_var=np.inf).fit(X, y)
    assert np.isfinite(flat.predict(X, return_std=True)[1]).all()
    with pytest.warns(UserWarning, match="infinite"):
        assert np.isinf(flat.predict(np.ones((1, 11)), return_std=True)[1])


@pytest.mark.filterwarnings("ignore:The predictive spread is infinite")
@pytest.mark.filterwarnings("ignore:The noise was learned as zero")
@pytest.mark.parametrize(
    "kind", ["constant y", "zero y", "exact", "wide", "one row", "constant X"]
)
@pytest.mark.parametrize("model", EVERY_FAMILY, ids=repr)
def test_degenerate_data_has_an_answer(model, kind):
    X, y = linear_data(0, *{"wide": (6, 15), "one row": (1, 3)}.get(kind, (20, 3)))
    y = {"constant y": 0 * y + 0.1, "zero y": 0 * y, "exact": X @ np.ones(len(X.T))}.get(
        kind, y
    )
    X = 0 * X + 0.3 if kind == "constant X" else X
    model = clone(model).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.isfinite(mean).all()
    # Only with no row to spare for a learned noise is the spread unknown.
    no_freedom = kind == "one row" or (kind == "wide" and isinstance(model, MLERegressor))
    for spread in (std, model.coef_std_):
        if no_freedom and model.noise_var == "auto":
            assert np.isinf(spread).all()
        else:
            assert ((spread >= 0) & (spread < 100)).all()
    if kind in ("wide", "constant X") or model.noise_var != "auto":
        assert (model.predict(X + 1, return_std=True)[1] > 0.01).all()
    assert "nan" not in str(model.summary())
    if kind in ("constant y", "zero y", "exact") and model.noise_var == "auto":
        assert_allclose(mean, y, atol=1e-6)


def test_no_residual_freedom_is_not_certainty():
    X, y = linear_data(0, 4, 3)
    model = MLERegressor().fit(X, y)
    assert np.isinf(model.coef_std_).all()
    with pytest.warns(UserWarning, match="infinite"):
        assert np.isinf(model.predict(X, return_std=True)[1]).all()
    with pytest.raises(ValueError, match="Cannot draw"):
        model.sample_y(X)


@pytest.mark.parametrize("degree, n", [(1, 1), (3, 1), (3, 2), (6, 3), (6, 5), (10, 8)])
def test_fewer_raw_years_than_terms_under_a_given_prior(rng, degree, n):
    years, y = 2000 + rng.normal(size=n + 3), rng.normal(size=n)
    model = BayesianPolyRegressor(degree, prior_var=1.0, noise_var=0.1).fit(years[:n, None], y)
    _, means, variances = exact_polynomial_posterior(years[:n], y, degree, 1.0, 0.1, years)
    mean, std = model.predict(years[:, None], return_std=True)
    assert np.abs((mean - means) / std).max() < 1e-10
    assert np.abs(std**2 / variances - 1).max() < 1e-8

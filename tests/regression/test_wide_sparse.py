"""Wide sparse data gives what its dense copy gives, and is never filled in."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from sklearn_probreg import (
    BayesianPolyRegressor,
    BayesianPolyRegressorCV,
    MAPRegressor,
    MLERegressor,
)
from sklearn_probreg._core.rows.sample import Sample
from tests.helpers import assert_close, outputs


def wide_data(n=60, d=1200, density=0.02):
    """Word counts, some flags, and a filled column that is far from zero."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, d), density=density, format="lil", rng=rng)
    X[:, 0], X[:, 1] = 1.7e9 + rng.normal(size=(n, 1)), rng.random((n, 1)) < 0.3
    X = X.tocsr() * np.where(np.arange(d) < 2, 1, 3)
    X = sparse.csr_array(X)
    return X, (X[:, 1:] @ rng.normal(size=(d - 1, 2))) + rng.normal(size=(n, 2))


@pytest.mark.parametrize(
    "model",
    [
        BayesianPolyRegressor(),
        BayesianPolyRegressor(prior_var="isotropic", noise_var=0.5),
        BayesianPolyRegressor(prior_var=0.3, prior_mean=np.r_[0, np.full(1199, 0.1)]),
        BayesianPolyRegressor(prior_var="ard"),
        BayesianPolyRegressorCV(prior_vars=[0.1, 1.0, "auto"], criterion="log_likelihood"),
        MAPRegressor(prior_var=np.r_[0, np.ones(1199)], noise_var=1.0, fit_intercept=False),
        MAPRegressor(prior="laplace", prior_var=0.5, noise_var=1.0),
    ],
    ids=lambda model: repr(model)[:70],
)
def test_the_fit_is_the_dense_one(rng, model):
    X, Y = wide_data()
    sides = {"sample_weight": rng.integers(0, 3, 50), "sigma": rng.uniform(0.5, 2, 50)}
    expected = clone(model).fit(X[:50].toarray(), Y[:50], **sides)
    found = pickle.loads(pickle.dumps(clone(model).fit(X[:50], Y[:50], **sides)))
    for name in ("coef_", "coef_std_", "noise_var_"):
        assert_close(getattr(found, name), getattr(expected, name), 6)
    for ask in ({"return_std": True}, {"return_cov": True}):
        ours, theirs = (m.predict(X[45:], sigma=1, **ask) for m in (found, expected))
        assert_close(ours[0], theirs[0], 6)
        assert_close(ours[1], theirs[1], 6)


def test_least_squares_passes_through_the_rows():
    X, Y = wide_data()
    assert_close(MLERegressor().fit(X[:, 1:], Y).predict(X[:, 1:]), Y)


@pytest.mark.parametrize("n", [60, 700])
def test_batches_equal_one_fit_even_as_the_data_grows_tall(n):
    X, Y = wide_data(n)
    model = BayesianPolyRegressor()
    for i, rows in enumerate(np.array_split(np.arange(n), 5)):
        batch = X[rows].toarray() if i == 4 and n == 60 else X[rows]
        model.partial_fit(batch, Y[rows, 0])
    expected = clone(model).fit(X.toarray(), Y[:, 0])
    assert_close(outputs(model.discount(0.7), X[:9]), outputs(expected.discount(0.7), X[:9]), 6)


def test_draws_have_the_predictive_spread():
    X, Y = wide_data()
    model = BayesianPolyRegressor(noise_var=0.5).fit(X[:50], Y[:50, 0])
    std = model.predict(X[47:53], return_std=True)[1]
    assert_close(model.sample_y(X[47:53], 5000, 0).std(axis=1), std, 1.3)


def test_memory_follows_the_non_zeros():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 100_000), density=0.001, format="csr", rng=rng)
    tracemalloc.start()
    model = BayesianPolyRegressor().fit(X, rng.normal(size=400))
    with threadpool_limits(1):  # each thread holds a block, and cores differ by machine
        assert np.isfinite(model.predict(X[:50], return_std=True)[1]).all()
        assert np.isfinite(model.coef_std_).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 100_000 / 3


def test_nan_is_named():
    X, Y = wide_data()
    X.data[5] = np.nan
    with pytest.raises(ValueError, match="X contains NaN, first in row 0"):
        BayesianPolyRegressor().fit(X, Y)


def test_too_many_wide_rows_are_refused():
    X = sparse.eye_array(30_000, 100_000, format="csr")
    with pytest.raises(ValueError, match="Gram matrix of 30,000 wide rows would need"):
        BayesianPolyRegressor().fit(X, np.arange(30_000))


def test_one_column_of_far_larger_values_costs_no_digits(rng):
    X, Y = wide_data()
    X = sparse.hstack([X, rng.uniform(0, 1e7, (60, 1))], format="csr")
    model = BayesianPolyRegressor(prior_var=1.0, noise_var=0.1)
    assert_close(outputs(clone(model).fit(X, Y), X), outputs(model.fit(X.toarray(), Y), X), 6)


def test_a_dense_row_leaves_a_stream_sparse():
    X, Y = wide_data()
    model = BayesianPolyRegressor().fit(X, Y).partial_fit(X[:1].toarray(), Y[:1])
    assert len(pickle.dumps(model)) < 8 * X.shape[0] * X.shape[1] / 5


def test_too_many_wide_rows_are_refused_before_any_is_read(rng, monkeypatch):
    X = sparse.random_array((30_000, 1_000_000), density=1e-6, format="csr", rng=rng)
    monkeypatch.delattr(Sample, "part")
    with pytest.raises(ValueError, match="Gram matrix of 30,000 wide rows"):
        BayesianPolyRegressor().fit(X, np.ones(30_000))

"""Sparse input, many classes, and requests past the limit."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GaussianNaiveBayes
from sklearn_probreg._core.class_densities import statistic
from tests.helpers import assert_close, class_data


@pytest.mark.parametrize("df", [np.inf, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_naive_bayes_is_the_dense_one(rng, df, dtype):
    X, y = class_data(1, 300, 9)
    X[:, 3:] *= rng.random((300, 6)) < 0.3
    X[:, 0] += 1e7 if dtype is np.float64 else 1e3
    X[:, 1], X[:, 4], X[:, 6] = 0.1, X[:, 4] > 0, 0
    X[rng.random(X.shape) < 0.05] = np.nan
    X, weight = X.astype(dtype), rng.uniform(0, 2, 300) * (rng.random(300) < 0.9)
    expected = GaussianNaiveBayes(df=df).fit(X, y, weight)
    model = GaussianNaiveBayes(df=df).fit(sparse.csr_array(X), y, weight)
    assert_allclose(model.variances_, expected.variances_, rtol=1e-10)
    assert_close(
        model.predict_joint_log_proba(sparse.csc_matrix(X)),
        expected.predict_joint_log_proba(X),
        8,
    )
    X[4, 8] = np.inf
    for call in (model.predict, lambda rows: model.fit(rows, y)):
        with pytest.raises(ValueError, match="infinity, first in row 4, column 8"):
            call(sparse.csr_array(X))


@pytest.mark.parametrize("df", [np.inf, 3])
def test_sparse_naive_bayes_never_makes_its_rows_dense(rng, df, monkeypatch):
    y = np.arange(40_000) % 2
    columns = 10 * rng.integers(0, 2000, 40_000) + y
    values = np.where(columns < 10_000, 1, rng.uniform(1, 2, 40_000))
    X = sparse.csr_array((values, (np.arange(40_000), columns)), shape=(40_000, 20_000))
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert GaussianNaiveBayes(df=df).fit(X, y).score(X, y) > 0.99


def test_a_tied_model_holds_one_matrix(monkeypatch):
    X, y = class_data(0, 12_000, 40, 200)
    monkeypatch.setattr(statistic, "_UNPOOLED_CELLS", 10_000)
    monkeypatch.setattr("sklearn_probreg._core.common.MAX_BYTES", 8 * 40_000)
    tracemalloc.start()
    model = GaussianGenerativeClassifier(covariance="tied", shrinkage=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    residuals = X - model.means_[y]
    assert_close(model.covariances_[0], residuals.T @ residuals / 12_000)
    assert peak < 8 * 200 * 40**2
    with pytest.raises(ValueError, match="200 covariance matrices"):
        GaussianGenerativeClassifier().fit(X, y)


@pytest.mark.parametrize("model", [GaussianNaiveBayes(), GaussianDensity()], ids=repr)
def test_too_many_draws_are_refused(model):
    with pytest.raises(ValueError, match=r"n_samples.*GiB"):
        model.fit(*class_data()).sample(10**12)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_long_one_hot_data_is_its_short_batches(rng, kind, form, weighted):
    X, y = class_data(0, 3000, 2)
    X = np.column_stack([X + 1e6 * weighted, np.eye(90)[rng.integers(0, 30 * y + 20)]])
    X[-1, 2] = 0.5  # after the rows that suggest which columns are flags
    weight = rng.integers(0, 3, 3000) if weighted else np.ones(3000)
    weight[-1], streamed = 1, GaussianGenerativeClassifier(covariance=kind)
    for rows in np.array_split(np.arange(3000), 30):
        streamed.partial_fit(X[rows], y[rows], sample_weight=weight[rows])
    model = GaussianGenerativeClassifier(covariance=kind).fit(form(X), y, weight)
    assert model.binary_features_.sum() == 89
    assert_allclose(model.score_samples(X), streamed.score_samples(X), rtol=1e-7)


def test_sparse_flags_alone_are_the_dense_ones(rng):
    y, weight = np.arange(400) % 3, rng.uniform(0, 2, 400)
    X = rng.random((400, 30)) < rng.beta(0.5, 2, (3, 30))[y]
    for sides in ((y,), (y, weight)):
        expected = GaussianNaiveBayes(binary_features=range(20)).fit(X, *sides)
        model = GaussianNaiveBayes(binary_features=range(20)).fit(sparse.csr_array(X), *sides)
        assert_close(model.score_samples(sparse.csr_array(X)), expected.score_samples(X))


def test_many_draws_do_not_depend_on_the_threads():
    model = GaussianNaiveBayes().fit(*class_data(d=40))
    with threadpool_limits(1):
        expected = model.sample(30_000, random_state=0)[0]
    with threadpool_limits(2):
        assert np.array_equal(model.sample(30_000, random_state=0)[0], expected)
    assert len(np.unique(expected[:, 0])) == 30_000

"""Sparse input, many classes, and requests past the limit."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GaussianNaiveBayes
from sklearn_probreg._core.gaussians import scan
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
    monkeypatch.setattr(scan, "_UNPOOLED_CELLS", 10_000)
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

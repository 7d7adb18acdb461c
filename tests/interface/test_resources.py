"""Size limits and memory."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from threadpoolctl import threadpool_limits

import sklearn_probreg as pr
from tests.helpers import STREAMING, assert_close, data_for, linear_data, outputs


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "model, X",
    [
        (pr.BayesianPolyRegressor(10), np.ones((50, 100))),
        (pr.BayesianPolyRegressorCV([1, 10]), np.ones((50, 100))),
        (pr.PolynomialFeatures(10), np.ones((50, 100))),
        (pr.PolynomialFeatures(10**6), np.ones((50, 100))),
        (pr.PolynomialFeatures(10**30), np.ones((50, 2))),
        (pr.PolynomialFeatures(dict.fromkeys(range(9), 10**4)), np.ones((50, 9))),
        (pr.PolynomialFeatures(10**6), sparse.eye_array(1000, format="csr")),
        (pr.PolynomialFeatures(4, basis="legendre"), sparse.eye_array(1000, format="csr")),
        (pr.FourierFeatures(10**9), np.ones((50, 1))),
        (pr.MAPRegressor(), sparse.eye_array(10**6, format="csr")),
        (pr.GaussianGenerativeClassifier(), np.ones((4, 100_000))),
        (pr.GaussianDensity(), np.ones((4, 100_000))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_request_past_the_limit_is_refused_before_allocating(model, X):
    y = np.arange(X.shape[0]) % 2

    def refused():
        with pytest.raises(
            ValueError,
            match=r"would need ([\d,.]+|over a billion) GiB, and the limit is 4 GiB. \w",
        ):
            model.fit(X, y)

    assert peak_bytes(refused) < 2**21


@pytest.mark.parametrize("model", [pr.PolynomialFeatures(10**6), pr.FourierFeatures(10**6)])
def test_a_degree_past_the_limit_is_refused_on_one_column(model):
    with pytest.raises(ValueError, match="is 1,000,000, and the limit is 100,000"):
        model.fit([[0.5]])


def test_listing_or_showing_a_model_computes_nothing():
    wide = pr.BayesianPolyRegressor().fit(*linear_data(0, 10, 3000))
    unsolvable = pr.GaussianGenerativeClassifier(shrinkage=0).partial_fit(np.eye(2), [0, 1])
    for model in (wide, make_pipeline(wide), unsolvable):
        estimator_html_repr(clone(model))  # which loads its templates
        assert peak_bytes(lambda m=model: (dir(m), estimator_html_repr(m))) < 2**23
    assert {"coef_cov_", "n_features_in_", "partial_fit"} <= set(dir(wide))
    assert not {"coef_cov_", "partial_fit"} & set(dir(pr.MLERegressor(noise="laplace")))


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_sparse_rows_are_never_dense_whole(rng, model):
    d = 12 if getattr(model, "degree", 1) > 1 else 60
    X = sparse.random_array((12_000_000 // d, d), density=0.02, format="csr", rng=rng)
    y, model = np.arange(X.shape[0]) % 2, clone(model)
    with threadpool_limits(2):
        assert peak_bytes(lambda: outputs(model.fit(X, y), X)) < 8 * 12_000_000 * 0.75
    part = X[:20_000]
    ours = outputs(model.fit(part, y[:20_000]), part)
    assert_close(ours, outputs(model.fit(part.toarray(), y[:20_000]), part.toarray()))


def test_a_memory_map_is_not_loaded(tmp_path):
    X, y = linear_data(0, 1_000_000, 10)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    with threadpool_limits(2):
        assert peak_bytes(lambda: pr.BayesianPolyRegressor().fit(mapped, y)) < mapped.nbytes / 4


def test_wide_data_forms_no_square_matrix():
    X, y = linear_data(0, 20, 5000)
    for model in (pr.BayesianPolyRegressor(), pr.MLERegressor(noise_var=1.0)):
        peak = peak_bytes(lambda m=model: (outputs(m.fit(X, y), X), m.coef_std_))
        assert peak < 8 * 5000**2 / 2


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_a_pickle_does_not_grow_with_the_rows(model):
    least = 5000 if is_classifier(model) else 100  # Its store of scores is then full.
    sizes = [
        len(pickle.dumps(clone(model).fit(*data_for(model, n=n)))) for n in (least, 50_000)
    ]
    assert sizes[1] < 1.05 * sizes[0]

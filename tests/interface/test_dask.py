import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import sklearn_probreg as pr
from tests.helpers import (
    STREAMING,
    Ramp,
    assert_close,
    class_data,
    data_for,
    linear_data,
    outputs,
)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_arrays_with_empty_and_column_chunks(rng, model):
    (X, y), weight = data_for(model), rng.integers(0, 3, 60)
    lazy = da.from_array(X, ((0, 1, 20, 0, *[3] * 13), (2, 1)))
    ours = clone(model).fit(lazy, da.from_array(y, 25), sample_weight=weight)
    result = outputs(ours, lazy)
    assert isinstance(result, da.Array)
    assert_close(result.compute(), outputs(clone(model).fit(X, y, sample_weight=weight), X), 7)


def test_frames_keep_their_names_and_labels():
    X, y = class_data()
    table = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(list("xyz"))[y])
    table["row"] = table.index
    lazy, table = dd.from_pandas(table, 9).query("row >= 25"), table[25:]
    model = pr.GaussianNaiveBayes().fit(lazy[list("abc")], lazy["label"])
    expected = pr.GaussianNaiveBayes().fit(table[list("abc")], table["label"])
    assert model.feature_names_in_.tolist() == list("abc")
    for method in ("predict_proba", "score_samples"):
        ours = getattr(model, method)(lazy[list("abc")]).compute()
        assert_close(ours, getattr(expected, method)(table[list("abc")]))
    assert np.array_equal(
        model.predict(lazy[list("abc")]), expected.predict(table[list("abc")])
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[list("cba")])


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_pipeline_reads_each_block_once_and_predicts_lazily(kind):
    X, y = linear_data(n=100)
    table, reads = pd.DataFrame(X, columns=list("abc")).assign(y=y), []

    def read(start):
        reads.append(start)
        return table[start : start + 10]

    if kind == "frame":
        source = dd.from_map(lambda start: read(start), range(0, 100, 10), meta=table[:0])
        lazy_X, lazy_y = source[list("abc")], source["y"]
    else:
        blocks = [dask.delayed(read)(start).to_numpy() for start in range(0, 100, 10)]
        source = da.concatenate([da.from_delayed(block, (10, 4), float) for block in blocks])
        lazy_X, lazy_y = source[:, :3], source[:, 3]
    model = make_pipeline(pr.FourierFeatures(1), pr.PolynomialFeatures(1), pr.MAPRegressor())
    prediction = model.fit(lazy_X, lazy_y).predict(lazy_X)
    assert sorted(reads) == list(range(0, 100, 10))
    assert_close(prediction.compute(), clone(model).fit(X, y).predict(X))


def test_an_orthogonal_basis_learns_its_range_lazily():
    X, features = linear_data()[0], pr.PolynomialFeatures(3, basis="legendre")
    lazy = features.fit_transform(da.from_array(X, ((0, 15, 25), 3)))
    assert_close(lazy.compute(), clone(features).fit_transform(X))


@pytest.mark.parametrize(
    "model",
    [
        pr.MLERegressor(noise="laplace"),
        pr.NonlinearRegressor(Ramp(), [0, 1]),
        pr.BayesianPolyRegressorCV(),
        pr.GenerativeClassifier(pr.GaussianDensity()),
    ],
    ids=repr,
)
def test_a_model_that_needs_its_rows_says_so(model):
    with pytest.raises(ValueError, match="needs all the rows in memory"):
        model.fit(da.ones((9, 2)), da.ones(9))


def test_a_two_process_cluster_equals_the_fit_in_memory():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local)
    with cluster, Client(cluster):
        for model in (pr.BayesianPolyRegressor(2), pr.GaussianGenerativeClassifier()):
            X, y = data_for(model, n=2000)
            lazy = da.from_array(X, (150, 3))
            ours = outputs(clone(model).fit(lazy, da.from_array(y, 150)), lazy).compute()
            assert_close(ours, outputs(clone(model).fit(X, y), X))

import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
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
    model = pr.GaussianNaiveBayes(calibrate=False).fit(lazy[list("abc")], lazy["label"])
    expected = pr.GaussianNaiveBayes(calibrate=False).fit(table[list("abc")], table["label"])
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


class Source:
    """A frame of 8 partitions that can be read by columns, and notes each read."""

    def __init__(self):
        X, y = linear_data(n=80, d=6)
        self.table, self.reads = pd.DataFrame(X, columns=list("abcdef")).assign(y=y), []
        self.token = uuid.uuid4()  # or Dask would reuse an equal source from another test

        def read(start, columns=None):
            self.reads.append((start, sorted(columns or self.table)))
            return self.table[start : start + 10][columns or self.table.columns]

        self.frame = dd.from_map(read, range(0, 80, 10), meta=self.table[:0])

    def was_read_once(self, columns):
        reads, self.reads = sorted(self.reads), []
        return reads == [(start, list(columns)) for start in range(0, 80, 10)]


@pytest.mark.parametrize("steps", [[], [pr.FourierFeatures(1), pr.PolynomialFeatures(1)]])
def test_only_the_columns_in_use_are_read(steps):
    source, model = Source(), clone(make_pipeline(*steps, pr.MAPRegressor()))
    X, frame = source.table[["b", "e"]], source.frame
    model.fit(frame[["b", "e"]], frame.y, mapregressor__sample_weight=frame.c.abs())
    assert source.was_read_once("bcey")
    predicted = model.predict(frame[["b", "e"]]).compute()
    assert source.was_read_once("be")
    model.fit(X, source.table.y, mapregressor__sample_weight=source.table.c.abs())
    assert_close(predicted, model.predict(X))


def test_a_parquet_file_is_read_by_columns(tmp_path, monkeypatch):
    table, widths = Source().table, []
    dd.from_pandas(table, 4).to_parquet(tmp_path, write_index=False)
    frame, read = dd.read_parquet(tmp_path), ArrowDatasetEngine.read_partition

    def noting_width(*args, **kwargs):
        part = read(*args, **kwargs)
        widths.append(part.shape[1])
        return part

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", noting_width)
    model = pr.MLERegressor().fit(frame[["a", "d"]], frame.y)
    assert widths == [3] * 4
    assert_close(model.coef_, clone(model).fit(table[["a", "d"]], table.y).coef_)


def test_features_that_were_changed_in_place_are_fitted_as_they_are():
    source = Source()
    features = pr.PolynomialFeatures(1).fit_transform(source.frame[["a", "b"]])
    features[features < 0] = 0
    model = pr.MAPRegressor().fit(features, source.frame.y)
    assert_close(model.coef_, clone(model).fit(features.compute(), source.table.y).coef_)


@pytest.mark.parametrize("kind", ["array", "frame"])
@pytest.mark.parametrize(
    "column, value, message",
    [
        ("b", np.nan, "X contains NaN, first in row 47, column"),
        ("y", np.inf, "y contains infinity, first in row 47,"),
        ("w", -1.0, "row 47 has -1"),
    ],
)
def test_a_bad_value_is_reported_by_its_row_in_the_whole(kind, column, value, message):
    table = Source().table.assign(w=1.0)
    table.loc[47, column] = value
    frame = dd.from_pandas(table, 7)
    data = [frame[["a", "b"]], frame.y, frame.w]
    if kind == "array":
        data = [part.to_dask_array(lengths=True) for part in data]
    with pytest.raises(ValueError, match=message):
        pr.MLERegressor().fit(*data)


def test_a_lazy_prediction_names_the_partition_where_it_cannot_know_the_row():
    table = Source().table
    model = pr.MLERegressor().fit(table[["a"]], table.y)
    table.loc[47, "a"] = np.nan
    with pytest.raises(ValueError, match="row 7 of partition 2, column 'a'"):
        model.predict(dd.from_pandas(table, 4)[["a"]]).compute()


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_equal(np.arange(12) % 2 + (np.arange(12) == 7), 2),
        pa.chunked_array([pa.array([0, 1] * 3 + [0, None] + [0, 1] * 2).dictionary_encode()]),
        pd.Series([0, 1] * 3 + [0, None] + [0, 1] * 2, np.arange(12) / 2, "Int64"),
    ],
)
def test_a_gap_in_a_target_in_memory_stays_a_gap(y):
    X = da.from_array(linear_data(n=12)[0], 5)
    with pytest.raises(ValueError, match="y contains NaN, first in row 7"):
        pr.MLERegressor().fit(X, y)
    with pytest.raises(ValueError, match="missing label"):
        pr.GaussianNaiveBayes().fit(X, y)


def test_a_lazy_target_beside_rows_in_memory():
    table = Source().table
    X, lazy = table[["a"]], dd.from_pandas(table, 3)
    assert_close(
        pr.MLERegressor().fit(X, lazy.y).coef_, pr.MLERegressor().fit(X, table.y).coef_
    )
    with pytest.raises(ValueError, match="missing label"):
        pr.GaussianNaiveBayes().fit(X, da.ma.masked_equal(da.arange(80) % 3, 2))


def test_lazy_columns_keep_their_kind():
    table = pd.DataFrame({"chunks": pd.date_range("2024", periods=20), "y": np.arange(20.0)})
    frame = dd.from_pandas(table, 3)
    model = pr.MLERegressor().fit(frame[["chunks"]], frame.y)
    assert_close(model.predict(frame[["chunks"]]).compute(), table.y)
    with pytest.raises(ValueError, match="'chunks' of X holds numbers"):
        model.predict(frame[["y"]].rename(columns={"y": "chunks"}))
    with pytest.raises(ValueError, match="period must be a timedelta"):
        pr.FourierFeatures().fit(frame[["chunks"]])


@pytest.mark.parametrize(
    "model", [pr.MLERegressor(), pr.GaussianNaiveBayes(), pr.GaussianDensity()], ids=repr
)
def test_a_score_reads_each_partition_once(model):
    source = Source()
    table, frame = source.table, source.frame
    y, weight = table.y > table.y.mean(), table.c.abs()
    expected = model.fit(table[["a"]], y).score(table[["a"]], y, weight)
    assert_close(model.score(frame[["a"]], frame.y > table.y.mean(), frame.c.abs()), expected)
    assert source.was_read_once("acy" if hasattr(model, "predict") else "ac")
    assert_close(model.score(frame[["a"]], y, weight), expected)


SHUFFLES = {
    "join": lambda rows: rows.merge(dd.from_dict({"key": range(300)}, 3), on="key"),
    "shuffle": lambda rows: rows.shuffle("key"),
    "set_index": lambda rows: rows.set_index("key"),
    "sort": lambda rows: rows.sort_values("key"),
}


@pytest.fixture(params=SHUFFLES)
def shuffled(request, rng):
    """Rows on the line `y = 2 x`, which come in another order each time they are computed."""
    x = rng.normal(size=3000)
    rows = {"x": x, "y": 2 * x + rng.normal(0, 0.1, 3000), "key": rng.integers(0, 300, 3000)}
    return SHUFFLES[request.param](dd.from_dict(rows, 6))


def test_shuffled_rows_that_were_converted_apart_are_refused(shuffled):
    X, y = shuffled[["x"]], shuffled["y"]
    model = pr.MLERegressor().fit(X, y)
    calls = [
        lambda: clone(model).fit(X, y.values),
        lambda: clone(model).fit(X.values, y.values),
        lambda: clone(model).fit(X, y, sample_weight=y.abs().values),
        lambda: clone(model).fit(X.to_dask_array(lengths=True), y.compute()),
        lambda: model.score(X, y.values),
        lambda: model.score(X, y.compute()),
        lambda: model.predict(X),
        lambda: model.predict(X.values),
        lambda: make_pipeline(pr.PolynomialFeatures(), clone(model)).fit(X, y).predict(X),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"persist\(\)"):
            call()


def test_shuffled_rows_that_stay_together_are_paired(shuffled):
    X, y, both = shuffled[["x"]], shuffled["y"], shuffled[["x", "y"]].values
    pipeline = make_pipeline(pr.PolynomialFeatures(1), pr.MLERegressor())
    assert pipeline.fit(X, y).score(X, y) > 0.99
    for data in [(X, y), (both[:, :1], both[:, 1])]:
        assert pr.MLERegressor().fit(*data).coef_[0] == pytest.approx(2, abs=0.01)


def test_persisted_rows_pair_up_in_any_form(shuffled):
    rows = shuffled.persist()
    X, y = rows[["x"]].values, rows["y"].values
    predicted = pr.MLERegressor().fit(X, y).predict(X).compute()
    assert np.std(predicted - y.compute()) == pytest.approx(0.1, rel=0.1)

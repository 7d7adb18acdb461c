"""A column keeps its kind, and nothing that is not a quantity becomes a number."""

import datetime
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import partial_dependence, permutation_importance

import sklearn_probreg as pr
from sklearn_probreg._interface.tables import as_table, read_table, rows_like
from tests.helpers import STREAMING, assert_close, data_for, outputs

DAYS = np.arange(19_000, 19_012)
KINDS = {"numbers": DAYS, "dates": DAYS.astype("M8[D]"), "durations": DAYS.astype("m8[D]")}
OTHER = np.sin(DAYS)
Y = np.arange(12) % 2
CONTAINERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
}


def table(kind, container="pandas"):
    values = KINDS[kind]
    values = values if kind == "numbers" else values.astype(f"{values.dtype.kind}8[ms]")
    return CONTAINERS[container]({"other": OTHER, "t": values})


def numbers_of(X):
    return as_table(X)[:]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("given", KINDS)
@pytest.mark.parametrize("fitted", KINDS)
def test_a_column_keeps_its_kind(fitted, given, container):
    model = pickle.loads(pickle.dumps(pr.MLERegressor().fit(table(fitted), Y)))
    X = table(given, container)
    if fitted == given:
        assert_close(
            model.predict(X), model.fit(np.c_[OTHER, DAYS], Y).predict(np.c_[OTHER, DAYS])
        )
        return
    before = model.predict(table(fitted))
    for call in (
        lambda: model.predict(X),
        lambda: model.partial_fit(X, Y),
        lambda: model.merge(pr.MLERegressor().fit(X, Y)),
    ):
        with pytest.raises(ValueError, match=f"'t' of X holds {given}.* fitted on {fitted}"):
            call()
    assert np.array_equal(model.predict(table(fitted)), before)
    assert_close(model.fit(X, Y).predict(X), before)


@pytest.mark.parametrize(
    "model",
    [*STREAMING, pr.PolynomialFeatures(), pr.GenerativeClassifier(pr.GaussianDensity())],
    ids=repr,
)
def test_every_estimator_refuses_numbers_for_dates(model):
    model = clone(model).fit(KINDS["dates"][:, None], Y)
    for X in ([[2024]], np.array([[2024.0]]), sparse.csr_array([[2024.0]])):
        with pytest.raises(ValueError, match="Column 0 of X holds numbers"):
            outputs(model, X)


@pytest.mark.parametrize("container", CONTAINERS)
def test_column_order_is_checked_in_every_container(container):
    model = pr.MLERegressor().fit(table("numbers", container), Y)
    assert model.feature_names_in_.tolist() == ["other", "t"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(CONTAINERS[container]({"t": DAYS, "other": OTHER}))


def test_a_column_with_no_value_has_no_kind_yet():
    model = pr.GaussianNaiveBayes().partial_fit(table("dates").assign(t=None), Y)
    model.partial_fit(table("dates"), Y)
    gaps = [model.predict_proba(table("dates").assign(t=gap)) for gap in (pd.NaT, None, np.nan)]
    assert_close(gaps[1:], [gaps[0]] * 2)
    with pytest.raises(ValueError, match="fitted on dates"):
        model.predict(table("numbers"))


def test_a_model_of_format_1_takes_what_it_took():
    path = Path(__file__).parent / "stored" / "format1" / "mle.pickle"
    model = pickle.loads(pickle.loads(path.read_bytes())["model"])
    X = np.arange(6).reshape(2, 3) + 2
    for held in (X.astype("M8[D]"), X.astype(str), pd.DataFrame(X).astype("category")):
        assert_close(model.predict(held), model.predict(X))
    model.partial_fit(X, [0, 1])
    assert_close(model.predict(X.astype("m8[D]")), model.predict(X))


LEVELS = pa.array([3, 5, 7, 3]).dictionary_encode()


@pytest.mark.parametrize(
    "X, message",
    [
        (pd.DataFrame({"c": list("1234")}), "text.*to_datetime"),
        (pd.DataFrame({"c": list("1234")}, dtype="string"), "text"),
        (pd.DataFrame({"c": pd.Categorical(list("1234"), ordered=True)}), "text"),
        (pl.DataFrame({"c": list("1234")}), "text"),
        (pl.DataFrame({"c": list("1234")}).cast(pl.Categorical), "text"),
        (pa.table({"c": [b"1", b"2", b"3", b"4"]}), "text"),
        (pd.DataFrame({"c": pd.Categorical([3, 5, 7, 3])}), "OneHotEncoder"),
        (pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(LEVELS)}), "OneHotEncoder"),
        (pa.table({"c": LEVELS}), "OneHotEncoder"),
        (pd.DataFrame({"c": [1, 2, 3, "4"]}), "mixes"),
        (pd.DataFrame({"c": [1, 2, 3, datetime.date(2024, 1, 1)]}), "mixes"),
        (pl.DataFrame({"c": [datetime.time(hour) for hour in range(4)]}), "not numeric"),
    ],
)
def test_what_is_not_a_quantity_is_refused(X, message):
    fitted = pr.MLERegressor().fit(pd.DataFrame({"c": [1, 2, 3, 4]}), Y[:4])
    for call in (fitted.predict, lambda X: pr.MLERegressor().fit(X, Y[:4])):
        with pytest.raises((ValueError, TypeError), match=f"Column 'c' of X.*{message}"):
            call(X)
    with pytest.raises((ValueError, TypeError), match=f"y .*{message}"):
        pr.MLERegressor().fit(np.eye(4), X["c"])


def test_a_list_of_rows_keeps_each_columns_kind():
    assert numbers_of([[np.timedelta64(12, "h"), 3]]).tolist() == [[0.5, 3]]
    with pytest.raises(ValueError, match=r"Column 1 of X.*text"):
        as_table([[1.5, "2"]])


def test_ordered_categories_and_flags_are_quantities():
    X = pd.DataFrame({"size": pd.Categorical([9, 4], ordered=True), "flag": [True, False]})
    assert numbers_of(X.astype({"flag": "category"})).tolist() == [[9, 1], [4, 0]]


def ordered_dictionary(values):
    encoded = pa.array(values).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary, ordered=True)


GAPPY, MASK = [2, None, 5], [False, True, False]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical(GAPPY, ordered=True)}),
        pd.DataFrame({"c": GAPPY}, dtype="Int8"),
        pd.DataFrame({"c": GAPPY}, dtype="int64[pyarrow]"),
        pd.DataFrame({"c": GAPPY}, dtype="Sparse[float]"),
        pd.DataFrame({"c": [2, pd.NA, Decimal(5)]}),
        pd.DataFrame({"c": pd.to_datetime(GAPPY, unit="D").to_period("D")}),
        pd.DataFrame({"c": pd.to_datetime(GAPPY, unit="D")}).astype("date32[pyarrow]"),
        pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(ordered_dictionary(GAPPY))}),
        pa.table({"c": ordered_dictionary(GAPPY)}),
        pa.table({"c": pa.array(GAPPY, pa.date32()).dictionary_encode()}),
        pa.table({"c": pa.array(GAPPY, pa.decimal128(5, 1))}),
        pl.DataFrame({"c": GAPPY}),
        pl.DataFrame({"c": GAPPY}).cast(pl.Float64),
        pl.DataFrame({"c": GAPPY}).cast(pl.Date),
        np.ma.array([2, 3, 5], mask=MASK)[:, None],
        np.ma.array([2, "n/a", 5], dtype=object, mask=MASK)[:, None],
        np.ma.array(np.array([2, 3, 5], "M8[D]").astype("M8[s]"), mask=MASK)[:, None],
    ],
)
def test_a_missing_value_stays_missing(X):
    beside_integers = X.assign(d=1) if isinstance(X, pd.DataFrame) else X
    np.testing.assert_array_equal(numbers_of(beside_integers)[:, 0], [2, np.nan, 5])


TEXT_LABELS = ["a", "b", None, "a"]


@pytest.mark.parametrize(
    "y",
    [
        pa.chunked_array([pa.array(TEXT_LABELS).dictionary_encode()]),
        pa.table({"y": pa.array([1, 2, None, 1]).dictionary_encode()}),
        pa.array(TEXT_LABELS),
        pl.Series(TEXT_LABELS, dtype=pl.Categorical),
        pd.Series(TEXT_LABELS, dtype="category"),
        pd.Series([1, 2, None, 1], dtype="category").to_frame(),
        pd.Series([True, False, None, True], dtype="boolean"),
        np.array(["2020", "2021", "NaT", "2020"], "M8[Y]"),
        np.ma.masked_equal([1, 2, 9, 1], 9),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_missing_label_joins_no_class(y):
    with pytest.raises(ValueError, match=r"missing|NaN"):
        pr.GaussianNaiveBayes().fit(np.eye(4), y)


def test_a_lazy_polars_frame_is_told_to_collect():
    with pytest.raises(TypeError, match=r"LazyFrame.*X\.collect\(\)"):
        pr.MLERegressor().fit(table("numbers", "polars").lazy(), Y)


@pytest.mark.parametrize("dtype", [float, bool, np.int8])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    "model", [*STREAMING, pr.PolynomialFeatures(3), pr.PolynomialFeatures({1: 3})], ids=repr
)
def test_unsorted_and_repeated_sparse_indices(rng, model, container, dtype):
    indices, shape = rng.integers(0, 4, 180, dtype=np.int32), (60, 4)
    rows = sparse.csr_array((np.ones(180, dtype), indices, np.arange(0, 181, 3)), shape)
    X, y = container(rows), data_for(model)[1]
    before = X.indices.copy()
    found = outputs(clone(model).fit(X, y), X)
    found = found.toarray() if sparse.issparse(found) else found
    assert_close(found, outputs(clone(model).fit(X.toarray(), y), X.toarray()))
    assert np.array_equal(X.indices, before)


@pytest.mark.parametrize(
    "X",
    [
        *(table(kind, container) for kind in KINDS for container in CONTAINERS),
        pd.DataFrame({0: OTHER, 1: pd.to_datetime(DAYS, unit="D", utc=True).tz_convert("EST")}),
        KINDS["dates"][:, None],
        table("durations").to_numpy().tolist(),
    ],
)
def test_rows_are_rebuilt_with_their_header(X):
    numbers, header = read_table(X)
    rebuilt = rows_like(X, numbers[:] + 0.25)
    assert read_table(rebuilt)[1] == header
    assert_close(numbers_of(rebuilt), numbers[:] + 0.25, 14)
    if header.labels == [0, 1]:
        assert rebuilt[1].dt.hour.unique().tolist() == [1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_inspection_tools_work_on_dates(zone):
    X, y = table("dates"), 2 * DAYS + OTHER
    X["t"] = X["t"].dt.tz_localize(zone)
    model = pr.MLERegressor().fit(X, y)
    importances = permutation_importance(model, X, y, random_state=0).importances_mean
    assert importances[1] > 10 * importances[0] > 0
    assert_close(np.diff(partial_dependence(model, X, ["t"]).average[0]), np.full(11, 2.0))

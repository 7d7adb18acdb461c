"""Data as users hold it gives the same result as clean data, or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone

import sklearn_probreg as pr
from tests.helpers import assert_close, linear_data

MODELS = [
    pr.MLERegressor(),
    pr.MLERegressor(noise="student_t"),
    pr.BayesianPolyRegressor(2),
    pr.BayesianPolyRegressorCV(criterion="neg_crps", cv=2),
    pr.GaussianNaiveBayes(),
    pr.GaussianGenerativeClassifier(),
]
CONTAINERS = {
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "uint8": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "list": np.ndarray.tolist,
    "matrix view": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "mixed": lambda X: pd.DataFrame(X).astype({0: bool, 1: np.uint8}),
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "arrow-backed": lambda X: pd.DataFrame(X).astype("int64[pyarrow]"),
    "polars": pl.DataFrame,
    "polars decimal": lambda X: pl.DataFrame(X).cast(pl.Decimal(10, 2)),
    "pyarrow": lambda X: pa.table(dict(zip("abc", X.T))),
    "csr": sparse.csr_array,
    "csc uint8": lambda X: sparse.csc_matrix(X.astype(np.uint8)),
    "coo": sparse.coo_array,
}


def output(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return [model.predict(X), *model.predict(X, return_std=True)]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_containers_and_dtypes(rng, model, container):
    X = rng.integers(0, [2, 250, 250], (300, 3)).astype(float)
    y = (X @ [1, 0.01, 0.01] + rng.normal(size=300)).clip(1, 4).round()
    held = CONTAINERS[container](X)
    assert_close(output(clone(model).fit(held, y), held), output(clone(model).fit(X, y), X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_large_frames(frame):
    X, y = linear_data(0, 100_000, 6)
    model = pr.BayesianPolyRegressor()
    assert_close(output(model.fit(frame(X), y), frame(X)), output(model.fit(X, y), X), 10)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.astype("M8[ns]")[:, None],
        lambda t: t.astype("M8[h]")[:, None],
        lambda t: [[moment] for moment in t.tolist()],
        lambda t: pd.DataFrame(t.astype("M8[ms]")),
        lambda t: pd.Series(t).dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata").to_frame(),
        lambda t: pd.DataFrame(t).astype("timestamp[us][pyarrow]"),
        lambda t: pl.DataFrame(t.astype("M8[us]")),
        lambda t: pl.DataFrame(t.astype("M8[us]")).select(pl.all().dt.convert_time_zone("EST")),
        lambda t: pd.DataFrame(t).astype("category"),
        lambda t: pa.table({"t": t}),
        lambda t: np.ma.array(t[:, None], mask=False),
    ],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_dates_of_any_resolution_are_days(rng, convert):
    hours = 400_000 + 7 * np.arange(50)
    times, y = (3600 * hours).astype("M8[s]"), hours / 24 + rng.normal(size=50)
    model = pr.BayesianPolyRegressor().fit(times[:, None], y)
    days = hours[:, None] / 24
    assert_close(output(model, convert(times)), output(clone(model).fit(days, y), days), 11)


def test_column_order_is_checked():
    X, y = linear_data()
    frame = pd.DataFrame(X, columns=list("abc"))
    model = pr.MLERegressor().fit(frame, y)
    for call in (model.predict, lambda rows: model.partial_fit(rows, y)):
        with pytest.raises(ValueError, match="same order"):
            call(frame[list("bac")])


def test_inputs_are_not_kept_and_attributes_do_not_leak():
    X, y = linear_data()
    prior = np.ones(3)
    model = pr.BayesianPolyRegressor(prior_var=prior).fit(X, y)
    before = output(model, np.eye(3))
    X[:], y[:], prior[:] = 0, 0, 9
    assert_close(output(model, np.eye(3)), before, 15)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0


def spoiled(values, value):
    values = values.copy()
    values.flat[-1] = value
    return values


X, y = linear_data()


@pytest.mark.parametrize(
    "data, message",
    [
        ({"X": spoiled(X, np.nan)}, "X contains NaN, first in row 39, column 2"),
        ({"X": pd.DataFrame(spoiled(X, np.inf), columns=list("abc"))}, "infinity.*column 'c'"),
        ({"X": pd.DataFrame(spoiled(X, np.nan)).astype("Float64")}, "NaN"),
        ({"X": np.ma.masked_greater(X, 1)}, "NaN"),
        ({"X": pd.DataFrame({"town": ["Oslo"] * 40})}, "Column 'town' of X is not numeric"),
        ({"X": X[:, 0]}, "Reshape your data"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"y": spoiled(y, np.inf)}, "y contains infinity"),
        ({"y": y[1:]}, "X has 40 rows, and y has 39"),
        ({"sample_weight": spoiled(y * 0 + 1, -1)}, "Negative.*sample_weight.*row 39"),
        ({"sample_weight": y * 0}, "Every sample_weight is zero"),
        ({"sample_weight": y * np.nan}, "sample_weight contains NaN"),
        ({"sigma": y * 0}, "positive values in sigma"),
    ],
)
@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_bad_data_is_named(model, data, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(**{"X": X, "y": y, **data})


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"prior_var": 0}, "prior_var=np.inf"),
        ({"prior_var": -1.0}, "negative"),
        ({"prior_var": np.nan}, "NaN"),
        ({"prior_var": [1, 2]}, r"prior_var must be .* shape \(2,\)"),
        ({"prior_var": np.ones((3, 3)) - np.eye(3) / 2}, "positive semi-definite"),
        ({"prior_var": np.tri(3)}, "symmetric"),
        ({"prior_var": "learn"}, "prior_var must be one of"),
        ({"prior_mean": [0, 0]}, "prior_mean"),
        ({"prior": "cauchy"}, "prior must be one of"),
        ({"prior": "laplace", "prior_var": np.eye(3)}, "not a matrix"),
        ({"noise": "normal"}, "noise must be one of"),
        ({"noise": pr.noise.StudentT(2)}, "finite variance"),
        ({"noise_var": 0.0}, "noise_var must be"),
        ({"fit_intercept": "no"}, "fit_intercept"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        pr.MAPRegressor(**settings).fit(X, y)


def test_uncertainty_after_a_fit_with_sigma_needs_sigma():
    model = pr.BayesianPolyRegressor().fit(X, y, sigma=np.ones(40))
    for method in (model.predict_dist, model.predict_interval, model.sample_y):
        with pytest.raises(ValueError, match="fitted with sigma"):
            method(X)


def test_a_period_is_read_as_its_start():
    quarters = pd.period_range("1970Q1", periods=5, freq="Q")
    features = pr.PolynomialFeatures(1, include_bias=False)
    days = features.fit_transform(pd.DataFrame({"quarter": quarters}))
    assert days.ravel().tolist() == [0, 90, 181, 273, 365]


@pytest.mark.parametrize(
    "model",
    [
        pr.NonlinearRegressor(pr.curves.Logistic),
        pr.MLERegressor(noise=pr.noise.Laplace),
        pr.GenerativeClassifier(pr.GaussianDensity),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_class_in_place_of_an_instance_is_named(model):
    with pytest.raises(ValueError, match=r"must be an instance, not a class: write \w+\(\)"):
        model.fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_a_target_of_durations_is_scored_in_days():
    X, y = linear_data()
    durations = pd.Series(pd.to_timedelta(y, unit="D"))
    model = pr.BayesianPolyRegressor().fit(X, durations)
    assert_close(model.score(X, durations), model.score(X, y))
    assert_close(model.predict_dist(X).cdf(durations), model.predict_dist(X).cdf(y))

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.tsa.stattools import acf

import sklearn_probreg as pr
from tests.helpers import assert_close, class_data, linear_data

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
HOSTILE = r"$\undefined{$"


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("frame", FRAMES)
def test_the_curve_shows_the_models_intervals(frame):
    X, y = linear_data(d=1)
    table, (_, ax) = frame({HOSTILE: X[:, 0]}), plt.subplots()
    model = make_pipeline(StandardScaler(), pr.BayesianPolyRegressor(2)).fit(table, y)
    display = pr.PredictiveDisplay.from_estimator(model, table, y, coverage=0.8, ax=ax)
    bare, grid = pr.BayesianPolyRegressor(2).fit(X, y), display.grid[:, None]
    assert display.ax_ is ax
    assert display.draws.shape == (len(grid), 5)
    assert_close(np.transpose(display.band), bare.predict_interval(grid, 0.8))
    assert_close(np.transpose(display.function_band), bare.predict_interval(grid, 0.8, sigma=0))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_the_curve_keeps_dates(zone):
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=30, tz=zone)})
    model = pr.MLERegressor().fit(table, np.arange(30) + np.arange(30) % 2)
    display = pr.PredictiveDisplay.from_estimator(model, table)
    assert display.grid.dtype.kind == "M"
    assert_close(display.curve[[0, -1]], model.predict(table)[[0, -1]])


def test_coverage_of_several_models_on_one_axis():
    X, y = linear_data(n=4000)
    ours = pr.CoverageDisplay.from_estimator(pr.BayesianPolyRegressor().fit(X, y), X, y)
    pr.CoverageDisplay.from_estimator(
        BayesianRidge().fit(X, y), X, y, name=HOSTILE, ax=ours.ax_
    )
    assert len(ours.ax_.lines) == 3
    assert_close(ours.observed, ours.nominal, 1.6)


def test_search_over_one_parameter_or_two():
    X, y = linear_data()
    by_degree = make_pipeline(pr.BayesianPolyRegressorCV(range(3))).fit(X, y)
    scores = by_degree[-1].cv_results_["mean_test_score"]
    assert_close(pr.SearchDisplay.from_estimator(by_degree).scores, scores)
    grid = {"prior_var": [0.1, 1, 10], "noise_var": [0.1, 1]}
    search = GridSearchCV(pr.MAPRegressor(), grid, scoring=pr.log_likelihood_scorer).fit(X, y)
    scores = search.cv_results_["mean_test_score"].reshape(2, 3)
    assert_close(pr.SearchDisplay.from_estimator(search).scores, scores)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_ellipses_hold_their_share_behind_a_scaler(kind):
    X, y = class_data(d=2)
    bare = pr.GaussianGenerativeClassifier(covariance=kind, calibrate=False)
    labels = np.array([HOSTILE, "_b", "c"])[y]
    model = make_pipeline(StandardScaler(), bare).fit(X, labels)
    display = pr.EllipseDisplay.from_estimator(model, X, labels, coverage=0.5)
    assert len(display.ax_.get_legend().get_texts()) == 3
    plane = np.column_stack([axis.ravel() for axis in display.grid])
    density = np.exp(bare.predict_joint_log_proba(model[0].transform(plane))[:, 0])
    assert abs(density[display.distances[0].ravel() < 1].sum() / density.sum() - 0.5) < 0.02
    bare.set_params(calibrate=True)
    calibrated = pr.EllipseDisplay.from_estimator(model.fit(X, labels), X, labels, coverage=0.5)
    assert np.array_equal(calibrated.distances, display.distances)


def test_a_missing_matplotlib_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    X, y = linear_data(d=1)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        pr.PredictiveDisplay.from_estimator(pr.MLERegressor().fit(X, y), X)


@pytest.mark.parametrize(
    "hold",
    [
        lambda days: days[:, None],
        lambda days: [[day] for day in days.astype(object)],
        lambda days: pa.table({"day": days}),
        lambda days: pl.DataFrame({"day": days}),
        lambda days: pd.DataFrame({3: days}, index=np.arange(len(days))[::-1]),
        lambda days: pd.DataFrame({"age": days - days[0]}),
    ],
    ids=["array", "list", "arrow", "polars", "pandas", "durations"],
)
def test_every_display_takes_dates_in_any_container(hold):
    X, y = hold(np.arange("2020-01", "2020-03", dtype="M8[D]")), np.sin(np.arange(60))
    model = pr.BayesianPolyRegressor(2, prior_var=1.0).fit(X, y)
    display = pr.PredictiveDisplay.from_estimator(model, X, y)
    assert_close(display.curve[[0, -1]], model.predict(X)[[0, -1]])
    assert len(pr.CoverageDisplay.from_estimator(model, X, y, groups=0, n_bins=3).groups) == 3
    assert pr.ResidualDisplay.from_estimator(model, X, y, feature=0).x[0] == display.grid[0]


def test_the_range_of_dates_may_be_text():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=30)})
    model = pr.MLERegressor().fit(X, np.sin(np.arange(30)))
    grid = pr.PredictiveDisplay.from_estimator(model, X, x_range=("2019-12", "2020-03")).grid
    assert grid[[0, -1]].astype("M8[D]").astype(str).tolist() == ["2019-12-01", "2020-03-01"]


def test_the_curve_follows_doses_over_decades(rng):
    dose = np.append(0, np.geomspace(1e-9, 1e-2, 8))[:, None]
    model = pr.NonlinearRegressor(lambda x, top, half: top * x / (x + half), [1, 1e-6])
    model.fit(dose, dose[:, 0] / (dose[:, 0] + 4e-7) + rng.normal(0, 0.02, 9))
    display, fine = (
        pr.PredictiveDisplay.from_estimator(model, dose),
        np.geomspace(1e-9, 1e-2, 999),
    )
    drawn = np.interp(np.log(fine), np.log(display.grid[1:]), display.curve[1:])
    assert_close(drawn, model.predict(fine[:, None]), 2)


@pytest.mark.parametrize("cycles", [199, 399, 431.7])
def test_the_curve_follows_a_short_period(rng, cycles):
    X = np.append([0, cycles], rng.uniform(0, cycles, 40))[:, None]
    model = make_pipeline(pr.FourierFeatures(1, period=1.0), pr.MLERegressor())
    model.fit(X, np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.1, 42))
    display, fine = pr.PredictiveDisplay.from_estimator(model, X), rng.uniform(0, cycles, 5000)
    assert (
        np.std(np.interp(fine, display.grid, display.curve) - model.predict(fine[:, None]))
        < 0.02
    )


def mixed_table(rng, frame, n=601):
    kind = rng.choice(["a", HOSTILE, "c"], n, p=[0.3, 0.4, 0.3])
    columns = {"size": rng.uniform(1, 9, n), "age": rng.lognormal(size=n), "kind": kind}
    y = (
        columns["size"]
        + columns["age"]
        + 5 * (kind == "a")
        + (1 + (kind == "c")) * rng.normal(size=n)
    )
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), (StandardScaler(), ["size", "age"])
    )
    model = make_pipeline(encoder, pr.BayesianPolyRegressor())
    return model.fit(frame(columns), y), columns, y


@pytest.mark.parametrize("frame", FRAMES)
def test_other_columns_are_held_at_a_typical_row(rng, frame):
    model, columns, y = mixed_table(rng, frame)
    X = frame(columns)
    display = pr.PredictiveDisplay.from_estimator(model, X, y, feature="size", coverage=0.5)
    n, (x, moved) = len(display.grid), display.data
    typical = {
        "size": display.grid,
        "age": [np.median(columns["age"])] * n,
        "kind": [HOSTILE] * n,
    }
    assert_close(display.curve, model.predict(frame(typical)))
    lower, upper = (np.interp(x, display.grid, end) for end in display.band)
    assert_close(
        np.mean((lower < moved) & (moved < upper)), pr.coverage_scorer(0.5)(model, X, y), 2
    )
    for feature, message in [(None, "feature="), ("kind", "numbers or dates"), (3, "position")]:
        with pytest.raises(ValueError, match=message):
            pr.PredictiveDisplay.from_estimator(model, X, feature=feature)


def test_the_typical_row_of_one_hot_columns_has_a_level(rng):
    level = rng.choice(3, 200, p=[0.25, 0.45, 0.3])
    X = np.column_stack([np.eye(3)[level], rng.normal(size=200)])
    model = pr.CalibratedRegressorCV(LinearRegression()).fit(
        X, 10 * level + rng.normal(size=200)
    )
    display = pr.PredictiveDisplay.from_estimator(model, X, feature=-1)
    assert_close(display.curve, model.predict([[0, 1, 0, x] for x in display.grid]))
    assert display.function_band is None


@pytest.mark.parametrize("frame", FRAMES)
def test_coverage_by_group(rng, frame):
    model, columns, y = mixed_table(rng, frame)
    X, weight = frame(columns), rng.uniform(size=601)
    inside = np.abs(pr.predict_dist(model, X).cdf(y) - 0.5) < 0.25

    def halves(values):
        return [values <= np.median(values), values > np.median(values)]

    levels = [columns["kind"] == level for level in (HOSTILE, "a", "c")]
    for groups, masks in [
        ("kind", levels),
        (columns["kind"].tolist(), levels),
        (1, halves(columns["age"])),
        ("prediction", halves(model.predict(X))),
    ]:
        display = pr.CoverageDisplay.from_estimator(
            model, X, y, groups=groups, n_bins=2, sample_weight=weight
        )
        assert_close(
            display.observed[:, 9], [np.average(inside[m], weights=weight[m]) for m in masks]
        )
        assert len(display.ax_.lines) == 1 + len(masks)


def test_groups_keep_close_and_missing_labels_apart():
    X, y = linear_data()
    model, groups = pr.MLERegressor().fit(X, y), np.resize([100_001, 100_002, np.nan], 40)
    display = pr.CoverageDisplay.from_estimator(model, X, y, groups=groups)
    assert display.groups == ["100001", "100002", "missing"]
    with pytest.raises(ValueError, match="groups has 39"):
        pr.CoverageDisplay.from_estimator(model, X, y, groups=groups[1:])


def test_residuals_are_standardised_and_ordered_by_the_feature():
    X, y = linear_data(n=300)
    model, (figure, ax) = BayesianRidge().fit(X, y), plt.subplots()
    display = pr.ResidualDisplay.from_estimator(model, X, y, feature=1, ax=ax)
    mean, std = model.predict(X, return_std=True)
    assert_close(display.residuals, (y - mean) / std)
    assert_close(
        display.autocorrelation, acf(display.residuals[X[:, 1].argsort()], nlags=40)[1:]
    )
    assert display.ax_ is ax
    assert list(display.axes_) == figure.axes
    assert_close(pr.ResidualDisplay.from_estimator(model, X, y, ax=display.axes_).x, mean)


def test_residuals_of_a_right_model_are_gaussian_whatever_its_noise(rng):
    X = rng.normal(size=(2000, 1))
    y = np.exp(X[:, 0] + rng.laplace(size=2000))
    inner = pr.MLERegressor(noise="laplace")
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, y)
    assert (
        stats.kstest(pr.ResidualDisplay.from_estimator(model, X, y).residuals, "norm").pvalue
        > 0.01
    )
    assert np.isfinite(
        pr.ResidualDisplay.from_estimator(model, X[:2], [-1, 1e300]).residuals
    ).all()


def test_residuals_by_a_text_column(rng):
    model, columns, y = mixed_table(rng, pd.DataFrame)
    display = pr.ResidualDisplay.from_estimator(model, pd.DataFrame(columns), y, feature="kind")
    assert [label.get_text() for label in display.ax_.get_xticklabels()][1:] == ["a", "c"]

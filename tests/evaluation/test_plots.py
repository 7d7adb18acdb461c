import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr
from tests.helpers import assert_close, class_data, linear_data

HOSTILE = r"$\undefined{$"


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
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
    bare = pr.GaussianGenerativeClassifier(covariance=kind)
    labels = np.array([HOSTILE, "_b", "c"])[y]
    model = make_pipeline(StandardScaler(), bare).fit(X, labels)
    display = pr.EllipseDisplay.from_estimator(model, X, labels, coverage=0.5)
    assert len(display.ax_.get_legend().get_texts()) == 3
    plane = np.column_stack([axis.ravel() for axis in display.grid])
    density = np.exp(bare.predict_joint_log_proba(model[0].transform(plane))[:, 0])
    assert abs(density[display.distances[0].ravel() < 1].sum() / density.sum() - 0.5) < 0.02


def test_a_missing_matplotlib_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    X, y = linear_data(d=1)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        pr.PredictiveDisplay.from_estimator(pr.MLERegressor().fit(X, y), X)

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.interpolate import interpn

from sklearn_probreg import EllipseDisplay, GaussianGenerativeClassifier
from tests.helpers import assert_close, class_data


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("df", [np.inf, 3])
@pytest.mark.parametrize("flag", [False, True])
def test_an_ellipse_holds_its_share_of_draws(kind, df, flag):
    X, y = class_data(d=2)
    X[:, 1] = X[:, 1] > X[:, 1].mean() if flag else X[:, 1]
    model = GaussianGenerativeClassifier(covariance=kind, df=df).fit(X, y)
    display = EllipseDisplay.from_estimator(model, 3 * X - 2 * X.mean(axis=0), coverage=0.7)
    draws = model.sample(20_000, y=1, random_state=0)[0]
    axes = display.grid[0][0], display.grid[1][:, 0]
    distances = interpn(axes, display.distances[1].T, draws, bounds_error=False)
    assert abs(np.mean(distances < 1) - 0.7) < 0.01


def test_flags_alone_have_regions_and_no_ellipse():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    model = GaussianGenerativeClassifier().fit(X, X[:, 0])
    display = EllipseDisplay.from_estimator(model, X, X[:, 0])
    assert np.array_equal(display.regions, display.grid[0] > 0.5)
    assert not display.distances.any()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_any_table_with_a_date_column(container):
    X, y = class_data(d=2)
    X[:, 0] = np.rint(19_000 + 30 * X[:, 0])
    table = container({"when": X[:, 0].astype("M8[D]").astype("M8[us]"), "size": X[:, 1]})
    model = GaussianGenerativeClassifier()
    expected = EllipseDisplay.from_estimator(model.fit(X, y), X, y)
    display = EllipseDisplay.from_estimator(model.fit(table, y), table, y)
    assert_close(display.distances, expected.distances, 6)
    assert display.ax_.get_xlabel() == "when"
    assert isinstance(display.ax_.xaxis.get_major_locator(), matplotlib.dates.DateLocator)

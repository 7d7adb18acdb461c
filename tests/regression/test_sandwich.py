"""Robust and clustered standard errors, against statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from sklearn_probreg import MLERegressor
from tests.helpers import assert_close, linear_data, with_ones


def fanning_data(n=60):
    (X, y), rng = linear_data(4, n), np.random.default_rng(1)
    return X, y + X[:, 0] ** 2 * rng.normal(size=n), rng.integers(0, 9, n)


def table(peer):
    return np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])


@pytest.mark.parametrize("n", [60, 40_000])
@pytest.mark.parametrize("side", [None, "sigma", "sample_weight"])
@pytest.mark.parametrize("clustered", [False, True])
def test_errors_are_statsmodels(rng, clustered, side, n):
    X, y, groups = fanning_data(n)
    weight = rng.uniform(0.2, 3, n) if side else np.ones(n)
    sides = {side: weight if side == "sample_weight" else weight**-0.5} if side else {}
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    options = options if clustered else {"cov_type": "HC3"}
    peer = sm.WLS(y, with_ones(X), weight).fit(use_t=True, **options)
    model = MLERegressor(cov_type="robust")
    model.fit(X, y, clusters=groups if clustered else None, **sides)
    assert_allclose(model.coef_cov_, peer.cov_params()[1:, 1:], rtol=1e-8)
    if clustered or side != "sample_weight":  # relative weights have fewer degrees of freedom
        assert_allclose(model.summary().to_frame().iloc[:, :6], table(peer), rtol=1e-7)
    variances = (with_ones(X) @ peer.cov_params() * with_ones(X)).sum(axis=1)
    assert_allclose(model.predict_dist(X, sigma=0).scale ** 2, variances, rtol=1e-8)


@pytest.mark.parametrize("clustered", [False, True])
def test_counts_are_repeats(rng, clustered):
    (X, y, groups), counts = fanning_data(), rng.integers(0, 4, 60)
    rows, model = np.repeat(np.arange(60), counts), MLERegressor(cov_type="robust")
    expected = model.fit(
        X[rows], y[rows], clusters=groups[rows] if clustered else None
    ).coef_cov_
    assert_close(
        model.fit(X, y, counts, clusters=groups if clustered else None).coef_cov_, expected
    )


def test_each_target_and_any_labels():
    X, y, groups = fanning_data()
    labels = pd.Series(groups).map("school {}".format)
    both = MLERegressor(degree=2).fit(X, np.column_stack([y[::-1], y]), clusters=labels)
    assert_close(both.coef_std_[1], MLERegressor(degree=2).fit(X, y, clusters=groups).coef_std_)


def test_a_level_of_one_row_has_the_error_of_the_noise():
    X, y, _ = fanning_data()
    X = np.column_stack([X, np.arange(60) == 5])
    robust, plain = (
        MLERegressor(cov_type=c).fit(X, y).coef_std_[-1] for c in ("robust", "model")
    )
    assert_allclose(robust, plain, rtol=0.1)


@pytest.mark.parametrize(
    "clusters, message",
    [
        (np.zeros(60), "at least two"),
        ([np.nan, *range(59)], "none missing"),
        (pd.Series([None, *"ab" * 29, "c"]), "none missing"),
        (range(10), "inconsistent numbers"),
    ],
)
def test_bad_clusters_are_refused(clusters, message):
    with pytest.raises(ValueError, match=message):
        MLERegressor().fit(*fanning_data()[:2], clusters=clusters)


def test_errors_that_need_every_row_are_not_streamed():
    X, y, groups = fanning_data()
    assert not hasattr(MLERegressor(cov_type="robust"), "partial_fit")
    model = MLERegressor().fit(X, y, clusters=groups)
    for update in (lambda: model.partial_fit(X, y), lambda: MLERegressor().merge(model)):
        with pytest.raises(ValueError, match="fitted with clusters"):
            update()


@pytest.mark.parametrize(
    "labels", [["a", "b", "c", None], [1, 2, 3, None]], ids=["text", "numbers"]
)
@pytest.mark.parametrize(
    "container",
    [
        lambda labels: pa.chunked_array([labels]),
        lambda labels: pa.chunked_array([labels]).dictionary_encode(),
        lambda labels: pa.array(labels).dictionary_encode(),
        lambda labels: pd.Series(labels, dtype="category"),
        pl.Series,
    ],
)
def test_a_null_cluster_label_is_refused(container, labels):
    with pytest.raises(ValueError, match="none missing"):
        MLERegressor().fit(*linear_data(), clusters=container(labels * 10))

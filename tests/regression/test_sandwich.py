"""Robust and clustered standard errors, against statsmodels and dense formulas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_probreg import MLERegressor, NonlinearRegressor
from tests.helpers import assert_close, linear_data, with_ones


def fanning_data(n=60):
    (X, y), rng = linear_data(4, n), np.random.default_rng(1)
    return X, y + X[:, 0] ** 2 * rng.normal(size=n), rng.integers(0, 9, n)


def table(peer):
    return np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])


@pytest.mark.parametrize("n", [60, 40_000])
@pytest.mark.parametrize("side", [None, "sigma", "sample_weight"])
@pytest.mark.parametrize("kind", ["HC3", "HC1", "cluster"])
def test_errors_are_statsmodels(rng, kind, side, n):
    clustered = kind == "cluster"
    X, y, groups = fanning_data(n)
    weight = rng.uniform(0.2, 3, n) if side else np.ones(n)
    sides = {side: weight if side == "sample_weight" else weight**-0.5} if side else {}
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    options = options if clustered else {"cov_type": kind}
    peer = sm.WLS(y, with_ones(X), weight).fit(use_t=True, **options)
    model = MLERegressor(cov_type="robust" if kind == "HC3" else "HC1")
    model.fit(X, y, clusters=groups if clustered else None, **sides)
    assert_allclose(model.coef_cov_, peer.cov_params()[1:, 1:], rtol=1e-8)
    if clustered or side != "sample_weight":  # relative weights have fewer degrees of freedom
        summary, theirs = model.summary(), peer.f_test(np.eye(4)[2:])
        assert_allclose(summary.to_frame().iloc[:, :6], table(peer), rtol=1e-7)
        ours = summary.joint_test(["x1", "x2"])
        assert_allclose(
            [ours.statistic, ours.p_value], [theirs.fvalue, theirs.pvalue], rtol=1e-7
        )
        assert_allclose(summary.statistics["f_statistic"], peer.fvalue, rtol=1e-7)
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
    assert not hasattr(MLERegressor(cov_type="HC1"), "partial_fit")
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


def dense_cr2(A, y, groups):
    """Bell and McCaffrey's errors and degrees of freedom, from matrices of all the rows."""
    bread = np.linalg.pinv(A.T @ A)
    residual_maker, weights = np.eye(len(A)) - A @ bread @ A.T, []
    for rows in groups == np.unique(groups)[:, None]:
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        inverse_root = vectors * (values > 1e-8) / np.sqrt(np.abs(values) + 1e-30) @ vectors.T
        weights.append(residual_maker[:, rows] @ inverse_root @ A[rows] @ bread)
    gram = np.einsum("gnk,hnk->kgh", weights, weights)
    errors = np.linalg.norm(np.einsum("gnk,n->gk", weights, y), axis=0)
    return errors, np.einsum("kgg->k", gram) ** 2 / (gram**2).sum(axis=(1, 2))


def plane(x, level, a, b, c):
    return level + np.array([a, b, c]) @ x


@pytest.mark.parametrize("n_clusters", [3, 9, 45])
@pytest.mark.parametrize("with_sigma", [False, True])
@pytest.mark.parametrize(
    "model", [MLERegressor(), NonlinearRegressor(plane, [0] * 4)], ids=repr
)
def test_clustered_errors_are_bell_and_mccaffreys(rng, model, with_sigma, n_clusters):
    X, y, _ = fanning_data(90)
    groups = rng.integers(0, n_clusters, 90) ** 2 // n_clusters + 2 * (np.arange(90) < 9)
    sigma = rng.uniform(0.5, 2, 90) if with_sigma else np.ones(90)
    table = model.fit(X, y, sigma=sigma, clusters=groups).summary().columns
    errors, dofs = dense_cr2(with_ones(X) / sigma[:, None], y / sigma, groups)
    assert_close([table["std_error"], table["dof"]], [errors, dofs], 6)
    assert_close(table["upper"] - table["estimate"], errors * stats.t.ppf(0.975, dofs), 6)


def test_clusters_in_several_batches(rng, monkeypatch):
    X, y, groups = fanning_data(200)
    expected = MLERegressor().fit(X, y, clusters=groups).summary().to_frame()
    monkeypatch.setattr("sklearn_probreg._core.inference.clusters.BLOCK_CELLS", 1)
    found = MLERegressor().fit(X, y, clusters=groups).summary().to_frame()
    assert_close(found.to_numpy(float), expected.to_numpy(float))


@pytest.mark.parametrize("noise", ["gaussian", "student_t", "laplace"])
@pytest.mark.parametrize("n_clusters, n_treated", [(4, 2), (25, 2), (25, 4)])
def test_few_treated_clusters_are_covered(rng, noise, n_clusters, n_treated):
    groups, hits = np.arange(8 * n_clusters) // 8, []
    for _ in range(120):
        y = rng.normal(size=n_clusters)[groups] + rng.normal(size=len(groups))
        model = MLERegressor(noise=noise).fit((groups < n_treated)[:, None], y, clusters=groups)
        hits.append(model.summary().columns["p_value"][1] > 0.05)
    assert np.mean(hits) > 0.9


@pytest.mark.parametrize("noise", ["gaussian", "student_t", "laplace"])
def test_what_rests_on_one_cluster_has_an_infinite_error(noise):
    X, y, groups = fanning_data(90)
    X = np.column_stack([X, np.eye(9)[groups, 1:]])
    model = MLERegressor(noise=noise).fit(X, y + groups, clusters=groups)
    summary, alone = model.summary(), np.arange(11) >= 3
    assert np.array_equal(np.isinf([model.coef_std_, model.coef_cov_.diagonal()]), [alone] * 2)
    assert (summary.columns["p_value"][1:][alone] == 1).all()
    assert "single cluster" in str(summary)
    errors = model.derived(lambda _, coef: coef[[0, 3]]).columns["std_error"]
    assert_allclose(errors, [model.coef_std_[0], np.inf], rtol=1e-6)
    assert np.isfinite(model.predict_interval(X)).all()
    assert summary.joint_test(["x0", "x1", "x5"]).df[0] == 2
    if noise == "gaussian":
        assert_close(model.coef_std_[:3], dense_cr2(with_ones(X), y + groups, groups)[0][1:4])


def test_a_derived_value_has_the_freedom_of_the_coefficients_in_it():
    X, y, groups = fanning_data(90)
    model = MLERegressor().fit(np.column_stack([X, groups < 2]), y, clusters=groups)
    derived = model.derived(lambda intercept, coef: [intercept, *coef]).to_frame()
    assert_close(derived.to_numpy(float), model.summary().to_frame().to_numpy(float), 6)


def test_a_curves_parameter_of_one_cluster_has_no_interval():
    X, y, groups = fanning_data()
    X[:, 2] = groups == 4
    model = NonlinearRegressor(plane, [0] * 4, fixed={"a": 1.0}).fit(X, y, clusters=groups)
    assert np.isinf(model.params_std_).tolist() == [False, False, False, True]
    assert np.isinf(model.profile_interval(X, y)).all(axis=1).tolist() == [False] * 3 + [True]


@pytest.mark.parametrize("by_cluster", [False, True])
def test_a_clustered_joint_test_holds_its_level(rng, by_cluster):
    groups, p_values = np.arange(200) // 10, []
    for _ in range(500):
        X = rng.normal(size=(200, 4))[groups if by_cluster else slice(None)]
        y = rng.normal(size=20)[groups] + rng.normal(size=200)
        summary = MLERegressor().fit(X, y, clusters=groups).summary()
        p_values.append(summary.joint_test(["x0", "x1", "x3"]).p_value)
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.075
    assert_close(summary.joint_test("x2").p_value, summary.columns["p_value"][3])

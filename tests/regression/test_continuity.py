"""A small change in the data is a small change in the answer, across each switch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.preprocessing import SplineTransformer

import sklearn_probreg as pr
from tests.helpers import Ramp, seeds

LINEAR = [
    pr.BayesianPolyRegressor(),
    pr.BayesianPolyRegressor(3),
    pr.MAPRegressor(prior="laplace"),
    pr.MLERegressor(cov_type="robust"),
]
ALL = [
    *LINEAR,
    pr.MLERegressor(noise="student_t"),
    pr.NonlinearRegressor(Ramp(), [0.0, 1.0]),
    pr.HeteroscedasticRegressor(),
    pr.CalibratedRegressorCV(),
]
few = settings(max_examples=10)


def table(seed, n=80):
    """Two numbers, a rare flag and a common one. The noise has a spread of 1."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)), np.arange(n) % 16 == 3, np.arange(n) % 2])
    return X, X @ [1, 0.5, 2, 1] + rng.normal(size=n), rng


def change(model, before, after, new=None):
    """The most that a prediction or an interval's end moves, as a share of that interval."""
    new = before[0] if new is None else new
    fits = [clone(model).fit(*data) for data in (before, after)]
    first, second = (np.c_[fit.predict(new), fit.predict_interval(new)] for fit in fits)
    return (np.abs(first - second).max(axis=1) / (first[:, 2] - first[:, 1])).max()


@few
@given(seeds, st.sampled_from([1e-15, 1e-12, 2e-7]))
@pytest.mark.parametrize("model", ALL, ids=repr)
def test_rounding_in_the_counts(model, seed, size):
    X, y, rng = table(seed)
    counts = rng.integers(0, 6, len(y))
    nudged = counts * (1 + size * rng.uniform(-1, 1, len(y))) + 1e-14 * (counts == 0)
    assert change(model, (X, y, counts), (X, y, nudged), X[counts > 0]) == 0


@few
@given(seeds, st.floats(-7, -2))
@pytest.mark.parametrize("model", ALL, ids=repr)
def test_one_weight_among_ones(model, seed, log_size):
    """Past the tolerance, the weights are relative and no longer counts."""
    X, y, _ = table(seed)
    weight = np.r_[1 + 10**log_size, np.ones(len(y) - 1)]
    assert change(model, (X, y), (X, y, weight)) < 0.01


@few
@given(seeds, st.floats(-7, -2), st.sampled_from(["counts", "relative"]))
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_any_weight_of_a_stated_type(model, seed, log_size, weight_type):
    X, y, rng = table(seed)
    weight, model = (
        rng.integers(1, 900, len(y)),
        clone(model).set_params(weight_type=weight_type),
    )
    assert change(model, (X, y, weight), (X, y, weight + 10**log_size)) < 1e-3


@few
@given(seeds, st.floats(-12, -1), st.booleans())
@pytest.mark.parametrize("model", [*LINEAR[:3], pr.HeteroscedasticRegressor()], ids=repr)
def test_a_flags_value(model, seed, log_size, every_row):
    X, y, rng = table(seed)
    nudged, size = X.copy(), 10**log_size
    rows = slice(None) if every_row else slice(3, 4)
    nudged[rows, 2] += size * rng.uniform(-1, 1, len(y))[rows]
    assert change(model, (X, y), (nudged, y)) < 1e-7 + 5 * size


@pytest.mark.parametrize("factor", np.geomspace(0.05, 3, 25))
def test_the_size_of_a_spline_basis(rng, factor):
    """Outside [0, 1], or far inside it, the splines are ordinary columns."""
    x = rng.uniform(0, 1, (60, 1))
    X, y = SplineTransformer(n_knots=8).fit_transform(x), np.sin(6 * x[:, 0])
    y += rng.normal(0, 0.3, 60)
    model = pr.BayesianPolyRegressor()
    first, second = (
        model.fit(X * f, y).predict_interval(X * f) for f in (factor, 1.001 * factor)
    )
    assert np.abs(first - second).max() < 0.005


@pytest.mark.parametrize("model", ALL[:-1], ids=repr)
@pytest.mark.parametrize("n", [100, 101, 256, 10_000, 32_832, 50_000])
def test_one_more_row(model, n):
    """At these counts a fit changes its blocks, its pilot rows or its subsample."""
    X, y, _ = table(n, n + 1)
    limit = 0.03 if isinstance(model, pr.HeteroscedasticRegressor) and n > 1000 else 20 / n
    assert change(model, (X[:n], y[:n]), (X, y), X[:50]) < limit


@few
@given(seeds)
@pytest.mark.parametrize("model", ALL[:-1], ids=repr)
def test_a_duplicate_is_like_a_near_duplicate(model, seed):
    X, y, _ = table(seed)
    X[1], y[1] = X[0], y[0]
    nudge = 1e-9 * (np.arange(len(y)) == 1)
    assert change(model, (X, y), (X + nudge[:, None], y + nudge)) < 1e-3


@few
@given(seeds)
def test_one_tie_barely_moves_a_calibrated_density(seed):
    X, y, _ = table(seed, 200)
    y[1] = y[0]
    near = y + 1e-9 * (np.arange(200) == 1)
    fits = [pr.CalibratedRegressorCV().fit(X, target) for target in (y, near)]
    tied, untied = (pr.log_likelihood_scorer(fit, X, y) for fit in fits)
    assert tied == pytest.approx(untied, abs=2e-3)

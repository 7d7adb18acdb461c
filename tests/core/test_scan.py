"""Every route to the statistic gives the scatter's digits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_probreg import MLERegressor
from sklearn_probreg._core.evidence import maximize
from sklearn_probreg._core.rows import scan as routes
from sklearn_probreg._core.rows.basis import Basis
from sklearn_probreg._core.rows.sample import Sample
from tests.helpers import assert_close, linear_data, seeds, with_ones


@given(seeds, st.integers(0, 6), st.integers(0, 7), st.booleans())
def test_the_gram_route_equals_the_qr_route(seed, collinearity, exactness, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9000, 8))
    X[:, 1] = X[:, 0] + 10.0**-collinearity * X[:, 1]
    y = X.sum(axis=1, keepdims=True) + 10.0**-exactness * rng.normal(size=(9000, 1))
    sample = Sample(X, y, rng.uniform(0.1, 3, 9000) if weighted else None)
    design = routes.Design(sample, Basis.raw(8))
    fast, exact = routes._factorize(design), routes._factor_by_qr(design)
    assert_allclose(np.abs(fast.diagonal()), np.abs(exact.diagonal()), rtol=1e-8)
    assert_close(fast.T @ fast, exact.T @ exact, 12)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_full_column_among_sparse_ones_keeps_its_digits(rng, offset):
    X = sparse.random_array((20_000, 60), density=0.01, rng=rng).toarray()
    X[:, 0] = offset + rng.normal(size=len(X))
    shifted = X - offset * np.eye(1, 60)
    y = shifted.sum(axis=1) + rng.normal(size=len(X))
    expected = np.linalg.lstsq(with_ones(shifted), y, rcond=None)[0][1:]
    assert_close(MLERegressor().fit(sparse.csr_array(X), y).coef_, expected)


def test_sorted_rows_with_a_dominant_weight_keep_their_digits(rng):
    X, y = linear_data(0, 50_000, 4)
    weight = np.ones(len(X))
    X[7], y[7], weight[7] = 1e4, 3.0, 1e12
    root = np.sqrt(weight)
    design = with_ones(X - X[7]) * root[:, None]
    expected = np.linalg.lstsq(
        design / np.linalg.norm(design, axis=0), (y - 3) * root, rcond=None
    )
    coef = expected[0][1:] / np.linalg.norm(design, axis=0)[1:]
    assert_close(MLERegressor().fit(X, y, sample_weight=weight).coef_, coef)


def test_results_repeat_to_the_bit():
    X, y = linear_data(0, 100_000, 10)
    first, second = (MLERegressor().fit(X, y).coef_ for _ in range(2))
    assert np.array_equal(first, second)


@given(st.floats(-20, 20))
def test_maximize_finds_the_highest_of_two_peaks(place):
    def function(x):
        return 1 / np.cosh((x - place) / 2) + 0.999 / np.cosh((x - place - 60) / 2)

    assert abs(maximize(function, -30, 90) - place) < 1e-7

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn import preprocessing

from sklearn_probreg import FourierFeatures, PolynomialFeatures
from tests.helpers import assert_close

degrees = st.integers(1, 4) | st.tuples(st.integers(0, 2), st.integers(2, 4))


@given(degrees, st.integers(2, 4), st.booleans(), st.booleans(), st.sampled_from("CF"))
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_monomials_equal_scikit_learns(dtype, degree, d, distinct, bias, order):
    X = (np.arange(5 * d).reshape(5, d) - 4).astype(dtype)
    settings = {"interaction_only": distinct, "include_bias": bias, "order": order}
    ours = PolynomialFeatures(degree, **settings).fit(X)
    peer = preprocessing.PolynomialFeatures(degree, **settings).fit(X)
    np.testing.assert_array_equal(ours.transform(X), peer.transform(X), strict=True)
    assert ours.transform(X).flags[order]
    assert np.array_equal(ours.transform(sparse.csr_array(X)).toarray(), peer.transform(X))
    assert np.array_equal(ours.powers_, peer.powers_)
    assert np.array_equal(ours.get_feature_names_out(), peer.get_feature_names_out())


@pytest.mark.parametrize(
    "basis, polynomial",
    [("legendre", special.eval_legendre), ("chebyshev", special.eval_chebyt)],
)
def test_orthogonal_bases_use_the_training_range(rng, basis, polynomial):
    X = rng.uniform(1990, 2020, (20, 2))
    features = PolynomialFeatures(4, basis=basis).fit(X)
    unit = 2 * (X + 3 - X.min(axis=0)) / np.ptp(X, axis=0) - 1
    expected = polynomial(features.powers_, unit[:, None]).prod(axis=2)
    assert_close(features.transform(X + 3), expected, 11)


def test_fourier_features_equal_their_formula(rng):
    X = rng.uniform(-50, 50, (20, 2))
    angles = 2 * np.pi * (X / [7, 12])[:, :, None] * np.arange(1, 6)
    expected = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(20, -1)
    assert_close(FourierFeatures(5, period=[7, 12]).fit_transform(X), expected, 12)
    series = FourierFeatures(5, period=7, kind="cos", include_bias=True).fit_transform(X[:, :1])
    assert_close(series, np.column_stack([np.ones(20), np.cos(angles[:, 0])]), 12)


def test_a_harmonic_that_vanishes_in_theory_is_zero():
    months = 1990 + np.arange(400)[:, None] / 12
    assert not FourierFeatures(6, period=1).fit_transform(months)[:, -1].any()


@pytest.mark.parametrize(
    "week",
    [
        datetime.timedelta(weeks=1),
        pd.Timedelta("7D"),
        np.timedelta64(168, "h"),
        "7D",
        "W",
        "168 hours",
    ],
)
def test_a_period_may_be_a_duration(week):
    days = pd.DataFrame({"day": pd.date_range("1970-01-01", periods=10)})
    expected = FourierFeatures(period=7).fit_transform(np.arange(10)[:, None])
    assert_close(FourierFeatures(period=week).fit_transform(days), expected, 12)


@pytest.mark.parametrize(
    "transformer, message",
    [
        (FourierFeatures(period=0), "period must be positive"),
        (FourierFeatures(period=[1, 2, 3]), "period must be a number or shape"),
        (FourierFeatures(kind="tan"), "kind must be"),
        (PolynomialFeatures(basis="hermite"), "basis must be"),
        (PolynomialFeatures((3, 2)), "rising pair"),
    ],
)
def test_errors_name_the_cause(transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit(np.eye(2))


def test_overflow_is_not_silent():
    with pytest.raises(ValueError, match="too large"):
        PolynomialFeatures(3).fit_transform([[1e200]])


def test_float32_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        PolynomialFeatures(5).fit_transform(np.array([[1.7e9], [1.8e9]], dtype=np.float32))


@pytest.mark.parametrize(
    "transformer, change",
    [
        (FourierFeatures(2), {"n_harmonics": 1, "kind": "sin", "include_bias": True}),
        (PolynomialFeatures(3), {"degree": 2, "basis": "legendre", "include_bias": False}),
    ],
)
def test_parameters_take_effect_at_the_next_fit(rng, transformer, change):
    X = rng.normal(size=(5, 2))
    before, names = transformer.fit_transform(X), transformer.get_feature_names_out()
    assert_close(transformer.set_params(**change).transform(X), before, 15)
    assert transformer.get_feature_names_out().tolist() == names.tolist()

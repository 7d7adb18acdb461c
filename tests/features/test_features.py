import datetime

import numpy as np
import pandas as pd
import pytest
import sklearn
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
        (PolynomialFeatures({2: 3}), "column 2, but X has 2 columns"),
        (PolynomialFeatures({"age": 3}), "column 'age'.*no names"),
        (PolynomialFeatures({1: 3, -1: 2}), "two entries for one column"),
        (PolynomialFeatures({0: 1.5}), "degree must be an integer"),
        (FourierFeatures(period={0: 7}), r"lacks \['x1'\]"),
        (FourierFeatures(period=[[], 7]), "period must be"),
        (FourierFeatures(period="1M"), "Months and years vary"),
        (FourierFeatures(period="MS"), "Months and years vary"),
        (FourierFeatures(period="24"), "one of the units"),
        (FourierFeatures(period=datetime.date(2024, 1, 1)), "a number or a duration"),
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


HOURS = pd.DataFrame({"t": pd.date_range("1970-01-01", periods=400, freq="h"), "x": range(400)})


@pytest.mark.parametrize(
    "X, period",
    [
        (HOURS[["t"]], 2 * np.pi),
        (HOURS[["t"]], ["1D", 7]),
        (HOURS[["t"]] - HOURS.t[0], 24),
        (HOURS[["x"]], "24h"),
        (HOURS, "24h"),
    ],
)
def test_a_period_has_a_unit_just_where_its_column_does(X, period):
    with pytest.raises(
        ValueError, match=r"Column '[tx]' of X holds \w+, so its period must be"
    ):
        FourierFeatures(period=period).fit(X)


@pytest.mark.parametrize("text", ["1.5D", "90min", "2W", "12 hours", "30s", "20ms", "5us"])
def test_a_period_in_text_means_what_it_does_to_pandas(text):
    period = FourierFeatures(period=text).fit(HOURS[["t"]]).period_
    assert_close(period, [pd.Timedelta(text) / pd.Timedelta(days=1)], 14)


@pytest.mark.parametrize("period", [[["24h", "7D"], 10], {"x": 10, 0: ("24h", "7D")}])
def test_several_periods_for_one_column(period):
    features = FourierFeatures(2, period=period, kind="sin").set_output(transform="pandas")
    hours = {"t_24h_sin1": 24, "t_24h_sin2": 12, "t_7D_sin1": 168, "t_7D_sin2": 84}
    hours |= {"x_sin1": 10, "x_sin2": 5}
    found = features.fit_transform(HOURS)
    assert found.columns.tolist() == list(hours)
    expected = np.sin(2 * np.pi * np.arange(400)[:, None] / list(hours.values()))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("period", [["1D", "7D"], ["7D", "1D"]])
def test_a_frequency_of_two_periods_is_kept_once(period):
    features = FourierFeatures(8, period=period, include_bias=True).fit(HOURS[["t"]])
    found = features.transform(HOURS[["t"]])
    assert found.shape[1] == np.linalg.matrix_rank(found) == 1 + 2 * 15
    assert len(features.get_feature_names_out()) == features.n_output_features_ == 31


@given(
    st.lists(st.integers(0, 4), min_size=3, max_size=3).filter(any),
    st.booleans(),
    st.booleans(),
)
@pytest.mark.parametrize("basis", ["monomial", "legendre"])
def test_a_highest_power_for_each_column(basis, powers, distinct, bias):
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(6, 4)), columns=list("abcd"))
    settings = {"interaction_only": distinct, "include_bias": bias, "basis": basis}
    ours = PolynomialFeatures(dict(zip(["a", 1, -1], powers)), **settings).fit(X)
    whole = PolynomialFeatures(max(powers), **settings).fit(X)
    kept = (whole.powers_ <= [*powers[:2], 1, powers[2]]).all(axis=1)
    assert_close(ours.transform(X), whole.transform(X)[:, kept], 12)
    assert np.array_equal(ours.get_feature_names_out(), whole.get_feature_names_out()[kept])


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_output_is_in_scikit_learns_container(container):
    X = container(np.eye(3))
    expected = preprocessing.PolynomialFeatures().fit_transform(X)
    for degree in (2, {0: 2}):
        assert PolynomialFeatures(degree).fit_transform(X).format == expected.format
    with pytest.raises(ValueError, match="overflow"):
        PolynomialFeatures().fit_transform(X * 1e200)


@pytest.mark.parametrize("degree", [2, {0: 2}])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_output_follows_scikit_learns_setting(interface, form, degree):
    X = form(np.eye(3))
    with sklearn.config_context(sparse_interface=interface):
        expected = preprocessing.PolynomialFeatures().fit_transform(X)
        assert type(PolynomialFeatures(degree).fit_transform(X)) is type(expected)

"""Flags and heavy tails, against Bayes' rule on SciPy's densities."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.metrics import log_loss

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GaussianNaiveBayes
from tests.helpers import assert_close, class_data, seeds

KINDS = ["full", "tied", "diag"]
every_kind = pytest.mark.parametrize("kind", KINDS)
every_df = pytest.mark.parametrize("df", [np.inf, 4.0])


def classifier(kind, **settings):
    return GaussianGenerativeClassifier(covariance=kind, **settings)


def mixed_data(seed=0, n=150, d=2, n_flags=3, k=3):
    """Numbers and flags in a random order, and which are the flags."""
    rng, (X, y) = np.random.default_rng(seed), class_data(seed, n, d, k)
    flags = rng.random((n, n_flags)) < rng.uniform(0.1, 0.9, (k, n_flags))[y]
    order = rng.permutation(d + n_flags)
    return np.column_stack([X, flags])[:, order], y, order >= d


def with_gaps(X, share=0.2):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def scipy_density(row, mean, covariance, binary, df, diagonal):
    flags, numbers = binary & ~np.isnan(row), ~binary & ~np.isnan(row)
    total = stats.bernoulli(mean[flags]).logpmf(row[flags]).sum()
    x, mean, shape = row[numbers], mean[numbers], covariance[numbers][:, numbers]
    if diagonal or not numbers.any():
        return total + stats.t.logpdf(x, df, mean, np.sqrt(shape.diagonal())).sum()
    if np.isinf(df):
        return total + stats.multivariate_normal.logpdf(x, mean, shape)
    return total + stats.multivariate_t.logpdf(x, mean, shape, df)


@every_kind
@given(seeds, st.integers(0, 3), st.integers(1, 3), st.sampled_from([np.inf, 0.7, 5, 300]))
def test_bayes_rule(kind, seed, d, n_flags, df):
    X, y, binary = mixed_data(seed, d=d, n_flags=n_flags, k=2)
    model = classifier(kind, df=df, calibrate=False).fit(X, y)
    rows = np.vstack([X[:1], with_gaps(X[1:3], 0.4)])
    classes = list(zip(model.means_, model.covariances_))
    joint = np.log(model.class_prior_) + [
        [scipy_density(row, *c, binary, df, kind == "diag") for c in classes] for row in rows
    ]
    assert np.array_equal(model.binary_features_, binary)
    assert_allclose(model.predict_joint_log_proba(rows), joint, atol=1e-9)
    assert_allclose(model.predict_proba(rows), special.softmax(joint, axis=1), atol=1e-9)
    assert_allclose(model.score_samples(rows), special.logsumexp(joint, axis=1), atol=1e-9)


@every_kind
@pytest.mark.parametrize("share", [0, 0.2])
def test_the_numeric_part_is_the_model_of_those_columns(kind, share):
    X, y, binary = mixed_data()
    X = with_gaps(X, share)
    model, alone = classifier(kind, df=3).fit(X, y), classifier(kind).fit(X[:, ~binary], y)
    assert_close(model.means_[:, ~binary], alone.means_)
    assert_close(model.covariances_[:, ~binary][:, :, ~binary], alone.covariances_)
    assert_close(model.means_[:, binary], classifier(kind).fit(X[:, binary], y).means_)
    assert model.n_parameters_ == alone.n_parameters_ + 3 * 3


def test_the_density_takes_flags_and_heavy_tails():
    X, _, binary = mixed_data()
    density = GaussianDensity(df=6).fit(X)
    assert_close(density.mean_[binary], (X[:, binary].sum(axis=0) + 0.5) / 151)
    parts = density.mean_, density.covariance_, binary, 6, False
    assert_close(density.score_samples(X[:5]), [scipy_density(row, *parts) for row in X[:5]])


@every_kind
def test_a_huge_df_is_the_gaussian(kind):
    X, y = class_data()
    expected = classifier(kind, df=np.inf).fit(X, y).score_samples(X)
    assert_close(classifier(kind, df=1e13).fit(X, y).score_samples(X), expected, 9)


def test_rates_shrink_by_about_the_best_pseudo_count(rng):
    y = np.arange(1200) % 30
    flag = rng.random(1200) < rng.beta(4, 8, 30)[y]
    rates = GaussianNaiveBayes().fit(flag[:, None], y).means_[:, 0]
    ones, pooled = np.bincount(y, flag), (flag.sum() + 0.5) / 1201
    k = 1 / np.polyfit(ones, rates, 1)[0] - 40

    def evidence(k):
        return stats.betabinom(40, k * pooled, k * (1 - pooled)).logpmf(ones).sum()

    assert_close(rates, (ones + k * pooled) / (40 + k))
    assert evidence(k) > max(evidence(k / 2.5), evidence(k * 2.5))


@every_kind
def test_flags_that_say_nothing_change_little(rng, kind):
    y = rng.random(5000) < 0.08
    X = np.column_stack([rng.normal(2 * y), rng.random((5000, 80)) < 0.002])

    def loss(X):
        return log_loss(y[900:], classifier(kind).fit(X[:900], y[:900]).predict_proba(X[900:]))

    assert loss(X) < 1.05 * loss(X[:, :1])


@every_kind
def test_a_level_unseen_in_training_favours_no_class(kind):
    X, y = class_data(n=300)
    y, unset = y * (np.arange(300) < 40), np.column_stack([X, np.zeros(300)])
    model = classifier(kind).fit(unset, y)
    expected = classifier(kind).fit(X, y).predict_proba(X)
    assert_close(model.predict_proba(np.column_stack([X, np.ones(300)])), expected)


@every_kind
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [2, 7])
def test_a_category_counts_once_however_many_columns_it_has(rng, kind, form, copies):
    y = rng.random(3000) < 0.4
    level = rng.random(3000) < np.where(y, 0.7, 0.25)
    X = form(np.column_stack([rng.normal(size=3000), *([level, ~level] * 4)[:copies]]))
    found = classifier(kind).fit(X, y).predict_proba(X)[level, 1]
    assert found.mean() == pytest.approx(y[level].mean(), abs=0.01)


@pytest.mark.parametrize("n_copies", [1, 40_000])
def test_a_column_with_the_moments_of_a_flag_is_none(n_copies):
    X = np.tile([[0.5], [0.5], [0.5], [1.5], [0.0], [1.0]], (n_copies, 1))
    assert not GaussianDensity().fit(X).binary_features_[0]


@every_kind
def test_a_later_value_counts_as_the_nearer_end(kind):
    X, y, binary = mixed_data()
    model = classifier(kind, calibrate=False).fit(X, y)
    beyond = np.where(binary, 9 * X - 4, X)
    for form in (np.asarray, sparse.csr_array):
        assert_close(model.predict_proba(form(beyond)), model.predict_proba(X))
        # Each flag is 4 gaps past its end, which is 8 spreads of a Gaussian.
        assert_close(model.score_samples(form(beyond)), model.score_samples(X) - 3 * 32)
    beyond[7, binary.argmax()] = np.inf
    with pytest.raises(ValueError, match="infinity, first in row 7"):
        model.predict(beyond)


@every_kind
@every_df
def test_every_way_to_fit_agrees(rng, kind, df):
    X, y, binary = mixed_data()
    X = np.column_stack([X, X[:, binary][:, 0], 1 - X[:, binary][:, 0], rng.random(150) < 0.5])
    X[-1, -1] = 2  # a flag until the last row
    model, repeats = classifier(kind, df=df, calibrate=False), np.r_[rng.integers(0, 3, 149), 1]
    streamed = clone(model)
    for rows in np.array_split(np.arange(150), 40):
        streamed.partial_fit(X[rows], y[rows], sample_weight=repeats[rows])
    first, second = (clone(model).fit(X[r], y[r], repeats[r]) for r in np.s_[:90, 90:])
    expected = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert expected.binary_features_.tolist() == [*binary, True, True, False]
    for fitted in (
        pickle.loads(pickle.dumps(streamed)),
        first.merge(second),
        clone(model).fit(X, y, 4 * repeats).discount(0.25),
        clone(model).fit(sparse.csr_array(X), y, repeats),
        clone(model).fit(da.from_array(X, chunks=40), y, repeats),
    ):
        assert_close(fitted.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))


@every_kind
@every_df
def test_draws_follow_the_model(kind, df):
    X, y, binary = mixed_data()
    model = classifier(kind, df=df).fit(X, y)
    draws = model.sample(40_000, y=1, random_state=0)[0]
    mean, scale = model.means_[1], model.covariances_[1][~binary][:, ~binary]
    assert set(draws[:, binary].flat) == {0, 1}
    assert_allclose(draws[:, binary].mean(axis=0), mean[binary], atol=0.01)
    white = np.linalg.solve(np.linalg.cholesky(scale), (draws - mean)[:, ~binary].T)
    along = white[1] if kind == "diag" else white.sum(axis=0) / 2**0.5
    assert stats.kstest(along, stats.t(df).cdf).statistic < 0.01


def test_each_way_to_name_the_flags():
    X, y, binary = mixed_data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    mask = binary & (np.arange(5) > binary.argmax())
    positions = np.flatnonzero(mask)
    for given_as in (mask, mask.tolist(), positions, positions - 5, frame.columns[mask]):
        model = GaussianNaiveBayes(binary_features=given_as, shrinkage=0).fit(frame, y)
        assert np.array_equal(model.binary_features_, mask)
    for settings in ({"binary_features": None}, {"binary_features": []}, {"shrinkage": 0}):
        model = GaussianNaiveBayes(**settings).fit(frame, y)
        assert_close(model.means_, frame.groupby(y).mean())
        assert not model.binary_features_.any()


@every_kind
@pytest.mark.parametrize("scale, shift", [(1e-30, 0), (1e-3, 1), (1, 1), (-1, 1), (2, -1)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_any_two_values_are_a_flag(kind, scale, shift, form):
    X, y, binary = mixed_data()
    X = with_gaps(X, 0.1 * (kind == "diag"))
    recoded = np.where(binary, X * scale + shift, X)
    plain, model = classifier(kind).fit(X, y), classifier(kind).fit(form(recoded), y)
    assert np.array_equal(model.binary_features_, binary)
    assert_close(
        model.predict_joint_log_proba(form(recoded)), plain.predict_joint_log_proba(X), 7
    )
    assert_close(model.means_[:, binary], plain.means_[:, binary] * scale + shift)
    assert set(model.sample(99, random_state=0)[0][:, binary].flat) == {shift, scale + shift}


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"binary_features": "all"}, "binary_features must be"),
        ({"binary_features": [0.5]}, "column 0.5, but X has 3"),
        ({"binary_features": [True]}, "mask of length 1, but X has 3"),
        ({"binary_features": [0, 0, 1]}, "use True and False"),
        ({"binary_features": [3]}, "column 3, but X has 3"),
        ({"binary_features": ["z"]}, "column 'z', but X has 3"),
        ({"binary_features": ["b"]}, "'b' is in binary_features, but has over two values"),
        *(({"df": df}, "df must be") for df in (0, -1, np.nan, "five", None)),
        ({"calibrate": "yes"}, "calibrate must be"),
        ({"priors": "equal"}, "priors must be one of"),
    ],
)
def test_errors_name_the_cause(settings, message):
    X, y = class_data()
    with pytest.raises(ValueError, match=message):
        GaussianNaiveBayes(**settings).fit(pd.DataFrame(X, columns=list("abc")), y)

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import datasets
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GaussianNaiveBayes
from tests.helpers import assert_close, class_data, scipy_joint, seeds

KINDS = ["full", "tied", "diag"]
IRIS = datasets.load_iris(return_X_y=True)
every_kind = pytest.mark.parametrize(
    "model", [GaussianGenerativeClassifier(covariance=kind) for kind in KINDS], ids=KINDS
)


@given(seeds, st.integers(1, 8), st.integers(2, 4))
@pytest.mark.parametrize("kind", KINDS)
def test_maximum_likelihood_and_bayes_rule(kind, seed, d, k):
    X, y = class_data(seed, 83, d, k)
    model = GaussianGenerativeClassifier(covariance=kind, shrinkage=0).fit(X, y)
    shares = np.bincount(y) / 83
    own = np.array([np.cov(X[y == c].T, bias=True).reshape(d, d) for c in range(k)])
    covariances, count = {
        "full": (own, k * (d + d * (d + 1) // 2)),
        "tied": ([np.tensordot(shares, own, 1)] * k, k * d + d * (d + 1) // 2),
        "diag": (own * np.eye(d), k * 2 * d),
    }[kind]
    assert_close(model.class_prior_, shares)
    assert_close(model.means_, [X[y == c].mean(axis=0) for c in range(k)])
    assert_close(model.covariances_, covariances)
    assert model.n_parameters_ == count + k - 1
    joint = scipy_joint(model, X)
    assert_close(model.predict_joint_log_proba(X), joint)
    assert_close(model.predict_log_proba(X), special.log_softmax(joint, axis=1))
    assert_close(model.predict_proba(X), special.softmax(joint, axis=1))
    assert_close(model.score_samples(X), special.logsumexp(joint, axis=1))
    assert np.array_equal(model.predict(X), joint.argmax(axis=1))


@pytest.mark.parametrize("n, d", [(150, 4), (200_000, 5), (3000, 70)])
@pytest.mark.parametrize("kind", KINDS)
def test_large_weighted_fits(rng, kind, n, d):
    X, y = class_data(0, n, d)
    weight = rng.uniform(0, 3, n)
    model = GaussianGenerativeClassifier(covariance=kind, shrinkage=0).fit(X, y, weight)
    own = [np.cov(X[y == c].T, bias=True, aweights=weight[y == c]) for c in range(3)]
    pooled = np.average(own, axis=0, weights=np.bincount(y, weight))
    expected = {"full": own[1], "tied": pooled, "diag": own[1] * np.eye(d)}[kind]
    assert_close(model.covariances_[1], expected, 10)
    assert_close(model.predict_joint_log_proba(X), scipy_joint(model, X), 6)


def test_naive_bayes_is_gaussian_nb():
    ours, peer = GaussianNaiveBayes(shrinkage=0), GaussianNB(var_smoothing=0)
    assert_close(
        ours.fit(*IRIS).predict_proba(IRIS[0]), peer.fit(*IRIS).predict_proba(IRIS[0]), 10
    )
    assert_close(ours.variances_, peer.var_, 12)


@pytest.mark.parametrize("kind, errors", [("tied", [167, 257]), ("full", [6, 244])])
def test_vowel_table(reference, kind, errors):
    data = np.load(reference / "tables" / "vowel.npz")
    model = GaussianGenerativeClassifier(covariance=kind, shrinkage=0)
    model.fit(data["X_train"], data["y_train"])
    ours = [(model.predict(data[f"X_{s}"]) != data[f"y_{s}"]).sum() for s in ("train", "test")]
    assert ours == errors


@pytest.mark.parametrize(
    "model, load, least",
    [
        (GaussianGenerativeClassifier(), datasets.load_digits, 0.965),
        (GaussianGenerativeClassifier(), datasets.load_breast_cancer, 0.95),
        (GaussianNaiveBayes(), datasets.load_digits, 0.87),
    ],
)
def test_default_accuracy(model, load, least):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(model, *load(return_X_y=True), cv=folds).mean() >= least


def test_fixed_shrinkage_blends_with_the_pooled_target():
    X, y = class_data()
    own = np.array([np.cov(X[y == c].T, bias=True) for c in range(3)])
    target = own.mean(axis=0) * (0.7 + 0.3 * np.eye(3))
    expected = {
        "full": 0.7 * own + 0.3 * target,
        "tied": [target] * 3,
        "diag": (0.7 * own + 0.3 * target) * np.eye(3),
    }
    for kind, covariances in expected.items():
        model = GaussianGenerativeClassifier(covariance=kind, shrinkage=0.3).fit(X, y)
        assert_close(model.covariances_, covariances)


def test_learned_shrinkage_maximises_the_evidence():
    X = class_data(0, 25, 4, 1)[0]
    scatter, share = 25 * np.cov(X.T, bias=True), GaussianDensity().fit(X).shrinkage_

    def evidence(k):
        """Likelihood times prior over posterior, at any one covariance."""
        scale, at = k * np.diag(X.var(axis=0)), np.eye(4)
        posterior = stats.invwishart(k + 5 + 24, scale + scatter)
        return stats.invwishart(k + 5, scale).logpdf(at) - posterior.logpdf(at)

    k = 25 * share / (1 - share)
    assert evidence(k) > max(evidence(k * f) for f in (0.5, 0.999, 1.001, 2, 50))


def awkward(name):
    """Training rows, labels, weights, and rows to predict."""
    (X, y), rng, weight, new = IRIS, np.random.default_rng(0), None, None
    extra = {
        "unix time": rng.uniform(1.6e9, 1.7e9, 150),
        "duplicate": X[:, 0],
        "one-hot": np.eye(3)[rng.integers(0, 3, 150)],
        "constant in each class": 0.1 * y,
        "constant": np.full(150, 0.1),
        "wide": rng.normal(size=(150, 200)),
    }
    X = np.column_stack([X, extra[name]]) if name in extra else X.copy()
    if name == "metres":
        X /= 100
    if name == "constant":
        new = X + np.eye(5)[4]
    if name == "class of one":
        y = np.r_[3, y[1:]]
    if name == "weightless outlier":
        X[0], weight, new = 1e12, np.r_[0, np.ones(149)], IRIS[0]
    if name == "far class":
        X += 1e8 * (y == 0)[:, None]
    return X, y, weight, X if new is None else new


@every_kind
@pytest.mark.parametrize(
    "name",
    [
        *("metres", "unix time", "duplicate", "one-hot", "constant in each class"),
        *("constant", "wide", "class of one", "weightless outlier", "far class"),
    ],
)
def test_awkward_data_in_any_units(rng, model, name):
    X, y, weight, new = awkward(name)
    model, units = clone(model).fit(X, y, weight), 10.0 ** rng.integers(-9, 10, X.shape[1])
    units[model.binary_features_] = 1  # a flag has no units
    rescaled = clone(model).fit(X * units, y, weight)
    assert model.score(new, y) > 0.94
    for rows in (new, new + 1e6 * rng.normal(size=new.shape)):
        proba = model.predict_proba(rows)
        assert_allclose(proba.sum(axis=1), 1, rtol=1e-12)
        assert_allclose(rescaled.predict_proba(rows * units), proba, atol=1e-5, equal_nan=False)


@every_kind
def test_near_classes_keep_their_digits_beside_a_far_one(model):
    (X, y), model = IRIS, clone(model).set_params(calibrate=False)
    near = clone(model).fit(X + 100 * (y == 0)[:, None], y).predict_log_proba(X[50:])
    for shift in (1e8 * (y == 0), -1e6 * (y > 0)):
        moved = X + shift[:, None]
        assert_close(
            clone(model).fit(moved, y).predict_log_proba(moved[50:])[:, 1:], near[:, 1:], 6
        )


@every_kind
def test_weights_are_repeats(rng, model):
    X, y = class_data()
    repeats = rng.integers(0, 4, 90)
    expected = clone(model).fit(X.repeat(repeats, 0), y.repeat(repeats)).predict_proba(X)
    assert_close(clone(model).fit(X, y, repeats).predict_proba(X), expected)
    shares = clone(model).fit(X, y, np.full(90, 1 / 90))
    assert_close(shares.predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@every_kind
def test_samples_reproduce_the_model(model):
    model = clone(model).set_params(priors=[0.2, 0.3, 0.5], df=np.inf).fit(*class_data())
    refit = clone(model).set_params(priors=None).fit(*model.sample(300_000, random_state=0))
    for name in ("class_prior_", "means_", "covariances_"):
        assert_close(getattr(refit, name), getattr(model, name), 1.8)
    assert model.sample(3, y=2)[1].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "a"]),
        np.array([True, False]),
        np.array([10**12, -5]),
        np.array([2.0, 1.0]),
        pd.Series(["b", "a"]),
        pd.Series(["b", "a"], dtype="category"),
        pd.Series([True, False], dtype="boolean"),
        pd.Series([7, 3], dtype="Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_kind(labels):
    X, y = class_data(k=2)
    model = GaussianNaiveBayes().fit(X, labels[y])
    assert (
        model.predict(X).tolist() == labels[GaussianNaiveBayes().fit(X, y).predict(X)].tolist()
    )
    assert model.classes_.tolist() == sorted(labels.tolist())


@every_kind
def test_inside_meta_estimators(model):
    pipeline = make_pipeline(StandardScaler(), model)
    for wrapped in (
        GridSearchCV(pipeline, {"gaussiangenerativeclassifier__shrinkage": ["auto", 0.1]}),
        CalibratedClassifierCV(model),
        AdaBoostClassifier(model, n_estimators=10),
    ):
        assert wrapped.fit(*IRIS).score(*IRIS) > 0.94


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"priors": [0.5, 0.5]}, "length 2, but the data has 3 classes"),
        ({"priors": [1.5, -0.5, 0]}, "negative"),
        ({"priors": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"shrinkage": 2}, "shrinkage must be"),
        ({"covariance": "spherical"}, "covariance must be one of"),
        ({"shrinkage": 0}, "class 'b' is singular.*auto"),
        ({"shrinkage": 0, "covariance": "diag"}, "class 'b' is singular.*auto"),
    ],
)
def test_errors_name_the_cause(settings, message):
    X, y = class_data()
    X[y == 1, 0] = 0.1
    with pytest.raises(ValueError, match=message):
        GaussianGenerativeClassifier(**settings).fit(X, np.array(list("abc"))[y])


@every_kind
def test_infinity_is_located(model):
    X, y = class_data()
    model = clone(model).fit(X, y)
    X[5, 2], X[1, 1] = np.inf, np.nan
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(ValueError, match="infinity, first in row 5, column 2"):
            call()


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
@pytest.mark.parametrize("n_classes, d, offset", [(3, 40, 0), (50, 5, 0), (4, 14, 1e6)])
def test_many_rows_classes_and_columns(covariance, n_classes, d, offset):
    X, y = class_data(0, 20_000, d, n_classes)
    X += offset * (1 + (y[:, None] == 0))
    model = GaussianGenerativeClassifier(covariance=covariance, calibrate=False).fit(X, y)
    expected = scipy_joint(model, X[::50])
    assert_allclose(model.predict_joint_log_proba(X)[::50], expected, rtol=1e-8)


@pytest.mark.parametrize("missing", [0, 0.05])
def test_redundant_columns_favour_no_class(rng, missing):
    y = (rng.random(3000) < 0.1) * 1
    X = rng.normal(0.7 * y[:, None], 1, (3000, 3))
    redundant = np.column_stack([X, X @ rng.normal(size=(3, 4))])
    expected = GaussianGenerativeClassifier().fit(X, y).predict_proba(X)
    gaps = rng.random(redundant.shape) < missing
    model = GaussianGenerativeClassifier().fit(np.where(gaps, np.nan, redundant), y)
    assert np.abs(model.predict_proba(redundant) - expected).mean() < 0.01


def test_a_direction_that_is_constant_in_one_class_does_not_decide(rng):
    """A total that a few rows of the larger class have wrong."""
    y = (rng.random(600) < 0.2) * 1
    parts = rng.normal(size=(600, 2))
    slips = rng.normal(size=600) * (y == 0) * (rng.random(600) < 0.02)
    X = np.column_stack([parts, parts.sum(axis=1) + slips])
    assert GaussianGenerativeClassifier().fit(X, y).score(X, y) > 0.75


def test_two_classes_keep_the_digits_of_a_tiny_probability():
    X, y = class_data(k=2)
    model = GaussianGenerativeClassifier(covariance="tied", calibrate=False).fit(X, y)
    for rows in (X, 20 * X, 1e4 * X):
        expected = special.softmax(scipy_joint(model, rows), axis=1)
        assert_allclose(model.predict_proba(rows), expected, rtol=1e-6, atol=1e-300)


@every_kind
def test_weights_that_are_not_counts_are_relative(rng, model):
    X, y = class_data()
    X[:, 0], weight = X[:, 0] > X[:, 0].mean(), rng.lognormal(size=90)
    expected = clone(model).fit(X, y, weight * weight.sum() / (weight @ weight))
    for unit in (1e-6, 1e4):
        assert_close(clone(model).fit(X, y, unit * weight).means_, expected.means_)
        assert_close(clone(model).fit(X, y, unit * weight).shrinkage_, expected.shrinkage_, 6)


@pytest.mark.parametrize("model", [GaussianNaiveBayes(), GaussianDensity()], ids=repr)
def test_score_of_a_dask_frame(model):
    X, y = class_data()
    frame = pd.DataFrame(X, columns=list("abc"))
    lazy = dd.from_pandas(frame.assign(y=y, weight=1 + y), 3)
    expected = model.fit(frame, y).score(frame, y, 1 + y)
    assert_close(model.score(lazy[list("abc")], lazy.y, lazy.weight), expected)

import numpy as np
import pytest
from scipy import special, stats
from sklearn.datasets import load_digits
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GenerativeClassifier
from tests.helpers import assert_close, class_data


def test_the_density_is_scipys():
    X = class_data()[0]
    density = GaussianDensity(shrinkage=0).fit(X)
    expected = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True)).logpdf(X)
    assert_close(density.score_samples(X), expected)
    assert_close(density.score(X), expected.mean())
    assert_close(np.cov(density.sample(100_000, 0).T), density.covariance_, 1.8)


def test_gaussian_densities_make_the_gaussian_classifier():
    X, y = class_data()
    generic = GenerativeClassifier(GaussianDensity(shrinkage=0)).fit(X, y)
    expected = GaussianGenerativeClassifier(shrinkage=0).fit(X, y).predict_proba(X)
    assert_close(generic.predict_proba(X), expected)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_units_do_not_decide_where_a_class_has_constant_columns(rng, kind):
    X, y = load_digits(return_X_y=True)
    units = 10.0 ** rng.integers(-6, 6, 64)
    model = GenerativeClassifier(GaussianDensity(covariance=kind, binary_features=None))
    proba = model.fit(X[::2], y[::2]).predict_proba(X[1::2])
    assert model.score(X[1::2], y[1::2]) > GaussianNB().fit(X[::2], y[::2]).score(
        X[1::2], y[1::2]
    )
    assert_close(model.fit(X[::2] * units, y[::2]).predict_proba(X[1::2] * units), proba, 6)


@pytest.mark.parametrize(
    "density", [KernelDensity(), GaussianMixture(2, random_state=0)], ids=repr
)
def test_any_density_classifies_and_samples(density):
    X, y = class_data()
    model = GenerativeClassifier(density, priors=[0.5, 0.3, 0.2]).fit(X, y)
    scores = np.transpose([density.fit(X[y == c]).score_samples(X) for c in range(3)])
    assert_close(model.predict_proba(X), special.softmax(scores + np.log([5, 3, 2]), axis=1))
    rows, labels = model.sample(20_000, random_state=0)
    assert_close(rows[labels == 1].mean(axis=0), X[y == 1].mean(axis=0), 1.3)
    assert np.array_equal(model.sample(20_000, random_state=0)[0], rows)


def test_weights_are_never_dropped():
    X, y = class_data()
    with pytest.raises(ValueError, match="takes no sample_weight"):
        GenerativeClassifier(GaussianMixture()).fit(X, y, np.full(90, 0.5))


def test_a_pipeline_as_the_density_is_refused():
    pipeline = make_pipeline(StandardScaler(), KernelDensity())
    for density in (pipeline, GridSearchCV(pipeline, {"kerneldensity__bandwidth": [1, 2]})):
        with pytest.raises(ValueError, match="Put the transformers first"):
            GenerativeClassifier(density).fit(*class_data())


def test_a_column_is_a_flag_in_every_class_or_in_none(rng):
    X, y = class_data()
    X[:, 0], X[:, 1] = rng.integers(0, 2 + y), rng.integers(0, 2, 90)
    model = GenerativeClassifier(GaussianDensity()).fit(X, y)
    assert [d.binary_features_.tolist() for d in model.densities_] == [[False, True, False]] * 3

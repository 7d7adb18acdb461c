from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from sklearn_probreg import GaussianDensity, GaussianGenerativeClassifier, GaussianNaiveBayes
from sklearn_probreg._core.class_densities.em import EM
from sklearn_probreg._core.class_densities.statistic import scan_classes
from sklearn_probreg._core.rows.sample import Sample
from tests.helpers import assert_close, class_data, scipy_joint, seeds


def with_gaps(X, share=0.25, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("d", [4, 12])
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_gaps_are_marginalised(kind, d):
    X, y = class_data(n=100, d=d)
    model = GaussianGenerativeClassifier(covariance=kind, calibrate=False).fit(X, y)
    rows = with_gaps(X[:30])
    joint = np.vstack([scipy_joint(model, row[None], ~np.isnan(row)) for row in rows])
    assert_close(model.predict_joint_log_proba(rows), joint, 10)
    assert_close(model.predict_proba(rows), special.softmax(joint, axis=1), 10)
    assert_close(model.predict_proba(np.full((1, d), np.nan))[0], model.class_prior_, 10)


def test_naive_bayes_skips_gaps():
    X, y = class_data()
    X = with_gaps(X)
    model = GaussianNaiveBayes(shrinkage=0).fit(X, y)
    assert_close(model.means_, [np.nanmean(X[y == c], axis=0) for c in range(3)])
    assert_close(model.variances_, [np.nanvar(X[y == c], axis=0) for c in range(3)])


@given(seeds, st.booleans(), st.sampled_from([None, 0.0, 0.2]))
def test_em_never_lowers_its_objective(seed, tied, shrinkage):
    X, y = class_data(seed)
    sample = Sample(with_gaps(X, seed=seed))
    em = EM(sample, y, scan_classes(sample, y, 3, "diag"), "tied" if tied else "full")
    assert np.diff([step.objective for step in islice(em.steps(shrinkage), 15)]).min() > -1e-9


def test_em_reaches_the_closed_form_of_one_incomplete_column():
    X = class_data(0, 200, 2, 1)[0]
    seen = X[:, 0] < np.quantile(X[:, 0], 0.7)
    slope, level = np.polyfit(*X[seen].T, 1)
    residual = np.var(X[seen, 1] - slope * X[seen, 0])
    X[~seen, 1] = np.nan
    density, first = GaussianDensity(shrinkage=0).fit(X), X[:, 0]
    assert_close(density.mean_, [first.mean(), level + slope * first.mean()], 3.5)
    expected = first.var() * np.outer([1, slope], [1, slope]) + np.diag([0, residual])
    assert_close(density.covariance_, expected, 3.5)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_columns_that_are_missing_throughout(rng, kind):
    X, y = class_data(d=5)
    X[:, 0], X[y == 1, 1] = np.nan, np.nan
    model = GaussianGenerativeClassifier(covariance=kind).fit(X, y)
    proba, units = model.predict_proba(X), 10.0 ** rng.integers(-9, 9, 5)
    assert model.score(X, y) > 0.8
    assert_close(model.fit(X * units, y).predict_proba(X * units), proba, 6)


def test_em_does_not_stream():
    X, y = class_data()
    with pytest.raises(ValueError, match="takes EM"):
        GaussianGenerativeClassifier().partial_fit(with_gaps(X), y)
    imputed = GaussianGenerativeClassifier().fit(with_gaps(X), y)
    with pytest.raises(ValueError, match="by EM"):
        GaussianGenerativeClassifier().fit(X, y).merge(imputed)

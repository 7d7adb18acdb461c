"""The tables of the migration guide, read from the page and run cell by cell."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from sklearn import discriminant_analysis, linear_model, naive_bayes

import sklearn_probreg as pr
from tests.helpers import class_data, linear_data

X, y = linear_data(3, 61)
RANDOM = np.random.default_rng(5)
NAMES = {
    name: getattr(module, name)
    for module in (sm, linear_model, naive_bayes, discriminant_analysis, pr, pr.noise)
    for name in dir(module)
    if name[0].isupper()
} | {"curve_fit": curve_fit, "sqrt": np.sqrt, "X": X, "y": y, "A": sm.add_constant(X)}
NAMES |= {"n": len(y), "p": 0.02, "v": 1.5, "q": 0.3, "g": np.arange(len(y)) % 9}
NAMES |= {"w": RANDOM.uniform(0.5, 4, len(y))}


def tables():
    page = (Path(__file__).parents[2] / "doc" / "migrating.rst").read_text()
    for rule, body in re.findall(
        r"^(=+(?:  =+)+)\n.*\n\1\n((?:.+\n)+?)\1$", page, re.MULTILINE
    ):
        edges = [match.start() for match in re.finditer("=+", rule)] + [None]
        yield [
            [line[a:b].strip(" `\\") for a, b in pairwise(edges)] for line in body.splitlines()
        ]


LINEAR, RIDGE, CLASSIFIERS, CLASS_RESULTS, STATSMODELS, OLS_RESULTS, CURVES = tables()


def run(cell, fitted=None, **names):
    """The value of a cell, whose bare names may be attributes of a fitted model."""
    words = [word for word in re.findall(r"\w+", cell) if word in dir(fitted)]
    return eval(cell, NAMES | names | {word: getattr(fitted, word) for word in words})


@pytest.mark.parametrize("theirs, ours", LINEAR)
def test_linear_models(theirs, ours):
    peer = run(theirs)
    if isinstance(peer, linear_model.Lasso):
        peer.set_params(tol=1e-12)
    assert_allclose(run(ours).fit(X, y).predict(X), peer.fit(X, y).predict(X), 1e-6)


@pytest.mark.parametrize("theirs, ours", RIDGE)
def test_bayesian_ridge(theirs, ours):
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = linear_model.BayesianRidge(
        fit_intercept=False, compute_score=True, tol=1e-12, **flat
    )
    model = pr.BayesianPolyRegressor(prior_var="isotropic", fit_intercept=False)
    assert_allclose(run(ours, model.fit(X, y)), run(theirs, peer.fit(X, y)), 1e-6)


def test_what_ard_regression_does_not_share():
    wide = np.c_[X, np.random.default_rng(1).normal(size=(len(y), 6))]
    centred = wide - wide.mean(axis=0), y - y.mean()
    peer = linear_model.ARDRegression(fit_intercept=False, compute_score=True).fit(*centred)
    model = pr.BayesianPolyRegressor(prior_var="ard", fit_intercept=False).fit(*centred)
    assert_allclose(1 / model.noise_var_, peer.alpha_, 0.05)
    assert len(peer.sigma_) == np.count_nonzero(peer.coef_) < len(model.coef_cov_)
    assert abs(peer.scores_[-1] - model.log_evidence_) > 10


@pytest.mark.parametrize("position", range(3))
def test_classifiers(position):
    rows, labels = class_data(n=9000)
    rows, labels = (
        rows[(labels > 0) | (rows[:, 0] > 0)],
        labels[(labels > 0) | (rows[:, 0] > 0)],
    )
    peer, model = map(run, CLASSIFIERS[position])
    if isinstance(peer, discriminant_analysis.QuadraticDiscriminantAnalysis):
        peer.set_params(store_covariance=True)
    peer, model = peer.fit(rows, labels), model.fit(rows, labels)
    assert_allclose(model.predict_proba(rows), peer.predict_proba(rows), atol=1e-8)
    for cells in CLASS_RESULTS:
        if cells[position]:
            assert_allclose(run(cells[-1], model), run(cells[position], peer), 1e-8)


def test_only_lda_weights_its_covariance_by_the_priors():
    data, priors = class_data(), [0.8, 0.1, 0.1]
    peers, models = (
        [run(cell).set_params(priors=p).fit(*data) for p in (None, priors)]
        for cell in CLASSIFIERS[2]
    )
    assert not np.allclose(peers[0].covariance_, peers[1].covariance_, 0.01)
    assert_allclose(models[0].covariances_, models[1].covariances_)


@pytest.mark.parametrize("theirs, ours", STATSMODELS)
def test_statsmodels_fits(theirs, ours):
    peer, table = run(theirs), run(ours).summary().to_frame()
    assert_allclose(table[["estimate", "std_error"]], np.c_[peer.params, peer.bse])
    with_t = peer.model.fit(
        cov_type=peer.cov_type,
        cov_kwds={"groups": NAMES["g"]} if "groups" in theirs else None,
        use_t=True,
    )
    assert_allclose(table["p_value"], with_t.pvalues, 1e-6)


@pytest.mark.parametrize("theirs, ours", OLS_RESULTS)
def test_statsmodels_results(theirs, ours):
    peer, model = map(run, STATSMODELS[0])
    assert_allclose(run(ours, model), run(theirs, peer))


def test_quantreg_is_close():
    rows, target = linear_data(n=4000)
    peer = sm.QuantReg(target, sm.add_constant(rows)).fit(0.3)
    model = pr.MLERegressor(noise=pr.noise.Laplace(0.3)).fit(rows, target)
    assert_allclose(model.coef_, peer.params[1:], atol=1e-3)
    assert_allclose(model.coef_std_, peer.bse[1:], 0.2)


@pytest.mark.parametrize("theirs, ours", CURVES)
def test_curve_fit(theirs, ours):
    def decay(x, height, rate):
        return height * np.exp(-rate * x)

    def slopes(x, height, rate):
        return np.c_[decay(x, 1, rate), -x * decay(x, height, rate)]

    x, s = np.linspace(0, 4, len(y)), NAMES["w"] / 40
    noisy = decay(x, 3, 0.7) + s * np.random.default_rng(2).normal(size=len(x))
    names = {"f": decay, "j": slopes, "p0": [2, 1], "b": (0, 9), "s": s}
    names |= {"x": x, "X": x[:, None], "y": noisy}
    (params, covariance), model = run(theirs, **names), run(ours, **names)
    assert_allclose(model.params_, params, 1e-5)
    assert_allclose(model.params_cov_, covariance, 1e-4)

"""Transformers, searches, and whole jobs as users write them."""

import subprocess
import sys
from functools import partial

import numpy as np
from sklearn import preprocessing
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sklearn_probreg as pr

from ..harness import Case, Job, gap
from .data import TALL, case, regression


def polynomial(shape, degree, basis="monomial"):
    X = regression(shape)[0]
    peers = {
        "PolynomialFeatures": partial(preprocessing.PolynomialFeatures(degree).fit_transform, X)
    }
    if basis == "legendre":
        domain = np.polynomial.polyutils.mapdomain
        peers = {
            "legvander": lambda: np.polynomial.legendre.legvander(
                domain(X[:, 0], [X.min(), X.max()], [-1, 1]), degree
            )
        }
    return Job(partial(pr.PolynomialFeatures(degree, basis=basis).fit_transform, X), peers, gap)


def fourier(shape):
    def waves(X):
        angles = X[:, :, None] * np.arange(1, 6)
        return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(X), -1)

    X = regression(shape)[0]
    peer = preprocessing.FunctionTransformer(waves, validate=True)
    peers = {"FunctionTransformer": partial(peer.fit_transform, X)}
    return Job(partial(pr.FourierFeatures(5).fit_transform, X), peers, gap)


def power_per_column(shape):
    X, powers = regression(shape)[0], [4] + [1] * (shape[1] - 1)
    peer = preprocessing.PolynomialFeatures(4).fit(X)
    kept = (peer.powers_ <= powers).all(axis=1)
    peers = {"PolynomialFeatures, then a mask": lambda: peer.fit_transform(X)[:, kept]}
    return Job(partial(pr.PolynomialFeatures({0: 4}).fit_transform, X), peers, gap)


def day_and_week(shape):
    import pandas as pd

    def waves(X):
        days = ((X["t"] - pd.Timestamp(0)) / pd.Timedelta("1D")).to_numpy()
        angles = 2 * np.pi * (days[:, None] / [1, 7])[:, :, None] * np.arange(1, 5)
        return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(X), -1)

    X = pd.DataFrame({"t": pd.date_range("2020", periods=shape[0], freq="7min")})
    peers = {
        "FunctionTransformer": partial(
            preprocessing.FunctionTransformer(waves).fit_transform, X
        )
    }
    return Job(partial(pr.FourierFeatures(4, period=["1D", "7D"]).fit_transform, X), peers, gap)


def _peer_grid(size):
    return dict.fromkeys(["alpha_init", "lambda_init"], np.logspace(-2, 2, size))


def _best_score(X, y):
    return lambda ours, theirs: abs(ours.score(X, y) - theirs.score(X, y))


def variance_grid(shape):
    (X, y), values = regression(shape), np.logspace(-2, 2, 10)
    ours = pr.BayesianPolyRegressorCV(
        prior_vars=values, noise_vars=values, criterion="log_likelihood", cv=5
    )
    peers = {
        "GridSearchCV(BayesianRidge)": partial(
            GridSearchCV(BayesianRidge(), _peer_grid(10)).fit, X, y
        )
    }
    return Job(partial(ours.fit, X, y), peers, _best_score(X, y), 1e-5)


def leave_one_out(shape):
    (X, y), values = regression(shape), np.logspace(-4, 2, 25)
    ours = pr.BayesianPolyRegressorCV(
        prior_vars=values, noise_vars=[1.0], criterion="neg_mean_squared_error"
    )
    peers = {"RidgeCV": lambda: RidgeCV(1 / values).fit(X, y).best_score_}
    return Job(lambda: ours.fit(X, y).best_score_, peers, gap)


def degrees(shape):
    X, y = regression(shape)
    X = np.tanh(X)
    return Job(
        lambda: (
            pr.BayesianPolyRegressorCV(range(13)).fit(X, y).cv_results_["mean_test_score"][-1]
        ),
        {
            "one degree-12 fit of ours": lambda: (
                pr.BayesianPolyRegressor(12).fit(X, y).log_evidence_
            )
        },
        gap,
    )


def plain_grid_search(_shape, n_jobs):
    X, y = load_diabetes(return_X_y=True)
    grid = {"prior_var": np.logspace(3, 7, 5), "noise_var": np.logspace(2, 4, 5)}
    ours = GridSearchCV(pr.BayesianPolyRegressor(), grid, n_jobs=n_jobs).fit(X, y)
    peer = GridSearchCV(BayesianRidge(), _peer_grid(5), n_jobs=n_jobs).fit(X, y)
    peers = {"BayesianRidge": partial(peer.fit, X, y)}
    return Job(partial(ours.fit, X, y), peers, _best_score(X, y), 1e-2)


def cross_validated_pipeline(shape):
    X, y = regression(shape)
    ours = make_pipeline(
        pr.PolynomialFeatures(2), pr.MAPRegressor(prior_var=1.0, noise_var=1.0)
    )
    peer = make_pipeline(preprocessing.PolynomialFeatures(2), Ridge())
    peers = {"PolynomialFeatures, Ridge": partial(cross_val_score, peer, X, y)}
    return Job(partial(cross_val_score, ours, X, y), peers, gap)


def import_time():
    def run(modules):
        return subprocess.run([sys.executable, "-c", f"import {modules}"]).returncode

    peer = "sklearn.linear_model, sklearn.naive_bayes, sklearn.discriminant_analysis"
    return Job(
        partial(run, "sklearn_probreg"),
        {"scikit-learn's modules": partial(run, peer)},
        lambda ours, theirs: abs(ours) + abs(theirs),
    )


CASES = [
    case("PolynomialFeatures(3)", 2, polynomial, (50_000, 10), 3, quick=True),
    case("PolynomialFeatures(10)", 2, polynomial, (1_000_000, 1), 10),
    case("PolynomialFeatures(2)", 2, polynomial, (200, 5), 2),
    case("PolynomialFeatures(10), Legendre", 1.2, polynomial, (1_000_000, 1), 10, "legendre"),
    *(case("FourierFeatures(5)", 2, fourier, s, quick=True) for s in [(200, 1), (500_000, 2)]),
    case("PolynomialFeatures({0: 4})", 2, power_per_column, (50_000, 6)),
    case("FourierFeatures(4), a day and a week", 2, day_and_week, (500_000, 1)),
    case("10 x 10 variances, five-fold", 200, variance_grid, (100_000, 50)),
    case("leave-one-out over 25 priors", 5, leave_one_out, TALL[1], quick=True),
    case("leave-one-out over 25 priors", 1.5, leave_one_out, (200, 10)),
    case("evidence of degrees 0 to 12", 0.67, degrees, (1_000_000, 1), quick=True),
    *(case(f"GridSearchCV, n_jobs={n}", 1, plain_grid_search, (442, 10), n) for n in (1, 2)),
    *(
        case("cross_val_score of a Pipeline", 2, cross_validated_pipeline, s)
        for s in [(300, 4), (100_000, 8)]
    ),
    Case("import", None, import_time),
]

"""Noise that differs between rows. The floor of a fit is the same fit with constant noise."""

from functools import partial

import numpy as np
from scipy import stats

import sklearn_probreg as pr

from ..harness import Job
from .data import FORMS, case, regression

_HELD_OUT = 2000


def fanning(shape):
    """Training rows and held-out ones. The noise's logarithm is linear in two columns."""
    X, y = regression((shape[0] + _HELD_OUT, shape[1]), noise=0)
    y += np.exp(X[:, 0] / 2 - X[:, 1] / 4) * np.random.default_rng(1).standard_normal(len(y))
    return X[_HELD_OUT:], y[_HELD_OUT:], X[:_HELD_OUT], y[:_HELD_OUT]


def _feasible_weighted_least_squares(X, y):
    """The textbook two-step fit (Harvey, 1976), which has no shrinkage and no tails."""
    import statsmodels.api as sm

    design = sm.add_constant(X)
    log_variance = sm.OLS(np.log(sm.OLS(y, design).fit().resid ** 2), design).fit()
    mean = sm.WLS(y, design, np.exp(-log_variance.fittedvalues)).fit()

    def predict_dist(X):
        design = sm.add_constant(X)
        variance = mean.scale * np.exp(log_variance.predict(design))
        return stats.norm(mean.predict(design), np.sqrt(variance))

    return predict_dist


def _ngboost(X, y):
    from ngboost import NGBRegressor

    return NGBRegressor(verbose=False, random_state=0).fit(X, y).pred_dist


PEERS = {
    "NGBRegressor": _ngboost,
    "OLS, OLS and WLS (does less)": _feasible_weighted_least_squares,
}


def fit(shape, peer, form=np.asarray):
    X, y, X_test, y_test = fanning(shape)
    table, test_table = form(X), form(X_test)

    def shortfall(ours, theirs):
        return np.mean(
            theirs(X_test).logpdf(y_test) - ours.predict_dist(test_table).logpdf(y_test)
        )

    return Job(
        lambda: pr.HeteroscedasticRegressor().fit(table, y),
        {peer: partial(PEERS[peer], X, y)},
        shortfall,
        tolerance=0.02,
        floor=lambda: pr.BayesianPolyRegressor().fit(table, y),
    )


def predict(shape):
    X, y, *_ = fanning((1000, shape[1]))
    ours, theirs = pr.HeteroscedasticRegressor().fit(X, y), _ngboost(X, y)
    new = np.random.default_rng(2).standard_normal(shape)
    return Job(
        lambda: ours.predict_dist(new),
        {"NGBRegressor": lambda: theirs(new)},
        lambda a, b: np.abs(a.mean() - b.mean()).mean() / y.std(),
        tolerance=0.5,  # the trees only approximate a linear function
    )


_NGBOOST, _TWO_STEP = PEERS
CASES = [
    case("heteroscedastic fit", 10, fit, (200, 5), _NGBOOST),
    case("heteroscedastic fit", 10, fit, (3000, 12), _NGBOOST),
    case("heteroscedastic fit", 2, fit, (1_000_000, 20), _TWO_STEP),
    case("heteroscedastic fit, pandas", 2, fit, (300_000, 40), _TWO_STEP, FORMS["pandas"]),
    case("heteroscedastic predict_dist", 2, predict, (1, 8)),
    case("heteroscedastic predict_dist", 2, predict, (100_000, 8)),
]

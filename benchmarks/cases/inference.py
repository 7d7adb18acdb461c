"""Standard errors, tables and averages of linear models, and their untidy inputs."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn import linear_model as peers
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import sklearn_probreg as pr

from ..harness import Job, gap
from .data import case, regression
from .linear import GIVEN, MID, SMALL, fit, same_predictions


def sandwich(shape, clustered):
    import statsmodels.api as sm

    X, y = regression(shape)
    groups = np.arange(len(y)) % max(len(y) // 50, 20) if clustered else None
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    kind = "HC1" if clustered else "robust"  # These are the errors that the peer finds.
    options, design = options if clustered else {"cov_type": "HC3"}, sm.add_constant(X)
    return Job(
        lambda: pr.MLERegressor(cov_type=kind).fit(X, y, clusters=groups).coef_std_,
        {"OLS": lambda: sm.OLS(y, design).fit(**options).bse[1:]},
        gap,
    )


def derived(shape):
    import statsmodels.api as sm

    X, y = regression(shape)
    ours, peer = pr.MLERegressor().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    contrast = np.eye(shape[1] + 1)[1] - np.eye(shape[1] + 1)[2]
    return Job(
        lambda: ours.derived(lambda _, coef: coef[0] - coef[1]).columns["std_error"],
        {
            "t_test (linear only)": lambda: np.ravel(
                peer.t_test(contrast).summary_frame()["std err"]
            )
        },
        gap,
    )


def wide_sparse(shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.001, format="csr", rng=rng)
    y = X @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    peer = peers.RidgeCV(alphas=[1.0], fit_intercept=False)
    return Job(
        lambda: pr.BayesianPolyRegressor(fit_intercept=False, **GIVEN).fit(X, y),
        {"RidgeCV (no error bars)": lambda: peer.fit(X, y)},
        same_predictions(X),
    )


def average(shape, degrees=range(6)):
    """The peer fits each degree and averages the means, with no mixture's spread."""
    X, noise = np.tanh(regression(shape)[0]), np.random.default_rng(1).standard_normal(shape[0])
    y = np.sin(3 * X[:, 0]) + 0.1 * noise

    def theirs():
        steps = (PolynomialFeatures(d) for d in degrees)
        regressor = partial(peers.BayesianRidge, compute_score=True)
        fits = [make_pipeline(step, StandardScaler(), regressor()).fit(X, y) for step in steps]
        scores = np.array([model[-1].scores_[-1] for model in fits])
        return np.average([m.predict(X) for m in fits], 0, np.exp(scores - scores.max()))

    return Job(
        lambda: pr.BayesianPolyRegressorCV(degrees, average=True).fit(X, y).predict(X),
        {"BayesianRidge, per degree": theirs},
        gap,
        0.05,  # the two learn their priors differently
    )


CASES = [
    *(case("MLE fit with HC3 errors", 2, sandwich, s, False) for s in (SMALL, MID)),
    *(case("MLE fit with clustered errors", 2, sandwich, s, True) for s in (SMALL, MID)),
    case("derived", None, derived, SMALL),
    *(
        case("Bayesian fit, one-hot", 2, fit, s, "Bayesian", columns="one-hot")
        for s in (SMALL, MID)
    ),
    case("wide sparse fit", None, wide_sparse, (2000, 100_000)),
    *(case("average of degrees 0 to 5", 2, average, s) for s in ((200, 1), (100_000, 2))),
]

"""Correct digits, interval coverage and held-out log-likelihood, beside the peers."""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy.optimize import curve_fit, least_squares
from sklearn import datasets
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr

from . import nist
from .report import publish

REGRESSORS = {
    "ours": pr.BayesianPolyRegressor(),
    "BayesianRidge": BayesianRidge(),
    "BayesianRidge, X scaled": make_pipeline(StandardScaler(), BayesianRidge()),
}


def linear_digits(folder):
    def row(problem):
        raw, settings = problem.monomials(), {"fit_intercept": problem.intercept}
        by_degree = pr.BayesianPolyRegressor(problem.degree, prior_var=np.inf, **settings)
        models = [
            by_degree.fit(problem.X, problem.y),
            pr.MLERegressor(**settings).fit(raw, problem.y),
            LinearRegression(**settings).fit(raw, problem.y),
            LinearRegression(tol=0, **settings).fit(raw, problem.y),
        ]
        estimates = [nist.coefficients(model, problem) for model in models]
        design = sm.add_constant(raw) if problem.intercept else raw
        estimates.append(sm.OLS(problem.y, design).fit("qr").params)
        return [nist.digits(estimate, problem.certified) for estimate in estimates]

    digits = np.array([row(nist.load(folder, name)) for name in nist.LINEAR])
    rows = zip([*nist.LINEAR, "mean"], [*digits, digits.mean(axis=0)])
    header = [
        "problem",
        "ours, degree",
        "ours, raw",
        "LinearRegression",
        "with tol=0",
        "OLS, QR",
    ]
    return header, [[name, *(f"{d:.1f}" for d in values)] for name, values in rows]


def _complex_step(model, x, y, start):
    def jacobian(params):
        moves = params + 1e-100j * np.eye(len(params))
        return np.transpose([model(x, *moved).imag * 1e100 for moved in moves])

    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
    return least_squares(lambda params: model(x, *params) - y, start, jacobian, **tight).x


def nonlinear_digits(folder):
    def ours(model, x, y, start):
        return pr.NonlinearRegressor(model, start).fit(np.atleast_2d(x).T, y).params_

    def digits(solve, name, start):
        problem = nist.load(folder, name)
        x = problem.X.T.squeeze()
        try:
            params = solve(nist.NONLINEAR[name], x, problem.y, problem.starts[start])
        except RuntimeError:  # curve_fit gave up
            return 0.0
        return nist.digits(params, problem.certified)

    solvers = {
        "ours": ours,
        "curve_fit": lambda *arguments: curve_fit(*arguments)[0],
        "least_squares, tight, complex step": _complex_step,
    }
    rows = []
    for label, solve in solvers.items():
        found = np.array([digits(solve, name, i) for name in nist.NONLINEAR for i in (0, 1)])
        rows.append([label, f"{(found >= 6).sum()} of {len(found)}", f"{np.median(found):.1f}"])
    return ["solver", "right to 6 digits", "median digits"], rows


def coverage():
    def share(model, n, d, seed):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n + 50, d))
        y = X @ rng.standard_normal(d) + rng.standard_normal(n + 50)
        return pr.coverage_scorer(0.95)(clone(model).fit(X[:n], y[:n]), X[n:], y[n:])

    def cell(model, n, d):
        return f"{np.mean([share(model, n, d, seed) for seed in range(1000)]):.1%}"

    shapes = [(12, 5), (25, 3), (30, 60), (500, 10)]
    rows = [[f"{n} x {d}", *(cell(m, n, d) for m in REGRESSORS.values())] for n, d in shapes]
    return ["rows x columns", *REGRESSORS], rows


def log_likelihood():
    X, y = datasets.load_diabetes(return_X_y=True)
    sets = {"diabetes": (X, y), "diabetes, y times 1000": (X, 1000 * y)}
    sets["diabetes, y times 1e-6"] = X, 1e-6 * y
    for name in ("longley", "stackloss", "scotland", "ccard", "copper", "randhie"):
        data = getattr(sm.datasets, name).load_pandas()
        sets[name] = data.exog.to_numpy(float), data.endog.to_numpy(float)
    folds = KFold(5, shuffle=True, random_state=0)

    def cell(model, X, y):
        scores = cross_val_score(model, X, y, scoring=pr.log_likelihood_scorer, cv=folds)
        return f"{scores.mean():.3f}"

    rows = [
        [name, *(cell(m, *data) for m in REGRESSORS.values())] for name, data in sets.items()
    ]
    return ["data", *REGRESSORS], rows


def classification():
    def tuned(peer, grid):
        return GridSearchCV(make_pipeline(StandardScaler(), peer), grid)

    shares = [1e-3, 0.01, 0.03, 0.1, 0.3, 0.6]
    models = {
        "ours, full": pr.GaussianGenerativeClassifier(),
        "QDA, tuned": tuned(QDA(), {"quadraticdiscriminantanalysis__reg_param": shares}),
        "ours, naive": pr.GaussianNaiveBayes(),
        "GaussianNB": GaussianNB(),
        "GaussianNB, tuned": tuned(
            GaussianNB(), {"gaussiannb__var_smoothing": [1e-9, *shares]}
        ),
    }
    folds, rows = StratifiedKFold(5, shuffle=True, random_state=0), []
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        scores = [cross_val_score(model, X, y, cv=folds).mean() for model in models.values()]
        rows.append([name, *(f"{score:.3f}" for score in scores)])
    return ["data", *models], rows


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    out = parser.parse_args().out
    jobs = dict.fromkeys([coverage, log_likelihood, classification], ())
    if folder := os.environ.get("PROBREG_REFERENCE_DATA"):
        jobs |= dict.fromkeys([linear_digits, nonlinear_digits], (Path(folder),))
    else:
        print("Skipping NIST's problems: PROBREG_REFERENCE_DATA is not set.")
    warnings.simplefilter("ignore")  # the peers warn on the problems that they fail
    for job, arguments in jobs.items():
        publish(job.__name__, *job(*arguments), out)


if __name__ == "__main__":
    main()

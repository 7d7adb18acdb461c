"""Every linear regressor and noise family on R's tables, cross-validated.

Each table gets five folds. A table is left out if it is an exact fit: least squares leaves
under a millionth of the target's spread. Log-likelihoods are per held-out row, less that of
`BayesianRidge` after a `StandardScaler`, so that the units cancel: that is the gain. Rows with
an infinite interval are left out of both figures.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr

from .report import publish
from .tables import regression_tasks

BASELINE = "BayesianRidge, X scaled"
NOISES = {
    "Gaussian": "gaussian",
    "Student-t": "student_t",
    "Student-t, df learned": pr.noise.StudentT("auto"),
    "Laplace": "laplace",
    "Rayleigh": "rayleigh",
}
MODELS = {
    "BayesianRidge": BayesianRidge(),
    BASELINE: make_pipeline(StandardScaler(), BayesianRidge()),
    "BayesianPolyRegressor": pr.BayesianPolyRegressor(),
    **{
        f"{regressor.__name__}, {name}": regressor(noise=noise)
        for name, noise in NOISES.items()
        for regressor in (pr.MAPRegressor, pr.MLERegressor)
    },
}


def is_exact(task):
    X = StandardScaler().fit_transform(task.X)
    residuals = task.y - LinearRegression().fit(X, task.y).predict(X)
    return residuals.std() < 1e-6 * task.y.std()


def held_out(model, X, y):
    """Whether each row is in its 95% interval, its log density, whether that interval is
    finite, and its error.

    Without a prior, a row with a level that training never saw has an infinite interval.
    """
    scores = np.empty((4, len(y)))
    for train, test in KFold(5).split(X):
        fit = clone(model).fit(X[train], y[train])
        dist, errors = pr.predict_dist(fit, X[test]), y[test] - fit.predict(X[test])
        low, high = dist.interval(0.95)
        inside = (low <= y[test]) & (y[test] <= high)
        scores[:, test] = inside, dist.logpdf(y[test]), np.isfinite(high), errors
    return scores


def cross_validated(model, task):
    """The coverage, log-likelihood and error, and the relative error of the total."""
    inside, log_density, _, errors = held_out(model, task.X, task.y)
    return {
        "coverage": inside.mean(),
        "nats": log_density.mean(),
        "error": np.sqrt(np.mean(errors**2)),
        "bias": abs(errors.sum()) / np.abs(task.y).sum(),
    }


def sweep(tasks, models):
    """For each model, its coverage and its gain in log-likelihood on each table."""
    results = {name: [] for name in models}
    for task in tasks:
        baseline = held_out(MODELS[BASELINE], task.X, task.y)[1]
        for name, model in models.items():
            inside, log_density, finite, _ = held_out(model, task.X, task.y)
            gain = (log_density - baseline)[finite > 0].mean()
            results[name].append((inside[finite > 0].mean(), gain))
    return {name: np.transpose(values) for name, values in results.items()}


def summarize(name, coverage, gain):
    return [
        name,
        f"{coverage.mean():.1%}",
        f"{(coverage < 0.85).sum()} of {len(coverage)}",
        f"{coverage.min():.0%}",
        *(f"{value:+.3f}" for value in np.quantile(gain, [0.5, 0.05, 0.95], method="nearest")),
    ]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.regressors", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="part of a model's name")
    parser.add_argument("--every", type=int, default=1, help="use one table in this many")
    parser.add_argument("--worst", type=int, default=0, help="list this many tables for each")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    tasks = [task for task in regression_tasks() if not is_exact(task)][:: options.every]
    warnings.simplefilter("ignore")  # such as that a level was never seen
    results = sweep(tasks, {k: model for k, model in MODELS.items() if options.filter in k})
    header = ["model", "mean coverage", "tables under 85%", "lowest"]
    header += ["median gain", "5th percentile", "95th percentile"]
    rows = [summarize(name, *scores) for name, scores in results.items()]
    publish("regressors", header, rows, options.out)
    for name, (coverage, gain) in results.items():
        for i in dict.fromkeys(np.argsort([coverage, gain])[:, : options.worst].ravel()):
            print(
                f"{name}: {tasks[i].name} {tasks[i].X.shape} {coverage[i]:.1%} {gain[i]:+.2f}"
            )


if __name__ == "__main__":
    main()

"""Calibrated intervals beside MAPIE's cross-conformal ones, on R's regression tables.

Both wrap the same regressor and use the same five folds. Each table is split in two, and
each half is predicted from the other.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr

from .report import publish
from .tables import regression_tasks

COVERAGE, FOLDS = 0.9, KFold(5)
REGRESSORS = {
    type(regressor).__name__: make_pipeline(StandardScaler(), regressor)
    for regressor in (Ridge(), BayesianRidge(), KNeighborsRegressor())
}


def ours(regressor, X, y, new):
    return (
        pr.CalibratedRegressorCV(regressor, cv=FOLDS).fit(X, y).predict_interval(new, COVERAGE)
    )


def mapie(regressor, X, y, new):
    model = CrossConformalRegressor(regressor, COVERAGE, cv=FOLDS).fit_conformalize(X, y)
    return model.predict_interval(new)[1][..., 0]


def judge(method, regressor, task):
    """The shares below and above the intervals, their mean width, and the interval score."""
    ends = np.empty((len(task.y), 2))
    for train, test in KFold(2).split(task.X):
        ends[test] = method(regressor, task.X[train], task.y[train], task.X[test])
    below, above, width = ends[:, 0] - task.y, task.y - ends[:, 1], ends[:, 1] - ends[:, 0]
    score = width + 2 / (1 - COVERAGE) * np.maximum(np.maximum(below, above), 0)
    return np.mean(below > 0), np.mean(above > 0), width.mean(), score.mean()


def calibration(tasks):
    rows = []
    for name, regressor in REGRESSORS.items():
        found = {
            label: np.array([judge(method, regressor, task) for task in tasks])
            for label, method in {"ours": ours, "MAPIE": mapie}.items()
        }
        for label, results in found.items():
            misses = results[:, :2].mean(axis=0)
            ratios = np.nanmedian(results[:, 2:] / found["MAPIE"][:, 2:], axis=0)
            shares = (f"{100 * share:.1f}%" for share in (1 - misses.sum(), *misses))
            rows.append([name, label, *shares, *(f"{ratio:.3f}" for ratio in ratios)])
    header = [
        f"{len(tasks)} tables",
        "intervals",
        "cover",
        "below",
        "above",
        "width",
        "interval score",
    ]
    return header, rows


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="use only every nth table")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = list(regression_tasks())[:: options.every]
    publish("calibration", *calibration(tasks), options.out)


if __name__ == "__main__":
    main()

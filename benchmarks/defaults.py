"""What R's tables say of three defaults: polynomials, units, and moments through a map."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, StandardScaler

import sklearn_probreg as pr

from .regressors import cross_validated, is_exact
from .report import publish
from .tables import regression_tasks

MOST_COLUMNS = 12
RECODINGS = {
    "StandardScaler": lambda X: StandardScaler().fit_transform(X),
    "MinMaxScaler": lambda X: MinMaxScaler().fit_transform(X),
    "1 - X": lambda X: 1 - X,
    "X / 1,000": lambda X: X / 1e3,
    "X / 1,000,000": lambda X: X / 1e6,
}
MAPS = {
    "logarithm": {"func": np.log, "inverse_func": np.exp},
    "Box-Cox": {"transformer": PowerTransformer("box-cox")},
}
MODELS = {
    "plain": pr.BayesianPolyRegressor(),
    "learned noise": pr.HeteroscedasticRegressor(),
    "Student-t noise": pr.MLERegressor(noise="student_t"),
    "calibrated": pr.CalibratedRegressorCV(),
}


def degrees(tasks):
    tasks = [task for task in tasks if task.X.shape[1] <= MOST_COLUMNS]
    line, *curves = (
        pd.DataFrame([cross_validated(pr.BayesianPolyRegressor(degree), t) for t in tasks])
        for degree in (1, 2, 3)
    )

    def row(degree, scores):
        ratios = scores["error"] / line["error"]
        figures = (f"{f(ratios):.2f}" for f in (gmean, np.median, np.max))
        return [
            f"degree {degree}",
            *figures,
            str((ratios > 1.1).sum()),
            f"{scores['coverage'].mean():.1%}",
        ]

    header = [
        f"{len(tasks)} tables",
        "geometric mean",
        "median",
        "worst",
        "worse by a tenth",
        "coverage",
    ]
    return header, [row(degree, scores) for degree, scores in enumerate(curves, 2)]


def units(tasks):
    def change(recode, task):
        model, X = pr.BayesianPolyRegressor(), recode(task.X)
        mean, std = model.fit(task.X, task.y).predict(task.X, return_std=True)
        return np.sqrt(np.mean(((model.fit(X, task.y).predict(X) - mean) / std) ** 2))

    changes = {name: np.array([change(f, t) for t in tasks]) for name, f in RECODINGS.items()}
    rows = [[name, str((c > 1e-5).sum()), f"{c.max():.2f}"] for name, c in changes.items()]
    return [f"{len(tasks)} tables", "tables that change", "largest change"], rows


def mapped_means(tasks):
    tasks = [task for task in tasks if task.y.min() > 0]

    def ratio(model, task):
        dist = pr.predict_dist(model.fit(task.X, task.y), task.X)
        return dist.mean().mean() / task.y.mean() if np.isfinite(dist.std()).all() else np.inf

    def row(name, target_map):
        model = TransformedTargetRegressor(
            MODELS[name], check_inverse=False, **MAPS[target_map]
        )
        ratios = np.array([ratio(model, task) for task in tasks])
        factors = np.maximum(ratios, 1 / ratios)
        counts = (factors > 1.25).sum(), (factors > 2).sum(), np.isinf(factors).sum()
        return [f"{name}, {target_map}", f"{np.median(ratios):.3f}", *map(str, counts)]

    header = [
        f"{len(tasks)} tables",
        "median ratio",
        "off by a quarter",
        "off by twice",
        "no moments",
    ]
    return header, [row(name, target_map) for target_map in MAPS for name in MODELS]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.defaults", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    folder = parser.parse_args().out
    tasks = [task for task in regression_tasks() if not is_exact(task)]
    warnings.simplefilter("ignore")  # such as that a level was never seen
    for job in (degrees, units, mapped_means):
        publish(job.__name__, *job(tasks), folder)


if __name__ == "__main__":
    main()

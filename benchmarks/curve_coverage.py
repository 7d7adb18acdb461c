"""How often the 95% intervals of a curve fit on few rows hold the truth."""

import argparse
import warnings
from pathlib import Path

import numpy as np

import sklearn_probreg as pr
from sklearn_probreg.curves import Exponential, Hill, MichaelisMenten

from .report import publish


def oxygen_demand(x, top, rate):
    return top * (1 - np.exp(-rate * x))


# The model, x, the true parameters, the noise's family and scale, and the parameter that is
# judged.
DESIGNS = [
    (oxygen_demand, np.arange(1.0, 9), [20, 0.25], "gaussian", 1.5, "top"),
    (MichaelisMenten(), np.linspace(0.25, 3, 12), [10, 3], "gaussian", 0.7, "km"),
    (Hill(), np.geomspace(0.01, 100, 16), [0, 100, 1, 1], "gaussian", 12, "ec50"),
    (Exponential(), np.linspace(0, 6, 12), [0.5, 3, 0.7], "laplace", 0.1, "rate1"),
    (Exponential(), np.linspace(0, 6, 12), [0.5, 3, 0.7], "student_t", 0.1, "rate1"),
]
DRAWS = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "student_t": lambda rng, size: rng.standard_t(4, size),
}


def one_run(model, x, truth, noise, scale, name, seed):
    """Whether the linearised and the profile interval hold, and the share of new rows held."""
    rng, X = np.random.default_rng(seed), x[:, None]
    y, *fresh = model(x, *truth) + scale * DRAWS[noise](rng, (21, len(x)))
    fit = pr.NonlinearRegressor(model, truth, noise=noise).fit(X, y)
    j, columns = fit.params_names_.index(name), fit.summary().columns
    low, high = fit.profile_interval(X, y)[j]
    below, above = fit.predict_interval(X).T
    return [
        columns["lower"][j] <= truth[j] <= columns["upper"][j],
        low <= truth[j] <= high,
        np.mean((below <= fresh) & (fresh <= above)),
    ]


def curve_coverage(n_runs):
    rows = []
    for design in DESIGNS:
        model, x, _, noise, _, name = design
        shares = np.mean([one_run(*design, seed) for seed in range(n_runs)], axis=0)
        label = getattr(model, "__name__", type(model).__name__)
        rows.append([f"{label}, {name}", str(len(x)), noise, *(f"{s:.1%}" for s in shares)])
    return ["curve and parameter", "rows", "noise", "summary", "profile", "new rows"], rows


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.curve_coverage", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # a few runs do not pin a parameter down, and say so
    publish("curve_coverage", *curve_coverage(arguments.runs), arguments.out)


if __name__ == "__main__":
    main()

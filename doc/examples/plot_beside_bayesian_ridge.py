"""
Beside BayesianRidge
====================

On the diabetes data as it comes, the two agree. ``BayesianRidge`` has absolute
hyperpriors and starting values, so a change of units changes its answer.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import sklearn_probreg as pr

X, y = load_diabetes(return_X_y=True)
_, axes = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, unit in zip(axes, [1, 1e-6, 1e3]):
    for model in (pr.BayesianPolyRegressor(), BayesianRidge()):
        model.fit(X[:200], unit * y[:200])
        name = f"{type(model).__name__}, R² {model.score(X[200:], unit * y[200:]):.2f}"
        pr.CoverageDisplay.from_estimator(model, X[200:], unit * y[200:], name=name, ax=ax)
    ax.set_title(f"y times {unit:g}")

# %%
# Powers of raw years are nearly parallel. ``degree`` expands them in standardised
# coordinates.
rng = np.random.default_rng(0)
years = rng.uniform(1980, 2020, (80, 1))
y = np.sin((years[:, 0] - 1980) / 4) + rng.normal(0, 0.2, 80)
models = {
    "BayesianPolyRegressor(5)": pr.BayesianPolyRegressor(5),
    "BayesianRidge on degree 5": make_pipeline(PolynomialFeatures(5), BayesianRidge()),
}

_, axes = plt.subplots(1, 2, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items()):
    pr.PredictiveDisplay.from_estimator(model.fit(years, y), years, y, n_draws=0, ax=ax)
    ax.set(title=name, xlabel="year")
plt.show()

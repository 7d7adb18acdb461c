"""
MLE, MAP and Bayes on ten points
================================

One polynomial of degree 8, fitted three ways. The first two are drawn in their textbook
form, ``plug_in=True``, which takes the coefficients as known. Maximum likelihood then
follows the noise and is sure of itself, and a prior calms the curve. Averaging over the
coefficients, as every regressor does by default, widens the band where there is no data.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

rng = np.random.default_rng(6)
X = np.linspace(-1, 1, 10)[:, None]
y = np.sin(np.pi * X[:, 0]) + rng.normal(0, 0.25, 10)

variances = {"prior_var": 4.0, "noise_var": 0.25**2}
models = {
    "maximum likelihood": pr.MLERegressor(degree=8, plug_in=True),
    "MAP": pr.MAPRegressor(degree=8, plug_in=True, **variances),
    "Bayes": pr.BayesianPolyRegressor(8, **variances),
}

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items()):
    pr.PredictiveDisplay.from_estimator(model.fit(X, y), X, y, x_range=(-1.3, 1.3), ax=ax)
    ax.set(title=name, ylim=(-2.5, 2.5))
plt.show()

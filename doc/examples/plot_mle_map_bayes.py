"""
MLE, MAP and Bayes on ten points
================================

A polynomial of degree 9, fitted to the ten noisy points of a sine in figure 1.2 of Bishop's
*Pattern Recognition and Machine Learning*. Nothing is tuned.

Maximum likelihood has ten coefficients for ten points. It passes through them all, swings
between them, and has no residual left to learn the noise from. MAP learns a prior that calms
the curve, but in its textbook form, ``plug_in=True``, takes the coefficients as known.
Averaging over them, as every regressor does by default, widens the band where there is no data.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

X = np.linspace(0, 1, 10)[:, None]
y = np.array([0.35, 0.83, 1.01, 0.97, 0.13, 0.17, -0.85, -0.45, -0.56, 0.26])
grid = np.linspace(-0.08, 1.08, 300)

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
axes[0].scatter(X, y, s=12, color="black")
axes[0].plot(grid, pr.MLERegressor(degree=9).fit(X, y).predict(grid[:, None]))
models = pr.MAPRegressor(degree=9, plug_in=True), pr.BayesianPolyRegressor(degree=9)
for ax, model in zip(axes[1:], models):
    pr.PredictiveDisplay.from_estimator(model.fit(X, y), X, y, x_range=grid[[0, -1]], ax=ax)
for ax, title in zip(axes, ["maximum likelihood", "MAP", "Bayes"]):
    ax.plot(grid, np.sin(2 * np.pi * grid), "--", color="grey")
    ax.set(title=title, xlabel="x", ylim=(-2.5, 2.5))
plt.show()

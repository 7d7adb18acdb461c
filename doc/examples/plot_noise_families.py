"""
Gaussian, Laplace and Rayleigh noise
====================================

Travel times have a floor, and delays only add to it. Gaussian noise fits their mean,
Laplace noise their median, and Rayleigh noise finds the floor itself.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

rng = np.random.default_rng(0)
distance = rng.uniform(1, 10, (150, 1))
minutes = 2 + 1.5 * distance[:, 0] + rng.rayleigh(4, 150)

_, axes = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, noise in zip(axes, ["gaussian", "laplace", "rayleigh"]):
    model = pr.MLERegressor(noise=noise).fit(distance, minutes)
    pr.PredictiveDisplay.from_estimator(model, distance, minutes, ax=ax)
    ax.axline((1, model.intercept_ + model.coef_[0]), slope=model.coef_[0], color="C3", lw=1)
    title = f"{noise}: log-likelihood {model.log_likelihood_:.1f}"
    ax.set(title=title, xlabel="distance", ylabel="minutes")
    print(f"{noise:9} f(x), in red: {model.intercept_:.1f} + {model.coef_[0]:.2f} x")
plt.show()

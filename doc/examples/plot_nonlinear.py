"""
A nonlinear fit with error bars
===============================

The model is a plain function, as for ``curve_fit``. ``sigma`` holds each point's error
bar, and ``noise_var=1`` says that they are absolute.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr


def ringing(t, amplitude, damping, frequency):
    return amplitude * np.exp(-damping * t) * np.cos(2 * np.pi * frequency * t)


rng = np.random.default_rng(0)
t = np.sort(rng.uniform(0, 4, 30))
sigma = rng.uniform(0.1, 0.4, 30)
y = ringing(t, 3, 0.5, 0.8) + rng.normal(0, sigma)

model = pr.NonlinearRegressor(ringing, p0=[2, 1, 0.7], noise_var=1)
model.fit(t[:, None], y, sigma=sigma)
print(model.summary())

# %%
# The outer band is for a new point whose error bar is 0.25.
display = pr.PredictiveDisplay.from_estimator(model, t[:, None], y, sigma=0.25, n_draws=0)
display.ax_.errorbar(t, y, sigma, fmt="none", color="0.15", linewidth=1)
display.ax_.set_xlabel("t")
plt.show()

"""
A noise family of your own
==========================

A family describes its standard member. Five definitions add logistic noise to all
three estimators that take ``noise``.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit, logit

import sklearn_probreg as pr


class LogisticNoise(pr.noise.Noise):
    variance = np.pi**2 / 3

    def logpdf(self, z):
        return -z - 2 * np.logaddexp(0, -z)

    def derivatives(self, z):
        """The first and the second, of minus the log density."""
        return np.tanh(z / 2), 2 * expit(z) * expit(-z)

    def cdf(self, z):
        return expit(z)

    def ppf(self, q):
        return logit(q)


# %%
rng = np.random.default_rng(0)
X = rng.uniform(0, 5, (200, 1))
y = 1 + 2 * X[:, 0] + rng.logistic(0, 0.5, 200)

noise = LogisticNoise()
for model in (
    pr.MLERegressor(noise=noise),
    pr.MAPRegressor(noise=noise),
    pr.NonlinearRegressor(lambda x, a, b: a + b * x, p0=[0, 1], noise=noise),
):
    interval = model.fit(X, y).predict_interval([[2.0]])[0]
    print(f"{type(model).__name__:19} 95% interval at x = 2: {interval.round(2)}")

pr.PredictiveDisplay.from_estimator(model, X, y)
plt.show()

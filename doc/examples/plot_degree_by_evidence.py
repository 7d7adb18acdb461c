"""
The degree, by the evidence
===========================

The evidence is the probability of the data under a model, so it needs no held-out
rows. Ten degrees cost one pass here, and raw years need no scaling.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

rng = np.random.default_rng(0)
years = rng.uniform(1980, 2020, (100, 1))
t = (years[:, 0] - 2000) / 10
y = t**3 - 2 * t + rng.normal(0, 1, 100)

search = pr.BayesianPolyRegressorCV(degrees=range(10)).fit(years, y)
print("probability of each degree:", search.cv_results_["posterior_probability"].round(3))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
pr.SearchDisplay.from_estimator(search, ax=left)
pr.PredictiveDisplay.from_estimator(search, years, y, ax=right)
right.set(xlabel="year", title=f"degree {search.best_params_['degree']}")
plt.show()

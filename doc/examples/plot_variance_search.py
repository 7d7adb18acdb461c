"""
A grid over the prior and the noise
===================================

The mean prediction depends on the ratio of the two variances alone, so a score of the
mean is level along each diagonal. The log-likelihood has one peak.
``BayesianPolyRegressorCV`` gives ``GridSearchCV``'s scores without a refit a candidate.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV

import sklearn_probreg as pr

X, y = load_diabetes(return_X_y=True)
X, y = X[:60] * 442**0.5, y[:60]  # few rows, so that the prior matters
prior_vars, noise_vars = 2.0 ** np.arange(4, 13), 1000 * 2.0 ** np.arange(-1, 3.5, 0.5)

grid = {"prior_var": prior_vars, "noise_var": noise_vars}
by_r2 = GridSearchCV(pr.BayesianPolyRegressor(), grid).fit(X, y)
by_likelihood = pr.BayesianPolyRegressorCV(
    prior_vars=prior_vars, noise_vars=noise_vars, criterion="log_likelihood", cv=5
).fit(X, y)
print(by_likelihood.best_params_)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
pr.SearchDisplay.from_estimator(by_r2, ax=left).ax_.set_title("R²")
pr.SearchDisplay.from_estimator(by_likelihood, ax=right).ax_.set_title("log-likelihood")
plt.show()

"""
Quick start
===========

A curve with honest error bars, and then a grid search by log-likelihood.
"""

# %%
# A cubic through 25 noisy points of a sine. The prior and the noise are learned.
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (25, 1))
y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.2, 25)

model = pr.BayesianPolyRegressor(degree=3).fit(X, y)
display = pr.PredictiveDisplay.from_estimator(model, X, y, x_range=(-0.05, 1.05))
display.ax_.legend(loc=(0.58, 0.6), fontsize="small")
display.figure_.set_size_inches(7, 3.5)
display.figure_.savefig("quickstart.png")
print("Saved the curve and its band in quickstart.png")

# %%
# R² sees only the ratio of the two variances, so the search scores by log-likelihood.
X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

ours = Pipeline([("scale", StandardScaler()), ("model", pr.BayesianPolyRegressor())])
peer = Pipeline([("scale", StandardScaler()), ("model", BayesianRidge())])
grid = {"model__prior_var": [10, 30, 100, 300, 1000], "model__noise_var": [1000, 3000, 10_000]}
search = GridSearchCV(ours, grid, scoring=pr.log_likelihood_scorer)
search.fit(X_train, y_train)
peer.fit(X_train, y_train)

print(search.best_params_)
print(f"{'':22}{'R2':>7}{'log-likelihood':>16}{'95% coverage':>14}")
for fitted in (search.best_estimator_, peer):
    print(
        f"{type(fitted[-1]).__name__:22}{fitted.score(X_test, y_test):7.3f}"
        f"{pr.log_likelihood_scorer(fitted, X_test, y_test):16.3f}"
        f"{pr.coverage_scorer(0.95)(fitted, X_test, y_test):14.3f}"
    )

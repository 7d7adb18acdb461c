"""
When the intervals fail
=======================

A polynomial trend is the wrong model of Mauna Loa's CO2, and its residuals drift for
years at a time. A shuffled split hides that. A split in time shows it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from statsmodels.datasets import co2

import sklearn_probreg as pr

data = co2.load_pandas().data.dropna().rename_axis("date").reset_index()
X, y, past = data[["date"]], data["co2"], data["date"] < "1996"

models = {}
print("degree  log evidence  95% coverage of 1996-2001  RMS error")
for degree in range(1, 9):
    features = make_union(
        pr.PolynomialFeatures(degree, basis="legendre"),
        pr.FourierFeatures(3, period=pd.Timedelta(days=365.25)),
    )
    model = make_pipeline(features, pr.BayesianPolyRegressor()).fit(X[past], y[past])
    coverage = pr.coverage_scorer(0.95)(model, X[~past], y[~past])
    error = np.sqrt(np.mean((model.predict(X[~past]) - y[~past]) ** 2))
    print(f"{degree:6}{model[-1].log_evidence_:14.0f}{coverage:27.2f}{error:11.1f}")
    models[degree] = model

# %%
# The degree with the best evidence, judged both ways.
best = max(models.values(), key=lambda model: model[-1].log_evidence_)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
shuffled = clone(best).fit(X_train, y_train)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
recent = data["date"] >= "1990"
pr.PredictiveDisplay.from_estimator(best, X[recent], y[recent], n_draws=0, ax=left)
left.axvline(pd.Timestamp("1996"), color="0.5", linestyle=":")
pr.CoverageDisplay.from_estimator(shuffled, X_test, y_test, name="shuffled split", ax=right)
pr.CoverageDisplay.from_estimator(best, X[~past], y[~past], name="split in time", ax=right)
plt.show()

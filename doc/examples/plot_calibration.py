"""
Check the error bars, and calibrate them
========================================

Food expenditure fans out with income, and is skewed. A model of constant Gaussian noise
covers about right overall, but its residuals and its coverage by income show that it is
too wide for the poor and too narrow for the rich. A logarithm of both removes the fan, and
calibration takes the noise's shape from held-out residuals.

The data is Engel's (1857), from statsmodels.
"""

import matplotlib.pyplot as plt
import numpy as np
import statsmodels.api as sm
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_probreg as pr

engel = sm.datasets.engel.load_pandas().data
X, X_test, y, y_test = train_test_split(
    engel[["income"]], engel["foodexp"], test_size=0.5, random_state=0
)
plain = pr.BayesianPolyRegressor().fit(X, y)
pr.ResidualDisplay.from_estimator(plain, X_test, y_test, feature="income")

# %%
# The calibrated model's band widens with income, and both halves lie near the diagonal.

power_law = TransformedTargetRegressor(
    make_pipeline(FunctionTransformer(np.log), pr.BayesianPolyRegressor()),
    func=np.log,
    inverse_func=np.exp,
)
models = {"plain": plain, "calibrated": pr.CalibratedRegressorCV(power_law).fit(X, y)}
_, axes = plt.subplots(2, 2, figsize=(9, 7), sharey="row", layout="constrained")
for (name, model), (top, bottom) in zip(models.items(), axes.T):
    pr.PredictiveDisplay.from_estimator(model, X_test, y_test, n_draws=0, ax=top)
    pr.CoverageDisplay.from_estimator(
        model, X_test, y_test, groups="income", n_bins=2, name=name, ax=bottom
    )
    top.set_title(name)
plt.show()

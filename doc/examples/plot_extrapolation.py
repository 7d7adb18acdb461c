"""
When the intervals fail, and the remedy
=======================================

A polynomial trend is the wrong model of Mauna Loa's CO2, and its residuals drift for
years at a time. A plain fit takes them for independent noise, so its forecasts are
confident and wrong. :class:`~sklearn_probreg.CorrelatedNoiseRegressor` around the same
Pipeline learns the drift.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from statsmodels.datasets import co2

import sklearn_probreg as pr

data = co2.load_pandas().data.dropna().rename_axis("date").reset_index()
X, y, past = data[["date"]], data["co2"], data["date"] < "1996"


def fit_both(degree):
    features = make_union(
        pr.PolynomialFeatures(degree, basis="legendre", include_bias=False),
        pr.FourierFeatures(3, period="365.25D"),
    )
    plain = make_pipeline(features, pr.BayesianPolyRegressor())
    models = {
        "independent noise": plain,
        "correlated noise": pr.CorrelatedNoiseRegressor(plain),
    }
    return {name: model.fit(X[past], y[past]) for name, model in models.items()}


fits = {degree: fit_both(degree) for degree in range(1, 9)}
coverage = pr.coverage_scorer(0.95)
table = {
    degree: {name: coverage(model, X[~past], y[~past]) for name, model in models.items()}
    for degree, models in fits.items()
}
print("The share of 1996 to 2001 that is inside the 95% interval")
print(pd.DataFrame(table).rename_axis(columns="degree").round(2))

# %%
# From degree 7, the polynomial itself fits the drift and carries its bends into the future,
# which no model of the noise can undo. Keep the degree low: a straight line is enough.
# Here is the cubic.
_, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
recent = data["date"] >= "1992"
for ax, (name, model) in zip(axes, fits[3].items()):
    pr.PredictiveDisplay.from_estimator(model, X[recent], y[recent], n_draws=0, ax=ax)
    ax.axvline(pd.Timestamp("1996"), color="0.5", linestyle=":")
    ax.set_title(name)
plt.show()

# %%
# A shuffled split hides the plain fit's fault, as each test row's neighbours are in the
# training set. A split in time shows it.
plain = fits[3]["independent noise"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
shuffled = clone(plain).fit(X_train, y_train)
display = pr.CoverageDisplay.from_estimator(shuffled, X_test, y_test, name="shuffled split")
pr.CoverageDisplay.from_estimator(
    plain, X[~past], y[~past], name="split in time", ax=display.ax_
)
plt.show()

"""
Mauna Loa CO2: a forecast with honest error bars
================================================

A straight line and the seasons, fitted up to 1995, forecast the next six years.
:class:`~sklearn_probreg.CorrelatedNoiseRegressor` learns how the residuals wander and how
the trend drifts, so the forecast starts from the last measurements and widens from there.

Dates go in as they are. The weekly measurements are those of Keeling and Whorf (Scripps
Institution of Oceanography), as statsmodels ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline, make_union
from statsmodels.datasets import co2

import sklearn_probreg as pr

data = co2.load_pandas().data.dropna().rename_axis("date").reset_index()
X, y, past = data[["date"]], data["co2"], data["date"] < "1996"

features = make_union("passthrough", pr.FourierFeatures(3, period="365.25D"))
features.set_params(verbose_feature_names_out=False).set_output(transform="pandas")
trend_and_seasons = make_pipeline(features, pr.BayesianPolyRegressor())
model = pr.CorrelatedNoiseRegressor(trend_and_seasons, time="date").fit(X[past], y[past])

recent = data["date"] >= "1992"
display = pr.PredictiveDisplay.from_estimator(model, X[recent], y[recent], n_draws=0)
display.ax_.axvline(pd.Timestamp("1996"), color="0.5", linestyle=":")
plt.show()

# %%
# The standard errors allow for the correlated noise. The slope and ``time_scale`` are in
# days.
print(model.summary())

# %%
# Each draw is a whole path. So an interval for a sum, a mean or a maximum is a quantile of
# the draws. Here is each year's mean.
paths = model.sample_y(X[~past], n_samples=2000, random_state=0)
years = data["date"][~past].dt.year.to_numpy()
low, high = np.quantile(pd.DataFrame(paths).groupby(years).mean(), [0.025, 0.975], axis=1)
print(y[~past].groupby(years).mean().to_frame("measured").assign(low=low, high=high).round(1))

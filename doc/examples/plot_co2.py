"""
Mauna Loa CO2: a trend and the seasons
======================================

Dates go in as they are, and the period is a duration. The weekly measurements are
those of Keeling and Whorf (Scripps Institution of Oceanography), as statsmodels ships
them.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.pipeline import make_pipeline, make_union
from statsmodels.datasets import co2

import sklearn_probreg as pr

data = co2.load_pandas().data.dropna().rename_axis("date").reset_index()
X, y = data[["date"]], data["co2"]

features = make_union(
    pr.PolynomialFeatures(3, basis="legendre", include_bias=False),
    pr.FourierFeatures(2, period=pd.Timedelta(days=365.25)),
).set_params(verbose_feature_names_out=False)
model = make_pipeline(features, pr.BayesianPolyRegressor()).set_output(transform="pandas")
model.fit(X, y)

recent = data["date"] >= "1994"
pr.PredictiveDisplay.from_estimator(model, X[recent], y[recent], n_draws=0)
plt.show()

# %%
# The residuals' autocorrelation is far from 0. So the noise is not independent, and the
# standard errors are too small: see :ref:`limits`.
print(model[-1].summary())

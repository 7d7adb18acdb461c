"""
Streaming, and forgetting
=========================

``partial_fit`` is exact: after any batches, the model is that of one ``fit``. With
``discount`` between batches, old rows fade and the model follows a change.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

rng = np.random.default_rng(0)
slopes = np.where(np.arange(100) < 50, 1.0, 2.0)
X = rng.normal(size=(100, 20, 1))
y = slopes[:, None] * X[:, :, 0] + rng.normal(size=(100, 20))

_, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.plot(slopes, "k:", label="true slope")
for factor in (0.8, 1.0):
    model, history = pr.BayesianPolyRegressor(), []
    for X_batch, y_batch in zip(X, y):
        model.partial_fit(X_batch, y_batch)
        history.append((model.coef_[0], 2 * model.coef_std_[0]))
        model.discount(factor)
    slope, reach = np.transpose(history)
    ax.plot(slope, label=f"discount({factor})")
    ax.fill_between(range(100), slope - reach, slope + reach, alpha=0.2)
ax.set(xlabel="batch", ylabel="slope")
ax.legend()
plt.show()

# %%
whole = pr.BayesianPolyRegressor().fit(X.reshape(-1, 1), y.ravel())
print(f"in batches: {model.coef_[0]:.12f}\nat once:    {whole.coef_[0]:.12f}")

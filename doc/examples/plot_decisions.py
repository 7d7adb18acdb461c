"""
From a distribution to a decision
=================================

The Bayes predictor is the most probable value, and the Gibbs predictor is a random
draw. Neither is the best order for a baker, who loses 1 on each loaf left over and 4 on
each customer turned away. Monte Carlo integration finds the order that is.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_probreg as pr

rng = np.random.default_rng(0)
temperature = rng.uniform(0, 30, (1040, 1))
demand = 200 - 3 * temperature[:, 0] + rng.normal(0, 20, 1040)
model = pr.BayesianPolyRegressor().fit(temperature[:40], demand[:40])

dist = model.predict_dist(temperature[40:])
for name, guess in {"Bayes": dist.mode(), "Gibbs": dist.rvs(random_state=0)}.items():
    print(f"{name} predictor: mean squared error {np.mean((guess - demand[40:]) ** 2):.0f}")

# %%
# The expected loss of each order for a day at 20 degrees. For this loss the best one is
# known to be the 80% quantile, which checks the estimate.
tomorrow = model.predict_dist([[20.0]])
orders = np.arange(120, 201, 2)


def loss(demand):
    return np.maximum(orders - demand, 4 * (demand - orders))


expected, error = tomorrow.expect(loss, n_draws=20_000, random_state=0)
print(f"best order {orders[expected.argmin()]}, 80% quantile {tomorrow.ppf(0.8)[0]:.1f}")

_, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.errorbar(orders, expected, 2 * error, label="expected loss")
ax.axvline(tomorrow.mode()[0], color="C1", label="most probable demand")
ax.axvline(orders[expected.argmin()], color="C2", label="best order")
ax.set(xlabel="loaves ordered", ylabel="loss")
ax.legend()
plt.show()

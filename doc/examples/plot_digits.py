"""
Digits, classified and drawn
============================

Some pixels never vary within a class, so the plain covariances are singular. The
learned shrinkage needs no tuning for that. A generative model can also run backwards,
and can classify a row with values missing.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import sklearn_probreg as pr

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = pr.GaussianGenerativeClassifier().fit(X_train, y_train)

damaged = np.where(np.random.default_rng(0).random(X_test.shape) < 0.3, np.nan, X_test)
print(f"accuracy: {model.score(X_test, y_test):.3f}")
print(f"with 30% of the pixels missing: {model.score(damaged, y_test):.3f}")

gaussian = pr.GaussianGenerativeClassifier(df=np.inf).fit(X_train, y_train)
drawn, _ = gaussian.sample(30, y=np.tile(np.arange(10), 3), random_state=0)
_, axes = plt.subplots(3, 10, figsize=(8, 2.6), layout="constrained")
for ax, image in zip(axes.flat, drawn):
    ax.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=16)
    ax.set_axis_off()

# %%
# Four digits in two dimensions: each ellipse holds 95% of its class.
plane, labels = PCA(2).fit_transform(X[y < 4]), y[y < 4]
flat = pr.GaussianGenerativeClassifier().fit(plane, labels)
pr.EllipseDisplay.from_estimator(flat, plane, labels)
plt.show()

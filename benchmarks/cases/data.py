"""Seeded data, in the forms that users hold it."""

from functools import partial
from importlib import import_module

import numpy as np

from ..harness import Case

TALL = [(1_000_000, 20), (200_000, 100)]
FORMS = {
    "Fortran order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: import_module("pandas").DataFrame(X),
    "polars": lambda X: import_module("polars").DataFrame(X),
}


def case(name, target, build, shape, *args, quick=False, **settings):
    label = f"{name}, {shape[0]:,} x {shape[1]:,}"
    return Case(label, target, partial(build, shape, *args, **settings), quick)


def drawn_shapes(seed, count, most_columns=600):
    """Log-uniform shapes, so that the code cannot be tuned to round ones alone."""
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < count:
        n, d = np.exp(rng.uniform(np.log([50, 1]), np.log([5e6, most_columns]))).astype(int)
        if 30 * d < n and n * d < 3e7:
            shapes.append((int(n), int(d)))
    return shapes


def regression(shape, noise=1.0, n_targets=None, columns=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    if columns == "ill-conditioned":
        X = X[:, :1] + 1e-4 * X
    if columns == "one-hot":
        X[:, :8] = np.eye(8)[rng.integers(0, 8, len(X))]
    y = X @ rng.standard_normal((shape[1], n_targets or 1)) + 3
    if columns == "mixed units":
        X = (X + 0.7 * X[:, :1] + 2) * np.logspace(-1, 2, shape[1])
    y += noise * rng.standard_normal(y.shape)
    return X, y if n_targets else y[:, 0].copy()


def classes(shape, n_classes=10):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(shape[0]) % n_classes)
    spreads, means = rng.uniform(0.7, 1.4, (2, n_classes, shape[1]))
    return rng.standard_normal(shape) * spreads[y] + 3 * means[y], y


def weights(n_rows):
    return np.random.default_rng(1).uniform(0.5, 2, n_rows)

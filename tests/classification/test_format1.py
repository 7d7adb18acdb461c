"""A format 1 stream keeps its Gaussian flags, and its rule for constant directions."""

import numpy as np

from sklearn_probreg import GaussianGenerativeClassifier
from tests.helpers import assert_close


def format1_state(X, y):
    """As release 0.1.0 stored a `partial_fit`."""

    def moments(rows):
        mean = rows.mean(axis=0)
        return {
            "record": "moments",
            "weight": float(len(rows)),
            "origin": mean,
            "offset": 0 * mean,
            "factor": np.linalg.qr(rows - mean, mode="r"),
        }

    statistic = {
        "record": "class statistic",
        "moments": (moments(X[y == 0]), moments(X[y == 1])),
        "totals": np.bincount(y).astype(float),
        "count": float(len(y)),
    }
    model = {"record": "gaussian model", "statistic": statistic, "classes": np.arange(2)}
    model |= {
        "tied": False,
        "shrinkage": None,
        "priors": None,
        "imputed": False,
        "solved": None,
    }
    parameters = {"covariance": "full", "shrinkage": "auto", "priors": None}
    return {**parameters, "n_features_in_": X.shape[1], "_model": model, "_format": 1}


def test_a_stream_goes_on_as_it_did():
    i = np.arange(120)
    X = np.column_stack([np.sin(i), np.cos(2 * i), np.sin(i) + np.cos(2 * i), i % 3 == 0])
    y = (i % 4 == 0) * 1
    model = GaussianGenerativeClassifier.__new__(GaussianGenerativeClassifier)
    model.__setstate__(format1_state(X[:80], y[:80]))
    model.partial_fit(X[80:], y[80:])
    released = [0.1785751201, 0.1731329753, 0.1800074187]  # what 0.1.0 answers
    assert_close(model.predict_proba(X[:3])[:, 1], released, 7)

"""Correlated noise, beside statsmodels' state-space model of the same three parts."""

import warnings

import numpy as np
from scipy import signal

import sklearn_probreg as pr

from ..harness import Job
from .data import case

PEER = "UnobservedComponents"
AHEAD, PATHS = 200, 100


def seasonal_series(shape):
    """The time and some seasonal terms, with a drifting trend, AR(1) noise and white noise."""
    (n_rows, n_columns), rng = shape, np.random.default_rng(0)
    steps = np.arange(n_rows, dtype=float)
    waves = [np.cos(2 * np.pi * steps * k / 24 + k) for k in range(1, n_columns)]
    X, (turns, shocks, white) = np.column_stack([steps, *waves]), rng.normal(size=(3, n_rows))
    trend = 10 * turns.cumsum().cumsum() / n_rows**1.5
    return X, trend + X[:, 1:].sum(axis=1) + signal.lfilter([0.6], [1, -0.8], shocks) + white


def fit_structural(X, y):
    """With the coefficients in the state, which is its faster setting."""
    from statsmodels.tsa.api import UnobservedComponents

    seasonal = X[:, 1:] if X.shape[1] > 1 else None
    model = UnobservedComponents(
        y, "smooth trend", autoregressive=1, exog=seasonal, mle_regression=False
    )
    with warnings.catch_warnings(action="ignore"):  # its search often stops short
        return model.fit(disp=False, cov_type="none")


def fit(shape):
    X, y = seasonal_series(shape)

    def error(ours, theirs):
        """Of the seasonal coefficients, in standard errors: the two drifts differ a little."""
        coef, std = ours.estimator_.coef_[1:], ours.estimator_.coef_std_[1:]
        return np.abs((coef - theirs.filtered_state[-len(coef) :, -1]) / std).max()

    return Job(
        lambda: pr.CorrelatedNoiseRegressor().fit(X, y),
        {PEER: lambda: fit_structural(X, y)},
        error,
        1.0,
    )


def _fitted(shape):
    X, y = seasonal_series((shape[0] + AHEAD, shape[1]))
    past = X[:-AHEAD], y[:-AHEAD]
    return pr.CorrelatedNoiseRegressor().fit(*past), fit_structural(*past), X[-AHEAD:]


def forecast(shape):
    ours, theirs, future = _fitted(shape)

    def peer():
        result = theirs.get_forecast(AHEAD, exog=future[:, 1:])
        return result.predicted_mean, result.se_mean

    def error(ours, theirs):
        return np.abs((ours[0] - theirs[0]) / theirs[1]).max()

    return Job(lambda: ours.predict(future, return_std=True), {PEER: peer}, error, 0.5)


def paths(shape):
    ours, theirs, future = _fitted(shape)

    def peer():
        return theirs.simulate(AHEAD, anchor="end", repetitions=PATHS, exog=future[:, 1:])

    def error(ours, theirs):
        return abs(ours.std(axis=1).mean() / theirs[:, 0].std(axis=1).mean() - 1)

    return Job(lambda: ours.sample_y(future, PATHS, random_state=0), {PEER: peer}, error, 0.2)


CASES = [
    *(
        case("correlated noise fit", 8, fit, (n, 5), quick=n < 1000)
        for n in (200, 2000, 20_000)
    ),
    case(f"correlated noise, forecast of {AHEAD} steps", 2, forecast, (2000, 5)),
    case(f"correlated noise, {PATHS} paths of {AHEAD} steps", 2, paths, (2000, 5)),
]

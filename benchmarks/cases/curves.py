"""Curve fits, with no `jac`. Each peer runs at its default, looser, tolerances."""

from functools import partial

import numpy as np
from scipy import optimize

import sklearn_probreg as pr

from ..harness import Job
from .data import case


def peak(x, level, height, center, width):
    return level + height * np.exp(-(((x - center) / width) ** 2))


def decay(x, level, height, rate):
    return level + height * np.exp(-rate * x)


def dose_response(x, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** slope)


def ringing(x, level, height, damping, frequency, phase):
    return level + height * np.exp(-damping * x) * np.sin(frequency * x + phase)


def two_peaks(x, level, height1, center1, width1, height2, center2, width2):
    return peak(x, level, height1, center1, width1) + peak(x, 0, height2, center2, width2)


# The true parameters, and the start.
MODELS = {
    peak: ([1, 3, 5, 1.5], [0.5, 2, 4, 1]),
    decay: ([0.5, 4, 0.7], [1, 1, 1]),
    dose_response: ([0.5, 5, 2, 1.8], [1, 4, 1, 1]),
    ringing: ([1, 3, 0.3, 2.5, 0.5], [0.5, 2, 0.5, 2.4, 1]),
    two_peaks: ([1, 3, 3, 1, 2, 6, 1.5], [0.5, 2, 2.5, 1.3, 1.5, 6.5, 1]),
}


def _data(n_rows, model):
    x = np.linspace(0.05, 10, n_rows)
    return x, model(x, *MODELS[model][0]) + np.random.default_rng(0).normal(0, 0.1, n_rows)


def _lmfit(model, x, y):
    import lmfit

    wrapped = lmfit.Model(model)
    start = wrapped.make_params(**dict(zip(wrapped.param_names, MODELS[model][1])))
    return partial(wrapped.fit, y, start, x=x)


def _in_standard_errors(ours, theirs):
    return float(np.abs((ours.params_ - theirs) / ours.params_std_).max())


def fit_curve(shape, model, peers):
    (x, y), start = _data(shape[0], model), MODELS[model][1]
    by_lmfit = _lmfit(model, x, y)

    def by_least_squares(method):
        return optimize.least_squares(lambda p: model(x, *p) - y, start, method=method).x

    calls = {
        "curve_fit": lambda: optimize.curve_fit(model, x, y, start)[0],
        "lmfit": lambda: np.array(by_lmfit().params),
        "least_squares trf": partial(by_least_squares, "trf"),
        "least_squares lm": partial(by_least_squares, "lm"),
    }
    return Job(
        lambda: pr.NonlinearRegressor(model, start).fit(x[:, None], y),
        {name: call for name, call in calls.items() if name.startswith(peers)},
        _in_standard_errors,
        0.05,
    )


def profile(shape, model):
    x, y = _data(shape[0], model)
    ours = pr.NonlinearRegressor(model, MODELS[model][1]).fit(x[:, None], y)
    theirs = _lmfit(model, x, y)()

    def by_lmfit():
        found = theirs.conf_interval(sigmas=[0.95])
        return np.array([[ends[0][1], ends[-1][1]] for ends in found.values()])

    return Job(
        partial(ours.profile_interval, x[:, None], y),
        {"lmfit conf_interval": by_lmfit},
        lambda found, expected: float(np.abs((found - expected).T / ours.params_std_).max()),
        0.01,
    )


ALL = ("curve_fit", "lmfit", "least_squares")
# The rows, the peers of which the fastest counts, and the target.
CONTESTS = [
    (200, ("lmfit",), 2),
    (200, ("least_squares trf",), 2),
    (200, ("least_squares lm",), 2),
    (200, ("curve_fit",), 0.5),
    (100_000, ALL, 2),
    (1_000_000, ALL, 2),
]

CASES = [
    *(
        case(
            f"curve fit, {model.__name__}" + (f", beside {peers[0]}" if peers != ALL else ""),
            target,
            fit_curve,
            (n_rows, 1),
            model,
            peers,
            quick=model is peak and n_rows < 1e6,
        )
        for n_rows, peers, target in CONTESTS
        for model in MODELS
    ),
    case("profile intervals, dose_response", 2, profile, (30, 1), dose_response),
]

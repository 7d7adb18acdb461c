"""Each kind of predictive distribution, the scorers, calibration and the displays."""

from functools import partial

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import special, stats
from scipy.optimize import elementwise
from sklearn.compose import TransformedTargetRegressor
from sklearn.inspection import PartialDependenceDisplay
from sklearn.linear_model import LinearRegression
from sklearn.metrics import PredictionErrorDisplay
from sklearn.model_selection import KFold

import sklearn_probreg as pr
from sklearn_probreg._core.distributions.empirical import Empirical, ResidualShape
from sklearn_probreg._core.distributions.mixture import Mixture

from ..harness import Job, gap
from .data import case, regression
from .linear import SMALL, fitted_pair

LEVELS = np.array([0.05, 0.5, 0.95])
WEIGHTS = np.array([0.6, 0.3, 0.1])
LONG, N_DRAWS, DF = (20_000, 1), 20, 12


def gaussian_crps(loc, scale, y):
    z = (y - loc) / scale
    return scale * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)


def scipy_methods(frozen, crps):
    return {
        "quantiles": lambda: frozen().ppf(LEVELS[:, None]).T,
        "draws": lambda size: frozen().rvs(size, np.random.default_rng(1)),
        "CRPS": crps,
    }


def gaussian(loc, scale):
    peer = scipy_methods(partial(stats.norm, loc, scale), partial(gaussian_crps, loc, scale))
    return pr.Predictive(loc, scale), "scipy.stats", peer


def student_t(loc, scale):
    def crps(y):
        z, betas = (
            (y - loc) / scale,
            special.beta(0.5, DF - 0.5) / special.beta(0.5, DF / 2) ** 2,
        )
        tails = stats.t.pdf(z, DF) * (DF + z * z) - DF**0.5 * betas
        return scale * (z * (2 * stats.t.cdf(z, DF) - 1) + 2 * tails / (DF - 1))

    peer = scipy_methods(partial(stats.t, DF, loc, scale), crps)
    return pr.Predictive(loc, scale, pr.noise.StudentT(DF)), "scipy.stats", peer


def log_target(loc, scale):
    """The peer has the closed forms of this one map and family."""

    def crps(y):
        z = (np.log(y) - loc) / scale
        rest = stats.norm.cdf(z - scale) - stats.norm.cdf(-scale / 2**0.5)
        return y * (2 * stats.norm.cdf(z) - 1) - 2 * np.exp(loc + scale**2 / 2) * rest

    inner = pr.MLERegressor(noise_var=1.0, plug_in=True)
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model.fit([[0], [1], [2]], np.exp([0, 1, 2]))
    peer = scipy_methods(partial(stats.lognorm, scale, scale=np.exp(loc)), crps)
    return pr.predict_dist(model, loc[:, None], scale), "lognorm (one map only)", peer


def mixture(loc, scale):
    locs, scales = np.add.outer([0, 0.2, -0.4], loc), np.outer([1, 1.1, 1.4], scale)

    def miss(y, row, level):
        return WEIGHTS @ stats.t.cdf(y, DF, locs[:, row], scales[:, row]) - level

    def quantiles():
        own = stats.t.ppf(LEVELS[:, None, None], DF, locs, scales)
        rows, levels = np.tile(np.arange(len(loc)), 3), np.repeat(LEVELS, len(loc))
        bracket = own.min(axis=1).ravel(), own.max(axis=1).ravel()
        found = elementwise.find_root(
            miss, bracket, args=(rows, levels), tolerances={"xrtol": 1e-9}
        )
        return found.x.reshape(3, -1).T

    def draws(size):
        rng = np.random.default_rng(1)
        picked = rng.choice(3, size, p=WEIGHTS), np.arange(len(loc))
        return stats.t.rvs(DF, locs[picked], scales[picked], random_state=rng)

    def crps(y):
        return sample_crps(draws((2000, len(loc))), y)

    parts = [pr.Predictive(m, s, pr.noise.StudentT(DF)) for m, s in zip(locs, scales)]
    methods = {"quantiles": quantiles, "draws": draws, "CRPS": crps}
    return Mixture(parts, WEIGHTS), "SciPy (CRPS from 2,000 draws)", methods


def sample_crps(draws, y):
    shares = (2 * np.arange(len(draws)) + 1 - len(draws)) / len(draws) ** 2
    return np.abs(draws - y).mean(axis=0) - shares @ np.sort(draws, axis=0)


def calibrated(loc, scale):
    """The peer uses the residuals as they are, with no density or tails."""
    residuals = np.random.default_rng(2).normal(size=2000)
    shape = ResidualShape.fit(residuals, np.ones(2000), 2000)
    methods = {
        "quantiles": lambda: loc[:, None] + np.outer(scale, np.quantile(residuals, LEVELS)),
        "draws": lambda size: loc + scale * np.random.default_rng(1).choice(residuals, size),
        "CRPS": lambda y: scale * sample_crps(residuals[:, None], (y - loc) / scale),
    }
    return Empirical.of(loc, scale, (shape,)), "NumPy (raw residuals)", methods


def mean_gap(ours, theirs):
    """For answers that are random, or smoothed."""
    return np.abs(np.mean(ours - theirs)) / np.std(theirs) + abs(
        np.std(ours) / np.std(theirs) - 1
    )


def method(shape, kind, name):
    rng, size = np.random.default_rng(0), (N_DRAWS, shape[0])
    dist, peer, methods = kind(rng.normal(0, 0.3, shape[0]), rng.uniform(0.3, 0.6, shape[0]))
    y = dist.rvs(random_state=0)
    ours, arguments = {
        "quantiles": (partial(dist.quantiles, LEVELS), ()),
        "draws": (partial(dist.rvs, size, 0), (size,)),
        "CRPS": (partial(dist.crps, y), (y,)),
    }[name]
    is_rough = name == "draws" or kind is calibrated or (kind, name) == (mixture, "CRPS")
    check = (mean_gap, 0.1) if is_rough else (gap, 1e-6)
    return Job(ours, {peer: partial(methods[name], *arguments)}, *check)


def scorer(shape, name):
    ours, peer, X = fitted_pair(shape)
    y = regression(shape)[1]
    score, by_hand = {
        "log_likelihood_scorer": (
            pr.log_likelihood_scorer,
            lambda *p: stats.norm.logpdf(y, *p),
        ),
        "neg_crps_scorer": (pr.neg_crps_scorer, lambda *p: -gaussian_crps(*p, y)),
        "coverage_scorer": (
            pr.coverage_scorer(),
            lambda m, s: abs(y - m) < stats.norm.ppf(0.975) * s,
        ),
    }[name]
    peers = {"BayesianRidge, norm": lambda: by_hand(*peer.predict(X, True)).mean()}
    return Job(partial(score, ours, X, y), peers, gap)


def cross_conformal(shape, method):
    """Fit, and give 90% intervals for a quarter as many rows, around the same regressor."""
    from mapie.regression import CrossConformalRegressor

    X, y = regression(shape)
    new, folds = X[: len(X) // 4], KFold(5)

    def ours():
        return (
            pr.CalibratedRegressorCV(LinearRegression(), cv=folds)
            .fit(X, y)
            .predict_interval(new, 0.9)
        )

    def peer():
        model = CrossConformalRegressor(LinearRegression(), 0.9, method=method, cv=folds)
        return model.fit_conformalize(X, y).predict_interval(new)[1][..., 0]

    return Job(ours, {f"MAPIE, {method}": peer}, gap, 0.03)


def drawn(draw):
    figure = Figure()
    result = draw(ax=figure.subplots())
    FigureCanvasAgg(figure).draw()
    return result


def predictive_display(shape):
    """The peer draws the curve alone, with no bands, draws or points."""
    X, y = regression(shape)
    model = pr.BayesianPolyRegressor().fit(X, y)
    ours = partial(pr.PredictiveDisplay.from_estimator, model, X, y, feature=0)
    peer = partial(PartialDependenceDisplay.from_estimator, model, X, [0])

    def error(ours, theirs):
        found = theirs.pd_results[0]
        slope = np.polyfit(found["grid_values"][0], found["average"][0], 1)[0]
        return gap(np.polyfit(ours.grid, ours.curve, 1)[0], slope)

    return Job(
        partial(drawn, ours),
        {"PartialDependenceDisplay (no bands)": partial(drawn, peer)},
        error,
    )


def residual_display(shape):
    import statsmodels.api as sm

    X, y = regression(shape)
    model = pr.BayesianPolyRegressor().fit(X, y)

    def peer(ax):
        figure = ax.figure
        ax.remove()
        panels = figure.subplots(1, 3)
        mean, std = model.predict(X, return_std=True)
        PredictionErrorDisplay.from_predictions(y, mean, subsample=None, ax=panels[0])
        sm.qqplot((y - mean) / std, line="45", ax=panels[1])
        sm.graphics.tsa.plot_acf((y - mean) / std, panels[2], lags=40, fft=True)
        return (y - mean) / std

    def ours(ax):
        return pr.ResidualDisplay.from_estimator(model, X, y, ax=ax).residuals

    return Job(
        partial(drawn, ours), {"scikit-learn, statsmodels": partial(drawn, peer)}, gap, 0.05
    )


def coverage_display(shape):
    ours, peer, X = fitted_pair(shape)
    y = regression(shape)[1]

    def by_hand(ax):
        dist, nominal = (
            stats.norm(*peer.predict(X, True)),
            np.append(np.linspace(0.05, 0.95, 19), 0.99),
        )
        shares = [
            np.mean((low <= y) & (y <= high)) for low, high in map(dist.interval, nominal)
        ]
        ax.plot(nominal, shares, "o-", [0, 1], [0, 1], "--", label="model")
        ax.set(xlabel="nominal", ylabel="observed")
        ax.legend()
        return shares

    def display(ax):
        return pr.CoverageDisplay.from_estimator(ours, X, y, ax=ax).observed

    return Job(partial(drawn, display), {"norm, Matplotlib": partial(drawn, by_hand)}, gap)


KINDS = {
    "Gaussian": gaussian,
    "Student-t": student_t,
    "log target": log_target,
    "mixture": mixture,
    "calibrated": calibrated,
}
SCORERS = ["log_likelihood_scorer", "neg_crps_scorer", "coverage_scorer"]
TABLE = (30_000, 12)
CASES = [
    *(
        case(f"{name}, {label}", None, method, shape, kind, name)
        for label, kind in KINDS.items()
        for name in ("quantiles", "draws", "CRPS")
        for shape in ((200, 1), LONG)
    ),
    *(case(name, 2, scorer, shape, name) for name in SCORERS for shape in (SMALL, TABLE)),
    *(
        case("calibrate, predict", 2, cross_conformal, s, "plus")
        for s in [(500, 10), (8000, 12)]
    ),
    case("calibrate, predict, one refit", None, cross_conformal, (8000, 12), "base"),
    *(
        case(name, None, build, shape)
        for name, build in [
            ("PredictiveDisplay", predictive_display),
            ("ResidualDisplay", residual_display),
            ("CoverageDisplay", coverage_display),
        ]
        for shape in (SMALL, TABLE)
    ),
]

"""The methods besides `fit` and `predict`. Draws are checked by their mean and spread."""

from copy import copy
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB

import sklearn_probreg as pr

from ..harness import Job, gap
from .classification import MID, predict
from .curves import peak
from .data import case, classes, regression
from .linear import GIVEN, SMALL, fitted_pair


def same_spread(ours, theirs):
    return gap([ours.mean(axis=0), ours.std(axis=0)], [theirs.mean(axis=0), theirs.std(axis=0)])


def linear_process(shape, method):
    X, y = regression(shape)
    ours = pr.BayesianPolyRegressor(fit_intercept=False, **GIVEN).fit(X, y)
    kernel = kernels.DotProduct(0, "fixed") + kernels.WhiteKernel(1)
    peer = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)

    def call(model):
        if method == "sample_y":
            return model.sample_y(X, 5000, random_state=0).T
        return model.predict(X, return_cov=True)[1]

    check = (same_spread, 0.03) if method == "sample_y" else (gap,)
    return Job(partial(call, ours), {"GaussianProcessRegressor": partial(call, peer)}, *check)


def sample_coef(shape):
    ours, peer, _ = fitted_pair(SMALL)
    draw = partial(np.random.default_rng(0).multivariate_normal, peer.coef_, peer.sigma_)
    peers = {"multivariate_normal": partial(draw, shape[0])}
    return Job(lambda: ours.sample_coef(shape[0], 1)[0], peers, same_spread, 1e-3)


def log_density(shape):
    ours, peer, X = fitted_pair(shape)
    y = regression(shape)[1]
    peers = {"BayesianRidge, norm": lambda: stats.norm(*peer.predict(X, True)).logpdf(y)}
    return Job(lambda: ours.predict_dist(X).logpdf(y), peers, gap)


def summary(shape):
    import statsmodels.api as sm

    X, y = regression(shape)
    design = sm.add_constant(X)
    return Job(
        lambda: pr.MLERegressor().fit(X, y).summary().to_frame()["std_error"],
        {"OLS": lambda: sm.OLS(y, design).fit().summary2().tables[1]["Std.Err."]},
        gap,
    )


def discount_and_merge(shape):
    X, y = regression(shape)
    weight = np.resize([0.5, 1], len(y))
    refit = pr.BayesianPolyRegressor(**GIVEN)
    old, new = (copy(refit).fit(X[i::2], y[i::2]) for i in (0, 1))
    peers = {"one fit of ours": lambda: refit.fit(X, y, weight).coef_}
    return Job(lambda: copy(old).discount(0.5).merge(new).coef_, peers, gap)


def predict_nonlinear(shape):
    x = np.linspace(0, 10, shape[0])
    y = peak(x, 1, 3, 5, 1.5) + np.random.default_rng(0).normal(0, 0.1, len(x))
    ours = pr.NonlinearRegressor(peak, [1, 3, 5, 1]).fit(x[::100, None], y[::100])
    peers = {"the bare function": partial(peak, x, *ours.params_)}
    return Job(partial(ours.predict, x[:, None]), peers, gap)


def naive_bayes(shape, method):
    X, y = classes(shape)
    ours, peer = pr.GaussianNaiveBayes(shrinkage=0), GaussianNB(var_smoothing=0)

    def in_batches(model):
        model = copy(model)
        for rows in range(0, len(y), 10_000):
            model.partial_fit(X[rows : rows + 10_000], y[rows : rows + 10_000], range(10))
        return model.predict_proba(X[:200])

    if method == "partial_fit":
        return Job(partial(in_batches, ours), {"GaussianNB": partial(in_batches, peer)}, gap)
    joint = peer.fit(X, y).predict_joint_log_proba
    peers = {"GaussianNB, logsumexp": lambda: special.logsumexp(joint(X), axis=1)}
    return Job(partial(ours.fit(X, y).score_samples, X), peers, gap)


def sample_density(shape):
    X = classes((5000, shape[1]))[0]
    ours, peer = pr.GaussianDensity(shrinkage=0).fit(X), GaussianMixture(random_state=0).fit(X)
    peers = {"GaussianMixture": lambda: peer.sample(shape[0])[0]}
    return Job(partial(ours.sample, shape[0], 0), peers, same_spread, 1e-2)


def sample_classes(shape):
    X, y = classes((5000, shape[1]))
    ours = pr.GaussianGenerativeClassifier(shrinkage=0).fit(X, y)
    peer = GaussianMixture(10, random_state=0).fit(X)
    peers = {"GaussianMixture": lambda: peer.sample(shape[0])[0]}
    return Job(lambda: ours.sample(shape[0], random_state=0)[0], peers, same_spread, 1e-2)


CASES = [
    *(case(m, 2, linear_process, (500, 10), m) for m in ("predict with cov", "sample_y")),
    case("sample_coef", 1.2, sample_coef, (100_000, 10)),
    *(case("predict_dist and logpdf", 2, log_density, s) for s in (SMALL, MID)),
    case("MLE fit and summary", 2, summary, SMALL),
    case("discount and merge", None, discount_and_merge, MID),
    case("nonlinear predict", None, predict_nonlinear, (100_000, 1)),
    *(
        case(f"naive Bayes {m}", 2, predict, MID, "naive Bayes", method=m)
        for m in ("predict_log_proba", "predict_joint_log_proba")
    ),
    *(
        case(f"naive Bayes {m}", 2, naive_bayes, MID, m)
        for m in ("partial_fit", "score_samples")
    ),
    case("density sample", 1.2, sample_density, MID),
    case("full sample", 1.2, sample_classes, MID),
]

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from sklearn_probreg import BayesianPolyRegressor, MLERegressor, Predictive, predict_dist
from tests.helpers import assert_close, linear_data

X, y = linear_data()


def through_exp(**settings):
    inner = BayesianPolyRegressor(**settings)
    return TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, np.exp(y))


def test_a_log_target_is_lognormal():
    model = through_exp(noise_var=0.25)
    mean, std = model.regressor_.predict(X, return_std=True)
    ours, peer = predict_dist(model, X), stats.lognorm(std, scale=np.exp(mean))
    for name, args in [("logpdf", [np.exp(y)]), ("cdf", [np.exp(y)]), ("ppf", [0.9])]:
        assert_close(getattr(ours, name)(*args), getattr(peer, name)(*args), 7)
    assert_close(ours.mean(), peer.mean())
    assert_close(ours.std(), peer.std())
    assert (ours.pdf(-1) == 0).all()
    at, row = np.exp(y[0]), stats.lognorm(std[0], scale=np.exp(mean[0]))
    parts = [
        integrate.quad(lambda t: (row.cdf(t) - (t > at)) ** 2, *ends)[0]
        for ends in [(0, at), (at, np.inf)]
    ]
    assert_close(ours[:1].crps(at), [sum(parts)], 6)


def test_a_student_t_of_few_rows_through_exp_has_no_mean():
    dist = predict_dist(through_exp().fit(X[:5], np.exp(y[:5])), X)
    assert np.isfinite(dist.logpdf(np.exp(y))).all()
    assert (dist.rvs(random_state=0) > 0).all()
    for call in (dist.mean, dist.std, lambda: dist.crps(1.0)):
        with pytest.raises(ValueError, match="no finite moments"):
            call()


@pytest.mark.parametrize(
    "settings",
    [
        {"func": np.sqrt, "inverse_func": np.square},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.reciprocal, "inverse_func": np.reciprocal},
        {"transformer": PowerTransformer()},
        {
            "transformer": make_pipeline(
                StandardScaler(), FunctionTransformer(np.arcsinh, np.sinh)
            )
        },
    ],
    ids=["sqrt", "log1p", "reciprocal", "power", "pipeline"],
)
def test_any_monotone_map_has_a_consistent_density(settings):
    target = 20 + y
    model = TransformedTargetRegressor(BayesianPolyRegressor(), **settings).fit(X, target)
    dist = predict_dist(model, X)
    assert_close(
        dist.pdf(target), (dist.cdf(target + 1e-5) - dist.cdf(target - 1e-5)) / 2e-5, 6
    )
    assert_close(dist.cdf(dist.ppf(0.2)), np.full(40, 0.2))
    assert_close(dist.median(), model.predict(X))


def test_box_cox_has_its_moments_and_its_edge(rng):
    target = rng.gamma(1.5, size=40)
    model = TransformedTargetRegressor(MLERegressor(), transformer=PowerTransformer("box-cox"))
    dist = predict_dist(model.fit(X, target), X[:2])
    draws = dist.rvs((100_000, 2), random_state=0)
    assert_close(dist.mean(), draws.mean(axis=0), 2)
    assert_close(dist.std(), draws.std(axis=0), 1.7)
    assert dist.cdf(-1.0).tolist() == dist.pdf(-1.0).tolist() == [0, 0]


def mapped(X, y, inner=None, **settings):
    inner = BayesianPolyRegressor() if inner is None else inner
    return TransformedTargetRegressor(inner, check_inverse=False, **settings).fit(X, y)


@pytest.mark.parametrize(
    "settings",
    [
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"transformer": PowerTransformer("box-cox")},
        {"func": lambda y: -np.log(y), "inverse_func": lambda z: np.exp(-z)},
    ],
    ids=["log", "log1p", "box-cox", "falling"],
)
def test_a_student_t_of_many_rows_has_moments_and_a_crps(settings):
    X, z = linear_data(3, n=300, d=1, noise=0.3)
    model = mapped(X, np.exp(z), **settings)
    dist, inner = predict_dist(model, X[:1]), model.regressor_.predict_dist(X[:1])
    inner = inner[0].to_scipy()
    grid = np.linspace(*inner.ppf([1e-10, 1 - 1e-10]), 200_001)
    values = model.transformer_.inverse_transform(grid[:, None])[:, 0]
    mean = np.average(values, weights=inner.pdf(grid))
    assert_close(dist.mean(), [mean], 6)
    assert_close(dist.var(), [np.average((values - mean) ** 2, weights=inner.pdf(grid))], 5)
    at = 130_000
    below = integrate.trapezoid(inner.cdf(grid[: at + 1]) ** 2, values[: at + 1])
    above = integrate.trapezoid(inner.sf(grid[at:]) ** 2, values[at:])
    assert_close(dist.crps(values[at]), [abs(below + above)], 7)


@pytest.mark.parametrize("std", [0.01, 1.5, 3.0])
def test_a_wide_lognormal_keeps_its_digits(std):
    model = mapped(
        X, np.exp(y), MLERegressor(noise_var=std**2), func=np.log, inverse_func=np.exp
    )
    mean, std = model.regressor_.predict(X, return_std=True)
    ours, exact = predict_dist(model, X), stats.lognorm(std, scale=np.exp(mean))
    assert_allclose([ours.mean(), ours.std()], [exact.mean(), exact.std()], rtol=1e-8)
    for score in (-7, -1.3, 0, 3.9, 6):
        at, rest = (
            np.exp(mean + score * std),
            special.ndtr(score - std) - special.ndtr(-std / 2**0.5),
        )
        assert_allclose(
            ours.crps(at), at * special.erf(score / 2**0.5) - 2 * exact.mean() * rest, rtol=1e-6
        )


@pytest.mark.parametrize("output", ["normal", "uniform"])
@pytest.mark.parametrize("sign", [1, -1])
def test_ties_under_a_quantile_map_are_point_masses(output, sign):
    X, z = linear_data(5, n=1500, d=2, noise=1)
    target = sign * np.maximum(z - np.quantile(z, 0.3), 0).round()
    model = mapped(X, target, transformer=QuantileTransformer(output_distribution=output))
    lower, upper = predict_dist(model, X).interval(0.9)
    assert (lower <= upper).all()
    assert np.mean((lower <= target) & (target <= upper)) > 0.89
    dist = predict_dist(model, X[:3])
    draws = dist.rvs((100_000, 3), random_state=0)
    for value in (-99, 0, sign, 2 * sign, 99):
        assert_allclose(dist.cdf(value), (draws <= value).mean(axis=0), atol=0.006)
        assert_allclose(dist.sf(value), (draws > value).mean(axis=0), atol=0.006)
        assert_allclose(dist.pdf(value), (draws == value).mean(axis=0), atol=0.006)
    assert_allclose(
        [dist.mean(), dist.std()], [draws.mean(axis=0), draws.std(axis=0)], atol=0.02
    )


def test_a_square_root_piles_what_is_negative_on_zero(rng):
    counts = rng.poisson(np.exp(2 * (X[:, 0] - X[:, 0].mean()) - 1))
    model = mapped(X, counts, func=np.sqrt, inverse_func=np.square)
    dist, inner = predict_dist(model, X), model.regressor_.predict_dist(X)
    assert (inner.median() < 0).any()
    assert_allclose(
        dist.quantiles([0.05, 0.9]), np.maximum(inner.quantiles([0.05, 0.9]), 0) ** 2
    )
    assert_close(dist.cdf(0), inner.cdf(0))
    assert_close(dist.pdf(0), inner.cdf(0))
    assert_close(dist.cdf(4), inner.cdf(2))
    lowest = inner.median().argmin()
    assert_close(predict_dist(model, X[[lowest]]).cdf(4), inner.cdf(2)[[lowest]])


def test_past_a_pole_the_target_is_infinite():
    model = mapped(X, 1 / (y - y.min() + 0.2), func=np.reciprocal, inverse_func=np.reciprocal)
    dist, inner = predict_dist(model, X), model.regressor_.predict_dist(X).ppf(0.01)
    assert (inner < 0).any()
    assert_allclose(dist.ppf(0.99), np.where(inner > 0, 1 / inner, np.inf))
    with pytest.raises(ValueError, match="no finite moments"):
        dist.mean()


def test_each_target_has_its_own_map():
    targets = np.column_stack([np.exp(y / 3), (y - y.min() + 3) ** 0.5])
    both = predict_dist(mapped(X, targets, transformer=PowerTransformer("box-cox")), X)
    for j, target in enumerate(targets.T):
        alone = predict_dist(mapped(X, target, transformer=PowerTransformer("box-cox")), X)
        assert_close(both.logpdf(targets)[:, j], alone.logpdf(target), 6)
        assert_close(both[:, j].crps(target), alone.crps(target), 6)
        assert_close(both[3, j].ppf(0.9), alone.ppf(0.9)[3], 6)
        assert_close(both[3, j].cdf(target[3]), alone.cdf(target)[3], 6)


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_a_map_that_mixes_targets_is_refused(rng, n_components):
    targets = y[:, None] + rng.normal(size=(40, 3))
    with pytest.raises(ValueError, match="mixes the targets"):
        predict_dist(mapped(X, targets, transformer=PCA(n_components)), X)


def test_a_straight_map_keeps_the_family(rng):
    targets = 1e9 + y[:, None] * [1, 1e3] + rng.normal(size=(40, 2))
    dist = predict_dist(mapped(X, targets, transformer=StandardScaler()), X)
    assert type(dist) is Predictive
    assert_allclose(
        dist.std(), BayesianPolyRegressor().fit(X, targets).predict_dist(X).std(), rtol=1e-5
    )


def test_distributions_stored_by_the_first_release_open():
    stored = pickle.loads((Path(__file__).parent / "distributions_0_1.pickle").read_bytes())
    for dist, expected in stored:
        for opened in (dist, pickle.loads(pickle.dumps(dist))):
            assert isinstance(opened, Predictive)
            found = [opened.loc, opened.ppf(0.9), opened.cdf(2.0), opened.logpdf(2.0)]
            assert_close(found, expected, 7)

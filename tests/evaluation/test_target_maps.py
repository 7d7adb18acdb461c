import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from sklearn_probreg import (
    BayesianPolyRegressor,
    CalibratedRegressorCV,
    CorrelatedNoiseRegressor,
    HeteroscedasticRegressor,
    MLERegressor,
    NonlinearRegressor,
    Predictive,
    predict_dist,
    predict_interval,
    sample_y,
)
from tests.helpers import Ramp, assert_close, linear_data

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


def with_cut_tails(inner, n_rows):
    """The weights of a fine grid of normal scores, and the quantiles that moments take."""
    scores, last = np.linspace(-9, 9, 200_001), stats.norm.isf(0.5 / n_rows)
    spread = np.diff(inner.ppf([0.25, 0.75])) / np.diff(stats.norm.ppf([0.25, 0.75]))
    inside = scores.clip(-last, last)
    return stats.norm.pdf(scores), inner.ppf(special.ndtr(inside)) + spread * (scores - inside)


def test_a_student_t_of_few_rows_through_exp_has_moments():
    model = through_exp().fit(X[:8], np.exp(y[:8]))
    dist = predict_dist(model, X)
    assert np.isfinite([dist.logpdf(np.exp(y)), dist.std(), dist.crps(1.0)]).all()
    assert (dist.rvs(random_state=0) > 0).all()
    weights, grid = with_cut_tails(model.regressor_.predict_dist(X)[0].to_scipy(), 8)
    assert_close(dist[0].mean(), np.average(np.exp(grid), weights=weights), 3)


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
    X, target = linear_data(n=400)[0], rng.gamma(1.5, size=400)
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
    weights, grid = with_cut_tails(inner, 300)
    values = model.transformer_.inverse_transform(grid[:, None])[:, 0]
    mean, levels = (
        np.average(values, weights=weights),
        special.ndtr(np.linspace(-9, 9, len(grid))),
    )
    assert_close(dist.mean(), [mean], 6)
    assert_close(dist.var(), [np.average((values - mean) ** 2, weights=weights)], 5)
    at = 120_000
    below = integrate.trapezoid(levels[: at + 1] ** 2, values[: at + 1])
    above = integrate.trapezoid((1 - levels[at:]) ** 2, values[at:])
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
    assert np.isfinite([dist.mean(), dist.std(), dist.crps(1.0)]).all()
    assert (dist.mean() < 1 / model.regressor_.predict_dist(X).scale).all()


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


LOG = {"func": np.log, "inverse_func": np.exp}
HEAVY_TAILED = [
    HeteroscedasticRegressor(),
    MLERegressor(noise="student_t"),
    MLERegressor(noise="laplace"),
    NonlinearRegressor(Ramp(), [0.0, 1.0], noise="student_t"),
    CalibratedRegressorCV(),
    CalibratedRegressorCV(HeteroscedasticRegressor()),
]


@pytest.mark.parametrize("inner", HEAVY_TAILED, ids=repr)
@pytest.mark.parametrize(
    "settings", [LOG, {"transformer": PowerTransformer("box-cox")}], ids=["log", "box-cox"]
)
@pytest.mark.parametrize("n", [60, 2000])
def test_heavy_tails_have_the_moments_of_the_rows(rng, n, settings, inner):
    X = rng.normal(size=(n, 1))
    y = np.exp(3 + 0.3 * X[:, 0] + 0.3 * rng.standard_t(3, n).clip(-5, 8))
    dist = predict_dist(mapped(X, y, inner, **settings), X)
    assert dist.mean().mean() == pytest.approx(y.mean(), rel=0.06)
    assert np.sqrt(dist.var().mean()) == pytest.approx((y - dist.mean()).std(), rel=0.45)
    assert_close(dist[5:8].std(), dist.std()[5:8])


def test_a_calibrated_mean_is_duans_smearing_estimate(rng):
    X = rng.normal(size=(500, 1))
    y = np.exp(X[:, 0] + rng.exponential(0.5, 500))
    model = CalibratedRegressorCV(TransformedTargetRegressor(**LOG)).fit(X, y)
    smeared = model.predict(X) * np.exp(model.residuals_).mean()
    assert_allclose(model.predict_dist(X).mean(), smeared, rtol=0.03)


def test_the_functions_own_uncertainty_is_not_cut_at_the_residuals(rng):
    X = rng.normal(size=(100, 1))
    model = mapped(X, np.exp(rng.normal(0, 0.01, 100)), MLERegressor(noise="student_t"), **LOG)
    dist = predict_dist(model, [[300.0]])
    assert dist.std() > 0.9 * np.ptp(dist.interval(0.68)) / 2 > 0.1


def test_a_logged_forecasts_total_has_its_joint_spread(rng):
    days, later = np.arange(200.0)[:, None], np.arange(200.0, 230)[:, None]
    model = mapped(
        days, np.exp(rng.normal(0, 0.02, 200).cumsum()), CorrelatedNoiseRegressor(), **LOG
    )
    draws = sample_y(model, later, 3000, 0)
    assert_close(draws, np.exp(model.regressor_.sample_y(later, 3000, 0)))
    assert (
        draws.sum(axis=0).std() > 3 * predict_dist(model, later).rvs((3000, 30), 0).sum(1).std()
    )


@pytest.mark.parametrize("shape", [(40,), (40, 2)])
@pytest.mark.parametrize(
    "settings",
    [{"func": np.sqrt, "inverse_func": np.square}, {"transformer": StandardScaler()}],
)
def test_draws_and_intervals_agree_through_a_search_a_pipeline_and_a_map(rng, settings, shape):
    inner = make_pipeline(StandardScaler(), BayesianPolyRegressor())
    grid = {"regressor__bayesianpolyregressor__degree": [0, 1]}
    model = GridSearchCV(TransformedTargetRegressor(inner, **settings), grid)
    model.fit(X, rng.exponential(size=shape) ** 2)
    interval, draws = predict_interval(model, X[:3], 0.8), sample_y(model, X[:3], 40_000, 0)
    assert interval.shape == (3, *shape[1:], 2)
    found = np.moveaxis(np.quantile(draws, [0.1, 0.9], axis=-1), 0, -1)
    assert_allclose(found, interval, atol=0.03 * np.ptp(interval))


def test_a_model_with_no_joint_draws_has_intervals_alone():
    model = make_pipeline(StandardScaler(), BayesianRidge()).fit(X, y)
    expected = stats.norm(*model.predict(X, return_std=True)).interval(0.95)
    assert_close(predict_interval(model, X), np.transpose(expected))
    with pytest.raises(TypeError, match="cannot draw rows together"):
        sample_y(model, X)
    with pytest.raises(ValueError, match="coverage must be"):
        predict_interval(model, X, 95)


def test_near_a_pole_the_mean_stays_above_the_median_and_one_draw_is_like_many(rng):
    X = rng.normal(size=(150, 1))
    y = np.exp(1 + 0.5 * X[:, 0] + rng.normal(0, 0.5, 150))
    model = mapped(X, y, func=np.reciprocal, inverse_func=np.reciprocal)
    dist = predict_dist(model, np.linspace(-1, 1, 9)[:, None])
    assert (dist.mean() > dist.median()).all()
    assert (np.diff(dist.std()) > 0).all()
    draws = np.array([sample_y(model, [[1.0]], 1, seed) for seed in range(100)])
    assert (draws > 0).all()
    assert 0 < np.isinf(draws).mean() < 0.5

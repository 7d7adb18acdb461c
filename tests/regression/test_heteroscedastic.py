import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks as checks

import sklearn_probreg as pr
from sklearn_probreg import HeteroscedasticRegressor
from sklearn_probreg._core.heteroscedastic import learned_noise, log_variance
from sklearn_probreg._core.heteroscedastic.residuals import NoiseRows, Residuals
from sklearn_probreg._core.rows.sample import Sample
from sklearn_probreg.noise import Laplace
from tests.helpers import Ramp, with_ones

ESTIMATORS = [
    HeteroscedasticRegressor(),
    HeteroscedasticRegressor(pr.MLERegressor(), degree=0),
    HeteroscedasticRegressor(pr.BayesianPolyRegressorCV((0, 1), average=True), degree=2),
    HeteroscedasticRegressor(pr.NonlinearRegressor(Ramp(), [0.0, 1.0])),
]


def true_std(X):
    return np.exp(0.8 * X[:, 0] - 0.4 * X[:, 1])


def fan(n, seed=0, noise=stats.norm):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (n, 3))
    return X, 5 + X @ [1.0, 2.0, -3.0] + true_std(X) * noise.rvs(size=n, random_state=rng)


def shops(n=600):
    """A table whose noise depends on a column of text."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"size": rng.normal(size=n), "town": rng.choice(["calm", "wild"], n)})
    y = 2 * X["size"] + np.where(X["town"] == "wild", 3, 0.3) * rng.normal(size=n)
    return X, y


def encoder():
    return make_column_transformer(
        (OneHotEncoder(drop="first"), ["town"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )


def answers(model, X, **sigma):
    return np.column_stack([model.predict(X), model.predict_interval(X, **sigma)])


def covered(model, X, y, coverage=0.9):
    lower, upper = pr.predict_dist(model, X).interval(coverage)
    return (lower < y) & (y < upper)


@checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


# What is learned.


def test_log_linear_noise_is_recovered():
    X, y = fan(4000)
    model, new = HeteroscedasticRegressor().fit(X, y), 0.8 * fan(200, seed=1)[0]
    assert_allclose(model.predict_noise_std(new), true_std(new), rtol=0.1)
    assert model.predict_dist(new).noise.df > 30


def test_summary_matches_least_squares_with_the_true_weights():
    X, y = fan(3000)
    table = HeteroscedasticRegressor(pr.MLERegressor()).fit(X, y).summary().columns
    exact = sm.WLS(y, with_ones(X), true_std(X) ** -2).fit()
    assert_allclose(table["std_error"], exact.bse, rtol=0.05)
    assert (np.abs(table["estimate"] - exact.params) < exact.bse / 2).all()


def test_degree_two_finds_noise_that_peaks_in_the_middle(rng):
    X = rng.uniform(-1, 1, (3000, 2))
    y = X[:, 1] + np.exp(-2 * X[:, 0] ** 2) * rng.normal(size=3000)
    model = HeteroscedasticRegressor(degree=2).fit(X, y)
    std = model.predict_noise_std([[-0.8, 0], [0, 0], [0.8, 0]])
    assert_allclose(std, np.exp([-1.28, 0, -1.28]), rtol=0.1)


def test_degree_zero_follows_the_fitted_value(rng):
    X = rng.uniform(0, 1, (3000, 4))
    mean = 1 + X @ [4.0, 3.0, 2.0, 1.0]
    model = HeteroscedasticRegressor(degree=0).fit(X, mean * rng.normal(1, 0.1, 3000))
    assert np.quantile(np.abs(model.predict_noise_std(X) / mean / 0.1 - 1), 0.95) < 0.12


def test_heavy_tails_are_recovered():
    model = HeteroscedasticRegressor().fit(*fan(5000, noise=stats.t(4)))
    X, y = fan(20_000, seed=1, noise=stats.t(4))
    assert 3.3 < model.predict_dist(X).noise.df < 5
    assert covered(model, X, y, 0.99).mean() == pytest.approx(0.99, abs=0.004)


@pytest.mark.parametrize(
    ("regressor", "noise"),
    [
        (pr.BayesianPolyRegressor(2), stats.norm),
        (pr.BayesianPolyRegressor(prior_var=1.0, noise_var=1.5), stats.norm),
        (pr.BayesianPolyRegressorCV(range(3)), stats.norm),
        (pr.BayesianPolyRegressorCV(range(3), average=True), stats.norm),
        (pr.MAPRegressor(prior="laplace"), stats.norm),
        (pr.MLERegressor(plug_in=True), stats.norm),
        (pr.MLERegressor(cov_type="robust"), stats.norm),
        (pr.MLERegressor(noise="student_t"), stats.t(4)),
        (pr.MLERegressor(noise="laplace"), stats.laplace),
        (pr.MLERegressor(noise="rayleigh"), stats.rayleigh),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_intervals_hold_where_it_is_quiet_and_where_it_is_noisy(regressor, noise):
    model = HeteroscedasticRegressor(regressor).fit(*fan(2000, noise=noise))
    X, y = fan(9000, seed=1, noise=noise)
    inside = covered(model, X, y)[np.argsort(true_std(X))]
    assert_allclose(inside.reshape(3, -1).mean(axis=1), 0.9, atol=0.03)
    assert_allclose(model.predict(X), model.predict(X, return_std=True)[0])


@pytest.mark.parametrize("noise_var", np.geomspace(1e-4, 0.3, 17))
def test_a_given_noise_var_that_is_too_small_is_stretched(noise_var):
    model = HeteroscedasticRegressor(pr.MLERegressor(noise_var=noise_var)).fit(*fan(300))
    assert pr.coverage_scorer(0.9)(model, *fan(2000, seed=1)) == pytest.approx(0.9, abs=0.05)
    with pytest.warns(UserWarning, match="times the given noise_var"):
        model.summary()


def test_a_quantile_fit_stays_that_quantile():
    X, y = fan(3000)
    model = HeteroscedasticRegressor(pr.MLERegressor(noise=Laplace(0.9))).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("n", "d"), [(100, 1), (100, 10), (400, 30)])
def test_constant_noise_costs_almost_nothing(n, d, rng):
    def cost():
        X = rng.normal(size=(n + 500, d))
        y = X @ rng.normal(size=d) + rng.normal(size=n + 500)
        plain, learned = (
            pr.log_likelihood_scorer(model.fit(X[:n], y[:n]), X[n:], y[n:])
            for model in (pr.BayesianPolyRegressor(), HeteroscedasticRegressor())
        )
        return plain - learned

    assert np.mean([cost() for _ in range(20)]) < 0.02


@pytest.mark.parametrize("signal", [0.0, 1.0, 3.0])
def test_shrinkage_of_wide_data_is_not_taken_for_noise(signal, rng):
    X = rng.normal(size=(1200, 500))
    y = X @ rng.normal(0, signal / 500**0.5, 500) + rng.normal(size=1200)
    plain, learned = (
        pr.log_likelihood_scorer(model.fit(X[:200], y[:200]), X[200:], y[200:])
        for model in (pr.BayesianPolyRegressor(), HeteroscedasticRegressor(degree=0))
    )
    assert plain - learned < 0.02


@pytest.mark.parametrize("fill", [999_999, 1e12])
def test_a_fill_value_does_not_hide_the_noise_from_a_robust_fit(fill):
    X, y = fan(500)
    y[5] = fill
    model = HeteroscedasticRegressor(pr.MLERegressor(noise="student_t")).fit(X, y)
    quiet, noisy = model.predict_noise_std([[-1, 0, 0], [1, 0, 0]])
    assert noisy / quiet == pytest.approx(np.exp(1.6), rel=0.3)


@pytest.mark.parametrize(("n", "least"), [(100, 0.9), (20, 0.88)])  # as the manual states
def test_parameter_intervals_of_a_decay_with_proportional_noise(n, least, rng):
    def decay(t, fast, fast_rate, slow, slow_rate):
        return fast * np.exp(-fast_rate * t) + slow * np.exp(-slow_rate * t)

    t, truth = np.linspace(0, 10, n), np.array([10, 2, 3, 0.3])
    plain = pr.NonlinearRegressor(decay, [8, 1.5, 2, 0.2])

    def hits(y):
        models = (plain, HeteroscedasticRegressor(plain))
        tables = [model.fit(t[:, None], y).summary().columns for model in models]
        return [(table["lower"] < truth) & (truth < table["upper"]) for table in tables]

    draws = decay(t, *truth) * rng.normal(1, 0.1, (200, len(t)))
    before, after = np.mean([hits(y) for y in draws], axis=0)
    assert before.min() < 0.7
    assert after.min() >= least


# The steps, against dense formulas.


def test_scoring_finds_the_penalised_student_t_maximum(rng, monkeypatch):
    monkeypatch.setattr(log_variance, "_best_prior_var", lambda *_: 0.05)
    monkeypatch.setattr(log_variance, "_SETTLED", 1e-7)
    terms, one_minus_leverage, weight = (
        rng.normal(size=(3, 80)),
        rng.uniform(0.5, 1, 80),
        np.ones(80),
    )
    errors = np.exp(terms[0] / 2) * rng.normal(size=80)
    residuals = Residuals(
        errors,
        None,
        None,
        None,
        errors**2,
        errors**2,
        1 - one_minus_leverage,
        one_minus_leverage,
        weight,
        weight,
    )

    def cost(point):
        scale = np.exp((point[0] + point[1:] @ terms) / 2)
        return point[1:] @ point[1:] / 0.1 - one_minus_leverage @ stats.t.logpdf(
            errors, 8, scale=scale
        )

    expected = optimize.minimize(cost, np.zeros(4)).x[1:]
    assert_allclose(
        log_variance.regress_log_variance(terms, residuals).coef, expected, atol=1e-5
    )


def test_the_prior_variance_maximises_the_evidence(rng):
    information = rng.uniform(1, 50, 12)
    signals = rng.normal(0, np.sqrt(information * (1 + 0.3 * information)))

    def cost(prior_var):
        spread = np.sqrt(information * (1 + prior_var * information))
        return -stats.norm.logpdf(signals, scale=spread).sum()

    expected = optimize.minimize_scalar(cost, bounds=(0, 10)).x
    assert log_variance._best_prior_var(information, signals) == pytest.approx(expected, 1e-3)


def test_leverage_matches_statsmodels():
    X, y = fan(30)
    sigma = true_std(X)
    model = pr.MLERegressor().fit(X, y, sigma=sigma)._fitted
    residuals = NoiseRows(Sample(X, y[:, None], sigma=sigma), model, 30).residuals(model)
    influence = sm.OLS(y / sigma, with_ones(X) / sigma[:, None]).fit().get_influence()
    assert_allclose(residuals.one_minus_leverage, 1 - influence.hat_matrix_diag)
    assert_allclose(residuals.squares / residuals.one_minus_leverage, influence.resid_press**2)


# Units, weights and containers.


@pytest.mark.parametrize("factor", [1e-9, -1.0, 1e9])
def test_units_do_not_matter(factor):
    X, y = fan(300)
    X[:, 2] = 5 + 2 * (X[:, 2] > 1)
    moved = X * [1e-6, -3, 1e5] + [1e-5, 2000, 0]
    ours = HeteroscedasticRegressor(degree=2).fit(X, y).predict_dist(X)
    other = HeteroscedasticRegressor(degree=2).fit(moved, factor * (y - 40)).predict_dist(moved)
    assert_allclose(other.mean() / factor + 40, ours.mean(), atol=1e-6)
    assert_allclose(other.std() / abs(factor), ours.std(), rtol=1e-4)


def test_whole_weights_are_repeats(rng):
    (X, y), counts = fan(150), rng.integers(0, 4, 150)
    repeated = HeteroscedasticRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    y[counts == 0] = 1e9
    weighted = HeteroscedasticRegressor().fit(X, y, sample_weight=counts)
    assert_allclose(answers(weighted, X), answers(repeated, X), atol=1e-4)


def test_other_weights_are_relative(rng):
    (X, y), weight = fan(150), rng.uniform(0.5, 2, 150)
    small, large = (HeteroscedasticRegressor().fit(X, y, weight * k) for k in (1e-4, 77.7))
    assert_allclose(answers(small, X), answers(large, X), atol=1e-4)


def test_the_order_of_rows_does_not_matter():
    X, y = fan(200)
    forward, backward = (HeteroscedasticRegressor().fit(X[::k], y[::k]) for k in (1, -1))
    assert_allclose(answers(forward, X), answers(backward, X), atol=1e-4)


def test_known_error_bars_are_multiplied(rng):
    X, sigma = fan(3000)[0], np.exp(rng.normal(size=3000))
    y = X[:, 2] + sigma * true_std(X) * rng.normal(size=3000)
    given = sigma.copy()
    model = HeteroscedasticRegressor().fit(X, y, sigma=given)
    assert_array_equal(given, sigma)
    assert_allclose(model.predict_noise_std(X / 2, sigma), sigma * true_std(X / 2), rtol=0.1)
    assert model.predict(X).shape == y.shape
    for method in (model.predict_noise_std, model.predict_dist, model.sample_y):
        with pytest.raises(ValueError, match="fitted with sigma"):
            method(X)


@pytest.mark.parametrize(
    "form",
    [sparse.csr_array, pd.DataFrame, pl.DataFrame, np.float32, np.int8, np.ndarray.tolist],
)
def test_containers_agree(form):
    X, y = fan(200)
    X = np.round(80 * X)
    expected = answers(HeteroscedasticRegressor(degree=2).fit(X, y), X)
    model = HeteroscedasticRegressor(degree=2).fit(form(X), y)
    assert_allclose(answers(model, form(X)), expected, atol=1e-4)


def test_dates_are_read_as_days(rng):
    days = np.arange(300.0)[:, None]
    y = days[:, 0] * rng.normal(1, 0.1, 300)
    dates = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300)})
    by_date, by_number = (HeteroscedasticRegressor().fit(X, y) for X in (dates, days))
    assert_allclose(answers(by_date, dates), answers(by_number, days), atol=1e-3)


def test_dask_rows_are_predicted_lazily():
    import dask.array

    X, y = fan(100)
    model, lazy = HeteroscedasticRegressor().fit(X, y), dask.array.from_array(X, (30, 3))
    results = dask.compute(*model.predict(lazy, return_std=True))
    assert_allclose(results, model.predict(X, return_std=True))
    with pytest.raises(ValueError, match="in memory"):
        model.fit(lazy, y)


def test_long_data_keeps_its_rare_groups(rng, monkeypatch):
    monkeypatch.setattr(learned_noise, "_MAX_ROWS", 1000)
    X = np.column_stack([rng.normal(size=50_000), np.arange(50_000) % 1000 == 7])
    y = X[:, 0] + np.where(X[:, 1], 10, 1) * rng.normal(size=50_000)
    std = HeteroscedasticRegressor().fit(X, y).predict_noise_std([[0, 0], [0, 1]])
    assert_allclose(std, [1, 10], rtol=0.25)


# Hard data.


@pytest.mark.filterwarnings("ignore:The (predictive spread|noise was learned)")
@pytest.mark.parametrize("n", [1, 2, 4, 5, 10])
@pytest.mark.parametrize(
    "plain", [pr.BayesianPolyRegressor(), pr.MLERegressor(noise="rayleigh")]
)
def test_tiny_data_gets_the_plain_answer(plain, n):
    X, y = fan(n)
    model = HeteroscedasticRegressor(plain).fit(X, y)
    assert_allclose(answers(model, X), answers(clone(plain).fit(X, y), X))


def test_few_rows_keep_their_coverage():
    def share(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(220, 2))
        y = X @ [1, 2] + rng.normal(size=220)
        return covered(HeteroscedasticRegressor().fit(X[:20], y[:20]), X[20:], y[20:], 0.95)

    assert 0.92 < np.mean([share(seed) for seed in range(100)]) < 0.97


@pytest.mark.parametrize("slopes", [[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]])
def test_an_exact_fit_says_so(slopes):
    X = fan(50)[0]
    model = HeteroscedasticRegressor().fit(X, 7 + X @ slopes)
    with pytest.warns(UserWarning, match="learned as zero"):
        mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, 7 + X @ slopes, atol=1e-9)
    assert std.max() < 1e-9


def test_an_outlier_does_not_reshape_the_noise():
    X, y = fan(500)
    clean = HeteroscedasticRegressor().fit(X, y).predict_interval(X, 0.9)
    y[np.argmin(true_std(X))] += 20  # over a hundred standard deviations
    spoiled = HeteroscedasticRegressor().fit(X, y).predict_interval(X, 0.9)
    ratios = np.diff(spoiled) / np.diff(clean)
    assert 0.8 < np.median(ratios) < 1.4
    assert ratios.max() < 3


@pytest.mark.parametrize("decimals", [0, 12])
def test_a_constant_group_is_narrow_and_spoils_no_other(decimals, rng):
    X = np.eye(3)[np.arange(3300) % 3]
    y = np.round(X @ [0, 10, 20] + X @ [0, 2, 6] * rng.normal(size=3300), decimals)
    model = HeteroscedasticRegressor().fit(X[:300], y[:300])
    constant, *others = model.predict_noise_std(np.eye(3))
    assert 0 < constant < 0.5
    assert_allclose(others, [2, 6], rtol=0.25)
    shares = covered(model, X[300:], y[300:]).reshape(-1, 3).mean(axis=0)
    assert_allclose(shares, [1, 0.9, 0.9], atol=0.06)


def test_far_rows_have_noise_that_grows_at_most_in_proportion_and_a_wide_band():
    X, y = fan(500)
    model, far = HeteroscedasticRegressor(degree=3).fit(X, y), 1e6 * X[:50]
    seen, noise = model.predict_noise_std(X), model.predict_noise_std(far)
    distances = np.abs(model.estimator_.predict(far)) / np.ptp(model.estimator_.predict(X))
    assert noise.min() >= seen.min() * (1 - 1e-9)
    assert (noise <= seen.max() * (1 + distances)).all()
    assert model.predict(far, return_std=True)[1].min() > 1000


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0, 1], ids=["constant", "proportional"])
def test_noise_goes_on_as_it_was_beyond_the_rows(rng, share, sign):
    coverages = []
    for _ in range(15):
        near, far = rng.uniform(2, 12, (400, 1)), rng.uniform(25, 40, (500, 1))
        y, later = (sign * rng.normal(3 * x, 0.4 * x**share)[:, 0] + 100 for x in (near, far))
        coverages.append(
            pr.coverage_scorer()(HeteroscedasticRegressor().fit(near, y), far, later)
        )
    assert 0.92 < np.mean(coverages) < 0.985


@pytest.mark.parametrize("unit", [1, 0.03])
def test_an_offset_changes_nothing_above_its_rounding(unit):
    X, y = fan(400)
    plain, offset = (HeteroscedasticRegressor().fit(X, unit * y + c) for c in (0, 1e12))
    assert_allclose(offset.predict_noise_std(X), plain.predict_noise_std(X), rtol=5e-4 / unit)


def skewed_prices(seed, n=3000):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.5, (n, 2))
    return X, X[:, 0] ** 2 * X[:, 1] * rng.lognormal(0, 0.6, n)


@pytest.mark.parametrize("inner", [None, pr.MLERegressor(), ESTIMATORS[2].estimator], ids=repr)
def test_a_line_through_a_curve_keeps_the_total_and_beats_the_plain_fit(inner):
    (X, y), (new, later) = skewed_prices(0), skewed_prices(1)
    model = HeteroscedasticRegressor(inner).fit(X, y)
    assert model.estimator_.predict(X).sum() < 0.8 * y.sum()
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.03)
    assert model.score(new, later) > pr.MLERegressor().fit(X, y).score(new, later)
    assert "too simple" in str(model.summary())


@pytest.mark.parametrize("sigma", [None, 0])
def test_every_answer_has_the_corrected_mean(sigma):
    X, y = skewed_prices(2, 400)
    model, rows = HeteroscedasticRegressor().fit(X, y), X[:6]
    mean, covariance = model.predict(rows, return_cov=True, sigma=sigma)
    dist, draws = model.predict_dist(rows, sigma), model.sample_y(rows, 200_000, 0, sigma)
    assert_allclose([dist.mean(), dist.var()], [mean, covariance.diagonal()])
    assert_allclose((draws.mean(axis=1) - mean) / dist.std(), 0, atol=0.01)
    if sigma == 0:
        assert_allclose(np.cov(draws), covariance, atol=0.02 * covariance.max())


def test_a_right_function_gets_next_to_no_correction():
    summaries = [
        HeteroscedasticRegressor().fit(*fan(300, seed)).summary() for seed in range(20)
    ]
    assert np.mean([summary.statistics["mean_correction"] for summary in summaries]) < 0.02
    assert not any("too simple" in str(summary) for summary in summaries)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("stray", [-1e6, -300.0, 300.0, 1e6])
def test_a_stray_value_in_a_column_does_not_take_over(stray, degree):
    X, y = fan(1500)
    X[0, 0] = stray  # the fit passes through this row, so its residual says nothing
    model = HeteroscedasticRegressor(pr.MLERegressor(degree=2), degree=degree).fit(X, y)
    X, y = fan(6000, seed=1)
    inside = covered(model, X, y)[np.argsort(true_std(X))]
    assert_allclose(inside.reshape(3, -1).mean(axis=1), 0.9, atol=0.04)


def test_a_row_with_no_residual_is_never_the_quietest(rng):
    terms, one_minus_leverage, weight = rng.normal(size=(1, 200)), np.ones(200), np.ones(200)
    squares = np.exp(terms[0]) * rng.chisquare(1, 200)
    terms[0, :2], one_minus_leverage[:2] = [-500, 500], 1e-9
    residuals = Residuals(
        weight,
        None,
        None,
        None,
        squares,
        squares,
        1 - one_minus_leverage,
        one_minus_leverage,
        weight,
        weight,
    )
    fitted = log_variance.regress_log_variance(terms, residuals).fitted
    assert_allclose(fitted[:2], [fitted[2:].min(), fitted[2:].max() + 3])


def test_an_outlier_is_never_the_quietest(rng):
    terms, ones = rng.normal(size=(1, 5000)), np.ones(5000)
    squares = np.exp(terms[0]) * rng.chisquare(1, 5000)
    terms[0, 0], squares[0] = -30, 1.0
    residuals = Residuals(ones, None, None, None, squares, squares, 0 * ones, ones, ones, ones)
    fitted = log_variance.regress_log_variance(terms, residuals).fitted
    assert fitted[0] == fitted[1:].min() > -5


def test_more_noise_terms_than_rows():
    X, y = fan(40)
    model = HeteroscedasticRegressor(degree=5).fit(X, y)
    assert 0.8 < covered(model, *fan(2000, seed=1)).mean() < 0.97


# The methods agree.


@pytest.mark.parametrize("average", [False, True])
def test_draws_covariance_and_distribution_agree(average):
    X, y = fan(60)
    regressor = pr.BayesianPolyRegressorCV((1, 2), average=average)
    model, new = HeteroscedasticRegressor(regressor).fit(X, y), 3 * X[:4]
    mean, std = model.predict(new, return_std=True)
    covariance, dist = model.predict(new, return_cov=True)[1], model.predict_dist(new)
    assert_allclose([dist.mean(), dist.std(), np.sqrt(covariance.diagonal())], [mean, std, std])
    function_std = model.predict_dist(new, sigma=0).std()
    assert_allclose(np.hypot(function_std, model.predict_noise_std(new)), std, rtol=0.01)
    draws = model.sample_y(new, 100_000, random_state=0)
    assert_allclose(draws.mean(axis=1), mean, atol=0.02 * std.max())
    assert_allclose((np.cov(draws) - covariance) / np.outer(std, std), 0, atol=0.04)
    assert_allclose(model.sample_y(new, 20_000, 0, sigma=0).std(axis=1), function_std, 0.05)


# Among other estimators.


def test_a_pipeline_inside_or_outside_is_the_same(tmp_path):
    X, y = shops()
    regressor = make_pipeline("passthrough", pr.MLERegressor())
    inside = HeteroscedasticRegressor(make_pipeline(encoder(), regressor, memory=str(tmp_path)))
    outside = make_pipeline(encoder(), HeteroscedasticRegressor(pr.MLERegressor()))
    inside.fit(X, y), outside.fit(X, y)
    assert_allclose(inside.predict_dist(X).std(), pr.predict_dist(outside, X).std())
    assert_allclose(inside.estimator_.predict(X), inside.predict(X))
    by_town = pd.Series(inside.predict_noise_std(X)).groupby(X["town"]).median()
    assert_allclose(by_town[["calm", "wild"]], [0.3, 3], rtol=0.1)
    assert list(inside.feature_names_in_) == ["size", "town"]
    for table in (inside.summary(), pr.summary(inside), pr.summary(outside)):
        assert table.terms == ["intercept", "town_wild", "size"]
    assert not hasattr(regressor[-1], "n_features_in_")


def test_searches_and_target_maps():
    X, y = fan(400)
    model = HeteroscedasticRegressor(pr.BayesianPolyRegressor())
    grid = {"degree": [0, 1], "estimator__degree": [0, 1]}
    search = GridSearchCV(model, grid, scoring=pr.log_likelihood_scorer, cv=3).fit(X, y)
    assert search.best_params_ == {"degree": 1, "estimator__degree": 1}
    logged = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    quantiles = pr.predict_dist(logged.fit(X, np.exp(y)), X).ppf(0.9)
    assert_allclose(np.log(quantiles), pr.predict_dist(search, X).ppf(0.9), atol=1e-4)


def test_metadata_reaches_the_steps_that_request_it(rng):
    X, y = fan(120)
    weight, groups = rng.integers(1, 4, 120), np.arange(120) % 6
    search = pr.BayesianPolyRegressorCV((1, 2), criterion="neg_crps", cv=GroupKFold(2))
    direct = HeteroscedasticRegressor(search).fit(X, y, weight, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        inner = make_pipeline(
            scaler, clone(search).set_fit_request(groups="shop", sample_weight=True)
        )
        model = HeteroscedasticRegressor(inner).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, y, sample_weight=weight, shop=groups)
        with pytest.raises(TypeError, match="colour"):
            clone(model).fit(X, y, colour=groups)
    assert_allclose(model.estimator_[0].mean_, np.average(X, axis=0, weights=weight))
    assert_allclose(answers(model, X), answers(direct, X), atol=1e-4)


def test_sigma_is_routed_to_fit_and_to_the_scorer():
    X, y = fan(300)
    settings = {"scoring": pr.log_likelihood_scorer, "params": {"sigma": true_std(X)}, "cv": 3}
    with sklearn.config_context(enable_metadata_routing=True):
        ours = cross_val_score(HeteroscedasticRegressor(), X, y, **settings)
        plain = cross_val_score(pr.BayesianPolyRegressor(), X, y, **settings)
    assert_allclose(ours, plain, atol=0.03)


def test_clusters_reach_the_standard_errors():
    X, y = fan(100)
    X, y, clusters = X.repeat(4, axis=0), y.repeat(4), np.arange(100).repeat(4)
    model = HeteroscedasticRegressor(pr.MLERegressor())
    naive = model.fit(X, y).estimator_.coef_std_
    assert_allclose(model.fit(X, y, clusters=clusters).estimator_.coef_std_ / naive, 2, 0.3)


def test_a_pickle_answers_the_same_and_holds_no_rows():
    X, y = shops(20_000)
    model = HeteroscedasticRegressor(make_pipeline(encoder(), pr.MLERegressor())).fit(X, y)
    stored = pickle.dumps(model)
    assert_array_equal(answers(pickle.loads(stored), X[:9]), answers(model, X[:9]))
    assert len(stored) < 10_000
    assert b"_core" not in stored.replace(b"numpy._core", b"")


# Refusals.


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": Ridge()}, "not Ridge"),
        ({"estimator": make_pipeline(StandardScaler(), Ridge())}, "not Ridge"),
        ({"estimator": GridSearchCV(pr.MLERegressor(), {})}, "goes around"),
        ({"estimator": HeteroscedasticRegressor()}, "not HeteroscedasticRegressor"),
        ({"estimator": pr.GaussianNaiveBayes()}, "not GaussianNaiveBayes"),
        ({"estimator": pr.MLERegressor}, "not a class"),
        ({"estimator": 2}, "not int"),
        ({"degree": -1}, "degree must be an integer"),
        ({"degree": 30}, "2,000 terms"),
        ({"degree": 10**9}, "2,000 terms"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        HeteroscedasticRegressor(**settings).fit(*fan(30))


def test_a_failed_fit_loses_nothing():
    X, y = shops(50)
    model = HeteroscedasticRegressor(make_pipeline(encoder(), pr.MLERegressor()))
    with pytest.raises(NotFittedError):
        model.summary()
    before, bad = answers(model.fit(X, y), X), X.assign(size=X["size"].where(X.index != 3))
    with pytest.raises(ValueError, match="learns the noise of one target"):
        model.fit(X, np.column_stack([y, y]))
    for call in (lambda: model.fit(bad, y), lambda: model.predict_noise_std(bad)):
        with pytest.raises(ValueError, match="NaN, first in row 3"):
            call()
    assert_array_equal(answers(model, X), before)


@pytest.mark.parametrize("stray", [-9999.0, 1e6])
def test_a_stray_value_does_not_hide_a_column_that_sets_the_noise(rng, stray):
    X = rng.normal(size=(1000, 2))
    y = 3 * X[:, 1] + np.exp(X[:, 0] / 2) * rng.normal(size=1000)
    X[0, 0] = stray
    quiet, noisy = HeteroscedasticRegressor().fit(X, y).predict_noise_std([[-1, 0], [1, 0]])
    assert noisy / quiet == pytest.approx(np.e, rel=0.15)

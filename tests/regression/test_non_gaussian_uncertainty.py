"""Whether the intervals and errors of linear fits with non-Gaussian noise come true."""

import tracemalloc
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.base import clone

from sklearn_probreg import MAPRegressor, MLERegressor
from sklearn_probreg.noise import Gaussian, Laplace, StudentT
from tests.helpers import assert_close, linear_data, with_ones

ROBUST = ["student_t", "laplace"]
no_maximum = pytest.mark.filterwarnings("ignore:.*no maximum")


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("n, d", [(10, 3), (44, 30)])
@pytest.mark.parametrize("regressor", [MLERegressor, MAPRegressor])
@pytest.mark.parametrize("noise", [*ROBUST, "rayleigh", StudentT("auto")], ids=str)
def test_intervals_cover_on_few_rows(noise, regressor, n, d):
    shares, variances = [], []
    for seed in range(40):
        X, y = linear_data(seed, n + 100, d, noise=1)
        model = regressor(noise=noise).fit(X[:n], y[:n])
        shares.append(covered(model, X[n:], y[n:]))
        variances.append(model.noise_var_)
    assert 0.89 < np.mean(shares) < 0.997
    assert 0.6 < np.median(variances) < 3


@no_maximum
@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize("tied", [0.7, 0.8, 0.9])
@pytest.mark.parametrize("regressor", [MLERegressor, MAPRegressor])
@pytest.mark.parametrize("noise", [*ROBUST, StudentT("auto")], ids=str)
def test_intervals_cover_mostly_tied_rows(rng, noise, regressor, tied, slope):
    X = rng.normal(size=(2000, 2))
    y = slope * X[:, 0] + (np.arange(2000) % 10 >= 10 * tied) * rng.normal(2, 1, 2000)
    model = regressor(noise=noise).fit(X[:300], y[:300])
    assert 0.91 < covered(model, X[300:], y[300:]) < 0.98
    assert model.noise_var_ > 1e-3


def test_student_t_allows_for_heavier_tails_but_not_for_gross_outliers(rng):
    X, y = linear_data(1, 4000, noise=0)
    stray = np.arange(4000) % 6 == 0
    errors = rng.normal(size=4000)
    heavy, gross = (y + errors * np.where(stray, size, 1) for size in (8, 1e4))
    model = MLERegressor(noise="student_t")
    assert covered(model.fit(X[:2000], heavy[:2000]), X[2000:], heavy[2000:]) > 0.92
    widths = [
        np.ptp(model.set_params(plug_in=plug_in).fit(X, gross).predict_interval(X[:1]))
        for plug_in in (False, True)
    ]
    assert_allclose(*widths, rtol=0.01)


def test_no_new_row_is_impossible_under_rayleigh_noise():
    X, y = linear_data(2, 80)
    assert np.isfinite(
        MLERegressor(noise="rayleigh").fit(X, y).predict_dist(X).logpdf(y - 9)
    ).all()


@pytest.mark.parametrize("noise", [*ROBUST, "rayleigh"])
def test_draws_agree_with_the_predictive(noise):
    X, y = linear_data(3, 30)
    model = MLERegressor(noise=noise).fit(X, y)
    draws = model.sample_y(X[:3], 100_000, random_state=0)
    mean, std = model.predict(X[:3], return_std=True)
    assert_allclose(draws.mean(axis=1), mean, atol=0.02)
    assert_allclose(draws.std(axis=1), std, rtol=0.06)


@pytest.mark.parametrize("fill", [-999, 1e6, 9.97e36])
@pytest.mark.parametrize("n", [25, 300])
@pytest.mark.parametrize(
    "prior", [{}, {"prior": "laplace"}, {"prior_var": "ard"}, {"prior_var": 4.0}], ids=str
)
@pytest.mark.parametrize("noise", ROBUST)
def test_a_fill_value_leaves_a_prior_its_weight(rng, noise, prior, n, fill):
    X, sigma = rng.normal(size=(n, 2)), rng.uniform(0.8, 1.2, n)
    y = X @ [2, -3] + 0.3 * sigma * rng.normal(size=n)
    y[7] = fill
    model = MAPRegressor(noise=noise, **prior).fit(X, y, np.arange(n) != 2, sigma)
    assert_allclose(model.coef_, [2, -3], atol=0.25)
    assert model.noise_var_ < 0.3
    if fill > 0:
        assert np.ptp(model.predict_interval(X[:1], sigma=1)) < 3


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("family", [stats.t(5), stats.gamma(3)], ids=["t", "gamma"])
def test_quantile_errors_cover_under_fanning_noise(rng, family, quantile):
    hits = []
    for _ in range(250):
        X = rng.uniform(0.2, 3, (500, 2))
        y = X[:, 0] * family.rvs(500, random_state=rng)
        table = MLERegressor(noise=Laplace(quantile)).fit(X, y).summary().columns
        truth = [0, family.ppf(quantile), 0]
        hits.append((table["lower"] < truth) & (truth < table["upper"]))
    shares = np.mean(hits, axis=0)
    assert shares.min() > 0.9
    assert shares[1] < 0.99  # of the column along which the noise fans


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_quantile_errors_reach_the_asymptotic_ones(rng, quantile):
    X = rng.uniform(1, 3, (60_000, 1))
    y, design = X[:, 0] * rng.normal(size=len(X)), with_ones(X)
    densities = stats.norm.pdf(stats.norm.ppf(quantile)) / X
    bread = np.linalg.inv(design.T @ (design * densities))
    expected = quantile * (1 - quantile) * bread @ design.T @ design @ bread
    for model in (MLERegressor(), MAPRegressor()):
        model.set_params(noise=Laplace(quantile)).fit(X, y)
        assert_allclose(model.coef_std_, np.sqrt(expected[1, 1]), rtol=0.08)


def test_the_models_own_laplace_errors():
    X, y = linear_data(0, 200)
    model = MLERegressor(noise="laplace", cov_type="model").fit(X, y)
    inverse = np.linalg.inv(with_ones(X).T @ with_ones(X))
    assert_close(model.coef_cov_, np.abs(y - model.predict(X)).mean() ** 2 * inverse[1:, 1:])


def test_quantile_errors_on_a_rounded_target_are_not_zero(rng):
    X = rng.integers(0, 2, (400, 1))
    model = MLERegressor(noise="laplace").fit(X, rng.normal(X[:, 0], 0.7).round())
    assert 0.03 < model.coef_std_[0] < 0.3


def test_too_few_rows_beyond_the_quantile_warn():
    X, y = linear_data(0, 500)
    with pytest.warns(UserWarning, match="about 5 of the 500 rows lie beyond quantile 0.99"):
        MLERegressor(noise=Laplace(0.99)).fit(X, y)
    with warnings.catch_warnings(action="error"):
        MLERegressor(noise=Laplace(0.05)).fit(X, y)
        MLERegressor(noise="laplace").fit(X[:12], y[:12])


class IteratedGaussian(Gaussian):
    has_closed_form = False


@pytest.mark.parametrize("clustered", [False, True])
def test_the_sandwich_of_a_smooth_family_is_statsmodels(rng, clustered):
    X, y = linear_data(0, 90)
    y, groups = y + X[:, 0] * rng.normal(size=90), rng.integers(0, 12, 90)
    model = MLERegressor(noise=IteratedGaussian(), cov_type="HC1" if clustered else "robust")
    model.fit(X, y, clusters=groups if clustered else None)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if clustered else {}
    expected = sm.OLS(y, with_ones(X)).fit(**options or {"cov_type": "HC3"}, use_t=True)
    assert_close(model.coef_cov_, expected.cov_params()[1:, 1:], 7)
    assert_close(model.summary().columns["p_value"], expected.pvalues, 6)


@pytest.mark.parametrize("cov_type, clustered", [("auto", True), ("HC1", False)])
def test_the_sandwich_of_a_smooth_family_is_that_of_least_squares(rng, cov_type, clustered):
    (X, y), groups = linear_data(0, 90), rng.integers(0, 12, 90) if clustered else None
    models = (
        MLERegressor(noise=noise, cov_type=cov_type)
        for noise in (IteratedGaussian(), "gaussian")
    )
    assert_close(*(m.fit(X, y, clusters=groups).summary().columns["upper"] for m in models), 6)


@pytest.mark.parametrize("noise", [*ROBUST, "rayleigh"])
def test_clustered_errors_cover(rng, noise):
    groups, hits = np.arange(240) // 6, []
    for _ in range(200):
        x = rng.normal(size=40)[groups] + 0.3 * rng.normal(size=240)
        y = x + rng.normal(size=40)[groups] + 0.5 * rng.normal(size=240)
        model = MLERegressor(noise=noise).fit(x[:, None], y, clusters=groups)
        table = model.summary().columns
        hits.append(table["lower"][1] < 1 < table["upper"][1])
    assert 0.86 < np.mean(hits) < 1


@pytest.mark.parametrize("noise", ROBUST)
def test_a_sandwich_takes_weights_as_repeats(rng, noise):
    (X, y), repeats = linear_data(4, 70), rng.integers(1, 4, 70)
    model = MLERegressor(noise=noise, cov_type="robust")
    expected = model.fit(X.repeat(repeats, 0), y.repeat(repeats)).coef_cov_
    assert_close(model.fit(X, y, sample_weight=repeats).coef_cov_, expected, 6)


@pytest.mark.parametrize("df", [2.6, 7])
def test_learned_df_is_the_maximum_likelihood_one(rng, df):
    X, y = linear_data(0, 1500, d=2, noise=0)
    y += 0.5 * rng.standard_t(df, len(y))
    model = MLERegressor(noise=StudentT("auto")).fit(X, y)

    def cost(p):
        return -stats.t.logpdf(y, np.exp(p[0]), with_ones(X) @ p[2:], np.exp(p[1])).sum()

    best = optimize.minimize(cost, [1, 0, 0, 0, 0])
    assert_allclose(model.noise_.df, np.exp(best.x[0]), rtol=0.01)
    assert_allclose(model.log_likelihood_, -best.fun, atol=1e-3)
    assert model.noise == StudentT("auto")
    assert_close(clone(model).set_params(noise=model.noise_).fit(X, y).coef_, model.coef_)


def test_learned_df_is_large_for_gaussian_noise_and_shared_by_targets():
    X, y = linear_data(0, 2000)
    model = MAPRegressor(noise=StudentT("auto")).fit(X, np.column_stack([y, -2 * y]))
    assert model.noise_.df > 20
    assert_close(model.coef_[1], -2 * model.coef_[0], 6)


def test_df_must_be_learned_before_use():
    with pytest.raises(ValueError, match="noise_"):
        StudentT("auto").cdf(0.0)
    with pytest.raises(ValueError, match="df must be 'auto'"):
        StudentT("automatic")


@pytest.mark.parametrize("form", ["plain", "offset", "sparse", "degree", "lasso"])
@pytest.mark.parametrize("noise", ["student_t", "rayleigh"])
def test_long_data_gives_the_fit_of_its_distinct_rows(rng, noise, form):
    """Repeats make the data long, and so streamed, while counts keep it short."""
    (X, y), sigma = linear_data(5, 3000), rng.uniform(0.7, 1.4, 3000)
    counts = rng.integers(0, 20, 3000)
    X += 1e7 * (form == "offset")
    model = MAPRegressor(prior="laplace") if form == "lasso" else MLERegressor()
    model.set_params(noise=noise, degree=2 if form == "degree" else 1)
    expected = clone(model).fit(X, y, counts, sigma)
    rows = np.arange(3000).repeat(counts)
    model.fit(
        sparse.csr_array(X[rows]) if form == "sparse" else X[rows], y[rows], sigma=sigma[rows]
    )
    assert_close(model.coef_, expected.coef_, 7)
    assert_close(model.coef_std_, expected.coef_std_, 5)


@pytest.mark.parametrize("noise", ["student_t", "rayleigh"])
def test_smooth_noise_fits_a_memory_map_without_copying_it(tmp_path, noise):
    X, y = linear_data(0, 300_000, 40, noise=0)
    y += np.random.default_rng(1).rayleigh(size=len(y))
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    model = MLERegressor(noise=noise).fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.coef_, MLERegressor().fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("noise", ["student_t", "rayleigh"])
def test_long_data_keeps_its_small_categories(rng, noise):
    """A random subsample would miss them, or see one row of them."""
    levels = np.repeat(np.arange(9), [30_000, 1, 2, 3, 5, 8, 12, 20, 40])
    X, effects = np.eye(9)[levels][:, 1:], rng.normal(0, 100, 8)
    model = MLERegressor(noise=noise).fit(X, X @ effects + rng.rayleigh(size=len(X)))
    assert_allclose(model.coef_, effects, atol=2)


@no_maximum
@pytest.mark.parametrize("n_off", [1, 20])
@pytest.mark.parametrize("noise", ROBUST)
def test_the_few_rows_off_an_exact_fit_keep_a_spread(rng, noise, n_off):
    X = rng.normal(size=(700, 2))
    y = X[:, 0] + (np.arange(700) < n_off) * rng.uniform(2, 4, 700)
    model = MAPRegressor(noise=noise).fit(X, y)
    assert_allclose(model.coef_, [1, 0], atol=1e-6)
    assert model.predict(X[:1], return_std=True)[1] > 1e-3


def test_laplace_noise_with_nothing_to_fit():
    X, y = linear_data()
    model = MLERegressor(noise="laplace", degree=0, fit_intercept=False).fit(X, y)
    assert_allclose(model.noise_var_, 2 * np.abs(y).mean() ** 2)


def test_quantile_errors_of_small_categories(rng):
    """None of their rows need be near the fit, where the density is measured."""
    sizes = np.array([1, 3, 9, 27])
    X = np.eye(5)[np.repeat(np.arange(5), [20_000, *sizes])][:, 1:]
    model = MLERegressor(noise="laplace").fit(X, rng.normal(size=len(X)))
    ratios = model.coef_std_ / np.sqrt(np.pi / 2 / sizes)
    assert 0.4 < ratios.min() <= ratios.max() < 3

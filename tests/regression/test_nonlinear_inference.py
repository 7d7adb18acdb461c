"""Named and fixed parameters, profiles, derived values and the sandwich of a curve fit."""

import pickle

import lmfit
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_probreg import MLERegressor, NonlinearRegressor
from sklearn_probreg.noise import StudentT
from tests.helpers import NOISES, assert_close, linear_data, with_ones

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def decay(t, height, rate, floor):
    return floor + height * np.exp(-rate * t)


def plane(x, level, *slopes):
    return level + np.array(slopes) @ x


def oxygen_demand(days, top, rate):
    return top * (1 - np.exp(-rate * days))


@pytest.fixture
def data(rng):
    t = np.linspace(0, 4, 25)
    return t[:, None], decay(t, 5, 0.8, 1) + 0.2 * rng.normal(size=25)


BY_POSITION = {
    "p0": [4, 0.3, 0],
    "bounds": ([-np.inf, 0, -np.inf], [np.inf, 0.7, np.inf]),
    "prior_mean": [0, 0, 2],
    "prior_var": [np.inf, np.inf, 0.01],
}


@pytest.mark.parametrize(
    "keyed",
    [
        {"p0": {"floor": 0, "rate": 0.3, "height": 4}},
        {"p0": pd.Series({"rate": 0.3, "floor": 0, "height": 4})},
        {"p0": pd.Series([4, 0.3, 0])},
        {"bounds": {"rate": (0, 0.7), "floor": (None, None)}},
        {"bounds": ({"rate": 0}, pd.Series({"rate": 0.7}))},
        {"bounds": ([None, 0, None], [None, 0.7, None])},
        {"bounds": optimize.Bounds(*BY_POSITION["bounds"])},
        {"prior_mean": {"floor": 2}, "prior_var": pd.Series({"floor": 0.01})},
        {"jac": "3-point"},
    ],
    ids=str,
)
def test_every_spelling_gives_the_same_fit(data, keyed):
    expected = NonlinearRegressor(decay, **BY_POSITION).fit(*data)
    found = NonlinearRegressor(decay, **BY_POSITION | keyed).fit(*data)
    assert expected.params_[1] == 0.7
    assert found.params_.tolist() == expected.params_.tolist()


def test_a_labelled_prior_covariance(data):
    names, cov = ["height", "rate", "floor"], np.diag([9, 0.01, 4]) + 0.05
    shuffled = pd.DataFrame(cov, names, names).iloc[[2, 0, 1], [1, 2, 0]]
    fits = [NonlinearRegressor(decay, [4, 1, 1], prior_var=v) for v in (cov, shuffled)]
    assert_close(*(fit.fit(*data).params_ for fit in fits))


def test_names_reach_starred_parameters_and_spare_defaults(data):
    X, y = linear_data(d=2)
    model = NonlinearRegressor(plane, {"slopes1": 0, "level": 0}, fixed={"slopes0": 0.1})
    assert_close(
        model.fit(X, y).params_[2:], MLERegressor().fit(X[:, 1:], y - 0.1 * X[:, 0]).coef_
    )
    model = NonlinearRegressor(lambda t, a, k, c=1: decay(t, a, k, c), {"k": 1, "a": 1})
    assert model.fit(*data).params_names_ == ["a", "k"]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"p0": {"height": 1, "rat": 1, "floor": 0}}, r"names \['rat'\].*'rate'"),
        ({"p0": {"height": 1, "floor": 0}}, "starting value for rate"),
        ({"p0": pd.Series([1, 2, 3], ["rate", "rate", "floor"])}, "repeated"),
        ({"p0": {"height": 1, "rate": None, "floor": 0}}, r"p0\['rate'\] must be numeric"),
        ({"bounds": {"speed": (0, 1)}}, r"bounds names \['speed'\]"),
        ({"bounds": {"rate": 1}}, "must be a pair"),
        ({"bounds": {"rate": (1, 1)}}, "for rate. To hold a parameter, use fixed"),
        ({"fixed": {"base": 0}}, r"fixed names \['base'\]"),
        ({"fixed": {"floor": np.inf}}, "infinite or outside the bounds for floor"),
        ({"fixed": {"floor": True}}, "must be a number"),
        ({"fixed": [0.5]}, "fixed must be"),
        ({"p0": {"height": 1, "rate": 1}, "fixed": ["floor"]}, "no value for floor"),
        ({"prior_var": {"base": 1}}, "prior_var names"),
        ({"jac": "exact"}, "jac, if not a function"),
        ({"cov_type": "HC3"}, "cov_type must be one of"),
    ],
)
def test_errors_name_the_parameter(data, settings, message):
    with pytest.raises(ValueError, match=message):
        NonlinearRegressor(decay, **{"p0": [1, 1, 1], **settings}).fit(*data)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("fixed", [{"rate": 0.8}, ["rate"], "rate", [False, True, False]])
def test_a_fixed_parameter_is_one_written_into_the_model(data, noise, fixed):
    X, y = data
    model = NonlinearRegressor(decay, [4, 0.8, 0], fixed=fixed, noise=noise).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    written = NonlinearRegressor(lambda t, a, c: decay(t, a, 0.8, c), [4, 0], noise=noise)
    written.fit(X, y)
    assert_close(model.params_, np.insert(written.params_, 1, 0.8))
    assert_close(model.params_std_, np.insert(written.params_std_, 1, 0))
    assert_close(model.predict_interval(X + 1), written.predict_interval(X + 1))
    assert model.summary().statistics == pytest.approx(written.summary().statistics)


def test_with_everything_fixed_only_the_noise_is_learned(data):
    X, y = data
    model = NonlinearRegressor(decay, fixed={"height": 5, "rate": 0.8, "floor": 1}).fit(X, y)
    assert_close(model.noise_var_, np.mean((y - decay(X[:, 0], 5, 0.8, 1)) ** 2))
    assert model.params_std_.tolist() == [0, 0, 0]
    assert model.profile_interval(X, y).tolist() == [[5, 5], [0.8, 0.8], [1, 1]]


def test_a_correlated_prior_is_conditioned_on_a_fixed_parameter():
    X, y = linear_data(d=2)
    y = y + 3 * X[:, 0]
    cov = 0.3 * (np.eye(3) + 1)
    settings = {"prior_var": cov, "noise_var": 0.3, "fixed": {"slopes1": 0.4}}
    model = NonlinearRegressor(plane, [0, 0, 0], **settings).fit(X, y)
    precision = with_ones(X).T @ with_ones(X) / 0.3 + np.linalg.inv(cov)
    rhs = with_ones(X).T @ y / 0.3 - 0.4 * precision[2]
    assert_close(model.params_[:2], np.linalg.solve(precision[:2, :2], rhs[:2]))
    with pytest.warns(UserWarning, match="times the given noise_var"):
        assert_close(model.params_cov_[:2, :2], np.linalg.inv(precision[:2, :2]), 6)


def test_redundant_parameters_beside_a_fixed_one(data):
    def product(t, a, floor, b, rate):
        return decay(t, a * b, rate, floor)

    with pytest.warns(UserWarning, match="strict one in a, b:"):
        model = NonlinearRegressor(product, [1, 1, 2, 1], fixed=["floor"]).fit(*data)
    plain = NonlinearRegressor(decay, [4, 1, 1], fixed=["floor"]).fit(*data)
    errors = model.derived(lambda a, floor, b, rate: [a * b, a]).columns["std_error"]
    assert_allclose(errors, [plain.params_std_[0], np.inf], rtol=1e-5)
    assert model.profile_interval(*data)[0, 1] == np.inf


@pytest.mark.parametrize("weighted", [False, True])
def test_profiles_are_lmfits(rng, data, weighted):
    X, y = data
    sigma = rng.uniform(0.5, 2, 25) if weighted else np.ones(25)
    theirs = lmfit.Model(decay).fit(y, t=X[:, 0], height=4, rate=1, floor=1, weights=1 / sigma)
    expected = [
        [ends[0][1], ends[2][1]] for ends in theirs.conf_interval(sigmas=[0.9]).values()
    ]
    model = NonlinearRegressor(decay, [4, 1, 1]).fit(X, y, sigma=sigma)
    assert_allclose(model.profile_interval(X, y, 0.9, sigma=sigma), expected, rtol=1e-3)
    statistics = model.summary().statistics
    assert_allclose(
        [statistics["chi2"], statistics["reduced_chi2"]], [theirs.chisqr, theirs.redchi]
    )


def test_the_profile_of_oxygen_demand():
    """Marske's data, of Bates and Watts (1988). At 99%, the data sets no upper ends."""
    days, y = np.array([1.0, 2, 3, 4, 5, 7]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])
    model = NonlinearRegressor(oxygen_demand, [20, 0.5]).fit(days[:, None], y)
    intervals = model.profile_interval(days[:, None], y)
    assert intervals[1].round(2).tolist() == [0.13, 1.81]
    for rate in intervals[1]:
        squares = np.linalg.lstsq(oxygen_demand(days, 1, rate)[:, None], y)[1][0]
        assert_allclose(
            4 * (squares / (6 * model.noise_var_) - 1), stats.f.ppf(0.95, 1, 4), 1e-5
        )
    assert model.profile_interval(days[:, None], y, 0.99)[:, 1].tolist() == [np.inf] * 2


@pytest.mark.parametrize(
    "settings",
    [{}, {"noise_var": 0.3}, {"noise_var": 0.3, "prior_var": 0.1}, {"fixed": {"level": 2}}],
)
def test_profiles_of_a_linear_model_are_its_summarys(rng, settings):
    (X, y), weight = linear_data(n=9, d=2), rng.integers(0, 4, 9)
    model = NonlinearRegressor(plane, [0, 0, 0], **settings).fit(X, y, weight)
    columns = model.summary(0.8).columns
    expected = np.column_stack([columns["lower"], columns["upper"]])
    assert_close(model.profile_interval(X, y, 0.8, weight), expected, 5)


@pytest.mark.parametrize("noise", NOISES[1:])
def test_a_profile_ends_where_a_fixed_fit_loses_enough(data, noise):
    model = NonlinearRegressor(decay, [4, 1, 1], noise=noise, cov_type="model").fit(*data)
    allowed = 25 / 2 * np.log1p(stats.f.ppf(0.95, 1, 22) / 22)
    for rate in model.profile_interval(*data)[1]:
        held = NonlinearRegressor(decay, [4, rate, 1], fixed=["rate"], noise=noise).fit(*data)
        assert_allclose(model.log_likelihood_ - held.log_likelihood_, allowed, rtol=1e-4)


def test_a_profile_stops_at_a_bound(data):
    model = NonlinearRegressor(decay, [4, 1, 1], bounds={"rate": (0.8, None)}).fit(*data)
    free = NonlinearRegressor(decay, [4, 1, 1]).fit(*data).profile_interval(*data)[1]
    assert free[0] < 0.8 < model.params_[1]
    assert_close(model.profile_interval(*data)[1], [0.8, free[1]], 5)


def test_a_profile_needs_the_rows_of_the_fit(data):
    X, y = data
    with pytest.raises(ValueError, match="that fit was given"):
        NonlinearRegressor(decay, [4, 1, 1]).fit(X, y).profile_interval(X[1:], y[1:])


def test_a_profile_follows_the_clusters(rng):
    X, y = linear_data(n=400, d=2)
    clusters = np.arange(400) // 10
    y = y + rng.normal(size=40)[clusters]
    model = NonlinearRegressor(plane, [0, 0, 0]).fit(X, y, clusters=clusters)
    columns = model.summary().columns
    expected = np.column_stack([columns["lower"], columns["upper"]])
    assert_close(model.profile_interval(X, y), expected, 5)


def test_derived_values_are_the_parameters_of_another_form(data):
    model = NonlinearRegressor(decay, [4, 1, 1]).fit(*data)
    table = model.derived(lambda a, k, c: {"first": a + c, "half_life": np.log(2) / k})
    other = NonlinearRegressor(lambda t, y0, half, c: c + (y0 - c) / 2 ** (t / half), [5, 1, 1])
    expected = other.fit(*data).summary().columns
    assert table.terms == ["first", "half_life"]
    for column in ("estimate", "std_error", "lower"):
        assert_allclose(table.columns[column], expected[column][:2], rtol=1e-5)


def test_a_derived_value_that_leans_on_a_saddle_has_no_error():
    def circle(x, angle, level):
        return np.where(x == 0, level, np.where(x > 0, np.cos(angle), np.sin(angle)))

    X, y = [[1], [-1], [1], [-1], [0], [0]], [-1, 0, -1, 0, 30, 31]
    with pytest.warns(UserWarning, match="strict one in angle:"):
        model = NonlinearRegressor(circle, [0.0, 1.0]).fit(X, y)
    errors = model.derived(lambda angle, level: [angle + level, 2 * level]).columns["std_error"]
    assert_allclose(errors, [np.inf, 2 * model.params_std_[1]], rtol=1e-6)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_sandwich_is_statsmodels_on_the_derivatives(data, clustered):
    (X, y), clusters = data, np.arange(25) // 4
    model = NonlinearRegressor(decay, [4, 1, 1], cov_type="HC1" if clustered else "robust")
    height, rate, _ = model.fit(X, y, clusters=clusters if clustered else None).params_
    unit = np.exp(-rate * X[:, 0])
    linear = sm.OLS(
        y - model.predict(X), np.column_stack([unit, -height * X[:, 0] * unit, unit**0])
    )
    options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
    expected = linear.fit(**options if clustered else {"cov_type": "HC3"}, use_t=True)
    assert_close(model.params_cov_, expected.cov_params(), 5)
    assert_close(model.summary().columns["lower"] - model.params_, expected.conf_int()[:, 0], 5)


@pytest.mark.parametrize("noise", [*NOISES, StudentT("auto")], ids=str)
def test_a_linear_models_clustered_errors(rng, noise):
    X, y = linear_data(n=81)
    y = y + 0.5 * rng.standard_t(3, 81)
    sides = {"sample_weight": rng.uniform(0.5, 2, 81), "clusters": rng.integers(0, 12, 81)}
    sides["sample_weight"][:3] = 0
    linear = MLERegressor(noise=noise).fit(X, y, **sides)
    model = NonlinearRegressor(plane, np.zeros(4), noise=noise).fit(X, y, **sides)
    for column in ("estimate", "std_error", "upper"):
        assert_close(model.summary().columns[column], linear.summary().columns[column], 3)


@pytest.mark.parametrize("absolute", [False, True])
def test_sigma_as_a_covariance_matrix(data, absolute):
    X, y = data
    cov = 0.04 * np.exp(-np.abs(X - X.T)) + 0.01 * np.eye(25)
    tight = {"xtol": 1e-14, "ftol": 1e-14}
    params, expected = optimize.curve_fit(decay, X[:, 0], y, [4, 1, 1], cov, absolute, **tight)
    model = NonlinearRegressor(decay, [4, 1, 1], noise_var=1 if absolute else "auto")
    assert_close(model.fit(X, y, sigma=cov).params_, params, 6)
    assert_close(model.params_cov_, expected, 5)
    density = stats.multivariate_normal(decay(X[:, 0], *params), cov * model.noise_var_)
    assert_close(model.log_likelihood_, density.logpdf(y))
    assert_close(model.profile_interval(X, y, 0.05, sigma=cov).mean(axis=1), params, 3)


@pytest.mark.parametrize(
    "noise, sides, message",
    [
        ("laplace", {"sigma": np.eye(25)}, "only with Gaussian noise"),
        ("gaussian", {"sigma": np.eye(25), "sample_weight": np.ones(25)}, "no sample_weight"),
        ("gaussian", {"sigma": np.ones((25, 25))}, "positive definite"),
        ("gaussian", {"sigma": np.ones((25, 1))}, r"shape \(25, 25\)"),
    ],
)
def test_a_bad_covariance_matrix(data, noise, sides, message):
    with pytest.raises(ValueError, match=message):
        NonlinearRegressor(decay, [4, 1, 1], noise=noise).fit(*data, **sides)


def test_the_summary_tests_known_error_bars(data):
    X, y = data
    model = NonlinearRegressor(decay, [4, 1, 1], noise_var=1).fit(X, y, sigma=0.2)
    figures, chi2 = model.summary().statistics, np.sum((y - model.predict(X)) ** 2) / 0.04
    assert_allclose([figures["chi2"], figures["chi2_p_value"]], [chi2, stats.chi2.sf(chi2, 22)])
    assert_allclose(figures["aicc"] - figures["aic"], 2 * 3 * 4 / 21)
    assert_allclose(figures["r_squared"], model.score(X, y))


@pytest.mark.parametrize("noise", ["laplace", "student_t"])
def test_intervals_cover_on_twelve_rows(rng, noise):
    t, truth, held = np.linspace(0, 6, 12), np.array([3, 0.7, 0.5]), []
    for _ in range(100):
        draws = (
            rng.laplace(size=(21, 12)) if noise == "laplace" else rng.standard_t(4, (21, 12))
        )
        y, *fresh = decay(t, *truth) + 0.1 * draws
        model = NonlinearRegressor(decay, truth, noise=noise).fit(t[:, None], y)
        columns, (low, high) = model.summary().columns, model.predict_interval(t[:, None]).T
        params = (columns["lower"] < truth) & (truth < columns["upper"])
        held.append([params.mean(), np.mean((low < fresh) & (fresh < high))])
    assert_allclose(np.mean(held, axis=0), 0.955, atol=0.04)

"""The ready curves: their formulas, and the search for their starts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_probreg import NonlinearRegressor
from sklearn_probreg.curves import (
    Exponential,
    GaussianPeaks,
    Hill,
    Logistic,
    MichaelisMenten,
    PowerLaw,
    Sinusoids,
)
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
EVEN, DOSES = np.linspace(0, 10, 120), np.repeat([0, *np.geomspace(1e-2, 1e3, 11)], 3)


def bell(x, height, center, width):
    return height * np.exp(-((x - center) ** 2) / (2 * width**2))


# The curve, x, its parameters, and the same curve written out.
CASES = {
    "decay": (Exponential(), EVEN, [1, 4, 0.7], lambda x: 1 + 4 * np.exp(-0.7 * x)),
    "growth": (
        Exponential(),
        EVEN + 40,
        [1, -1e-5, -0.3],
        lambda x: 1 - 1e-5 * np.exp(0.3 * x),
    ),
    "rise and fall": (
        Exponential(2),
        EVEN,
        [1, 4, 0.4, -4, 3],
        lambda x: 1 + 4 * np.exp(-0.4 * x) - 4 * np.exp(-3 * x),
    ),
    "dip": (
        GaussianPeaks(),
        EVEN + 1e5,
        [9, -2, 100_003, 0.2],
        lambda x: 9 - bell(x, 2, 100_003, 0.2),
    ),
    "shoulder": (
        GaussianPeaks(3),
        EVEN,
        [0, 1, 2, 0.15, 3, 6, 0.8, 1.5, 7.5, 0.4],
        lambda x: bell(x, 1, 2, 0.15) + bell(x, 3, 6, 0.8) + bell(x, 1.5, 7.5, 0.4),
    ),
    "agonist": (Hill(), DOSES, [2, 9, 3, 1.5], lambda x: 2 + 7 * x**1.5 / (3**1.5 + x**1.5)),
    "inhibitor": (Hill(), DOSES, [2, 9, 30, -0.8], lambda x: 2 + 7 / (1 + (x / 30) ** 0.8)),
    "step": (Logistic(), EVEN, [5, -3, 2, 4], lambda x: 5 - 3 / (1 + np.exp(-2 * (x - 4)))),
    "enzyme": (MichaelisMenten(), EVEN, [6, 0.9], lambda x: 6 * x / (0.9 + x)),
    "root": (PowerLaw(), EVEN, [3, 0.6], lambda x: 3 * x**0.6),
    "inverse": (PowerLaw(), EVEN + 1, [-3, -2], lambda x: -3 / x**2),
    "wave": (Sinusoids(), EVEN, [1, 2, 0.8, -1], lambda x: 1 + 2 * np.sin(1.6 * np.pi * x - 1)),
}


def sample(rng, name, noise=0.01):
    curve, x, truth, formula = CASES[name]
    y = formula(x)
    return curve, x, y + noise * np.ptp(y) * rng.normal(size=len(x)), np.array(truth, float)


@pytest.mark.parametrize("name", CASES)
def test_the_formula_and_its_derivatives(name):
    curve, x, truth, formula = CASES[name]
    assert_allclose(curve(x, *truth), formula(x), atol=1e-12)
    for column, step in zip(curve.jacobian(x, *truth).T, 2.0**-24 * np.eye(len(truth))):
        rise = curve(x, *(truth + step)) - curve(x, *(truth - step))
        assert_allclose(column, rise * 2.0**23, atol=1e-6 * np.abs(column).max())


@pytest.mark.parametrize("name", CASES)
def test_the_optimum_is_found_in_any_units_and_order(rng, name):
    curve, x, y, truth = sample(rng, name)
    expected = NonlinearRegressor(curve, truth).fit(x[:, None], y)
    model = pickle.loads(pickle.dumps(clone(NonlinearRegressor(curve)).fit(x[:, None], y)))
    assert_allclose(model.params_, expected.params_, rtol=1e-6, atol=1e-9)
    rows = rng.permutation(len(x))
    level = 0 if isinstance(curve, MichaelisMenten | PowerLaw) else 1e5
    for x_unit, y_unit in [(1e-10, 1e12), (1e8, 1e-11)]:
        model.fit(x[rows, None] * x_unit, (y[rows] + level) * y_unit)
        assert_allclose(model.noise_var_ / y_unit**2, expected.noise_var_, rtol=1e-6)


@pytest.mark.parametrize("name", ["decay", "dip", "inhibitor", "enzyme", "wave"])
def test_a_robust_search_looks_past_an_outlier(rng, name):
    curve, x, y, truth = sample(rng, name)
    y[len(y) // 3] = -9999
    model = NonlinearRegressor(curve, noise="student_t").fit(x[:, None], y)
    assert (np.abs(model.params_ - truth) < 4 * model.params_std_).all()
    assert (model.params_std_ < 0.1 * np.abs(truth)).all()


@pytest.mark.parametrize(
    "name, settings, expected",
    [
        ("inhibitor", {"fixed": {"bottom": 2, "top": 9}}, [2, 9, 30, -0.8]),
        ("inhibitor", {"bounds": {"slope": (0, None)}}, [9, 2, 30, 0.8]),
        ("inhibitor", {"p0": {"slope": 1}}, [9, 2, 30, 0.8]),
        ("step", {"bounds": {"height": (0, None)}}, [2, 3, -2, 4]),
        ("rise and fall", {"fixed": {"rate1": 3}}, [1, -4, 3, 4, 0.4]),
        (
            "shoulder",
            {"bounds": {"center3": (1, 3), "center1": (5.5, 6.5)}},
            [0, 3, 6, 0.8, 1.5, 7.5, 0.4, 1, 2, 0.15],
        ),
        ("wave", {"bounds": {"phase1": (0, 7)}}, [1, 2, 0.8, 2 * np.pi - 1]),
    ],
)
def test_the_search_honours_what_is_given(rng, name, settings, expected):
    curve, x, y, _ = sample(rng, name, 0.001)
    model = NonlinearRegressor(curve, **settings).fit(x[:, None], y)
    assert_allclose(model.params_, expected, rtol=0.03, atol=0.01)


@pytest.mark.parametrize(
    ("curve", "truth", "settings"),
    [
        (GaussianPeaks(2), [0, 1, 3, 0.3, 3, 7, 0.5], {"fixed": {"height2": 3}}),
        (GaussianPeaks(2), [0, 1, 3, 0.3, 3, 7, 0.5], {"bounds": {"height1": (0, 2)}}),
        (Sinusoids(2), [0, 1, 0.3, 1, 3, 0.9, 2], {"fixed": {"amplitude1": 1}}),
        (Sinusoids(2), [0, 1, 0.3, 1, 3, 0.9, 2], {"fixed": {"phase1": 1}}),
    ],
)
def test_a_component_takes_the_feature_that_suits_its_bounds(curve, truth, settings):
    x = np.linspace(0, 10, 200)
    y = curve(x, *truth) + np.random.default_rng(0).normal(0, 0.02, 200)
    model = NonlinearRegressor(curve, **settings).fit(x[:, None], y)
    assert_allclose(model.params_, truth, atol=0.03)


def test_a_narrow_peak_in_long_data(rng):
    x = np.linspace(0, 100, 50_000)
    y = bell(x, 1, 61.23, 0.02) + 0.1 * rng.normal(size=len(x))
    model = NonlinearRegressor(GaussianPeaks()).fit(x[:, None], y)
    assert (np.abs(model.params_ - [0, 1, 61.23, 0.02]) < 4 * model.params_std_).all()


def test_an_interval_stays_within_the_curves_own_limits(rng):
    x = np.linspace(0.5, 3, 6)
    model = NonlinearRegressor(MichaelisMenten()).fit(
        x[:, None], [1.9, 1.6, 3.4, 2.2, 3.9, 3.0]
    )
    assert model.params_[1] < 2 * model.params_std_[1]
    assert model.summary().columns["lower"][1] == 0


def test_a_model_of_ones_own_may_find_its_start(rng):
    class Line:
        def __call__(self, x, *coef):
            return coef[0] + coef[1] * x

        def start(self, x, y, weight):
            return [y.mean(), 0]

    model = NonlinearRegressor(Line(), fixed={"coef0": 1}).fit(EVEN[:, None], 1 + 2 * EVEN)
    assert_close(model.params_, [1, 2])


@pytest.mark.parametrize(
    "curve, X, settings, message",
    [
        (Hill(), EVEN[:, None] - 9, {}, "needs x >= 0.*use Logistic"),
        (PowerLaw(), EVEN[:, None] - 1, {}, "needs x >= 0"),
        (Exponential(), EVEN[:, None] + 19_000, {}, "Subtract that first value"),
        (GaussianPeaks(), np.ones((120, 2)), {}, "one column"),
        (Exponential(), EVEN[:, None], {"p0": [1, 1, 1, 1, 1]}, "p0 has 5 values"),
        (Exponential(), EVEN[:, None], {"fixed": {"rate": 1}}, "'rate1'"),
        (MichaelisMenten(), EVEN[:, None], {"p0": [1, -1]}, "outside the bounds for km"),
        (Sinusoids(1, (0, 1e9)), EVEN[:, None], {}, "Narrow frequency_range"),
    ],
)
def test_errors_name_the_cause(curve, X, settings, message):
    with pytest.raises(ValueError, match=message):
        NonlinearRegressor(curve, **settings).fit(X, np.exp(-EVEN))


def test_a_bad_frequency_range():
    with pytest.raises(ValueError, match="0 <= low < high"):
        Sinusoids(frequency_range=(2, 1))


def nights(rng):
    return 59_000 + rng.choice(400, 70, replace=False) + rng.uniform(-0.12, 0.12, 70)


@pytest.mark.parametrize("period", [0.91, 1.9, 2.61, 4.4, 7.07, 150])
def test_a_period_from_uneven_nights(rng, period):
    x = nights(rng)
    y = np.cos(2 * np.pi * x / period) + 0.2 * rng.normal(size=70)
    model = NonlinearRegressor(Sinusoids()).fit(x[:, None], y)
    assert abs(model.params_[2] - 1 / period) < 4 * model.params_std_[2] < 1e-3


@pytest.mark.parametrize("jitter", [0, 0.005])
@pytest.mark.parametrize("kept", [300, 60])
def test_on_a_grid_the_lowest_alias_is_reported(rng, jitter, kept):
    x = rng.choice(300, kept, replace=False) + jitter * rng.normal(size=kept)
    y = np.sin(2 * np.pi * 0.41 * x) + 0.3 * rng.normal(size=kept)
    assert_close(NonlinearRegressor(Sinusoids()).fit(x[:, None], y).params_[2], 0.41, 2.5)


@pytest.mark.parametrize(
    "model",
    [
        NonlinearRegressor(Sinusoids(frequency_range=(20, 30))),
        NonlinearRegressor(Sinusoids(), bounds={"frequency1": (20, 30)}),
    ],
)
def test_the_range_of_frequencies_is_honoured(rng, model):
    x = rng.uniform(0, 200, 150)
    y = np.sin(2 * np.pi * 23.4 * x) + 0.8 * np.sin(2 * np.pi * 0.1 * x)
    assert_close(model.fit(x[:, None], y).params_[2], 23.4, 4)


@pytest.mark.filterwarnings("always")
def test_a_peak_of_pure_noise_warns(rng, recwarn):
    for _ in range(100):
        NonlinearRegressor(Sinusoids()).fit(nights(rng)[:, None], rng.normal(size=70))
    assert sum("may be noise" in str(warning.message) for warning in recwarn) >= 96


@pytest.mark.parametrize(("n_rows", "seed"), [(12, 17), (12, 23), (12, 35), (30, 16)])
def test_a_broad_peak_is_not_taken_for_a_dip(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 1, n_rows))
    truth = 0, 1, rng.uniform(0.1, 0.9), rng.uniform(1.5 / n_rows, 0.25)
    y = GaussianPeaks()(x, *truth) + rng.normal(0, 0.02, n_rows)
    assert NonlinearRegressor(GaussianPeaks()).fit(x[:, None], y).noise_var_ < 0.03**2


def test_a_spare_component_warns(rng):
    _, x, y, _ = sample(rng, "wave")
    with pytest.warns(UserWarning, match="may be noise") as caught:
        NonlinearRegressor(Sinusoids(2)).fit(x[:, None], y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("period", [1.3, 1.7, 5.37])
def test_nights_at_about_the_same_hour_tell_a_period_from_its_daily_alias(period):
    rng = np.random.default_rng(0)
    t = np.sort(rng.choice(600, 80, replace=False) + rng.normal(0, 0.04, 80))
    y = np.sin(2 * np.pi * t / period + 1) + rng.normal(0, 0.1, 80)
    model = NonlinearRegressor(Sinusoids()).fit(t[:, None], y)
    assert 1 / model.params_[2] == pytest.approx(period, rel=1e-3)


@pytest.mark.parametrize("bounds", [{"amplitude1": (None, 0)}, {"phase1": (-np.pi, 0)}])
def test_a_sinusoid_may_need_its_negative_twin(rng, bounds):
    x = rng.uniform(0, 40, 150)
    y = np.sin(2 * np.pi * 0.3 * x + 1) + rng.normal(0, 0.1, 150)
    model = NonlinearRegressor(Sinusoids(), bounds=bounds).fit(x[:, None], y)
    assert_allclose(model.params_, [0, -1, 0.3, 1 - np.pi], atol=0.06)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [9999, -999_999, 1e30])
@pytest.mark.parametrize("prior_var", [np.inf, 25.0])
@pytest.mark.parametrize("noise", ["laplace", "student_t"])
def test_a_fill_value_sets_neither_the_fit_nor_its_intervals(rng, noise, prior_var, fill):
    X = np.linspace(0, 5, 60)[:, None]
    y = 1 + 3 * np.exp(-0.8 * X[:, 0]) + rng.normal(0, 0.1, 60)
    y[20] = fill
    model = NonlinearRegressor(Exponential(), noise=noise, prior_var=prior_var)
    assert_allclose(model.fit(X, y).params_, [1, 3, 0.8], atol=0.15)
    assert 0.3 < np.ptp(model.predict_interval([[1]])) < 0.8
    assert (np.ptp(model.profile_interval(X, y), axis=1) < 0.5).all()

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from benchmarks import nist
from sklearn_probreg import BayesianPolyRegressor, MLERegressor, NonlinearRegressor
from sklearn_probreg.curves import Logistic, Sinusoids
from sklearn_probreg.noise import Laplace
from tests.helpers import NOISES, assert_close, linear_data, with_ones


def decay(t, start, rate):
    return start * np.exp(-rate * t)


def plane(x, level, *slopes):
    return level + np.array(slopes) @ x


@pytest.fixture
def data(rng):
    t = np.linspace(0, 4, 60)
    return t[:, None], decay(t, 5, 0.8) + 0.1 * rng.normal(size=60)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.NONLINEAR)
@pytest.mark.filterwarnings("error")
def test_nist(reference, name, start):
    problem = nist.load(reference, name)
    model = NonlinearRegressor(nist.NONLINEAR[name], problem.starts[start])
    model.fit(problem.X, problem.y)
    assert nist.digits(model.params_, problem.certified) >= 6
    assert name == "Lanczos1" or nist.digits(model.params_std_, problem.errors) >= 4


@pytest.mark.parametrize("absolute", [False, True])
def test_curve_fit_agrees(rng, data, absolute):
    X, y = data
    sigma, tight = rng.uniform(0.05, 0.2, 60), {"xtol": 1e-14, "ftol": 1e-14}
    params, cov = optimize.curve_fit(decay, X[:, 0], y, [1, 1], sigma, absolute, **tight)
    model = NonlinearRegressor(decay, [1, 1], noise_var=1 if absolute else "auto")
    assert_close(model.fit(X, y, sigma=sigma).params_, params, 7)
    assert_close(model.params_cov_, cov, 5)
    assert model.params_names_ == ["start", "rate"]


@pytest.mark.parametrize("noise", [*NOISES, Laplace(0.8)])
@pytest.mark.parametrize("noise_var", ["auto", 0.4])
def test_a_linear_model_gives_the_linear_fit(rng, noise, noise_var):
    X, y = linear_data(n=61)
    sides = {"sample_weight": rng.integers(0, 3, 61), "sigma": rng.uniform(0.5, 2, 61)}
    linear = MLERegressor(noise=noise, noise_var=noise_var).fit(X, y, **sides)
    model = NonlinearRegressor(plane, np.zeros(4), noise=noise, noise_var=noise_var)
    assert_close(model.fit(X, y, **sides).params_[1:], linear.coef_, 6)
    assert_close(model.params_cov_[1:, 1:], linear.coef_cov_, 5)
    assert_close(model.noise_var_, linear.noise_var_, 6)
    assert_close(model.log_likelihood_, linear.log_likelihood_, 8)
    assert_close(model.predict(X, sigma=1), linear.predict(X, sigma=1), 6)
    assert model.params_names_ == ["level", "slopes0", "slopes1", "slopes2"]


@pytest.mark.parametrize("prior_var, noise_var", [(np.inf, "auto"), (0.05, 0.3)])
def test_intervals_of_a_linear_model_are_exact(prior_var, noise_var):
    X, y = linear_data(n=12)
    linear = BayesianPolyRegressor(prior_var=prior_var, prior_mean=0.5, noise_var=noise_var)
    priors = [np.inf] + [prior_var] * 3
    model = NonlinearRegressor(
        plane, np.ones(4), prior_var=priors, prior_mean=0.5, noise_var=noise_var
    ).fit(X, y)
    assert_close(model.predict_interval(X + 2), linear.fit(X, y).predict_interval(X + 2), 7)
    cov = linear.predict(X[:3] + 2, return_cov=True)[1]
    assert_close(model.predict(X[:3] + 2, return_cov=True)[1], cov, 7)
    assert_close(np.cov(model.sample_y(X[:3] + 2, 100_000, random_state=0)), cov, 1.5)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("x_unit, y_unit", [(1e9, 1e-9), (1e-9, 1e9)])
def test_units_do_not_matter(data, noise, x_unit, y_unit):
    X, y = data
    units = np.array([y_unit, 1 / x_unit])
    plain = NonlinearRegressor(decay, [1, 1], noise=noise).fit(X, y + 1)
    scaled = NonlinearRegressor(decay, units, noise=noise).fit(X * x_unit, (y + 1) * y_unit)
    assert_close(scaled.params_ / units, plain.params_, 6)
    assert_close(scaled.params_std_ / units, plain.params_std_, 5)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: a * np.abs(x - b),
        lambda x, a, b: np.maximum(a * (x - b), 0),
        lambda x, a, b: np.where(x > b, a * (x - b), 0),
    ],
)
def test_models_with_kinks(rng, model):
    x = np.linspace(0, 4, 50)
    y = model(x, 2, 1.5) + 0.05 * rng.normal(size=50)
    params, cov = optimize.curve_fit(model, x, y, [1, 1], xtol=1e-14, ftol=1e-14)
    fit = NonlinearRegressor(model, [1, 1]).fit(x[:, None], y)
    assert_close(fit.params_, params, 6)
    assert_close(fit.params_cov_, cov, 4)


@pytest.mark.parametrize("noise", NOISES)
def test_a_bound_holds(data, noise):
    bounds = (0, [np.inf, 0.5])
    model = NonlinearRegressor(decay, [1, 0.1], bounds=bounds, noise=noise).fit(*data)
    held = NonlinearRegressor(lambda t, a: decay(t, a, 0.5), [1], noise=noise).fit(*data)
    assert_close(model.params_, [*held.params_, 0.5], 6)


def test_a_given_jacobian_is_used(data):
    def jac(t, start, rate):
        return np.column_stack([decay(t, 1, rate), -t * decay(t, start, rate)])

    given, found = (NonlinearRegressor(decay, [1, 1], jac=j).fit(*data) for j in (jac, None))
    assert_close(given.params_cov_, found.params_cov_)


def test_several_starts_escape_a_local_optimum(rng):
    x = np.linspace(0, 6, 80)
    y = np.sin(3 * x) + 0.1 * rng.normal(size=80)
    model = NonlinearRegressor(lambda x, w: np.sin(w * x), [0.5], bounds=(0, 5), random_state=0)
    assert abs(model.fit(x[:, None], y).params_[0] - 3) > 1
    assert abs(model.set_params(n_starts=20).fit(x[:, None], y).params_[0] - 3) < 0.02


def test_vector_valued_model_is_generalised_least_squares(rng):
    def pair(t, a, b):
        return np.column_stack([a + b * t, a * t - b])

    t, cov = rng.normal(size=500), np.array([[1, 2.4], [2.4, 9]])
    Y = pair(t, 1, 2) + rng.multivariate_normal([0, 0], cov, 500)
    design = np.stack([pair(t, 1, 0), pair(t, 0, 1)], axis=2)
    for noise_var in (cov, "auto"):
        model = NonlinearRegressor(pair, [0, 0], noise_var=noise_var).fit(t[:, None], Y)
        inverse = np.linalg.inv(model.noise_cov_)
        information = np.einsum("nip,ij,njq->pq", design, inverse, design)
        expected = np.linalg.solve(information, np.einsum("nip,ij,nj->p", design, inverse, Y))
        assert_close(model.params_, expected, 7)
        assert_close(model.params_cov_, np.linalg.inv(information), 2)
        assert_close(model.noise_cov_, cov, 1)
    draws = model.sample_y([[0.0]], 50_000, random_state=0)[0]
    assert_close(np.cov(draws), model.noise_cov_, 1.5)


def test_redundant_parameters_are_named(data):
    model = NonlinearRegressor(lambda t, a, b, rate: decay(t, a * b, rate), [1, 2, 1])
    with pytest.warns(UserWarning, match="strict one in a, b:"):
        model.fit(*data)
    assert np.isinf(model.params_std_).tolist() == [True, True, False]


def test_a_maximum_is_not_taken_for_a_minimum():
    def circle(x, angle):
        return np.where(x > 0, np.cos(angle), np.sin(angle))

    with pytest.warns(UserWarning, match="strict one in angle"):
        NonlinearRegressor(circle, [0.0]).fit([[1], [-1], [1], [-1]], [-1, 0, -1, 0])


def test_no_convergence_warns():
    def winding_valley(x, a, b):
        return np.array([1e5 * (b - np.sin(30 * a)), a, a])

    with pytest.warns(ConvergenceWarning):
        NonlinearRegressor(winding_valley, [1, 0]).fit([[0], [1], [2]], [0, 99, 101])


@pytest.mark.parametrize("noise", NOISES)
def test_an_exact_fit_has_an_answer(data, noise):
    X = data[0]
    model = NonlinearRegressor(decay, [1, 1], noise=noise).fit(X, decay(X[:, 0], 5, 0.8))
    assert_close(model.params_, [5, 0.8], 10)
    assert (model.predict(X, return_std=True)[1] < 1e-10).all()


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"p0": None}, "p0 is required"),
        ({"p0": [1, 1, 1]}, "p0 has 3 values"),
        ({"bounds": (0, [9, 0.5])}, "outside the bounds for rate"),
        ({"bounds": (1, 0)}, "lower end"),
        ({"model": lambda t, a, b: np.log(t - a) * b}, "NaN or infinity at the start"),
        ({"model": lambda t, a, b: t[1:] * a}, r"returned shape \(59,\)"),
        ({"jac": lambda t, a, b: t}, "jac returned shape"),
        ({"model": "decay"}, "must be a function"),
        ({"prior_var": "auto"}, "prior_var must be positive"),
        ({"n_starts": 0}, "n_starts"),
    ],
)
def test_errors_name_the_cause(data, settings, message):
    with pytest.raises(ValueError, match=message):
        NonlinearRegressor(**{"model": decay, "p0": [1, 1], **settings}).fit(*data)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("origin, unit", [(0, 1), (2000, 1), (1.7e9, 1e6), (0, 1e-9)])
def test_logistic_finds_its_start(seed, origin, unit):
    rng = np.random.default_rng(seed)
    x = origin + unit * 20 * rng.beta(1, 1.5, 120)
    truth = [
        3,
        rng.choice([-8, 8]),
        rng.uniform(0.6, 3) / unit,
        origin + unit * rng.uniform(4, 12),
    ]
    y = Logistic()(x, *truth) + 0.2 * rng.normal(size=120)
    model = NonlinearRegressor(Logistic()).fit(x[:, None], y)
    assert (np.abs(model.params_ - truth) < 4 * model.params_std_).all()
    assert_allclose(model.noise_var_, 0.04, rtol=0.4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("origin, even", [(0, True), (0, False), (19_000, False)])
def test_sinusoids_find_their_start(seed, origin, even):
    rng = np.random.default_rng(seed)
    x = origin + (np.linspace(0, 60, 300) if even else rng.uniform(0, 60, 300))
    frequencies = rng.uniform(0.05, 0.5, 3).cumsum()
    y = 4 + np.sin(2 * np.pi * np.outer(x, frequencies) + rng.uniform(0, 6, 3)) @ [1, 3, 0.6]
    model = NonlinearRegressor(Sinusoids(3)).fit(x[:, None], y + 0.3 * rng.normal(size=300))
    assert_allclose(model.params_[2::3], frequencies, atol=0.002)
    assert_allclose(model.params_[1::3], [1, 3, 0.6], atol=0.12)
    assert model.params_names_[:3] == ["offset", "amplitude1", "frequency1"]


def saturation(x, top, half):
    return top * x / (half + x)


def peak(x, height, center, width, level):
    return level + height * np.exp(-(((x - center) / width) ** 2) / 2)


@pytest.mark.parametrize("outlier", [50, -999, 1e20])
@pytest.mark.parametrize("noise", ["laplace", "student_t"])
@pytest.mark.parametrize("model, truth", [(saturation, [5, 2]), (peak, [4, 5, 1, 1])])
def test_an_outlier_does_not_lead_a_robust_fit_astray(rng, model, truth, noise, outlier):
    x = np.linspace(0, 10, 60)
    clean = model(x, *truth) + 0.1 * rng.normal(size=60)
    for row in range(2, 60, 14):
        y = np.where(np.arange(60) == row, outlier, clean)
        fit = NonlinearRegressor(model, 1.1 * np.array(truth), noise=noise).fit(x[:, None], y)
        assert_allclose(fit.params_, truth, rtol=0.15)


@pytest.mark.parametrize("offset", [2.46e6, 1.7e9])
def test_a_peak_far_from_the_origin(rng, offset):
    x = np.linspace(0, 10, 60)
    y = peak(x, 4, 5, 1, 1) + 0.1 * rng.normal(size=60)
    near, far = (
        NonlinearRegressor(peak, [3, o + 4.5, 1.5, 0]).fit(x[:, None] + o, y)
        for o in (0, offset)
    )
    assert_close(far.params_ - [0, offset, 0, 0], near.params_, 6)
    assert_close(far.params_std_, near.params_std_, 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_start_that_overflows_is_skipped(data, seed):
    X, y = data
    many = NonlinearRegressor(decay, [1, 1], n_starts=8, bounds=(-150, 150), random_state=seed)
    assert_close(many.fit(X, y).params_, NonlinearRegressor(decay, [1, 1]).fit(X, y).params_, 7)


@pytest.mark.filterwarnings("error")
def test_a_model_that_works_in_float32(data):
    single = NonlinearRegressor(lambda t, a, k: decay(t, a, k).astype(np.float32), [4, 0.5])
    double = NonlinearRegressor(decay, [4, 0.5]).fit(*data)
    assert_close(single.fit(*data).params_, double.params_, 4)
    assert_close(single.params_std_, double.params_std_, 3)


def test_a_prediction_that_leans_on_an_unidentified_parameter_is_unbounded(data):
    def kinked(t, start, gain, rate, later):
        return decay(t, start * gain, rate) + later * np.maximum(t - 20, 0)

    with pytest.warns(UserWarning, match="start, gain, later"):
        model = NonlinearRegressor(kinked, [2, 2, 1, 1]).fit(*data)
    with pytest.warns(UserWarning, match="spread is infinite"):
        std = model.predict([[0], [5], [30]], return_std=True)[1]
    plain = NonlinearRegressor(decay, [4, 1]).fit(*data)
    assert_close(std[:2], plain.predict([[0], [5]], return_std=True)[1], 5)
    assert std[2] == np.inf


def test_a_prior_with_correlations():
    X, y = linear_data(d=2)
    settings = {"prior_var": 0.01 * (np.eye(3) + 1), "prior_mean": 0.5, "noise_var": 0.3}
    model = NonlinearRegressor(plane, [0, 0, 0], **settings).fit(X, y)
    linear = BayesianPolyRegressor(fit_intercept=False, **settings).fit(with_ones(X), y)
    assert_close(model.params_, linear.coef_)
    assert_close(model.params_cov_, linear.coef_cov_, 7)

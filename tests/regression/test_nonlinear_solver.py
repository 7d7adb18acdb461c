"""What a curve's solver must not get silently wrong: odd models, bad starts and long data."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from sklearn_probreg import NonlinearRegressor
from tests.helpers import NOISES, assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def decay(t, height, rate, floor):
    return floor + height * np.exp(-rate * t)


def decay_jacobian(t, height, rate, floor):
    unit = np.exp(-rate * t)
    return np.column_stack([unit, -height * t * unit, np.ones(len(t))])


def peak(x, level, height, center, width):
    return level + height * np.exp(-(((x - center) / width) ** 2))


def noisy(rng, model, truth, n_rows, noise=0.05):
    x = np.linspace(0, 8, n_rows)
    return x, model(x, *truth) + noise * rng.normal(size=n_rows)


def assert_is_curve_fits(fit, x, y, **sides):
    options = {"jac": "3-point", "method": "trf", **TIGHT, **sides}
    params, cov = optimize.curve_fit(fit.model, x, y, fit.params_ + fit.params_std_, **options)
    assert np.abs((fit.params_ - params) / fit.params_std_).max() < 1e-4
    assert_allclose(fit.params_std_, np.sqrt(cov.diagonal()), rtol=1e-3)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("n_rows", [30, 9000])
def test_a_model_that_reuses_its_arrays(rng, noise, n_rows):
    x, y = noisy(rng, decay, [2, 0.6, 1], n_rows)
    out = np.empty(n_rows)

    def in_place(t, height, rate, floor):
        return np.add(floor, height * np.exp(-rate * t), out=out)

    found, expected = (
        NonlinearRegressor(model, [1, 1, 0], noise=noise).fit(x[:, None], y)
        for model in (in_place, decay)
    )
    assert_close(found.params_, expected.params_, 6)
    assert_close(found.params_std_, expected.params_std_, 4)
    first = found.predict(x[:, None])
    found.predict(x[:, None] + 1)
    assert_close(first, expected.predict(x[:, None]), 6)


@pytest.mark.parametrize(
    "model, jac",
    [
        (lambda x, a, b: a * np.exp(1j * b * x), None),
        (lambda x, a, b: a * x + np.emath.sqrt(b), None),
        (lambda x, a, b: a * x + b, lambda x, a, b: np.column_stack([x, x**0 + 0j])),
    ],
)
@pytest.mark.filterwarnings("error")
def test_complex_values_are_refused(model, jac):
    x = np.arange(9.0)
    with pytest.raises(ValueError, match="returned complex numbers"):
        NonlinearRegressor(model, [1, 1], jac=jac).fit(x[:, None], x - 5 + np.sin(x))


@pytest.mark.parametrize("dtype", [np.longdouble, object])
def test_other_types_of_real_values(rng, dtype):
    x, y = noisy(rng, decay, [2, 0.6, 1], 30)
    model = NonlinearRegressor(lambda *args: decay(*args).astype(dtype), [1, 1, 0])
    expected = NonlinearRegressor(decay, [1, 1, 0]).fit(x[:, None], y)
    assert_close(model.fit(x[:, None], y).params_cov_, expected.params_cov_)


@pytest.mark.parametrize("height", [3e8, 7e12, 2e30])
@pytest.mark.parametrize("noise", ["gaussian", "student_t"])
@pytest.mark.filterwarnings("always")
def test_a_start_in_the_wrong_units_is_never_silent(rng, recwarn, height, noise):
    def bump(x, height, center, width):
        return peak(x, 0, height, center, width)

    x = np.arange(80.0)
    y = bump(x, height, 47, 12) * rng.normal(1, 0.01, 80)
    model = NonlinearRegressor(bump, [1, 1, 1], noise=noise).fit(x[:, None], y)
    assert len(recwarn) or model.score(x[:, None], y) > 0.99


@pytest.mark.parametrize("noise", ["gaussian", "laplace", "student_t"])
def test_a_fit_that_loses_to_a_constant_warns(rng, noise):
    x = np.linspace(-1, 1, 41)
    with pytest.warns(UserWarning, match="no better than a constant"):
        NonlinearRegressor(lambda x, a: a * x * x, [1], noise=noise).fit(
            x[:, None], rng.normal(5, 0.1, 41)
        )


def test_an_outlier_does_not_make_a_constant_look_better(rng):
    x, y = noisy(rng, decay, [2, 0.6, 1], 40)
    y[7] = 1e25
    model = NonlinearRegressor(decay, [2, 1, 1], noise="laplace").fit(x[:, None], y)
    assert_allclose(model.params_, [2, 0.6, 1], rtol=0.15)


def test_wrong_derivatives_do_not_pass_for_convergence(rng):
    x, y = noisy(rng, decay, [2, 0.6, 1], 40)
    model = NonlinearRegressor(decay, [1, 1, 0], jac=lambda *args: -decay_jacobian(*args))
    with pytest.warns(ConvergenceWarning):
        model.fit(x[:, None], y)


def test_a_minimum_on_a_kink_has_converged():
    def hinge(x, level, slope, knee):
        return level + slope * np.maximum(x - knee, 0)

    x = np.arange(11.0)
    y = hinge(x, 1, 2, 5) - 0.3 * (x == 5) + 0.01 * np.sin(7 * x)
    assert_close(NonlinearRegressor(hinge, [0, 1, 3.5]).fit(x[:, None], y).params_[2], 5, 5)


@pytest.mark.parametrize("noise", ["gaussian", "laplace", "student_t"])
@pytest.mark.parametrize("unit, first_floor", [(1, 0.3), (1e14, 0.3), (1e14, 0), (1e-14, 0)])
def test_a_parameter_on_a_bound_of_zero(rng, noise, unit, first_floor):
    x, y = noisy(rng, decay, [2, 0.6, -0.05], 50)
    model = NonlinearRegressor(
        decay, [unit, 1, first_floor * unit], bounds=(0, None), noise=noise
    )
    summary = model.fit(x[:, None], y * unit).summary()
    assert model.params_[2] == summary.columns["lower"][2] == 0
    assert summary.statistics["aic"] == pytest.approx(6 - 2 * model.log_likelihood_)
    given = model.params_std_
    assert_allclose(
        given, model.set_params(jac=decay_jacobian).fit(x[:, None], y * unit).params_std_, 1e-3
    )


def test_the_model_is_never_called_outside_its_bounds(rng):
    def guarded(t, height, rate, floor):
        assert 0.1 <= rate <= 0.5
        return decay(t, height, rate, floor)

    for n_rows in (40, 9000):
        x, y = noisy(rng, decay, [2, 0.6, 1], n_rows)
        model = NonlinearRegressor(guarded, [1, 0.2, 0], bounds={"rate": (0.1, 0.5)})
        assert model.fit(x[:, None], y).profile_interval(x[:, None], y)[1, 1] == 0.5


@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_long_data_with_error_bars(rng, jac):
    x, y = noisy(rng, decay, [2, 0.6, 1], 40_001)
    sigma = rng.uniform(0.5, 2, len(x))
    model = NonlinearRegressor(decay, [1, 1, 0], jac=jac).fit(x[:, None], y, sigma=sigma)
    assert_is_curve_fits(model, x, y, sigma=sigma)


def test_long_data_with_counts_a_prior_and_two_outputs(rng):
    def pair(t, a, b):
        return np.column_stack([a + b * t, a * t - b])

    t, cov, counts = (
        rng.normal(size=30_000),
        np.array([[1, 2.0], [2, 9]]),
        rng.integers(0, 3, 30_000),
    )
    Y = pair(t, 1, 2) + rng.multivariate_normal([0, 0], cov, len(t))
    model = NonlinearRegressor(pair, [0, 0], noise_var=cov, prior_var=1e-4).fit(
        t[:, None], Y, counts
    )
    design = np.stack([pair(t, 1, 0), pair(t, 0, 1)], axis=2)
    weighted = np.linalg.inv(cov) @ design * counts[:, None, None]
    expected = np.linalg.inv(np.einsum("nip,niq->pq", weighted, design) + 1e4 * np.eye(2))
    assert_close(model.params_, expected @ np.einsum("nip,ni->p", weighted, Y))
    assert_close(model.params_cov_, expected, 6)


BESIDE = np.random.default_rng(3).normal(size=30_000)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, k, c: decay(x, a, k, 0) + c * BESIDE,
        lambda x, a, k, c: np.convolve(decay(x, a, k, c), np.ones(99) / 99, "same"),
        lambda x, a, k, c: np.cumsum(decay(x, a, k, c)) / 3000,
        # This one looks row-wise at its start.
        lambda x, a, k, c: decay(x, a, k, 0) + c * (x - x.mean()),
    ],
)
def test_long_data_whose_rows_are_tied(rng, model):
    x, y = noisy(rng, model, [2, 0.6, 0.3], len(BESIDE))
    assert_is_curve_fits(NonlinearRegressor(model, [1, 1, 0]).fit(x[:, None], y), x, y)


@pytest.mark.parametrize("width", [5e-4, 2e-3, 6e-3])
def test_a_feature_that_a_subsample_misses(rng, width):
    truth = np.array([1, 2, 3.3001, width])
    x, y = noisy(rng, peak, truth, 60_000)
    model = NonlinearRegressor(peak, [0.9, 1, 3.3001 + width / 3, 1.3 * width]).fit(
        x[:, None], y
    )
    assert (np.abs(model.params_ - truth) < 4 * model.params_std_).all()
    assert_is_curve_fits(model, x, y, diff_step=1e-7)


def test_a_long_fit_holds_a_few_columns(rng):
    def peaks(x, level, *rest):
        return level + sum(peak(x, 0, *rest[i : i + 3]) for i in range(0, 12, 3))

    truth = np.array([1, 2, 1, 0.4, 2, 3, 0.4, 2, 5, 0.4, 2, 7, 0.4])
    x, y = noisy(rng, peaks, truth, 200_000)
    tracemalloc.start()
    NonlinearRegressor(peaks, 1.02 * truth).fit(x[:, None], y)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 6 * x.nbytes

"""Outliers and ties move a robust fit smoothly, and alike through either regressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_probreg import MAPRegressor, MLERegressor, NonlinearRegressor
from sklearn_probreg.noise import Laplace, StudentT


def line(x, level, slope):
    return level + slope * x


def noisy_line(rng, n):
    X = rng.normal(size=(n, 1))
    return X, 1 + 3 * X[:, 0] + rng.normal(size=n)


def width(model):
    return np.ptp(model.predict_interval([[0.5]]))


@pytest.mark.parametrize("noise", ["laplace", "student_t"])
@pytest.mark.parametrize(
    "model",
    [
        MLERegressor(),
        MLERegressor(cov_type="model"),
        MAPRegressor(),
        NonlinearRegressor(line, [0, 1]),
        NonlinearRegressor(line, [0, 1], prior_var=4.0),
    ],
    ids=["mle", "model errors", "map", "curve", "curve with prior"],
)
def test_a_growing_outlier_moves_the_interval_smoothly(rng, model, noise):
    X, y = noisy_line(rng, 120)
    sizes = [*np.geomspace(1, 3000, 30), 1e5, 1e7, 1e12]
    model.set_params(noise=noise)
    widths = [width(model.fit(X, y + size * (np.arange(120) == 7))) for size in sizes]
    assert np.abs(np.diff(np.log(widths))).max() < 0.05
    assert max(widths) < 1.25 * widths[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("noise", [Laplace(), Laplace(0.7), StudentT(), StudentT("auto")])
@pytest.mark.parametrize("outlier, n_tied", [(0, 0), (40, 0), (-1e4, 0), (0, 70), (0, 135)])
def test_a_line_is_the_same_model_through_either_regressor(rng, noise, outlier, n_tied):
    X, y = noisy_line(rng, 150)
    y[-1] += outlier
    y[:n_tied] = line(X[:n_tied, 0], 1, 3)
    linear = MLERegressor(noise=noise).fit(X, y)
    curve = NonlinearRegressor(line, [0, 1], noise=noise).fit(X, y)
    assert_allclose(width(curve), width(linear), rtol=0.01)
    assert_allclose(curve.noise_var_, linear.noise_var_, rtol=0.01)
    assert_allclose(curve.log_likelihood_, linear.log_likelihood_, atol=0.01)


def test_laplace_intervals_follow_the_winsorised_residuals(rng):
    X, y = noisy_line(rng, 1001)
    y[:10] += 1e4
    model = MLERegressor(noise="laplace").fit(X, y)
    sizes = np.abs(y - model.predict(X))
    scale = np.minimum(sizes, 10 * np.quantile(sizes, 0.9)).mean()
    assert_allclose(width(model), 2 * np.log(20) * scale, rtol=0.01)
    assert_allclose(model.noise_var_, 2 * sizes.mean() ** 2)


def test_a_fill_value_in_one_output_spoils_no_other(rng):
    X, y = noisy_line(rng, 200)
    y = np.column_stack([y, line(X[:, 0], 1, 3) + 0.1 * rng.normal(size=200)])

    def twice(x, level, slope):
        return np.column_stack([line(x, level, slope)] * 2)

    model = NonlinearRegressor(twice, [0, 1], noise="laplace")
    clean = np.ptp(model.fit(X, y).predict_interval([[0]]), axis=2)
    y[5, 1] = 999_999
    assert_allclose(np.ptp(model.fit(X, y).predict_interval([[0]]), axis=2), clean, rtol=0.15)


@pytest.mark.filterwarnings("ignore:Only about")
@pytest.mark.parametrize("model", [MLERegressor(), NonlinearRegressor(line, [0, 1])])
def test_a_fill_value_beyond_a_high_quantile_leaves_its_errors_alone(rng, model):
    X, y = noisy_line(rng, 20)
    y[np.abs(X).argmin()] = 999_999
    assert model.set_params(noise=Laplace(0.8)).fit(X, y).summary().columns["std_error"][1] < 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prior_var", [np.inf, 25.0])
@pytest.mark.parametrize("noise", ["laplace", "student_t"])
def test_the_non_zero_counts_among_many_zeros_are_no_outliers(rng, noise, prior_var):
    X, y = np.linspace(0, 2, 90)[:, None], rng.poisson(0.15, 90)
    curve = NonlinearRegressor(line, [1, 1], noise=noise, prior_var=prior_var).fit(X, y)
    assert_allclose(width(curve), width(MLERegressor(noise=noise).fit(X, y)), rtol=0.1)
    if noise == "laplace":
        assert (np.ptp(curve.profile_interval(X, y), axis=1) > 1e-3).all()
    else:  # Under Student-t noise, so many ties leave the likelihood with no maximum.
        with pytest.raises(ValueError, match="not the optimum"):
            curve.profile_interval(X, y)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_probreg._core.distributions.empirical import Empirical, ResidualShape


def fitted(residuals):
    shape = ResidualShape.fit(residuals, np.ones(len(residuals)), len(residuals))
    return Empirical.of(np.array([3.0]), np.array([2.0]), (shape,))[0]


@pytest.mark.parametrize("n", [20, 300])
def test_its_methods_equal_integrals_of_its_density(rng, n):
    dist = fitted(rng.gamma(2, size=n))
    y = 3 + np.sinh(np.linspace(-12, 12, 600_001))
    density, cdf = dist.pdf(y), dist.cdf(y)
    assert_allclose(integrate.cumulative_trapezoid(density, y, initial=0), cdf, atol=3e-5)
    assert_allclose(cdf + dist.sf(y), 1)
    assert_allclose(integrate.trapezoid(y * density, y), dist.mean(), rtol=1e-4)
    assert_allclose(
        integrate.trapezoid((y - dist.mean()) ** 2 * density, y), dist.var(), rtol=1e-4
    )
    for at in (200_000, 350_000, 370_000, 450_000):
        below = integrate.trapezoid(cdf[: at + 1] ** 2, y[: at + 1])
        above = integrate.trapezoid((1 - cdf[at:]) ** 2, y[at:])
        assert_allclose(dist.crps(y[at]), below + above, rtol=1e-6)
    levels = np.array([1e-12, 1e-4, 0.03, 0.5, 0.99, 1 - 1e-6])
    assert_allclose(dist.cdf(dist.ppf(levels)), levels)
    assert dist.interval(1) == (-np.inf, np.inf)
    assert stats.kstest(dist.rvs(5000, random_state=0), dist.cdf).pvalue > 0.001


def test_the_density_is_smooth_and_never_zero(rng):
    dist = fitted(rng.normal(size=1000))
    assert np.abs(np.diff(dist.logpdf(np.linspace(*dist.interval(0.99), 2000)))).max() < 0.05
    assert np.isfinite(dist.logpdf([-1e100, 1e100])).all()


@pytest.mark.parametrize("n", [3, 4, 5, 9])
def test_a_few_residuals_give_wide_tails(rng, n):
    residuals = rng.normal(size=n)
    lower, upper = fitted(residuals).interval(0.99)
    assert upper - lower > 3 * 2 * np.ptp(residuals)

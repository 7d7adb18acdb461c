import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from sklearn_probreg import Predictive
from sklearn_probreg._core.distributions.mixture import Mixture
from sklearn_probreg.noise import Gaussian, Laplace, Rayleigh, StudentT

GAUSSIANS = [Gaussian()] * 4
WEIGHTS = np.array([0.55, 0.3, 0.149, 0.001])
LEVELS = np.array([1e-9, 0.001, 0.025, 0.3, 0.5, 0.8, 0.975, 1 - 1e-9])


def parts(rng, apart, noises=GAUSSIANS, shape=(5,)):
    """Components whose locations and log scales differ by about `apart`."""
    return [
        Predictive(apart * rng.normal(size=shape), (1 + apart) ** rng.normal(size=shape), noise)
        for noise in noises
    ]


def dense(components, method, *args):
    with np.errstate(over="ignore"):
        return sum(
            w * getattr(c.to_scipy(), method)(*args) for w, c in zip(WEIGHTS, components)
        )


@pytest.mark.parametrize("apart", [0.1, 3, 300])
@pytest.mark.parametrize(
    "noises",
    [GAUSSIANS, [StudentT(df) for df in (9, 5, 3, 2.5)], [Laplace(0.2), Rayleigh()] * 2],
    ids=["gaussian", "t", "skewed"],
)
def test_it_equals_dense_sums(rng, noises, apart):
    components = parts(rng, apart, noises)
    dist = Mixture(components, 7 * WEIGHTS)
    y = dist.rvs((4000, 5), random_state=0)
    for method in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(dist, method)(y), dense(components, method, y), rtol=1e-9)
    assert stats.kstest(dense(components, "cdf", y).ravel(), "uniform").pvalue > 0.001
    assert_allclose(dist.mean(), dense(components, "mean"))
    assert_allclose(dist.var(), dense(components, "moment", 2) - dist.mean() ** 2)
    quantiles, levels = dist.quantiles(LEVELS).T, np.tile(LEVELS[:, None], 5)
    assert_allclose(dense(components, "cdf", quantiles), levels, rtol=1e-7)
    assert_allclose(dense(components, "sf", quantiles), 1 - levels, rtol=1e-7)
    assert_allclose(dist.ppf(LEVELS[:, None]), quantiles)


def folded_mean(mean, std):
    z = mean / std
    return mean * special.erf(z / 2**0.5) + 2 * std * stats.norm.pdf(z)


@pytest.mark.parametrize("apart", [0, 0.1, 3, 300])
def test_the_crps_of_gaussians_equals_its_closed_form(rng, apart):
    components, y = parts(rng, apart, shape=(600, 2)), 5 * rng.normal(size=(600, 2))
    weighted = list(zip(WEIGHTS, components))
    expected = sum(w * folded_mean(c.loc - y, c.scale) for w, c in weighted)
    for (v, a), (w, b) in itertools.product(weighted, repeat=2):
        expected -= v * w * folded_mean(a.loc - b.loc, np.hypot(a.scale, b.scale)) / 2
    assert_allclose(Mixture(components, WEIGHTS).crps(y), expected, rtol=1e-5)


def test_the_crps_of_heavy_tails_equals_quadrature(rng):
    dist = Mixture(parts(rng, 2, [StudentT(df) for df in (9, 3, 1.5, 1)]), WEIGHTS)[3]
    below = integrate.quad(lambda x: dist.cdf(x) ** 2, -np.inf, 1.0)[0]
    above = integrate.quad(lambda x: dist.sf(x) ** 2, 1.0, np.inf)[0]
    assert_allclose(dist.crps(1.0), below + above, rtol=1e-7)
    assert_allclose(dist.cdf(dist.ppf([0.1, 0.9])), [0.1, 0.9])
    assert dist.rvs(7, random_state=0).shape == (7,)


@pytest.mark.parametrize("unit, offset", [(1e-30, 0), (1e30, 0), (1, 1e8)])
def test_units_do_not_matter(rng, unit, offset):
    components = parts(rng, 5)
    moved = [Predictive(offset + unit * c.loc, unit * c.scale) for c in components]
    plain, dist = Mixture(components, WEIGHTS), Mixture(moved, WEIGHTS)
    assert_allclose(
        (dist.quantiles(LEVELS) - offset) / unit, plain.quantiles(LEVELS), atol=1e-5
    )
    assert_allclose(dist.crps(offset) / unit, plain.crps(0), rtol=1e-6)


def test_point_masses():
    dist = Mixture([Predictive([1.0], 0), Predictive([4.0], 0)], [0.25, 0.75])
    assert_allclose(dist.quantiles([0, 0.2, 0.3, 1]), [[1, 1, 4, 4]])
    assert_allclose(dist.crps(2), 0.25**2 + 2 * 0.75**2, rtol=1e-5)


def test_a_component_that_knows_nothing_takes_only_its_share():
    dist = Mixture([Predictive([0.0], 1), Predictive([0.0], np.inf)], [0.9, 0.1])
    inner = stats.norm.ppf(0.05 / 0.9)
    assert_allclose(dist.quantiles([0.01, 0.1, 0.9, 0.99]), [[-np.inf, inner, -inner, np.inf]])
    assert dist.crps(0) == dist.std() == np.inf
    assert Mixture(dist.components, [1, 0]).std() == 1


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        Mixture([Predictive([0.0], 1)] * 2, weights)

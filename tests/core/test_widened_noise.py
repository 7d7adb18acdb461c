"""The predictive form of each noise family, which allows for the uncertainty of its scale."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_probreg import Predictive
from sklearn_probreg.noise import Laplace, Rayleigh, StudentT

FAMILIES = [Laplace(), Laplace(0.85), Rayleigh(), StudentT(5)]


def integral(function, *breaks):
    edges = [-np.inf, *sorted(breaks), np.inf]
    pieces = pairwise(edges)
    return sum(integrate.quad(lambda z: function(np.array(z)), *ends)[0] for ends in pieces)


@pytest.mark.parametrize("dof", [4.5, 60])
@pytest.mark.parametrize("base", FAMILIES, ids=repr)
def test_every_method_follows_from_the_density(base, dof):
    family = base.widened(dof)
    kinks = 0.0, float(family.ppf(np.array(1 / (dof + 2))))

    def mean_of(function, *more):
        return integral(lambda z: function(z) * np.exp(family.logpdf(z)), *kinks, *more)

    assert_allclose(mean_of(lambda z: 1), 1, rtol=1e-7)
    assert_allclose(mean_of(lambda z: z), family.mean, atol=1e-7)
    assert_allclose(mean_of(lambda z: (z - family.mean) ** 2), family.variance, rtol=1e-6)
    for level in (0.001, 0.3, 0.99):
        at = family.ppf(np.array(level))
        assert_allclose(mean_of(lambda z, at=at: z < at, at), level, rtol=1e-6)
        assert_allclose([family.cdf(at), family.sf(at)], [level, 1 - level])
        crps = integral(lambda z, at=at: (family.cdf(z) - (z > at)) ** 2, *kinks, at)
        assert_allclose(family.crps(at), crps, rtol=1e-4)


@pytest.mark.parametrize("base", FAMILIES, ids=repr)
def test_it_is_the_mixture_over_drawn_scales(base, rng):
    draws = base.draw(rng, (100_000,)) * base.scale_draws(rng, 7, (100_000,))
    levels = np.array([0.2, 0.5, 0.9, 0.99])
    shares = (draws[:, None] < base.widened(7).ppf(levels)).mean(axis=0)
    assert_allclose(shares, levels, atol=0.012)
    assert shares[-1] > 0.988


def test_laplace_noise_widens_to_lomax_tails():
    z = np.array([0.1, 3, 1e4])
    assert_allclose(Laplace().widened(6).sf(z), stats.lomax(6, scale=6).sf(z) / 2)


@pytest.mark.parametrize("dof", [0.4, 1, 1.7, 2, 2.5, 1e9])
@pytest.mark.parametrize("base", FAMILIES, ids=repr)
def test_any_degrees_of_freedom_give_numbers(base, dof):
    dist = Predictive(np.zeros(3), [0, 1, np.inf], base.widened(dof))
    results = dist.std(), dist.mean(), dist.cdf(-1e300), dist.logpdf(-50), dist.crps(2)
    assert not np.isnan([*results, dist.ppf(0), dist.ppf(1), *dist.interval()]).any()
    assert np.isfinite(dist.logpdf(-50)[1])
    if dof == 1e9:
        assert_allclose(dist[1].interval(), base.ppf(np.array([0.025, 0.975])), rtol=1e-6)


@pytest.mark.parametrize("base", FAMILIES, ids=repr)
def test_its_pickle_names_no_private_class(base):
    stored = pickle.dumps(Predictive(np.zeros(2), 1.0, base.widened(9)))
    assert b"sklearn_probreg._" not in stored
    assert pickle.loads(stored).noise == base.widened(9)

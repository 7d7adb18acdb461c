import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_probreg import Predictive
from sklearn_probreg.noise import Gaussian, Laplace, Noise, Rayleigh, StudentT
from tests.helpers import assert_close

LOC, SCALE = np.array([-1.0, 0.5, 3.0]), np.array([0.5, 1.0, 4.0])
every_family = pytest.mark.parametrize(
    "noise, peer",
    [
        (Gaussian(), stats.norm(LOC, SCALE)),
        (StudentT(3.5), stats.t(3.5, LOC, SCALE)),
        (Laplace(), stats.laplace(LOC, SCALE)),
        (Laplace(0.2), stats.laplace_asymmetric(0.5, LOC, SCALE / 0.8)),
        (Rayleigh(), stats.rayleigh(LOC, SCALE)),
    ],
    ids=["gaussian", "t", "laplace", "tilted", "rayleigh"],
)


@every_family
def test_methods_equal_scipys(noise, peer):
    dist, y = Predictive(LOC, SCALE, noise), np.linspace(-6, 9, 12)[:, None]
    arguments = dict.fromkeys(["mean", "var", "std", "median"], ())
    arguments |= dict.fromkeys(["pdf", "logpdf", "cdf", "sf"], (y,))
    arguments |= {"ppf": ([[0], [1e-9], [0.3], [1]],), "interval": (0.9,)}
    for name, args in arguments.items():
        for ours in (dist, dist.to_scipy(), pickle.loads(pickle.dumps(dist))):
            expected = getattr(peer, name)(*args)
            assert_allclose(getattr(ours, name)(*args), expected, rtol=1e-9, err_msg=name)
    assert_close(dist.quantiles([0.1, 0.8]), peer.ppf([[0.1], [0.8]]).T)
    assert (dist.pdf(dist.mode()) > peer.pdf(np.add.outer([-1e-3, 1e-3], dist.mode()))).all()


@every_family
@pytest.mark.parametrize("y", [-3.0, 0.2, 1.0, 8.0])
def test_crps_equals_quadrature(noise, peer, y):
    below = integrate.quad(lambda t: peer.cdf(t)[1] ** 2, -100, y)[0]
    above = integrate.quad(lambda t: peer.sf(t)[1] ** 2, y, 100)[0]
    assert_close(Predictive(LOC, SCALE, noise).crps(y)[1], below + above, 6)
    assert_close(Noise.crps(noise, np.array(y - 0.5)), below + above, 3)


@every_family
def test_draws_and_monte_carlo(noise, peer):
    dist = Predictive(LOC, SCALE, noise)
    assert stats.kstest(peer.cdf(dist.rvs((5000, 3), 0)).ravel(), "uniform").pvalue > 0.01
    estimate, error = dist.expect(lambda y: y > 1, 400_000, random_state=0)
    assert (np.abs(estimate - peer.sf(1)) <= 4 * error + 1e-5).all()
    assert_allclose(error, np.sqrt(estimate * (1 - estimate) / 400_000), rtol=1e-3)


@every_family
def test_zero_scale_is_a_point_mass(noise, peer):
    dist = Predictive([2.0], [0.0], noise)
    assert [dist.cdf(y)[0] for y in (1, 2, 3)] == [0, 1, 1]
    assert [dist.logpdf(y)[0] for y in (1, 2)] == [-np.inf, np.inf]
    assert dist.crps(5) == 3
    assert dist.interval(1) == (2, 2)
    assert dist.rvs() == dist.mean() == 2


def test_it_is_an_immutable_sequence():
    dist = Predictive(LOC, SCALE)
    assert len(dist) == 3
    assert dist[1:].std().tolist() == [1, 4]
    assert dist[2].mean() == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        dist.loc = 0
    with pytest.raises(ValueError, match="read-only"):
        dist.loc[0] = 0


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda dist: dist.ppf(95), "between 0 and 1"),
        (lambda dist: dist.logpdf(np.nan), "NaN"),
        (lambda dist: dist.rvs(100), "shape of the result"),
        (lambda dist: dist.rvs((10**12, 3)), "the limit is"),
        (lambda dist: Laplace(1), "quantile"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(Predictive(LOC, SCALE))


def test_the_crps_of_a_far_observation_is_its_distance():
    assert Predictive([0.0], 1.0, StudentT(2.5)).crps(1e200).tolist() == [1e200]


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf", "sf", "crps"])
def test_a_column_pairs_with_the_rows(method):
    y, flat, column = (
        LOC[::-1],
        Predictive(LOC, SCALE),
        Predictive(LOC[:, None], SCALE[:, None]),
    )
    expected = getattr(flat, method)(y)
    assert_close(getattr(flat, method)(y[:, None]), expected)
    assert_close(getattr(column, method)(y), expected[:, None])
    assert getattr(flat, method)(np.broadcast_to(y[:, None], (3, 3))).shape == (3, 3)

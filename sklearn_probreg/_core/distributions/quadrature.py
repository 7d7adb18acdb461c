"""Integrals over a distribution that has no closed form for them.

The variable of an expectation is the normal score `s`, whose level is `ndtr(s)`. Shell
`k` holds the scores with `k <= |s| < k + 1`, in panels of a Gauss-Legendre rule. Shells
are added outward until they stop mattering.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr, ndtri, roots_sh_legendre

from ..common import LOG_2PI, Array
from ..rows.blocks import BLOCK_CELLS
from ..tolerances import CONVERGED, EPS

# An integral whose last shell holds more than this share depends on where it is cut.
_CUT_SHARE = 0.01
_LEAST_SHELLS = 4  # These always count, as a flat map can make the first few add nothing.

_NODES, _WEIGHTS = roots_sh_legendre(6)
# Panels are narrow where the mass is, since a quantile function may have kinks and steps.
_EDGES = np.concatenate([np.arange(0, 2, 0.25), [2, 2.5], np.arange(3, 15)])
_BOTH_EDGES = np.concatenate([-_EDGES[:0:-1], _EDGES])


def _panels(start: Array, stop: Array) -> tuple[Array, Array]:
    """Return scores and weights for an expectation between scores, on a new first axis."""
    scores = start + np.multiply.outer(_NODES, stop - start)
    density = np.exp(-(scores**2 + LOG_2PI) / 2)
    return scores, np.multiply.outer(_WEIGHTS, stop - start) * density


def _shell(k: int) -> tuple[Array, Array]:
    edges = _EDGES[(k <= _EDGES) & (k + 1 >= _EDGES)]
    scores, weights = _panels(edges[:-1], edges[1:])
    return np.append(-scores, scores), np.append(weights, weights)


_SHELLS = [_shell(k) for k in range(int(_EDGES[-1]))]


def expectation(integrand: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """Return `E[integrand(s)]` for a standard normal `s`, or inf where the far tails decide it.

    `integrand` gets scores on a first axis, ahead of those of `shape`.
    """
    total, size = np.zeros((2, *shape))
    with np.errstate(all="ignore"):
        for k, shell in enumerate(_SHELLS, 1):
            part, last = _sums(integrand, *shell, shape)
            total, size = total + part, size + last
            if k >= _LEAST_SHELLS and not (last > CONVERGED * size).any():
                break
        return np.where(np.isfinite(size) & (last <= _CUT_SHARE * size), total, np.inf)


def _sums(
    integrand: Callable[[Array], Array], scores: Array, weights: Array, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """Return a rule's sum of the integrand, and of its absolute value."""
    total, size = np.zeros((2, *shape))
    step = max(BLOCK_CELLS // max(total.size, 1), 1)
    for start in range(0, len(scores), step):
        chunk = slice(start, start + step)
        values = integrand(scores[chunk].reshape(-1, *[1] * len(shape)))
        total = total + np.tensordot(weights[chunk], values, 1)
        size = size + np.tensordot(weights[chunk], np.abs(values), 1)
    return total, size


def crps_from_quantiles(ppf: Callable[[Array], Array], level: Array, y: Array) -> Array:
    """Return twice the pinball loss over all levels (Laio and Tamea, 2007).

    The loss has a kink at `level = cdf(y)`. Moving it down to a panel's edge lets all
    rows share their levels, and one panel per row makes up the difference.
    """
    kink = ndtri(level)
    central = np.abs(kink) < _LEAST_SHELLS
    kink = np.where(central, kink, 0.0)
    edge = _BOTH_EDGES[np.searchsorted(_BOTH_EDGES, kink, side="right") - 1]

    def loss(scores: Array) -> Array:
        levels = np.minimum(ndtr(scores), 1 - EPS)
        excess = ppf(levels) - y
        above = scores > edge
        above = above if central.all() else np.where(central, above, excess > 0)
        return excess * (above - levels)

    shared = expectation(loss, kink.shape)
    with np.errstate(invalid="ignore"):
        panel = zip(*_panels(edge, kink))
        correction = sum(weight * (y - ppf(ndtr(score))) for score, weight in panel)
        return np.where(np.isfinite(shared), 2 * (shared + correction), np.inf)


# The rule of Clenshaw and Curtis (1960). Of the Legendre coefficients of the polynomial
# through its nodes, the first is the integral and the last few bound the error.
_CHEBYSHEV_NODES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
_TO_LEGENDRE = np.linalg.inv(legvander(2 * _CHEBYSHEV_NODES - 1, 16))[[0, -2, -1]]
_FIRST_PANELS, _MAX_HALVINGS = 4, 40
# This leaves five digits where the integrand has steps, and about ten where it is smooth.
_PANEL_ERROR = 1e-7


def adaptive_integrals(
    integrand: Callable[[Array, Array], Array], start: Array, stop: Array, size: Array
) -> Array:
    """Return each row's integral, halving a panel until its error is negligible beside `size`.

    `integrand(rows, t)` gets a row number for each column of `t`. The nodes include a
    panel's ends, so that no step in the integrand goes unseen.
    """
    total = np.zeros(len(start))
    rows = np.tile(np.arange(len(start)), _FIRST_PANELS)
    width = (stop - start)[rows] / _FIRST_PANELS
    left = start[rows] + width * np.repeat(np.arange(_FIRST_PANELS), len(start))
    for halvings_left in reversed(range(_MAX_HALVINGS)):
        values = width * integrand(rows, left + np.outer(_CHEBYSHEV_NODES, width))
        integral, *highest = _TO_LEGENDRE @ values
        rough = (np.abs(highest).max(axis=0) > _PANEL_ERROR * size[rows]) & (halvings_left > 0)
        total += np.bincount(rows[~rough], integral[~rough], len(total))
        if not rough.any():
            break
        rows, width = np.tile(rows[rough], 2), np.tile(width[rough] / 2, 2)
        left = np.append(left[rough], left[rough] + width[: rough.sum()])
    return total

"""Integrals over a distribution that has no closed form for them."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from ..common import Array
from ..tolerances import EPS

# The tanh-sinh rule on (0, 1), which is exact even where a quantile diverges at an end.
_STEP = 0.1
_T = _STEP * np.arange(-31, 32)
_NODES = expit(np.pi * np.sinh(_T))
_WEIGHTS = _STEP * np.pi * np.cosh(_T) * _NODES * _NODES[::-1]


def in_chunks(nodes: Array, weights: Array, like: Array) -> Iterator[tuple[Array, Array]]:
    """As many of a rule's nodes at once as stay small, on a new first axis of `like`."""
    step, shape = max(2**16 // max(like.size, 1), 1), (-1, *[1] * like.ndim)
    for start in range(0, len(nodes), step):
        chunk = slice(start, start + step)
        yield nodes[chunk].reshape(shape), weights[chunk].reshape(shape)


def crps_from_quantiles(ppf: Callable[[Array], Array], level: Array, y: Array) -> Array:
    """Twice the pinball loss over all levels, split at its kink: `level = cdf(y)`."""
    total = np.zeros(np.shape(level))
    for node, weight in in_chunks(_NODES, _WEIGHTS, total):
        for start, length in ((0.0, level), (level, 1 - level)):
            q = np.clip(start + length * node, EPS, 1 - EPS)
            miss = y - ppf(q)
            total += (weight * length * miss * (q - (miss < 0))).sum(axis=0)
    return 2 * total

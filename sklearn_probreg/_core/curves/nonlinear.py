"""Nonlinear regression: the starts, and the choice among their fits."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..common import Array, Random
from ..distributions.noise import Gaussian
from .least_squares import fit_gaussian
from .marquardt import fit_other_noise
from .objective import CurveProblem, Estimate

_SCOUTING_EVALUATIONS = 200  # for a random start, unless it leads by then


def best_estimate(
    objective: CurveProblem, first: Array, n_starts: int, random: Random
) -> Estimate:
    best = _estimate(objective, first)
    hasty = replace(objective, max_evaluations=_SCOUTING_EVALUATIONS)
    for _ in range(n_starts - 1):
        start = _random_start(objective.curve.bounds, first, random)
        # The model may be undefined there, or on the way from there.
        with suppress(ValueError), np.errstate(all="ignore"):
            fit = _estimate(hasty, start)
            if fit.cost < best.cost:
                best = fit if fit.converged else _estimate(objective, fit.params)
    return best


def _random_start(bounds: Array, first: Array, random: Random) -> Array:
    (low, high), (factors, zeros) = bounds, random.standard_normal((2, len(first)))
    start = np.where(first == 0, zeros, first * np.exp(factors)).clip(low, high)
    boxed = np.isfinite(high - low)
    start[boxed] = random.uniform(low[boxed], high[boxed])
    return start


def _estimate(objective: CurveProblem, start: Array) -> Estimate:
    gaussian = fit_gaussian(objective, start)
    if isinstance(objective.noise, Gaussian) or gaussian.cost == -math.inf:
        return gaussian
    # Least squares mends a poor start, but an outlier can lead it away from a good one.
    shape, fits = np.diag(gaussian.noise_cov.diagonal()), []
    for params in (start, gaussian.params):
        try:
            fits.append(fit_other_noise(objective, shape, params))
        except ValueError as error:
            failure = error
    if not fits:
        raise failure
    return _better(objective, fits[0], fits[-1])


def _better(objective: CurveProblem, first: Estimate, second: Estimate) -> Estimate:
    """The likelier fit, unless it buys a few outliers at the cost of most other rows."""
    winner, loser = (second, first) if second.cost < first.cost - 1e-6 else (first, second)
    misses = [
        np.median(np.abs(objective.y - objective.curve(fit.params))) for fit in (winner, loser)
    ]
    return loser if loser.converged and misses[0] > 2 * misses[1] else winner

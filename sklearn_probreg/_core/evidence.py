"""The evidence (marginal likelihood) of a Gaussian prior, and its global maximum.

This is type-II maximum likelihood (MacKay, 1992, *Bayesian interpolation*). The whole range
is searched, because MacKay's fixed-point iteration can stop at a lower peak.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .common import Array
from .tolerances import CONVERGED, EPS, ROUGH

# Evidence curves are analytic within pi of the real axis, so a polynomial through
# thirteen points this close places a peak to about nine digits.
_STEP = 0.2
_REACH = 6
_PEAKS_REFINED = 3
_INTERPOLATE = np.linalg.inv(np.vander(np.linspace(-1, 1, 2 * _REACH + 1)))


def maximize(function: Callable[[Array], Array], low: float, high: float) -> float:
    """Find the global maximum of a smooth function, from a grid and interpolation.

    Parameters
    ----------
    function : callable
        It maps an array of points to their values, and is called once.
    low, high : float
        The ends of the search. The grid may pass `high` by one step.

    Returns
    -------
    point : float
        Where the function is highest.
    """
    n_points = math.ceil(max(high - low, 0) / _STEP) + 1
    values = function(low + _STEP * np.arange(-_REACH, n_points + _REACH))
    rises = values[_REACH + 1 : -_REACH] > values[_REACH : -_REACH - 1]
    turns = (rises[:-1] > rises[1:]).nonzero()[0] + 1
    peaks = sorted([0, n_points - 1, *turns.tolist()], key=lambda i: -values[i + _REACH])
    _, best = max(_refine(values, i, n_points) for i in peaks[:_PEAKS_REFINED])
    return low + _STEP * best


def _refine(values: Array, peak: int, n_points: int) -> tuple[float, float]:
    """Return the height and place of the interpolating polynomial's peak, by Newton."""
    height = float(values[peak + _REACH])
    if peak in (0, n_points - 1):
        return height, peak
    window = values[peak : peak + 2 * _REACH + 1] - height
    coefficients = (_INTERPOLATE @ window).tolist()
    place = 0.0
    for _ in range(5):
        value = slope = curvature = 0.0
        for coefficient in coefficients:
            curvature = curvature * place + 2 * slope
            slope = slope * place + value
            value = value * place + coefficient
        if curvature >= 0 or abs(place - slope / curvature) * _REACH > 1:
            break
        place -= slope / curvature
    return height + value, peak + place * _REACH


@dataclass(frozen=True)
class Spectrum:
    """A regression with a unit prior, along its singular directions, which are independent."""

    squares: Array  # The non-zero singular values, squared.
    signals: Array  # The target's component along each direction, squared.
    residual: float  # The sum of squares that no coefficient can explain.
    dof: float  # The rows, less the coefficients that have a flat prior.

    @cached_property
    def total(self) -> float:
        return self.residual + float(self.signals.sum())

    def log_evidence(
        self, ratios: Array, noise_vars: Array | float | None
    ) -> tuple[Array, Array | float]:
        """Return the log evidence and the noise variance, at each of `ratios`.

        A ratio is the prior variance over the noise variance, which is the likeliest one if
        `noise_vars` is None. The constant `-dof * log(2 pi * total) / 2` is left out, so that
        the target's units cost no digits.
        """
        gains = ratios[:, None] * self.squares
        cost = np.log1p(gains) @ np.ones(len(self.squares))
        gains += 1
        misfit = self.residual + np.reciprocal(gains, out=gains) @ self.signals
        noise = misfit / self.dof if noise_vars is None else noise_vars
        cost += self.dof if noise_vars is None else misfit / noise
        cost += self.dof * np.log(noise / (self.total or 1.0))
        return cost / -2, noise

    def learn(
        self, prior_scale: float | None, noise_var: float | None, centred: bool
    ) -> tuple[float, float]:
        """Return the prior variance and the noise variance, learning whichever is None.

        `centred` adds the log prior `log(rho * (1 - rho)) / 2`, where `rho` is the share of the
        target's variance that the coefficients explain. Without it, the evidence often peaks at
        no prior variance, or at no noise.
        """
        squares, dof = self.squares, self.dof
        if noise_var is None and not (self.total and len(squares) and dof > 0):
            return prior_scale or 0.0, self.total / dof if dof > 0 else math.inf
        if not len(squares):
            return 0.0, float(noise_var or 0.0)
        # An exact fit would otherwise drive the ratio to infinity.
        floored = Spectrum(squares, self.signals, max(self.residual, EPS**2 * self.total), dof)

        def objective(log_ratios: Array) -> Array:
            ratios = np.exp(log_ratios)
            noise_vars = prior_scale / ratios if prior_scale else noise_var
            value, _ = floored.log_evidence(ratios, noise_vars)
            if centred:
                odds = ratios * (squares.sum() / max(dof, 1))
                value += np.log(odds / (1 + odds) ** 2) / 2
            elif prior_scale and dof <= len(squares):
                # With no residual to show it, the noise needs the same guard against zero.
                value -= np.log1p(ratios * (squares.sum() / dof)) / 2
            return value

        ratio = math.exp(maximize(objective, *floored._range(prior_scale, noise_var, centred)))
        if prior_scale:
            return prior_scale, prior_scale / ratio
        misfit = floored.residual + float(self.signals @ (1 / (1 + ratio * squares)))
        noise_var = noise_var or misfit / dof
        return ratio * noise_var, noise_var

    def _range(
        self, prior_scale: float | None, noise_var: float | None, centred: bool
    ) -> tuple[float, float]:
        """Return the ends of the log ratios that are worth searching."""
        squares, dof = self.squares, max(self.dof, 1)
        if prior_scale is not None:
            least_noise = self.residual / dof / 10
            most_noise = 100 * self.total / min(self.dof, 1)
            return math.log(prior_scale / most_noise), math.log(prior_scale / least_noise)
        signal = self.total / (noise_var or self.residual / dof)
        lowest = (ROUGH / len(squares) if centred else CONVERGED) / squares[0]
        return math.log(lowest), math.log(100 * (signal + dof) / squares[-1])

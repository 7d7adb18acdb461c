"""The evidence (marginal likelihood) of a Gaussian prior, and its global maximum.

This is type-II maximum likelihood (MacKay, 1992, *Bayesian interpolation*). The whole range
is searched, because MacKay's fixed-point iteration can stop at a lower peak.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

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
    """Where `function` is highest between `low` and (about) `high`."""
    n_points = math.ceil(max(high - low, 0) / _STEP) + 1
    values = function(low + _STEP * np.arange(-_REACH, n_points + _REACH))
    rises = values[_REACH + 1 : -_REACH] > values[_REACH : -_REACH - 1]
    turns = (rises[:-1] > rises[1:]).nonzero()[0] + 1
    peaks = sorted([0, n_points - 1, *turns.tolist()], key=lambda i: -values[i + _REACH])
    _, best = max(_refine(values, i, n_points) for i in peaks[:_PEAKS_REFINED])
    return low + _STEP * best


def _refine(values: Array, peak: int, n_points: int) -> tuple[float, float]:
    """The height and place of the interpolating polynomial's peak, by Newton."""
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
    """A whitened problem along its singular directions, where each is independent."""

    squares: Array  # the non-zero singular values, squared
    signals: Array  # the target's component along each, squared
    residual: float  # the squares that no coefficient can explain
    dof: float  # rows, less flat-prior coefficients

    def learn(
        self, prior_scale: float | None, noise_var: float | None, centred: bool
    ) -> tuple[float, float]:
        """Fill in whichever variance is None.

        `centred` adds `log(rho * (1 - rho)) / 2`, where `rho` is the share of the
        target's variance that the prior explains. The bare evidence often peaks at no
        prior variance, or no noise.
        """
        if prior_scale is not None and noise_var is not None:
            return prior_scale, noise_var
        total = self.residual + float(self.signals.sum())
        if noise_var is None and not (total and len(self.squares) and self.dof > 0):
            return prior_scale or 0.0, total / self.dof if self.dof > 0 else math.inf
        if not len(self.squares):
            return 0.0, float(noise_var or 0.0)
        search = _RatioSearch(self, total, prior_scale, noise_var, centred)
        ratio = math.exp(maximize(search.objective, *search.bounds()))
        noise = float(np.squeeze(search.noise(ratio, search.misfit(ratio * self.squares))))
        return ratio * noise if prior_scale is None else prior_scale, noise


class _RatioSearch:
    """The variances are tied to their ratio, whichever of them is free."""

    def __init__(
        self,
        spectrum: Spectrum,
        total: float,
        prior_scale: float | None,
        noise_var: float | None,
        centred: bool,
    ) -> None:
        self.spectrum, self.total, self.centred = spectrum, total, centred
        self.prior_scale, self.noise_var = prior_scale, noise_var
        # An exact fit would otherwise drive the ratio to infinity.
        self.residual = max(spectrum.residual, EPS**2 * total)

    def bounds(self) -> tuple[float, float]:
        squares, dof = self.spectrum.squares, max(self.spectrum.dof, 1)
        if self.prior_scale is not None:
            least_noise, most_noise = self.residual / dof / 10, 100 * self.total
            if self.spectrum.dof < 1:
                most_noise /= self.spectrum.dof
            ratios = (self.prior_scale / most_noise, self.prior_scale / least_noise)
            return math.log(ratios[0]), math.log(ratios[1])
        signal = self.total / (self.noise_var or self.residual / dof)
        lowest = (ROUGH / len(squares) if self.centred else CONVERGED) / squares[0]
        return math.log(lowest), math.log(100 * (signal + dof) / squares[-1])

    def misfit(self, gains: Array) -> Array:
        return self.residual + (1 / (1 + gains)) @ self.spectrum.signals

    def noise(self, ratio: Array | float, misfit: Array) -> Array | float:
        if self.noise_var is not None:
            return self.noise_var
        if self.prior_scale is not None:
            return self.prior_scale / ratio
        return misfit / self.spectrum.dof

    def objective(self, log_ratio: Array) -> Array:
        """Twice the log evidence, up to a constant."""
        squares, dof = self.spectrum.squares, self.spectrum.dof
        ratio = np.exp(log_ratio)
        gains = ratio[:, None] * squares
        misfit = self.misfit(gains)
        noise = self.noise(ratio, misfit)
        value = -np.log1p(gains) @ np.ones(len(squares)) - misfit / noise
        if self.noise_var is None:
            value -= dof * np.log(noise / self.total)
        if self.centred:
            odds = ratio * (squares.sum() / max(dof, 1))
            value += np.log(odds / (1 + odds) ** 2)
        elif self.prior_scale is not None and dof <= len(squares):
            # With no residual to show it, the noise needs the same guard against zero.
            value -= np.log1p(ratio * (squares.sum() / dof))
        return value

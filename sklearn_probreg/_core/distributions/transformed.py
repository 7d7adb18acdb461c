"""A predictive distribution seen through a monotone map of the target."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..common import Array
from ..tolerances import EPS
from .base import as_levels
from .noise import Noise
from .predictive import Predictive
from .quadrature import crps_from_quantiles, in_chunks

_FAR = 1e12
_LOG_STEP = 0.1


class TargetMap(Protocol):
    """Both directions work on arrays of any shape, and give NaN where undefined."""

    def forward(self, y: Array) -> Array: ...

    def inverse(self, z: Array) -> Array: ...


def transform(base: Predictive, target_map: TargetMap) -> Predictive:
    """The distribution of `inverse(z)`, for `z` from `base`."""
    width = np.abs(base.loc) + np.where(np.isfinite(base.scale), base.scale, 0) + 1
    steps = np.array([-1e3, -1, 0, 1, 1e3]).reshape(5, *[1] * base.loc.ndim) * width
    images = target_map.inverse(base.loc + steps)
    with np.errstate(all="ignore"):
        slope = (images[-1] - images[0]) / (steps[-1] - steps[0])
        bend = np.abs(images - images[2] - slope * steps)
        affine = bend <= 1e-12 * (np.abs(images[2]) + np.abs(slope) * 1e3 * width)
    symmetric = base.noise.mean == 0
    if (affine & np.isfinite(slope)).all() and (symmetric or (slope > 0).all()):
        return Predictive(images[2], base.scale * np.abs(slope), base.noise)
    return TransformedPredictive(base.loc, base.scale, base.noise, target_map)


@dataclass(frozen=True, eq=False)
class TransformedPredictive(Predictive):
    """`loc` and `scale` are on the scale that the model was fitted on."""

    target_map: Any = None

    def __getitem__(self, rows: Any) -> Predictive:
        return replace(self, loc=self.loc[rows], scale=self.scale[rows])

    @property
    def _base(self) -> Predictive:
        return Predictive(self.loc, self.scale, self.noise)

    @property
    def _rising(self) -> Array:
        return self._slope(self.target_map.inverse(self.loc)) >= 0

    def _slope(self, y: Array) -> Array:
        """The forward map's derivative, by a five-point central difference."""
        quartiles = np.array([self._at(z) for z in self.noise.ppf(np.array([0.25, 0.75]))])
        step = 1e-3 * np.minimum(np.abs(quartiles[1] - quartiles[0]), np.abs(y))
        step = np.where(step > 0, step, 1e-3 * np.abs(quartiles[1] - quartiles[0]))
        step = np.maximum(step, 1e3 * EPS * np.abs(y))
        near, far = (
            self.target_map.forward(y + k * step) - self.target_map.forward(y - k * step)
            for k in (1, 2)
        )
        with np.errstate(all="ignore"):
            return (8 * near - far) / (12 * step)

    def _at(self, z: ArrayLike) -> Array:
        """Where the inverse ends (a square root's, at 0), the rest lands on that end."""
        outer = super()._at(z)
        inner = np.broadcast_to(self.loc, outer.shape)
        valid = self._invertible(outer)
        if valid.all():
            return self.target_map.inverse(outer)
        inner = np.where(valid, outer, inner)
        outer = np.clip(outer, inner - _FAR * self.scale, inner + _FAR * self.scale)
        for _ in range(80):
            middle = (inner + outer) / 2
            valid = self._invertible(middle)
            inner = np.where(valid, middle, inner)
            outer = np.where(valid, outer, middle)
        return self.target_map.inverse(inner)

    def _invertible(self, z: Array) -> Array:
        y = self.target_map.inverse(z)
        with np.errstate(invalid="ignore"):
            error = np.abs(self.target_map.forward(y) - z)
            return np.isinf(y) | (error <= 1e-6 * (np.abs(z) + self.scale))

    def _mapped(self, y: ArrayLike) -> Array:
        """`y` on the model's scale. Outside the map's domain, it is infinitely far."""
        y = self._observations(y) + np.zeros_like(self.loc)
        z = self.target_map.forward(y)
        above = (y > self.target_map.inverse(self.loc)) == self._rising
        return np.where(np.isnan(z), np.where(above, np.inf, -np.inf), z)

    def logpdf(self, y: ArrayLike) -> Array:
        z = self._mapped(y)
        with np.errstate(all="ignore"):
            jacobian = np.log(np.abs(self._slope(self._observations(y) + np.zeros_like(z))))
            density = self._base.logpdf(z) + jacobian
        return np.where(np.isnan(density), -np.inf, density)

    def cdf(self, y: ArrayLike) -> Array:
        z = self._mapped(y)
        return np.where(self._rising, self._base.cdf(z), self._base.sf(z))

    def sf(self, y: ArrayLike) -> Array:
        z = self._mapped(y)
        return np.where(self._rising, self._base.sf(z), self._base.cdf(z))

    def ppf(self, q: ArrayLike) -> Array:
        q = as_levels(q)
        return self._at(self.noise.ppf(np.where(self._rising, q, 1 - q)))

    def mode(self) -> Array:
        raise ValueError("A non-affine target map moves the mode. Use median().")

    def to_scipy(self) -> Any:
        raise ValueError("SciPy has no distribution for a non-affine target map.")

    def mean(self) -> Array:
        return self._moment(1, self.median())

    def std(self) -> Array:
        return np.sqrt(self._moment(2, self.mean()))

    def crps(self, y: ArrayLike) -> Array:
        self._moment(1, self.median())
        return crps_from_quantiles(self.ppf, self.cdf(y), self._observations(y))

    def _moment(self, order: int, center: Array) -> Array:
        """`E[y]` for order 1, and `E[(y - center)**2]` for order 2."""
        nodes, weights = _density_rule(self.noise)
        total, size, ends = np.zeros((3, *center.shape))
        with np.errstate(all="ignore"):
            for z, weight in in_chunks(nodes, weights, center):
                terms = weight * (self._at(z) - center) ** order
                total, size = total + terms.sum(axis=0), size + np.abs(terms).sum(axis=0)
                ends = ends + np.abs(terms * np.isin(z, nodes[[0, -1]])).sum(axis=0)
            # Polynomial tails underflow long before an exponential map overtakes them.
            heavy = self.noise.logpdf(np.array(_FAR)) > -1e-2 * _FAR
            overflows = heavy and np.isinf(self._at(_FAR) - self._at(-_FAR)).any()
        if overflows or not (np.isfinite(size) & (ends <= 1e-8 * size)).all():
            raise ValueError(
                "Through this target map the distribution has no finite moments (a "
                "Student-t through exp has no mean). Use median(), quantiles() or "
                "logpdf(), or give noise_var to make the predictive Gaussian."
            )
        return total + center if order == 1 else total


def _density_rule(noise: Noise) -> tuple[Array, Array]:
    """Nodes and weights for an expectation: trapezoids in log|z|, on both sides."""
    t = np.arange(-3.5, np.log(_FAR), _LOG_STEP)
    radii = np.exp(t - np.exp(-t))
    widths = _LOG_STEP * radii * (1 + np.exp(-t))
    nodes = np.concatenate([-radii[::-1], radii])
    weights = np.concatenate([widths[::-1], widths]) * np.exp(noise.logpdf(nodes))
    return nodes[weights > 1e-100], weights[weights > 1e-100]

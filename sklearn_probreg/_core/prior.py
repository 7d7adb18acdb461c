"""A Gaussian prior on parameters, and the penalty that it adds to a solver's loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .common import Array
from .linalg import covariance_root


@dataclass(frozen=True)
class Prior:
    """`params = mean + flat @ a + root @ b`, with `a` flat and `b` standard normal.

    A vector stands for a diagonal matrix, and None for no such part.
    """

    mean: Array
    root: Array | None
    flat: Array | None = None
    # The log volume of `a` for a unit volume of the user's parameters.
    log_flat_volume: float = 0.0

    @classmethod
    def of(cls, mean: Array, variance: float | Array) -> Prior:
        """Build a prior from a covariance matrix, or from variances, where infinity is flat."""
        if np.ndim(variance) == 2:
            return cls(mean, covariance_root(np.asarray(variance)))
        variances = variance + np.zeros(len(mean))
        flat = np.isinf(variances)
        deviations = np.sqrt(np.where(flat, 0, variances))
        root = deviations if deviations.any() else None
        return cls(mean, root, flat.astype(np.float64) if flat.any() else None)

    @cached_property
    def is_flat(self) -> bool:
        return self.root is None

    @property
    def whitener(self) -> Array:
        """`whitener @ (params - mean)` is standard normal. No parameter may be pinned."""
        if self.root is None:
            return np.zeros((0, len(self.mean)))
        if self.root.ndim == 2:
            return np.linalg.inv(self.root)
        proper = self.root > 0
        return np.eye(len(self.mean))[proper] / self.root[proper, None]

    def residuals(self, params: Array) -> Array:
        """Return the prior as more observations: their whitened residuals."""
        return self.whitener @ (self.mean - params)

    def penalty(self, origin: Array, axes: Array) -> Penalty:
        """Return the negative log density at `origin + axes @ b`, up to a constant."""
        rows = self.whitener @ axes
        return Penalty(rows.T @ rows, rows.T @ self.residuals(origin), np.zeros(axes.shape[1]))


@dataclass(frozen=True)
class Penalty:
    """`b @ precision @ b / 2 - rhs @ b + l1 @ |b|`, in a solver's coordinates `b`."""

    precision: Array
    rhs: Array
    l1: Array

    @classmethod
    def gaussian(cls, deviations: Array) -> Penalty:
        """The penalty of independent Gaussian priors about zero, with these deviations."""
        zeros = np.zeros(len(deviations))
        return cls(np.diag(deviations**-2.0), zeros, zeros)

    @classmethod
    def laplace(cls, deviations: Array) -> Penalty:
        """The penalty of independent Laplace priors about zero, with these deviations."""
        zeros = np.zeros(len(deviations))
        return cls(np.diag(zeros), zeros, np.sqrt(2) / deviations)

    @property
    def is_flat(self) -> bool:
        return not (self.precision.any() or self.l1.any())

    def __call__(self, b: Array) -> float:
        return float(b @ (self.precision @ b / 2 - self.rhs) + self.l1 @ np.abs(b))

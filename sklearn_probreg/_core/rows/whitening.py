"""Whitening: a map of the rows after which their noise is independent, of one variance."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..common import Array


class Whitening(Protocol):
    def whiten(self, values: Array) -> Array:
        """The last axis of `values` is the rows'. The result may be `values` itself."""

    def log_determinant(self, sample_weight: Array) -> float:
        """Of the inverse map. The log-likelihood is the whitened rows', less this."""


@dataclass(frozen=True)
class ErrorBars:
    """Division of each row by its `sigma`, if there is any."""

    sigma: Array | None

    def whiten(self, values: Array) -> Array:
        return values if self.sigma is None else values / self.sigma

    def log_determinant(self, sample_weight: Array) -> float:
        return 0.0 if self.sigma is None else float(sample_weight @ np.log(self.sigma))

    def variances(self, noise_vars: Array) -> Array:
        """Of each row and target. An error bar of 0 has no noise, even if that is unknown."""
        if self.sigma is None:
            return noise_vars
        sigma = self.sigma[:, None]
        return np.where(sigma > 0, noise_vars, 0) * sigma**2

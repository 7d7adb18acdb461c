"""Noise families, for the ``noise`` parameter of the regressors."""

from ._core.distributions.noise import Gaussian, Noise, StudentT
from ._core.distributions.skewed_noise import Laplace, Rayleigh

__all__ = ["Gaussian", "Laplace", "Noise", "Rayleigh", "StudentT"]

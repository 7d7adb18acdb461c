"""Noise families, for the ``noise`` parameter of the regressors."""

from ._core.distributions.noise import Gaussian, Laplace, Noise, Rayleigh, StudentT

__all__ = ["Gaussian", "Laplace", "Noise", "Rayleigh", "StudentT"]

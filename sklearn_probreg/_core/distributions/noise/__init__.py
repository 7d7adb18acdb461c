"""Noise families. Each describes its standard member, of location 0 and scale 1."""

from .base import Noise
from .gaussian import Gaussian, gaussian_or_t
from .laplace import Laplace
from .rayleigh import Rayleigh
from .student import StudentT

__all__ = ["Gaussian", "Laplace", "Noise", "Rayleigh", "StudentT", "gaussian_or_t"]

"""Noise families, for the ``noise`` parameter of the regressors."""

from ._core.distributions.noise import Gaussian, Laplace, Noise, Rayleigh, StudentT

__all__ = ["Gaussian", "Laplace", "Noise", "Rayleigh", "StudentT"]

# Pickles name a class by its module, which must be one that stays.
for _name in __all__:
    globals()[_name].__module__ = __name__

"""Ready models for :class:`~sklearn_probreg.NonlinearRegressor`, which need no ``p0``."""

from ._ready_curves.shapes import (
    Exponential,
    GaussianPeaks,
    Hill,
    Logistic,
    MichaelisMenten,
    PowerLaw,
)
from ._ready_curves.sinusoids import Sinusoids

__all__ = [
    "Exponential",
    "GaussianPeaks",
    "Hill",
    "Logistic",
    "MichaelisMenten",
    "PowerLaw",
    "Sinusoids",
]

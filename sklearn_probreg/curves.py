"""Ready models for :class:`~sklearn_probreg.NonlinearRegressor`, which need no ``p0``."""

from ._curves.decays import Exponential, PowerLaw
from ._curves.peaks import GaussianPeaks
from ._curves.saturating import Hill, Logistic, MichaelisMenten
from ._curves.sinusoids import Sinusoids

__all__ = [
    "Exponential",
    "GaussianPeaks",
    "Hill",
    "Logistic",
    "MichaelisMenten",
    "PowerLaw",
    "Sinusoids",
]

"""Probabilistic regression and generative classification, as scikit-learn estimators."""

import copyreg
import sys
from collections.abc import Callable
from types import ModuleType

from . import curves, noise
from ._classification.gaussian import (
    GaussianDensity,
    GaussianGenerativeClassifier,
    GaussianNaiveBayes,
)
from ._classification.generic import GenerativeClassifier
from ._core.distributions.base import Distribution
from ._core.distributions.empirical import Empirical, EmpiricalNoise, ResidualShape
from ._core.distributions.mixture import Mixture
from ._core.distributions.predictive import Predictive
from ._core.distributions.transformed import MonotoneMap, Transformed, TransformedPredictive
from ._core.inference.wald import JointTest
from ._evaluation.plots.curve import PredictiveDisplay
from ._evaluation.plots.diagnostics import CoverageDisplay, ResidualDisplay
from ._evaluation.plots.ellipses import EllipseDisplay
from ._evaluation.plots.search import SearchDisplay
from ._evaluation.scorers import Scorer, coverage_scorer, log_likelihood_scorer, neg_crps_scorer
from ._evaluation.wrappers import TargetMaps, predict_dist, predict_interval, sample_y, summary
from ._features.fourier import FourierFeatures
from ._features.polynomial import PolynomialFeatures
from ._interface.storage import PUBLIC_PATHS
from ._meta_regressors.calibrated import CalibratedRegressorCV
from ._meta_regressors.correlated import CorrelatedNoiseRegressor
from ._meta_regressors.heteroscedastic import HeteroscedasticRegressor
from ._regression.bayesian import BayesianPolyRegressor, BayesianPolyRegressorCV
from ._regression.nonlinear import NonlinearRegressor
from ._regression.point_estimates import MAPRegressor, MLERegressor
from ._regression.summary import Summary

__version__ = "0.2.0"

__all__ = [
    "BayesianPolyRegressor",
    "BayesianPolyRegressorCV",
    "CalibratedRegressorCV",
    "CorrelatedNoiseRegressor",
    "CoverageDisplay",
    "Distribution",
    "EllipseDisplay",
    "FourierFeatures",
    "GaussianDensity",
    "GaussianGenerativeClassifier",
    "GaussianNaiveBayes",
    "GenerativeClassifier",
    "HeteroscedasticRegressor",
    "MAPRegressor",
    "MLERegressor",
    "NonlinearRegressor",
    "PolynomialFeatures",
    "Predictive",
    "PredictiveDisplay",
    "ResidualDisplay",
    "Scorer",
    "SearchDisplay",
    "Summary",
    "coverage_scorer",
    "curves",
    "log_likelihood_scorer",
    "neg_crps_scorer",
    "noise",
    "predict_dist",
    "predict_interval",
    "sample_y",
    "summary",
]

# The parts of a distribution, and a test's result: users pickle them without naming them.
_PARTS = (
    *(Empirical, EmpiricalNoise, ResidualShape, Mixture, JointTest),
    *(MonotoneMap, TargetMaps, Transformed, TransformedPredictive),
)
_EXPORTS = {
    **{name: globals()[name] for name in __all__},
    **{f"curves.{name}": getattr(curves, name) for name in curves.__all__},
    **{f"noise.{name}": getattr(noise, name) for name in noise.__all__},
    **{part.__name__: part for part in _PARTS},
}


def new_instance(path: str) -> object:
    """Return a blank instance of a public class. Pickles call this, so its name must stay."""
    return object.__new__(_EXPORTS[path])


def _reduce(instance: object) -> tuple[Callable[[str], object], tuple[str], object]:
    """Name the class by its public path, where pickle would name its private module."""
    return new_instance, (PUBLIC_PATHS[type(instance)],), instance.__getstate__()


for _path, _export in _EXPORTS.items():
    if isinstance(_export, type):
        PUBLIC_PATHS[_export] = _path
        copyreg.pickle(_export, _reduce)


# A skops file names each class by its module. These modules held a public class in release
# 0.2.0 and have since moved, so one module that holds every public class stands in for them.
_MOVED = """
    _classification.density _core.distributions.monotone _core.distributions.noise.base
    _core.distributions.noise.gaussian _core.distributions.noise.laplace
    _core.distributions.noise.rayleigh _core.distributions.noise.student _curves _curves.decays
    _curves.peaks _curves.saturating _curves.sinusoids _evaluation.plots.coverage
    _evaluation.plots.residuals _noise_models _noise_models.calibrated _noise_models.correlated
    _noise_models.heteroscedastic _regression.map _regression.mle _regression.search
"""
_stand_in = ModuleType(f"{__name__}._moved")
vars(_stand_in).update({public.__name__: public for public in PUBLIC_PATHS})
sys.modules |= {f"{__name__}.{old}": _stand_in for old in _MOVED.split()}

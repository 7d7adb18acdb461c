"""Probabilistic regression and generative classification, as scikit-learn estimators."""

from . import curves, noise
from ._classification.density import GaussianDensity
from ._classification.gaussian import GaussianGenerativeClassifier, GaussianNaiveBayes
from ._classification.generic import GenerativeClassifier
from ._core.distributions.predictive import Predictive
from ._evaluation.plots.coverage import CoverageDisplay
from ._evaluation.plots.curve import PredictiveDisplay
from ._evaluation.plots.ellipses import EllipseDisplay
from ._evaluation.plots.search import SearchDisplay
from ._evaluation.scorers import Scorer, coverage_scorer, log_likelihood_scorer, neg_crps_scorer
from ._evaluation.wrappers import predict_dist
from ._features.fourier import FourierFeatures
from ._features.polynomial import PolynomialFeatures
from ._regression.bayesian import BayesianPolyRegressor
from ._regression.map import MAPRegressor
from ._regression.mle import MLERegressor
from ._regression.nonlinear import NonlinearRegressor
from ._regression.search import BayesianPolyRegressorCV
from ._regression.summary import Summary

__version__ = "0.1.0"

__all__ = [
    "BayesianPolyRegressor",
    "BayesianPolyRegressorCV",
    "CoverageDisplay",
    "EllipseDisplay",
    "FourierFeatures",
    "GaussianDensity",
    "GaussianGenerativeClassifier",
    "GaussianNaiveBayes",
    "GenerativeClassifier",
    "MAPRegressor",
    "MLERegressor",
    "NonlinearRegressor",
    "PolynomialFeatures",
    "Predictive",
    "PredictiveDisplay",
    "Scorer",
    "SearchDisplay",
    "Summary",
    "coverage_scorer",
    "curves",
    "log_likelihood_scorer",
    "neg_crps_scorer",
    "noise",
    "predict_dist",
]

# Pickles name a class by its module, which must be one that stays.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

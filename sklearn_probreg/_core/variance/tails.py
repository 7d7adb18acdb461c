"""The width and the tails of the noise, from errors on rows that the fit has not seen.

Leave-one-out is in closed form: a row's error is its residual over `1 - leverage`.
"""

import math

import numpy as np
from scipy.optimize import minimize

from ..common import Array
from ..distributions.noise import StudentT
from ..inference.additive import AdditiveModel
from ..solvers.outliers import weighted_quantiles
from ..tolerances import ROUGH
from .residuals import Residuals

_LEAST_DF = 2.5  # the variance stays finite
_MOST_DF = 1000.0  # as good as Gaussian
_MOST_LOG_STRETCH = 20.0  # it only keeps the search from overflowing
_WITHIN_ONE_STD = 0.68


def inflation(model: AdditiveModel) -> float:
    """The factor on a model's predictive variances, for not knowing the noise's level."""
    return model.noise.widened(model.noise_dof).variance / model.noise.variance


def fit_tails(
    model: AdditiveModel, residuals: Residuals, log_variance: Array
) -> tuple[float, float]:
    """The likeliest factor on the error bars, and degrees of freedom of a Student-t.

    Each row's `log_variance` was learned without it.
    """
    usable = residuals.kept > ROUGH  # each of the rest decides a parameter alone
    units = (residuals.kept * model.noise_vars * np.exp(log_variance))[usable]
    errors = np.sqrt(residuals.squares[usable] / units / inflation(model))
    function_vars = residuals.function_vars[usable] / units
    shares = residuals.weight[usable] / residuals.weight[usable].sum()

    def cost(point: Array) -> float:
        log_stretch, inverse_df = point
        family = StudentT(1 / inverse_df)
        scale = np.sqrt((math.exp(2 * log_stretch) + function_vars) / family.variance)
        return shares @ (np.log(scale) - family.logpdf(errors / scale))

    # The tails are never lighter than Gaussian noise would give with so many residuals.
    most_df = np.clip(residuals.dof.sum(), _LEAST_DF, _MOST_DF)
    bounds = [(-_MOST_LOG_STRETCH, _MOST_LOG_STRETCH), (1 / most_df, 1 / _LEAST_DF)]
    # A long first step would end where the cost is flat. So start at the errors' own size, as
    # a given noise_var may be far off, and with heavy tails, which bound the slope.
    start = [math.log(weighted_quantiles(errors, shares, _WITHIN_ONE_STD)), 1 / _LEAST_DF]
    log_stretch, inverse_df = minimize(cost, start, bounds=bounds).x
    return math.exp(log_stretch), float(1 / inverse_df)

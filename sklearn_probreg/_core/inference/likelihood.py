"""The log-likelihood of Gaussian noise, from the residuals' scatter alone."""

import math

import numpy as np

from ..common import LOG_2PI, Array


def gaussian_log_likelihood(scatter: Array, noise_cov: Array, n_rows: float) -> float:
    """Both matrices are (targets, targets), of whitened rows. An exact fit has no bound."""
    if len(noise_cov) == 1 and (variance := noise_cov.item()) > 0:  # far quicker than LAPACK
        return -(n_rows * (LOG_2PI + math.log(variance)) + scatter.item() / variance) / 2
    sign, log_determinant = np.linalg.slogdet(noise_cov)
    if sign <= 0:
        return math.inf
    misfit = np.trace(np.linalg.solve(noise_cov, scatter))
    return float(n_rows * (len(noise_cov) * LOG_2PI + log_determinant) + misfit) / -2

"""Error bars that are correlated between rows: `sigma` as a covariance matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ..common import Array


@dataclass(frozen=True)
class CorrelatedErrors:
    """A `Whitening`, by the upper Cholesky factor of the rows' covariance."""

    factor: Array

    def whiten(self, values: Array) -> Array:
        if not values.size:
            return values
        columns = values.reshape(-1, len(self.factor)).T
        return solve_triangular(self.factor, columns, trans="T", check_finite=False).T.reshape(
            values.shape
        )

    def log_determinant(self, sample_weight: Array) -> float:
        return float(sample_weight @ np.log(self.factor.diagonal()))

"""The evidence of whitened rows, with the coefficients and the drift integrated out.

The coefficients get a flat prior here, which makes this the restricted likelihood
(Patterson and Thompson, 1971), and the same for every linear regressor.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..common import Array, or_one
from ..linalg import column_norms
from ..tolerances import NEGLIGIBLE, ROUNDING

# The drift's variances that are tried, as the ratio of its squares to one row's noise.
_LOG_GAINS = np.arange(-7, 28, 0.4)
_GAINS = np.exp(_LOG_GAINS)
# The bare evidence often peaks at no drift, however much the data still allow. So the
# prior on its log variance rises slowly, up to a drift that dwarfs all the residuals.
_DRIFT_PRIOR_POWER = 0.25
_LARGEST_DRIFT = 1e4


def orthonormalised(columns: Array, n_drift: int) -> Array:
    """`[drift's terms | terms | y]` as `[a basis of the terms | drift's terms | residual]`.

    The evidence is the same but for a constant, and a Gram matrix of these is safe.
    """
    terms, y = columns[n_drift:-1].T, columns[-1]
    left, values, _ = np.linalg.svd(terms / or_one(column_norms(terms)), full_matrices=False)
    basis = left[:, values > NEGLIGIBLE].T
    return np.vstack([basis, columns[:n_drift], y - (basis @ y) @ basis])


@dataclass(frozen=True)
class Evidence:
    """It is called with whitened columns, in the order that `orthonormalised` gives."""

    n_drift: int  # terms
    dof: float  # rows, less the rank of the estimator's terms
    noise_var: float | None  # None to learn it
    residual_var: float  # about the least-squares fit

    def __call__(self, columns: Array) -> tuple[float, float]:
        """The log evidence, up to a constant, and the drift's variance.

        That variance is summed over, and what is returned is its posterior's geometric mean.
        """
        gram = columns @ columns.T
        rank = len(gram) - self.n_drift - 1
        log_determinant, scatter = _eliminate(gram, rank)
        if not self.n_drift:
            return float(self._fit(scatter[0])[0] - log_determinant / 2), 0.0
        # Along the drift's own directions, every variance costs one sum (MacKay, 1992).
        squares, directions, _ = lapack.dsyevd(scatter[:-1, :-1])
        signals = (scatter[-1, :-1] @ directions) ** 2
        variances = _GAINS / gram.diagonal()[rank:-1].sum()
        gains = 1 + variances[:, None] * np.abs(squares)
        misfit = scatter[-1, -1] - variances * ((1 / gains) @ signals)
        misfit = np.maximum(misfit, ROUNDING * scatter[-1, -1])
        values = self._fit(misfit) - np.log(gains).sum(axis=1) / 2
        drift_vars = variances * (self.noise_var or misfit / self.dof)
        values += _DRIFT_PRIOR_POWER * _LOG_GAINS
        values -= drift_vars / (_LARGEST_DRIFT * self.residual_var)
        highest = values.max()
        weights = np.exp(values - highest)
        total = weights.sum()
        variance = np.exp(weights @ np.log(variances) / total)
        return float(highest + np.log(total) - log_determinant / 2), float(variance)

    def _fit(self, misfit: Array) -> Array:
        if self.noise_var is None:
            return np.log(misfit / self.residual_var) * (-self.dof / 2)
        return misfit / (-2 * self.noise_var)


def _eliminate(gram: Array, rank: int) -> tuple[float, Array]:
    """The leading block's log determinant, and the Gram matrix of what it leaves."""
    if not rank:
        return 0.0, gram
    upper, solved, _ = lapack.dposv(gram[:rank, :rank], gram[:rank, rank:])
    return 2 * np.log(upper.diagonal()).sum(), gram[rank:, rank:] - gram[rank:, :rank] @ solved

"""The contents of a summary: estimates with their errors, and figures of the whole fit."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy.special import chdtrc, stdtr, stdtrit

from ..common import LOG_2PI, Array, Table, or_one
from ..rows.blocks import square_matrix
from ..rows.sample import Sample
from ..tolerances import DISTINCT
from .belief import Joint, ParameterBelief
from .prediction import FittedModel
from .wald import JointTest

# Each figure is a number for the whole fit, an array with one per target, or None to omit it.
type Figures = dict[str, float | Array | None]

# The steps are in standard errors. Long ones suit a linear function, whose only error is its
# rounding, and short ones a curved function.
_STEPS = 16.0 ** np.arange(1, -5, -1)

_ALL_ROWS = 10_000
_RUNS, _RUN_ROWS = 16, 256


@dataclass(frozen=True)
class Estimates:
    """Flat arrays, with one entry per estimate."""

    values: Array
    errors: Array
    identified: Array
    dof: float | Array  # CR2's clustered errors have one for each estimate.
    bounds: Array | None = None  # No interval crosses these, of shape (2, estimates).
    pruned: Array | None = None  # Which were set to zero, if the model selects its terms.
    shifts: Array | float = 0.0  # How far each of those would move if it were kept.
    joint: Sequence[Joint] = ()  # One for each set of estimates that was fitted apart.

    def tests(self) -> dict[str, Array]:
        """Two-sided t-tests against zero."""
        with np.errstate(divide="ignore"):
            t = self.values / np.where(self.values == 0, 1.0, self.errors)
        if self.bounds is not None:  # A fixed parameter was not estimated.
            t = np.where(self.bounds[0] == self.bounds[1], np.nan, t)
        return {"t": t, "p_value": 2 * stdtr(self._t_dof, -np.abs(t))}

    @property
    def _t_dof(self) -> Array:
        """With no degree of freedom the error is infinite, and any t distribution will do."""
        return or_one(np.asarray(self.dof))

    def critical_values(self, coverage: float) -> Array:
        return stdtrit(self._t_dof, (1 + coverage) / 2)

    def interval(self, coverage: float) -> tuple[Array, Array]:
        reach = self.errors * self.critical_values(coverage)
        lower = np.minimum(self.values + self.shifts - reach, self.values)
        upper = np.maximum(self.values + self.shifts + reach, self.values)
        if self.bounds is None:
            return lower, upper
        return lower.clip(*self.bounds), upper.clip(*self.bounds)


class ParametricModel(FittedModel, Protocol):
    """A fitted model whose parameters a user reads."""

    @property
    def y_is_1d(self) -> bool: ...

    @property
    def is_maximum_likelihood(self) -> bool:
        """Whether it has no prior, so that p values and AIC have a meaning."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """What to warn of, when the uncertainty is asked for."""

    def estimates(self) -> Estimates:
        """Return the parameters, as the user states them."""

    def derived(self, function: Callable[[Array], Array]) -> Sequence[Estimates]:
        """A function of the user's parameters, for each set of them that was fitted apart."""

    def figures(self) -> Figures:
        """Return what describes the whole fit."""


def information_criteria(
    log_likelihood: float | Array, n_parameters: float, n_variances: int, n_rows: float
) -> Figures:
    """Return AIC and BIC as in statsmodels, and AICc as in Burnham and Anderson (2002).

    Only the last counts the noise's learned variances, which in the others would shift every
    model alike.
    """
    deviance, n_learned = -2 * log_likelihood, n_parameters + n_variances
    spare = n_rows - n_learned - 1
    return {
        "log_likelihood": log_likelihood,
        "aic": deviance + 2 * n_parameters,
        "aicc": deviance + 2 * n_learned * n_rows / spare if spare > 0 else None,
        "bic": deviance + math.log(n_rows) * n_parameters,
    }


def overall_f_test(tests: Sequence[JointTest | None]) -> Figures:
    """Return the figures of each target's test, if they all have one."""
    found = np.array([(test.statistic, test.p_value) for test in tests if test])
    return dict(zip(["f_statistic", "f_p_value"], found.T)) if all(tests) else {}


def goodness_of_fit(
    residual_squares: Array, total_squares: Array, n_rows: float, dof: float
) -> Figures:
    """Return R² from weighted sums of squares, the second about the mean.

    A constant `y` has none.
    """
    figures: Figures = {"r_squared": None, "adjusted_r_squared": None, "residual_dof": dof}
    if total_squares.all():
        unexplained = residual_squares / total_squares
        figures["r_squared"] = 1 - unexplained
        figures["adjusted_r_squared"] = 1 - unexplained * (n_rows - 1) / dof if dof else None
    return figures


def chi_squared_test(chi_squared: float | Array, dof: float) -> Figures:
    """Whether the scatter agrees with error bars that are known in full."""
    if dof <= 0:
        return {}
    p_value = chdtrc(dof, chi_squared)
    return {"chi2": chi_squared, "reduced_chi2": chi_squared / dof, "chi2_p_value": p_value}


def delta_method(
    function: Callable[[Array], Array], belief: ParameterBelief, to_users: Array | None = None
) -> Estimates:
    """Find the errors of a function of the parameters, from its gradient (Oehlert, 1992).

    Parameters
    ----------
    function : callable
        It maps the belief's parameters, of shape (parameters,), to a flat array.
    belief : ParameterBelief
        The parameters' mean and covariance.
    to_users : ndarray of shape (parameters, parameters), default=None
        It takes the belief's parameters to the user's, if they differ. Only CR2 needs it.

    Returns
    -------
    estimates : Estimates
        One entry for each of the function's values.
    """
    values, size = function(belief.mean), len(belief.mean)
    diagonal = np.arange(size)
    errors = np.sqrt(belief.variance(square_matrix(size, np.ones(size), diagonal, diagonal)))
    units = np.maximum(np.where(errors < np.inf, errors, 0), DISTINCT * np.abs(belief.mean))
    with np.errstate(all="ignore"):
        differences = partial(_differences, function, belief.mean, n_values=len(values))
        slopes = [differences(j, unit or 1.0) for j, unit in enumerate(units)]
        gradients = _steadiest(np.stack(slopes, axis=1))
    if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
        raise ValueError("func is NaN or infinite at the fitted parameters, or next to them.")
    identified = ~belief.unidentified(gradients)
    has_error = identified & ~belief.unreplicated(gradients).any(axis=0)
    errors = np.where(has_error, np.sqrt(belief.variance(gradients)), np.inf)
    if belief.replication is None:
        return Estimates(values, errors, identified, belief.dof)
    # Each parameter brings its degrees of freedom, by its share of the function's variance.
    to_users = np.eye(size) if to_users is None else to_users
    shares = np.linalg.solve(to_users.T, gradients).T ** 2 * belief.variance(to_users.T)
    return Estimates(values, errors, identified, belief.replication.mixed(shares) * has_error)


def _differences(
    function: Callable[[Array], Array], params: Array, j: int, unit: float, n_values: int
) -> Array:
    """Return central differences in one parameter, of shape (steps, values)."""
    slopes = np.full((len(_STEPS), n_values), np.nan)
    for slope, step in zip(slopes, unit * _STEPS):
        ahead, behind = params.copy(), params.copy()
        ahead[j] += step
        behind[j] -= step
        with suppress(ValueError, ArithmeticError):  # A long step may leave the domain.
            slope[:] = (function(ahead) - function(behind)) / (ahead[j] - behind[j])
    return slopes


def _steadiest(slopes: Array) -> Array:
    """Pick, among the step sizes along the first axis, the one that changed the slope least."""
    changes = np.abs(np.diff(slopes, axis=0) / slopes[1:])
    best = np.where(np.isnan(changes), np.inf, changes)[::-1].argmin(axis=0)
    return np.take_along_axis(slopes[::-1], best[None], axis=0)[0]


def gaussian_log_likelihood(scatter: Array, noise_cov: Array, n_rows: float) -> float:
    """Return the log-likelihood of whitened rows, which is infinite for an exact fit.

    `scatter` and `noise_cov` have shape (targets, targets).
    """
    # This is far quicker than LAPACK.
    if len(noise_cov) == 1 and (variance := noise_cov.item()) > 0:
        return -(n_rows * (LOG_2PI + math.log(variance)) + scatter.item() / variance) / 2
    sign, log_determinant = np.linalg.slogdet(noise_cov)
    if sign <= 0:
        return math.inf
    misfit = np.trace(np.linalg.solve(noise_cov, scatter))
    return float(n_rows * (len(noise_cov) * LOG_2PI + log_determinant) + misfit) / -2


def lag_one_autocorrelation(sample: Sample, predict: Callable[[Table], Array]) -> Array:
    """Return the autocorrelation of each target's residuals, in row order."""
    rows, n_runs = _runs(len(sample))
    part = sample.part(rows)
    assert part.y is not None
    residuals = part.whitening.whiten((part.y - predict(part.X)).T)
    return np.array([_lag_one(row, n_runs) for row in residuals])


def autocorrelation_of(residuals: Array) -> Array:
    """Return the lag-one autocorrelation of whitened residuals, of shape (targets, rows)."""
    rows, n_runs = _runs(residuals.shape[1])
    return np.array([_lag_one(row[rows], n_runs) for row in residuals])


def _runs(n_rows: int) -> tuple[slice | Array, int]:
    """Pick evenly spaced runs of rows from long data, so that a fit stays one pass."""
    if n_rows <= _ALL_ROWS:
        return slice(None), 1
    starts = np.arange(_RUNS) * (n_rows - _RUN_ROWS) // (_RUNS - 1)
    return (starts[:, None] + np.arange(_RUN_ROWS)).ravel(), _RUNS


def _lag_one(values: Array, n_runs: int) -> float:
    runs = (values - values.sum() / len(values)).reshape(n_runs, -1)
    return np.vdot(runs[:, 1:], runs[:, :-1]) / (np.vdot(runs, runs) or 1.0)

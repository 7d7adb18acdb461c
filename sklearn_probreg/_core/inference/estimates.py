"""Estimates with their errors: the rows of a summary, and the figures below them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import chdtrc

from ..common import Array
from ..distributions.noise import gaussian_or_t
from .fitted import FittedModel

# A number for the whole fit, an array with one per target, or None to leave it out.
type Figures = dict[str, float | Array | None]


@dataclass(frozen=True)
class Estimates:
    """Flat arrays, with one entry per estimate."""

    values: Array
    errors: Array
    identified: Array
    dof: float
    bounds: Array | None = None  # of shape (2, estimates): no interval crosses them
    pruned: Array | None = None  # which were set to zero, if the model selects its terms
    shifts: Array | float = 0.0  # how far each of those would move if it were kept

    def tests(self) -> dict[str, Array]:
        """Two-sided t-tests against zero."""
        with np.errstate(divide="ignore"):
            t = self.values / np.where(self.values == 0, 1.0, self.errors)
        if self.bounds is not None:  # a fixed parameter was not estimated
            t = np.where(self.bounds[0] == self.bounds[1], np.nan, t)
        return {"t": t, "p_value": 2 * gaussian_or_t(self.dof).sf(np.abs(t))}

    def interval(self, coverage: float) -> tuple[Array, Array]:
        reach = self.errors * gaussian_or_t(self.dof).ppf(np.array((1 + coverage) / 2))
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

    def estimates(self) -> Estimates:
        """The parameters, as the user states them."""

    def derived(self, function: Callable[[Array], Array]) -> Sequence[Estimates]:
        """A function of the user's parameters, for each set of them that was fitted apart."""

    def figures(self) -> Figures:
        """What describes the whole fit."""


def information_criteria(
    log_likelihood: float | Array, n_parameters: float, n_rows: float
) -> Figures:
    """As in statsmodels, the noise's scale is not counted as a parameter."""
    aic, spare = 2 * n_parameters - 2 * log_likelihood, n_rows - n_parameters - 1
    return {
        "log_likelihood": log_likelihood,
        "aic": aic,
        "aicc": aic + 2 * n_parameters * (n_parameters + 1) / spare if spare > 0 else None,
        "bic": math.log(n_rows) * n_parameters - 2 * log_likelihood,
    }


def goodness_of_fit(residual_squares: Array, total_squares: Array, dof: float) -> Figures:
    """Both sums are weighted, and the second is about the mean. A constant `y` has no R²."""
    r_squared = 1 - residual_squares / total_squares if total_squares.all() else None
    return {"r_squared": r_squared, "residual_dof": dof}


def chi_squared_test(chi_squared: float | Array, dof: float) -> Figures:
    """Whether the scatter agrees with error bars that are known in full."""
    if dof <= 0:
        return {}
    p_value = chdtrc(dof, chi_squared)
    return {"chi2": chi_squared, "reduced_chi2": chi_squared / dof, "chi2_p_value": p_value}

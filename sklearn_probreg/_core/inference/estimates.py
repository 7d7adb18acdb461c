"""Estimates with their errors: the rows of a summary, and the figures below them."""

import math
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from ..common import Array
from ..distributions.noise import gaussian_or_t
from .belief import ParameterBelief
from .fitted import FittedModel

# A number for the whole fit, an array with one per target, or None to leave it out.
Figures: TypeAlias = dict[str, float | Array | None]


@dataclass(frozen=True)
class Estimates:
    """Flat arrays, with one entry per estimate."""

    values: Array
    errors: Array
    identified: Array
    dof: float

    def tests(self) -> dict[str, Array]:
        """Two-sided t-tests against zero."""
        with np.errstate(divide="ignore"):
            t = self.values / np.where(self.values == 0, 1.0, self.errors)
        return {"t": t, "p_value": 2 * gaussian_or_t(self.dof).sf(np.abs(t))}

    def interval(self, coverage: float) -> tuple[Array, Array]:
        reach = self.errors * gaussian_or_t(self.dof).ppf(np.array((1 + coverage) / 2))
        return self.values - reach, self.values + reach


class ParametricModel(FittedModel, Protocol):
    """A fitted model whose parameters a user reads."""

    @property
    def y_is_1d(self) -> bool: ...

    @property
    def beliefs(self) -> tuple[ParameterBelief, ...]:
        """One for each set of parameters that was fitted apart from the others."""

    @property
    def is_maximum_likelihood(self) -> bool:
        """Whether it has no prior, so that p values and AIC have a meaning."""

    def estimates(self) -> Estimates:
        """The parameters, as the user states them."""

    def figures(self) -> Figures:
        """What describes the whole fit."""


def information_criteria(
    log_likelihood: float | Array, n_parameters: float, n_rows: float
) -> Figures:
    """As in statsmodels, the noise's scale is not counted as a parameter."""
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": math.log(n_rows) * n_parameters - 2 * log_likelihood,
    }

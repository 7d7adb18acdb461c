"""Reasons to doubt a model's uncertainty, which it gives when that is asked for.

A fit and a point prediction are sound in spite of them, and so stay quiet.
"""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar

import numpy as np
from scipy.special import chdtrc

from ..common import Array
from ..distributions.noise import Noise
from ..rows.sample import WeightSummary
from ..solvers.outliers import weighted_quantiles
from ..tolerances import DISTINCT

# Past this mean weight, the two readings of whole weights differ by over twice in every error.
_AMBIGUOUS_WEIGHT = 4.0
# With residuals of this many times the given variance, a 95% interval covers 83%.
_CONTRADICTED = 2.0

_is_hushed = ContextVar("is_hushed", default=False)


def hushed(on: bool = True) -> AbstractContextManager[object]:
    """Return a context with no doubts, for code that judges or mends the uncertainty itself."""
    return _is_hushed.set(on or _is_hushed.get())


def warn_of(doubts: Iterable[str]) -> None:
    for doubt in () if _is_hushed.get() else doubts:
        warnings.warn(doubt, stacklevel=4)


def find_doubts(tally: WeightSummary, excess: float, residual_dof: float) -> tuple[str, ...]:
    """Return the doubts about a fit, whose residuals have `excess` times the noise variance."""
    doubts, dof = [], max(residual_dof, 1.0)
    is_guessed = not (tally.is_relative or tally.is_declared)
    if is_guessed and tally.total > _AMBIGUOUS_WEIGHT * tally.count:
        doubts.append(
            f"sample_weight holds whole numbers that average {tally.total / tally.count:,.1f}, "
            "and they were read as counts of repeated rows. If they are populations or survey "
            "weights, the errors are far too small. Say which they are, with "
            "weight_type='counts' or weight_type='relative'."
        )
    if excess > _CONTRADICTED and chdtrc(dof, excess * dof) < DISTINCT:
        doubts.append(
            f"The residuals' variance is {excess:.3g} times the given noise_var, so errors and "
            "intervals that trust it are too narrow. Use noise_var='auto', or a larger one."
        )
    return tuple(doubts)


def robust_excess(z: Array, weight: Array, noise: Noise) -> float:
    """Return the variance of standardised residuals over their family's, outliers aside."""
    levels = np.array([0.1, 0.9])
    return float(np.ptp(weighted_quantiles(z, weight, levels)) / np.ptp(noise.ppf(levels))) ** 2

"""The delta method: the uncertainty of a function of the parameters, by its gradient."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..common import Array
from ..rows.table import square_matrix
from ..tolerances import DISTINCT
from .belief import ParameterBelief
from .estimates import Estimates

# In standard errors. Long steps suit a linear function, whose only error is its rounding,
# and short ones a curved function.
_STEPS = 16.0 ** np.arange(1, -5, -1)


def delta_method(function: Callable[[Array], Array], belief: ParameterBelief) -> Estimates:
    """`function` takes the belief's own parameters, and returns a flat array."""
    values, size = function(belief.mean), len(belief.mean)
    diagonal = np.arange(size)
    errors = np.sqrt(belief.variance(square_matrix(size, np.ones(size), diagonal, diagonal)))
    units = np.maximum(np.where(errors < np.inf, errors, 0), DISTINCT * np.abs(belief.mean))
    with np.errstate(all="ignore"):
        slopes = [
            _differences(function, belief.mean, j, unit or 1.0, len(values))
            for j, unit in enumerate(units)
        ]
        gradients = _steadiest(np.stack(slopes, axis=1))
    if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
        raise ValueError("func is NaN or infinite at the fitted parameters, or next to them.")
    identified = ~belief.unidentified(gradients)
    errors = np.where(identified, np.sqrt(belief.variance(gradients)), np.inf)
    return Estimates(values, errors, identified, belief.dof)


def _differences(
    function: Callable[[Array], Array], params: Array, j: int, unit: float, n_values: int
) -> Array:
    """Central differences in one parameter, of shape (steps, values)."""
    slopes = np.full((len(_STEPS), n_values), np.nan)
    for slope, step in zip(slopes, unit * _STEPS):
        ahead, behind = params.copy(), params.copy()
        ahead[j] += step
        behind[j] -= step
        with suppress(ValueError, ArithmeticError):  # a long step may leave the domain
            slope[:] = (function(ahead) - function(behind)) / (ahead[j] - behind[j])
    return slopes


def _steadiest(slopes: Array) -> Array:
    """Of the successive steps along the first axis, the one that changed the slope least."""
    changes = np.abs(np.diff(slopes, axis=0) / slopes[1:])
    best = np.where(np.isnan(changes), np.inf, changes)[::-1].argmin(axis=0)
    return np.take_along_axis(slopes[::-1], best[None], axis=0)[0]

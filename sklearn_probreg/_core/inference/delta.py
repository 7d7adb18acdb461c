"""The delta method: the uncertainty of a function of the parameters, by its gradient."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..common import Array
from ..tolerances import DISTINCT
from .belief import ParameterBelief
from .estimates import Estimates

# In standard errors. A central difference is then right to about eight digits.
_STEP = 1e-4


def delta_method(function: Callable[[Array], Array], belief: ParameterBelief) -> Estimates:
    """`function` takes the belief's own parameters, and returns a flat array."""
    values, size = function(belief.mean), len(belief.mean)
    errors = np.sqrt(belief.variance(sparse.eye_array(size, format="csr")))
    steps = _STEP * np.nan_to_num(errors, posinf=0)
    steps = np.maximum(steps, _STEP * DISTINCT * np.abs(belief.mean))  # above the rounding
    gradients = np.empty((size, len(values)))
    for j, step in enumerate(np.where(steps > 0, steps, DISTINCT)):
        ahead, behind = belief.mean.copy(), belief.mean.copy()
        ahead[j] += step
        behind[j] -= step
        gradients[j] = (function(ahead) - function(behind)) / (ahead[j] - behind[j])
    if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
        raise ValueError("func is NaN or infinite at the fitted parameters, or next to them.")
    identified = ~belief.unidentified(gradients)
    errors = np.where(identified, np.sqrt(belief.variance(gradients)), np.inf)
    return Estimates(values, errors, identified, belief.dof)

"""`NonlinearRegressor`'s parameters, checked against the model and the data."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.common import Array
from .._core.curves.curve import Curve
from .._core.distributions.noise import Gaussian, Noise
from .._core.prior import Prior
from .._core.tolerances import SMALLEST
from .._interface.parameters import (
    check_array_of,
    check_covariance,
    check_noise_var,
    check_prior_mean,
    check_prior_var,
    require_instance,
)


def find_start(model: Any, p0: Any, x: Array, y: Array, weight: Array) -> Array:
    require_instance(model, "model")
    if not callable(model):
        raise ValueError(f"model must be a function model(x, *params), not {model!r}.")
    if p0 is not None:
        return check_array_of(np.atleast_1d(p0), "p0", (max(np.size(p0), 1),))
    if not hasattr(model, "start"):
        raise ValueError(
            "p0 is required: give a starting value for each parameter. Only the "
            "models of sklearn_probreg.curves find their own."
        )
    return model.start(x, y[:, 0], weight)


def check_start(curve: Curve, start: Array, given: bool) -> Array:
    """A start that the model found for itself is moved inside the bounds."""
    names, inside = parameter_names(curve.model, len(start)), start.clip(*curve.bounds)
    outside = np.array(names)[(inside != start) | ~np.isfinite(start)]
    if len(outside) and given:
        raise ValueError(f"p0 is infinite or outside the bounds for {', '.join(outside)}.")
    if not (np.abs(curve(inside)) < 1 / SMALLEST).all():
        raise ValueError(
            f"The model returned NaN or infinity at the start, {inside.tolist()}, or a value "
            "whose square overflows. Choose a p0 at which it is defined for every row."
        )
    return inside


def check_bounds(value: Any, n_params: int) -> Array:
    if value is None:
        return np.outer([-np.inf, np.inf], np.ones(n_params))
    if not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), not {value!r}.")
    ends = [check_array_of(end, "Each end of bounds", (), (n_params,)) for end in value]
    bounds = np.array([end + np.zeros(n_params) for end in ends])
    if (bounds[0] >= bounds[1]).any():
        raise ValueError("Each lower end of bounds must be below its upper end.")
    return bounds


def check_noise_cov(noise_var: Any, n_outputs: int, noise: Noise) -> Array | None:
    if np.ndim(noise_var) < 2:
        variances = check_noise_var(noise_var, n_outputs)
        return None if variances is None else np.diag(variances)
    if not isinstance(noise, Gaussian):
        raise ValueError("noise_var can be a matrix only with Gaussian noise.")
    matrix = check_array_of(noise_var, "noise_var", (n_outputs, n_outputs))
    return check_covariance(matrix, "noise_var", definite=True)


def check_prior(prior_var: Any, prior_mean: Any, n_params: int) -> Prior:
    variance = check_prior_var(prior_var, n_params)
    if isinstance(variance, str) or (np.ndim(variance) == 1 and not np.all(variance)):
        raise ValueError(
            f"prior_var must be positive numbers here, not {prior_var!r}. To fix "
            "a parameter, write its value into the model."
        )
    if np.ndim(variance) == 2:
        check_covariance(np.asarray(variance), "prior_var", definite=True)
    mean = check_prior_mean(prior_mean, n_params) + np.zeros(n_params)
    return Prior.of(mean, variance)


def parameter_names(model: Callable[..., Any], n_params: int) -> list[str]:
    signature = inspect.signature(model)
    try:
        _, *bound = signature.bind(None, *range(n_params)).arguments.items()
    except TypeError as error:
        raise ValueError(
            f"p0 has {n_params} values, which do not suit the model{signature}: {error}."
        ) from None
    return [
        f"{name}{i}" if isinstance(value, tuple) else name
        for name, value in bound
        for i in range(np.size(value))
    ]

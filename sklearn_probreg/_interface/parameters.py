"""Checks of the estimators' parameters. Each error names the parameter."""

import math
from collections.abc import Collection
from numbers import Real

import numpy as np

from .._core.common import Array, require_room
from .._core.distributions.noise import Gaussian, Noise, StudentT
from .._core.distributions.skewed_noise import Laplace, Rayleigh
from .._core.linalg import equilibrate
from .._core.linear.problem import LEARNED_PRIORS, PriorVar
from .._core.rows.basis import count_terms
from .._core.tolerances import DISTINCT, ROUNDING

# A covariance that was printed to eight digits, and typed again, can be off by this much.
_ASYMMETRY = 1e-8
# This is far past the degree, about 30, up to which float64 can tell monomials apart.
MAX_DEGREE = 100
_NOISES = {
    "gaussian": Gaussian(),
    "laplace": Laplace(),
    "rayleigh": Rayleigh(),
    "student_t": StudentT(),
}


def check_option(value: object, name: str, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {list(options)}, not {value!r}.")
    return value


def check_count(value: object, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer, {least} or more, not {value!r}.")
    return int(value)


def check_degree(value: object, n_inputs: int, name: str = "degree") -> int:
    degree = check_count(value, name)
    if degree > MAX_DEGREE:
        raise ValueError(f"{name} is {degree:,}, and the limit is {MAX_DEGREE}. Lower it.")
    require_room(count_terms(n_inputs, degree), "One row of these terms", "Lower the degree.")
    return degree


def check_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def require_instance(value: object, name: str) -> None:
    if isinstance(value, type):
        raise ValueError(f"{name} must be an instance, not a class: write {value.__name__}().")


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def check_array_of(value: object, name: str, *shapes: tuple[int, ...]) -> Array:
    """Return a copy in float64, with one of these shapes and no NaN."""
    try:
        array = np.array(value, dtype=np.float64)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numeric, not {value!r}.") from None
    if array.shape not in shapes:
        allowed = " or ".join(f"shape {s}" if s else "a number" for s in shapes)
        raise ValueError(f"{name} must be {allowed} here, but has shape {array.shape}.")
    if np.isnan(array).any():
        raise ValueError(f"{name} must be numeric, with no NaN, not {value!r}.")
    return array


def check_covariance(matrix: Array, name: str, definite: bool = False) -> Array:
    """Require a covariance matrix. It is judged on its correlations, so units do not matter."""
    variances = matrix.diagonal()
    valid = bool(np.isfinite(matrix).all() and (variances >= 0).all())
    if valid and matrix.size:
        unit, _ = equilibrate(matrix)
        lowest = np.linalg.eigvalsh(unit)[0]
        valid = np.abs(unit - unit.T).max() <= _ASYMMETRY and not matrix[variances == 0].any()
        is_definite = lowest > ROUNDING and bool(variances.all())
        valid = valid and (is_definite if definite else lowest >= -_ASYMMETRY)
    if not valid:
        kind = "definite" if definite else "semi-definite"
        raise ValueError(f"{name} must be a finite, symmetric, positive {kind} matrix.")
    return matrix


def check_prior_var(value: object, n_terms: int) -> PriorVar:
    if isinstance(value, str):
        return check_option(value, "prior_var", LEARNED_PRIORS)
    if isinstance(value, float) and value > 0:
        return float(value)
    array = check_array_of(value, "prior_var", (), (n_terms,), (n_terms, n_terms))
    if array.ndim == 2:
        return check_covariance(array, "prior_var")
    if (array < 0).any():
        raise ValueError(f"prior_var is a variance, and cannot be negative: {value!r}.")
    if not (array.ndim or array):
        raise ValueError(
            "prior_var=0 would pin every coefficient to prior_mean. It is a variance, "
            "not a precision: for a flat prior, use prior_var=np.inf."
        )
    return array if array.ndim else float(array)


def check_prior_mean(value: object, n_terms: int) -> float | Array:
    if isinstance(value, float) and math.isfinite(value):
        return value
    array = check_array_of(value, "prior_mean", (), (n_terms,))
    if not np.isfinite(array).all():
        raise ValueError(f"prior_mean must be finite, not {value!r}.")
    return array


def check_noise_var(value: object, n_targets: int) -> Array | None:
    """Return one variance per target, or None for "auto"."""
    if is_auto(value):
        return None
    if isinstance(value, float) and 0 < value < math.inf:
        return np.full(n_targets, value)
    if not isinstance(value, str):
        array = check_array_of(value, "noise_var", (), (n_targets,))
        if ((array > 0) & (array < np.inf)).all():
            return array + np.zeros(n_targets)
    raise ValueError(f"noise_var must be 'auto', or positive and finite, not {value!r}.")


def check_noise(value: object) -> Noise:
    require_instance(value, "noise")
    if not isinstance(value, Noise):
        return _NOISES[check_option(value, "noise", _NOISES)]
    if not 0 < value.initial.variance < math.inf:
        raise ValueError(
            f"noise must have a finite variance (df > 2, for StudentT), unlike {value!r}."
        )
    return value


def check_cov_type(value: object, noise: Noise) -> str:
    cov_type = check_option(value, "cov_type", ("auto", "model", "robust", "HC1"))
    return noise.default_cov_type if cov_type == "auto" else cov_type


def check_weight_type(estimator: object) -> str:
    """Return how a regressor reads its weights, which is "auto" if it does not say."""
    value = getattr(estimator, "weight_type", "auto")
    return check_option(value, "weight_type", ("auto", "counts", "relative"))


def has_closed_form(noise: object) -> bool:
    """Whether the user's `noise`, which may not be valid, is fitted by least squares."""
    family = _NOISES.get(noise) if isinstance(noise, str) else noise
    return isinstance(family, Noise) and family.has_closed_form


def check_shrinkage(value: object) -> float | None:
    if is_auto(value):
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"shrinkage must be 'auto' or between 0 and 1, not {value!r}.")
    return float(value)


def check_priors(value: object) -> Array | str | None:
    """Check the class priors. Their length is checked later, once all the classes are known."""
    if value is None:
        return None
    if isinstance(value, str):
        return check_option(value, "priors", ["balanced"])
    priors = check_array_of(value, "priors", (np.asarray(value).size,))
    if (priors < 0).any():
        raise ValueError(f"priors must not be negative: {priors.tolist()}.")
    if not math.isclose(priors.sum(), 1, abs_tol=DISTINCT):
        raise ValueError(f"priors must sum to 1, but they sum to {priors.sum():g}.")
    return priors / priors.sum()


def check_fraction(value: object, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be strictly between 0 and 1, not {value!r}.")
    return float(value)

"""`NonlinearRegressor`'s parameters, checked against the model and the data."""

import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import cast

import numpy as np
from scipy.optimize import Bounds

from .._core.common import Array
from .._core.distributions.noise import Noise
from .._core.nonlinear.problem import CorrelatedErrors, CurveData, Function, no_bounds
from .._core.numbers import UserData
from .._core.prior import Prior
from .._interface import parameters
from .._ready_curves.base import ReadyCurve

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Parameters:
    names: list[str]
    start: Array
    bounds: Array  # Of shape (2, parameters). A fixed parameter's ends are equal.


def check_parameters(
    model: object, p0: object, bounds: object, fixed: object, data: CurveData, noise: Noise
) -> Parameters:
    """Resolve the parameters' names, start and bounds.

    A model with a `start` method finds what `p0` and `fixed` leave out.
    """
    parameters.require_instance(model, "model")
    if not callable(model):
        raise ValueError(f"model must be a function model(x, *params), not {model!r}.")
    values = as_keyed(fixed) or {}
    own = _own_start(model, p0, data)
    names, start = _names_and_start(model, p0, values, own)
    limits = model.limits() if isinstance(model, ReadyCurve) else None
    ends = _check_bounds(bounds, names, limits)
    if fixed is not None:
        require_known(values, names, "fixed")
        for name, value in values.items():
            if isinstance(value, bool | np.bool_):
                raise ValueError(f"fixed[{name!r}] must be a number: the value to hold it at.")
            start[names.index(name)] = parameters.check_array_of(value, f"fixed[{name!r}]", ())
        is_fixed = _which_fixed(list(values) if as_keyed(fixed) is not None else fixed, names)
        if lacking := _named(names, is_fixed & np.isnan(start)):
            raise ValueError(f"fixed has no value for {lacking}. Give it as {{name: value}}.")
        ends[:, is_fixed] = start[is_fixed]
    if not hasattr(model, "start") and (lacking := _named(names, np.isnan(start))):
        raise ValueError(
            f"p0 is required: give a starting value for {lacking}. Only the models of "
            "sklearn_probreg.curves find their own."
        )
    if outside := _named(names, (start < ends[0]) | (start > ends[1]) | np.isinf(start)):
        raise ValueError(f"p0 or fixed is infinite or outside the bounds for {outside}.")
    if own is None and isinstance(model, ReadyCurve) and np.isnan(start).any():
        pinned = np.where(np.isnan(start), ends, start)
        own = model.start(*data.for_start(), pinned, robust=not noise.has_closed_form)
    if own is not None:
        start = np.where(np.isnan(start), own.clip(*ends), start)
    return Parameters(names, start, ends)


def _own_start(model: object, p0: object, data: CurveData) -> Array | None:
    """Call the `start` of a user's model, which also tells how many parameters there are."""
    if isinstance(model, ReadyCurve) or not hasattr(model, "start"):
        return None
    if p0 is not None and as_keyed(p0) is None:
        return None
    return np.asarray(model.start(*data.for_start()), dtype=np.float64)


def _named(names: list[str], mask: Array) -> str:
    return ", ".join(name for name, is_named in zip(names, mask.tolist()) if is_named)


def _names_and_start(
    model: Function, p0: object, fixed: dict[str, object], own: Array | None
) -> tuple[list[str], Array]:
    signature, keyed = ModelSignature(model), {} if p0 is None else as_keyed(p0)
    if keyed is None:
        values = np.atleast_1d(cast(Array, p0))
        start = parameters.check_array_of(values, "p0", (max(values.size, 1),))
        return signature.names(len(start)), start
    if own is not None:
        names = signature.names(len(own))
        require_known(keyed, names, "p0")
    else:
        names = signature.names_covering(keyed | fixed, "p0 or fixed")
    if not names:
        raise ValueError("p0 is required: give a starting value for each parameter.")
    start = np.full(len(names), np.nan)
    for name, value in keyed.items():
        start[names.index(name)] = parameters.check_array_of(value, f"p0[{name!r}]", ())
    return names, start


def _which_fixed(fixed: UserData, names: list[str]) -> Array:
    """Return a mask of the fixed parameters, from their names or from a mask."""
    chosen = np.atleast_1d(list(fixed) if isinstance(fixed, set | frozenset) else fixed)
    if chosen.dtype.kind == "b" and chosen.shape == (len(names),):
        return chosen
    if chosen.ndim > 1 or not all(isinstance(name, str) for name in chosen):
        raise ValueError(
            f"fixed must be {{name: value}}, or else names or a mask of the parameters {names} "
            f"to hold at p0, not {fixed!r}."
        )
    require_known(chosen.tolist(), names, "fixed")
    return np.isin(names, chosen.astype(str))


def _check_bounds(value: UserData, names: list[str], limits: Array | None) -> Array:
    bounds = no_bounds(len(names)) if limits is None else limits
    if value is None:
        return bounds
    if isinstance(value, Bounds):
        value = np.squeeze(value.lb), np.squeeze(value.ub)
    elif as_keyed(value) is not None:
        pairs = cast(list[UserData], in_order(value, names, "bounds", (None, None)))
        value = list(zip(*map(_as_pair, pairs)))
    low, high = _as_pair(value)
    bounds[0] = np.maximum(bounds[0], _check_end(low, names, -math.inf))
    bounds[1] = np.minimum(bounds[1], _check_end(high, names, math.inf))
    if closed := _named(names, bounds[0] >= bounds[1]):
        raise ValueError(
            f"Each lower end of bounds must be below its upper end, and leave room within the "
            f"model's own limits, unlike for {closed}. To hold a parameter, use fixed."
        )
    return bounds


def _as_pair(value: UserData) -> UserData:
    if not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(
            f"bounds must be a pair (lower, upper), or one per name, not {value!r}."
        )
    return value


def _check_end(end: object, names: list[str], unbounded: float) -> Array:
    """Check one end of the bounds, in which None stands for no bound."""
    end = in_order(end, names, "bounds", None)
    if isinstance(end, list | tuple):
        end = [unbounded if value is None else value for value in end]
    end = unbounded if end is None else end
    return parameters.check_array_of(end, "Each end of bounds", (), (len(names),))


def check_jac(jac: object, model: Function) -> Function | None:
    """The Jacobian function, or None for finite differences, which SciPy's names ask for."""
    if callable(jac):
        return jac
    if jac is not None:
        parameters.check_option(jac, "jac, if not a function,", ("2-point", "3-point", "cs"))
    return getattr(model, "jacobian", None)


def check_noise_cov(noise_var: UserData, n_outputs: int, noise: Noise) -> Array | None:
    if isinstance(noise_var, str) or np.ndim(noise_var) < 2:
        variances = parameters.check_noise_var(noise_var, n_outputs)
        return None if variances is None else np.diag(variances)
    if not noise.has_closed_form:
        raise ValueError("noise_var can be a matrix only with Gaussian noise.")
    matrix = parameters.check_array_of(noise_var, "noise_var", (n_outputs, n_outputs))
    return parameters.check_covariance(matrix, "noise_var", definite=True)


def check_sigma_matrix(
    sigma: object, n_rows: int, noise: Noise, sample_weight: object
) -> CorrelatedErrors:
    if not noise.has_closed_form or sample_weight is not None:
        raise ValueError(
            "sigma can be a covariance matrix only with Gaussian noise and no sample_weight."
        )
    name = "sigma, as a covariance matrix,"
    matrix = parameters.check_array_of(sigma, name, (n_rows, n_rows))
    parameters.check_covariance(matrix, "sigma", definite=True)
    return CorrelatedErrors(np.linalg.cholesky(matrix).T)


def check_prior(prior_var: UserData, prior_mean: object, names: list[str]) -> Prior:
    prior_mean = in_order(prior_mean, names, "prior_mean", 0.0)
    mean = parameters.check_prior_mean(prior_mean, len(names))
    if isinstance(prior_var, float) and prior_var == math.inf:
        return Prior(np.zeros(len(names)), None)
    variance = parameters.check_prior_var(_prior_var_in_order(prior_var, names), len(names))
    if isinstance(variance, str) or (np.ndim(variance) == 1 and not np.all(variance)):
        raise ValueError(
            f"prior_var must be positive numbers here, not {prior_var!r}. To hold a "
            "parameter at one value, use fixed."
        )
    if np.ndim(variance) == 2:
        parameters.check_covariance(np.asarray(variance), "prior_var", definite=True)
    return Prior.of(mean + np.zeros(len(names)), variance)


def _prior_var_in_order(prior_var: UserData, names: list[str]) -> object:
    """Order `prior_var` by the names. A data frame is keyed twice: by row and by column."""
    ordered = in_order(prior_var, names, "prior_var", math.inf)
    if np.ndim(prior_var) < 2 or not isinstance(ordered, list):
        return ordered
    return [in_order(column, names, "prior_var", math.nan) for column in ordered]


def as_keyed(value: object) -> dict[str, object] | None:
    """Return a mapping, or a Series whose labels are text.

    Anything else is read by position.
    """
    if not hasattr(value, "items"):
        return None
    keyed = dict(value.items())
    if not (isinstance(value, Mapping) or any(isinstance(key, str) for key in keyed)):
        return None
    if len(keyed) < len(list(value.items())):
        raise ValueError(
            f"A parameter's name is repeated among {[k for k, _ in value.items()]}."
        )
    return keyed


def require_known(keys: Collection[str], names: list[str], setting: str) -> None:
    if unknown := [key for key in keys if key not in names]:
        raise ValueError(f"{setting} names {unknown}, but the model's parameters are {names}.")


def in_order(value: object, names: list[str], setting: str, default: object) -> object:
    """Return a keyed setting as a list, with `default` for the names that it leaves out."""
    keyed = as_keyed(value)
    if keyed is None:
        return value
    require_known(keyed, names, setting)
    return [keyed.get(name, default) for name in names]


class ModelSignature:
    """The parameters of `model(x, *params)`. Those that `*args` takes are numbered from 0."""

    def __init__(self, model: Function) -> None:
        self.signature = inspect.signature(model)
        arguments = self.signature.parameters.values()
        positional = [argument for argument in arguments if argument.kind in _POSITIONAL][1:]
        self.named = [argument.name for argument in positional]
        self.n_required = sum(argument.default is Parameter.empty for argument in positional)
        variadic = (a.name for a in arguments if a.kind is Parameter.VAR_POSITIONAL)
        self.rest = next(variadic, None)

    def names(self, n_params: int) -> list[str]:
        n_extra = n_params - len(self.named)
        if n_params < self.n_required or (n_extra > 0 and self.rest is None):
            raise ValueError(
                f"p0 has {n_params} values, which do not suit the model{self.signature}. It "
                "needs one for each parameter after x, fixed or not."
            )
        return self.named[:n_params] + [f"{self.rest}{i}" for i in range(n_extra)]

    def names_covering(self, keys: Collection[str], setting: str) -> list[str]:
        """Return the names up to the last that is in `keys` or required.

        Later ones keep defaults.
        """
        n_extra = 0 if self.rest is None else sum(key not in self.named for key in keys)
        names = self.names(len(self.named) + n_extra)
        require_known(keys, names, setting)
        return names[: max([self.n_required, *(names.index(key) + 1 for key in keys)])]

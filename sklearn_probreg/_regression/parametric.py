"""Regressors whose parameters a user reads: the summary of linear and nonlinear fits."""

from collections.abc import Callable, Mapping

import numpy as np

from .._core.common import Array
from .._core.inference.estimates import ParametricModel
from .._core.inference.fitted import FittedModel
from .base import Regressor
from .summary import Summary, columns_of


class ParametricRegressor[Model: ParametricModel](Regressor[Model]):
    @property
    def _predictor(self) -> FittedModel:
        return self._fitted

    def _parameter_names(self, input_names: list[str]) -> list[str]:
        raise NotImplementedError

    def summary(self, coverage: float = 0.95) -> Summary:
        """A table of the parameters, their uncertainty, and figures of the fit.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of each parameter's interval.

        Returns
        -------
        summary : Summary
            It prints in a terminal, renders in a notebook, and has ``to_frame()``.
        """
        self._require_fitted()
        return self._summary(self._input_names(), coverage)

    def _summary(self, input_names: list[str], coverage: float) -> Summary:
        model = self._fitted
        return Summary(
            type(self).__name__,
            self._parameter_names(input_names),
            columns_of(model.estimates(), coverage, tests=model.is_maximum_likelihood),
            _by_target(model),
            coverage,
        )

    def _apply(self, func: Callable[..., object], parameters: Array) -> object:
        """Call a user's function on the parameters, in the form that the class documents."""
        return func(*parameters)

    def derived(self, func: Callable[..., object], coverage: float = 0.95) -> Summary:
        """A table of any function of the parameters, with errors by the delta method.

        Parameters
        ----------
        func : callable
            ``func(intercept, coef)`` for a linear model, which is called for each target
            alone, or ``func(*params)`` for a nonlinear one. It returns a number, an array,
            or a dict of them by name.
        coverage : float, default=0.95
            The probability of each interval.

        Returns
        -------
        summary : Summary
            With one row per value. The errors are exact for a linear ``func``.
        """
        model, names = self._fitted, list[str]()

        def values(parameters: Array) -> Array:
            named = _by_name(self._apply(func, parameters))
            names[:] = named
            return np.array(list(named.values()))

        estimates = model.derived(values)
        parts = [columns_of(part, coverage, model.is_maximum_likelihood) for part in estimates]
        columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        if len(parts) > 1:
            names = [f"y{t}: {name}" for t in range(len(parts)) for name in names]
        return Summary(f"Derived from {type(self).__name__}", names, columns, {}, coverage)


def _by_name(result: object) -> dict[str, float]:
    groups = result if isinstance(result, Mapping) else {"value": result}
    arrays = {name: np.asarray(values, np.float64) for name, values in groups.items()}
    return {
        f"{name}{i}" if values.ndim else str(name): float(value)
        for name, values in arrays.items()
        for i, value in enumerate(values.flat)
    }


def _by_target(model: ParametricModel) -> dict[str, float]:
    """Spread each array of figures over the targets, and leave out what is None."""
    return {
        name if model.y_is_1d or not np.ndim(values) else f"y{t}: {name}": float(value)
        for name, values in model.figures().items()
        if values is not None
        for t, value in enumerate(np.atleast_1d(values))
    }

"""Regressors whose parameters a user reads: the summary of linear and nonlinear fits."""

from typing import TypeVar

import numpy as np

from .._core.inference.estimates import ParametricModel
from .._core.inference.fitted import FittedModel
from .base import Regressor
from .summary import Summary, tabulate

Model = TypeVar("Model", bound=ParametricModel)


class ParametricRegressor(Regressor[Model]):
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
        return tabulate(
            type(self).__name__,
            self._parameter_names(input_names),
            model.estimates(),
            _by_target(model),
            coverage,
            tests=model.is_maximum_likelihood,
        )


def _by_target(model: ParametricModel) -> dict[str, float]:
    """Spread each array of figures over the targets, and leave out what is None."""
    return {
        name if model.y_is_1d or not np.ndim(values) else f"y{t}: {name}": float(value)
        for name, values in model.figures().items()
        if values is not None
        for t, value in enumerate(np.atleast_1d(values))
    }

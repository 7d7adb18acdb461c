"""A sample, laid out as curves read it."""

from dataclasses import dataclass

import numpy as np

from ..common import Array, require_finite
from ..linalg import column_squares
from ..rows.sample import Sample
from ..rows.table import load
from ..rows.whitening import Whitening
from .correlated_errors import CorrelatedErrors
from .curve import as_argument


@dataclass(frozen=True)
class CurveData:
    """Rows with no weight are left out, as the model need not be defined there."""

    sample: Sample
    x: Array  # as the model takes it
    y: Array  # (outputs, rows)
    y_shape: tuple[int, ...]  # as the model returns it
    correlated: CorrelatedErrors | None

    @classmethod
    def of(
        cls, sample: Sample, y_is_1d: bool, correlated: CorrelatedErrors | None
    ) -> CurveData:
        sample = sample.subset()
        part = sample if sample.index is None else sample.part()
        assert part.y is not None
        x, y = as_argument(require_finite(load(part.X))), require_finite(load(part.y))
        y_shape = y.shape[:1] if y_is_1d else y.shape
        return cls(sample, x, np.ascontiguousarray(y.T), y_shape, correlated)

    @property
    def whitening(self) -> Whitening:
        return self.correlated or self.sample.whitening

    def weight(self, learns_variance: bool) -> Array | None:
        if self.sample.weight is None:
            return None
        return self.sample.weights() * self.sample.tally().weight_rescaling(learns_variance)

    def for_start(self) -> tuple[Array, Array, Array]:
        """For a model's `start`: `x`, the first output, and each row's precision."""
        weight = self.sample.weights()
        if self.correlated is not None:
            return self.x, self.y[0], weight / column_squares(self.correlated.factor)
        whiten = self.whitening.whiten
        return self.x, self.y[0], whiten(whiten(weight))

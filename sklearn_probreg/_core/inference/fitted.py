"""What a regressor asks of its fitted model."""

from typing import Protocol

from ..common import Array, Random
from ..distributions.base import Distribution
from ..rows.sample import Sample


class FittedModel(Protocol):
    """Predictions at new `rows`, which hold `X` and perhaps `sigma`.

    Each result has an axis of targets only if `y` had one.
    """

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of one row of `y`."""

    def mean(self, rows: Sample) -> Array:
        """The point prediction, of shape (rows, targets)."""

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        """The same, and the standard deviation of a new observation."""

    def predictive(self, rows: Sample) -> Distribution:
        """The distribution of a new observation at each row."""

    def covariance(self, rows: Sample) -> Array:
        """Between new observations, of shape (rows, rows, targets)."""

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        """Joint draws of new observations, of shape (rows, targets, draws)."""

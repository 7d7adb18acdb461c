"""What a solver needs to know of the noise."""

from typing import Protocol

from ..common import Array


class Loss(Protocol):
    """The loss of a residual is `-logpdf(z)`, where `z = residual / scale`."""

    @property
    def variance(self) -> float: ...

    @property
    def mean(self) -> float: ...

    @property
    def lower(self) -> float:
        """The loss is infinite below this `z`."""

    def logpdf(self, z: Array) -> Array: ...

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """The loss's slope and curvature."""

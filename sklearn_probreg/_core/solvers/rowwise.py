"""One linear fit under any noise, in well-scaled coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array
from ..prior import Penalty
from ..rows.blocks import block_rows


@dataclass(frozen=True)
class RowwiseFit:
    """`target = b @ design + noise`. Each row is already divided by its `sigma`."""

    design: Array  # one row a coordinate, one column an observation
    target: Array
    weight: Array
    penalty: Penalty
    dof: float  # the observations that count towards a learned scale

    @property
    def block_rows(self) -> int:
        return 2 * block_rows(len(self.design) + 1)

    def residuals(self, b: Array) -> Array:
        return self.target - b @ self.design

    def rows(self, picked: Array) -> "RowwiseFit":
        design = self.design.take(picked, axis=1)
        return replace(
            self, design=design, target=self.target[picked], weight=self.weight[picked]
        )

    def thinned(self, n_rows: int) -> "RowwiseFit":
        """A repeatable random row from each of `n_rows` runs, weighted to stand for all."""
        stride = len(self.target) / n_rows
        places = np.arange(n_rows) + np.random.default_rng(0).random(n_rows)
        few = self.rows(np.minimum(places * stride, len(self.target) - 1).astype(np.intp))
        return replace(few, weight=few.weight * (self.weight.sum() / few.weight.sum()))


@dataclass(frozen=True)
class Expansion:
    """The loss at one point, without the penalty.

    The derivatives are in `b / scale` and the relative inverse scale.
    """

    loss: float
    gradient: Array
    hessian: Array


@dataclass(frozen=True)
class Optimum:
    b: Array
    scale: float
    converged: bool
    expansion: Expansion | None = None  # if the solver has it already

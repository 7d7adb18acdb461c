"""One linear fit under any noise, in well-scaled coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array


@dataclass(frozen=True)
class Penalty:
    """`b @ precision @ b / 2 - pull @ b + l1 @ |b|`: the negative log prior."""

    precision: Array
    pull: Array
    l1: Array

    @classmethod
    def diagonal(cls, precisions: Array, l1: Array | float = 0.0) -> "Penalty":
        zeros = np.zeros(len(precisions))
        return cls(np.diag(precisions), zeros, zeros + l1)

    @property
    def is_flat(self) -> bool:
        return not (self.precision.any() or self.l1.any())

    def __call__(self, b: Array) -> float:
        return float(b @ (self.precision @ b / 2 - self.pull) + self.l1 @ np.abs(b))


@dataclass(frozen=True)
class Task:
    """`target = b @ design + noise`. Each row is already divided by its `sigma`."""

    design: Array  # one row a coordinate, one column an observation
    target: Array
    weight: Array
    penalty: Penalty
    dof: float  # the observations that count towards a learned scale

    def residuals(self, b: Array) -> Array:
        return self.target - b @ self.design

    def rows(self, picked: Array) -> "Task":
        design = self.design.take(picked, axis=1)
        return replace(
            self, design=design, target=self.target[picked], weight=self.weight[picked]
        )

    def thinned(self, n_rows: int) -> "Task":
        """A repeatable random subset, weighted to stand for the whole."""
        picked = np.random.default_rng(0).integers(len(self.target), size=n_rows)
        few = self.rows(np.sort(picked))
        return replace(few, weight=few.weight * (self.weight.sum() / few.weight.sum()))


@dataclass(frozen=True)
class Optimum:
    b: Array
    scale: float
    converged: bool

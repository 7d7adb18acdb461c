"""The problem that the iterative solvers take: a linear fit under any loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import iadd
from typing import Protocol

import numpy as np

from ..common import Array, or_one
from ..prior import Penalty
from ..rows.blocks import block_rows, fill_blocks, reduce_blocks
from ..tolerances import DISTINCT
from .outliers import typical_size

# A sampled row with more leverage than this would mislead, if it were an outlier.
_MOST_LEVERAGE = 0.1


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
        """Return the loss's slope and curvature."""


class Rowwise(ABC):
    """The model `target = b @ design + noise`, with each row already divided by its `sigma`.

    The design has one row per coordinate and one column per observation. It is read a
    block at a time, so it need not be in memory.
    """

    target: Array
    weight: Array
    penalty: Penalty
    dof: float  # The number of observations that count toward a learned scale.

    @abstractmethod
    def block(self, rows: slice | Array) -> Array:
        """Return the design at these observations."""

    def fitted(self, b: Array, rows: slice) -> Array:
        """Return the fitted values. A subclass may trade a few digits for speed here."""
        return b @ self.block(rows)

    def project(self, values: Array, rows: slice) -> Array:
        """Return the design times `values`. A subclass may trade a few digits for speed."""
        return self.block(rows) @ values

    @property
    @abstractmethod
    def loaded(self) -> RowwiseFit:
        """The same fit, with its design in memory."""

    @property
    def size(self) -> int:
        return len(self.penalty.rhs)

    @cached_property
    def target_size(self) -> float:
        """The size of the numbers that the residuals come from, which sets their rounding."""
        return typical_size(self.target)

    @property
    def is_long(self) -> bool:
        """Whether a subsample is both much quicker to fit, and a good guide."""
        return len(self.target) > max(20_000, 400 * self.size)

    @property
    def block_rows(self) -> int:
        return 2 * block_rows(self.size + 1)

    def total(self, of_block: Callable[[slice], Array]) -> Array:
        return reduce_blocks(of_block, iadd, len(self.target), self.block_rows)

    def residuals(self, b: Array) -> Array:
        def of_block(rows: slice) -> Array:
            return self.target[rows] - np.dot(b, self.block(rows))

        return fill_blocks(of_block, np.empty(len(self.target)), self.block_rows)

    @cached_property
    def gram(self) -> Array:
        def of_block(rows: slice) -> Array:
            rooted = self.block(rows) * np.sqrt(self.weight[rows])
            return np.dot(rooted, rooted.T)

        return self.total(of_block)

    def rows(self, picked: Array, stand_for: float | Array = 1.0) -> RowwiseFit:
        """Gather these observations, each weighted to stand for some number of them."""
        design, weight = self.block(picked), self.weight[picked] * stand_for
        return RowwiseFit(design, self.target[picked], weight, self.penalty, self.dof)

    def thinned(self, n_rows: int) -> RowwiseFit:
        """Return a subsample of `n_rows`, weighted to stand for the whole."""
        picked = spread_rows(len(self.target), n_rows)
        return self.rows(picked, self.weight.sum() / self.weight[picked].sum())


def spread_rows(n_rows: int, n_picked: int) -> Array:
    """Return a repeatable random row from each of `n_picked` runs.

    A stride could meet a cycle.
    """
    if n_picked >= n_rows:
        return np.arange(n_rows)
    places = np.arange(n_picked) + np.random.default_rng(0).random(n_picked)
    return np.minimum(places * (n_rows / n_picked), n_rows - 1).astype(np.intp)


@dataclass(frozen=True)
class RowwiseFit(Rowwise):
    """A row-wise fit whose design is in memory."""

    design: Array
    target: Array
    weight: Array
    penalty: Penalty
    dof: float

    def block(self, rows: slice | Array) -> Array:
        design = self.design
        return design[:, rows] if isinstance(rows, slice) else design.take(rows, axis=1)

    @property
    def loaded(self) -> RowwiseFit:
        return self

    def residuals(self, b: Array) -> Array:
        return self.target - b @ self.design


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
    expansion: Expansion | None = None  # It is set if the solver has it already.


def stratified(fit: Rowwise, decisive: Array, n_rows: int) -> RowwiseFit:
    """Return the rows that the mask `decisive` marks, and about `n_rows` others."""
    kept, spread = np.flatnonzero(decisive), spread_rows(len(decisive), n_rows)
    others = spread[~decisive[spread]]
    left = fit.weight.sum() - fit.weight[kept].sum()
    stand_for = [1.0, left / (fit.weight[others].sum() or 1.0)]
    return fit.rows(np.append(kept, others), np.repeat(stand_for, [len(kept), len(others)]))


def representative(fit: Rowwise, n_rows: int) -> tuple[RowwiseFit, Array]:
    """Return a subsample of full rank, and a mask of the rows that it needs for that.

    A random one has full rank, unless some column is rarely active, as a small category's is.
    """
    subsample, decisive = fit.thinned(n_rows), np.zeros(len(fit.target), dtype=bool)
    sizes = np.sqrt(or_one(fit.gram.diagonal()))
    surplus = (subsample.gram - fit.gram / 2) / np.outer(sizes, sizes)
    sees_all = (np.linalg.eigvalsh(surplus) > -DISTINCT).all()
    if sees_all and _leverages(subsample, sizes).max() <= _MOST_LEVERAGE:
        return subsample, decisive
    decisive = _leverages(fit, sizes) * (len(decisive) / n_rows) > _MOST_LEVERAGE
    return stratified(fit, decisive, n_rows), decisive


def _leverages(fit: Rowwise, sizes: Array) -> Array:
    """The leverages, which are exact if the coordinates, of norms `sizes`, are orthogonal."""

    def of_block(rows: slice) -> Array:
        return np.dot(sizes**-2.0, np.square(fit.block(rows))) * fit.weight[rows]

    return fill_blocks(of_block, np.empty(len(fit.target)), fit.block_rows)

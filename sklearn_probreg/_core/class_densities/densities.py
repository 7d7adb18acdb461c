"""Each class's own density: Bernoulli flags, beside Gaussian or Student-t numbers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array, Matrix, Random, Table
from ..records import stored
from ..rows.blocks import block_rows, cells_per_row, each_block, take_columns
from .estimate import embed
from .flags import Bernoullis
from .gaussians import Gaussians, IndependentT, JointT
from .statistic import require_covariance_room


@stored("class densities")
@dataclass(frozen=True)
class ClassDensities:
    binary: Array  # The columns of `bernoullis`; `gaussians` has the others.
    bernoullis: Bernoullis
    gaussians: Gaussians
    df: float

    @cached_property
    def numeric(self) -> Gaussians | JointT | IndependentT:
        if math.isinf(self.df):
            return self.gaussians
        return (IndependentT if self.gaussians.is_diagonal else JointT)(self.gaussians, self.df)

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        return np.flatnonzero(self.binary), np.flatnonzero(~self.binary)

    def block_rows(self, X: Table) -> int:
        n_classes, n_numeric = self.gaussians.means.shape
        made_dense = 0 if self.gaussians.is_diagonal else n_numeric
        return block_rows(n_classes + max(cells_per_row(X), made_dense))

    def log_densities(self, X: Matrix, relative: bool = False) -> Array:
        """Return the log densities, of shape (classes, rows), as in `Gaussians`."""
        flags, numeric = self.columns
        if not len(flags):
            return self.numeric.log_densities(X, relative)
        out = self.bernoullis.log_masses(take_columns(X, flags), relative)
        if len(numeric):
            out += self.numeric.log_densities(take_columns(X, numeric), relative)
        return out

    def radii(self, X: Array, coverage: float) -> Array:
        """Return the distances from each class's mean in the numeric columns: (classes, rows).

        The share `coverage` of a class lies within a distance of 1.
        """
        if not self.gaussians.used.any():
            return np.zeros((len(self.gaussians.means), len(X)))
        distances = self.gaussians.of_incomplete(X[:, ~self.binary])[1]
        return np.sqrt(distances / self.numeric.squared_radius(coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        """Draw one row from each of the classes at `positions`.

        Each block of many rows has its own generator, so that threads do not change the result.
        """
        n_classes, width = self.means.shape
        step = block_rows(width) * (1 + n_classes // 4)  # Each class costs a few calls.
        if len(positions) <= step:
            return self._draw_block(positions, random)
        out, starts = np.empty((len(positions), width)), range(0, len(positions), step)
        seeds = np.random.SeedSequence(list(random.bytes(16))).spawn(len(starts))

        def fill(block: slice) -> None:
            rows = slice(block.start * step, block.stop * step)
            generator = np.random.Generator(np.random.SFC64(seeds[block.start]))
            out[rows] = self._draw_block(positions[rows], generator)

        each_block(fill, len(starts), 1)
        return out

    def _draw_block(self, positions: Array, random: Random) -> Array:
        if not self.binary.any():
            return self.numeric.draw(positions, random)
        flags = self.bernoullis.draw(positions, random)
        if self.binary.all():
            return flags
        return self._join(flags, self.numeric.draw(positions, random))

    @cached_property
    def means(self) -> Array:
        return self._join(self.bernoullis.means, self.gaussians.means)

    @cached_property
    def variances(self) -> Array:
        gaussians = self.gaussians
        matrices = gaussians.covariances
        numeric = matrices if gaussians.is_diagonal else matrices.diagonal(axis1=1, axis2=2)
        return self._join(self.bernoullis.variances, numeric)

    def covariances(self) -> Array:
        """Return the covariances, of shape (classes, columns, columns)."""
        n_classes, width = shape = self.means.shape
        if not (self.gaussians.is_diagonal or self.binary.any()):
            return np.broadcast_to(self.gaussians.covariances, (*shape, width))
        require_covariance_room(n_classes, width)
        out = np.zeros((*shape, width))
        if not self.gaussians.is_diagonal:
            out += embed(self.gaussians.covariances, ~self.binary)
        out[:, range(width), range(width)] = self.variances
        return out

    @property
    def n_parameters(self) -> int:
        n_classes, d = self.gaussians.means.shape
        n_flags = int(np.count_nonzero(~self.bernoullis.complements))
        per_covariance = d if self.gaussians.is_diagonal else d * (d + 1) // 2
        return n_classes * (d + n_flags) + len(self.gaussians.covariances) * per_covariance

    def _join(self, flags: Array, numeric: Array) -> Array:
        out = np.empty((len(flags), len(self.binary)))
        out[:, self.binary], out[:, ~self.binary] = flags, numeric
        return out

"""A belief about a model's parameters, and about any linear function of them.

A `gradients` argument has one row per parameter and one column per function. For the
predictions of a linear model it is the terms of each row; for a curve, its Jacobian.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..common import Array, Matrix, Random, or_one
from ..linalg import column_squares, through
from ..records import stored
from ..rows.blocks import dense
from ..tolerances import DISTINCT, NEGLIGIBLE

# The last three arguments of `wald_test`.
type Joint = tuple[Array, Array, float | Array]

# Subtracting squared norms leaves too few digits where less than this share remains.
_CANCELLED = 1e-4


@stored("null space")
@dataclass(frozen=True)
class NullSpace:
    """The directions of `root` that the data, which saw only `span`, left at the prior.

    Holding them as a complement is what spares wide data a square matrix. They are
    directions of the last parameters: a linear model's level, the first, is always seen.
    """

    root: Array  # A root of the prior's shape. A vector stands for a diagonal matrix.
    span: Array  # Orthonormal columns.
    variance: float  # The prior's variance, which is infinite for a flat prior.
    # A gradient moves along this space if more than this share of it lies there.
    tolerance: float = DISTINCT

    @classmethod
    def spanned_by(cls, directions: Array, tolerance: float) -> NullSpace:
        """Return the null space that these columns span, under a flat prior."""
        sizes = np.abs(directions).max(axis=1)
        span = linalg.null_space((directions / or_one(sizes)[:, None]).T)
        return cls(sizes, span, math.inf, tolerance)

    def _whitened(self, gradients: Matrix) -> Matrix:
        return through(self.root.T, gradients[-self.root.shape[0] :])

    def component(self, gradients: Array) -> Array:
        """Return the part of each column that lies in this space, in whitened coordinates."""
        whitened = self._whitened(gradients)
        return whitened - self.span @ (self.span.T @ whitened)

    def squared_norms(self, gradients: Matrix) -> tuple[Array, Array]:
        """Return the squared norm of each whitened column, and of its `component`."""
        whitened = self._whitened(gradients)
        whole = (whitened**2).sum(axis=0)
        inside = whole - ((self.span.T @ whitened) ** 2).sum(axis=0)
        cancelled = np.flatnonzero(inside < _CANCELLED * whole)
        inside[cancelled] = (self.component(dense(gradients[:, cancelled])) ** 2).sum(axis=0)
        return whole, inside

    def moves(self, gradients: Matrix) -> Array:
        """Return which of the functions change along it."""
        whole, inside = self.squared_norms(gradients)
        seen = (dense(gradients[: -self.root.shape[0]]) ** 2).sum(axis=0)
        return inside > self.tolerance**2 * (whole + seen)

    def draw(self, random: Random, n_draws: int) -> Array:
        normal = random.standard_normal((len(self.span), n_draws))
        normal -= self.span @ (self.span.T @ normal)
        return through(self.root, normal) * np.sqrt(self.variance)


@stored("replication")
@dataclass(frozen=True)
class Replication:
    """How well the clusters replicate each of the user's parameters."""

    dofs: Array  # Each one's degrees of freedom, or 0 if it rests on a single cluster.
    # A row for each parameter, of squared norm `1 / dofs`. Two rows are parallel if the same
    # clusters decide both errors, and orthogonal if none decides both.
    overlaps: Array
    # This many of the belief's last directions rest on a single cluster, and hold only a bound.
    n_unreplicated: int

    def mixed(self, shares: Array) -> Array:
        """Return the degrees of freedom of variances with these shares of the parameters'."""
        shares = shares * (self.dofs > 0)
        overlaps = shares / or_one(shares.sum(axis=1, keepdims=True)) @ self.overlaps
        return 1 / or_one(np.vecdot(overlaps, overlaps))

    @property
    def least_dof(self) -> float:
        return float(min(self.dofs[self.dofs > 0], default=1.0))


@stored("belief")
@dataclass(frozen=True)
class ParameterBelief:
    """A Gaussian belief, or a Student-t one if its scale was learned.

    The covariance is `root @ root.T`, plus the prior in the null spaces. Targets and
    candidate variances that share a decomposition share `directions`.
    """

    mean: Array
    directions: Array
    variances: Array  # The variance along each of the directions.
    dof: float = math.inf
    null_spaces: tuple[NullSpace, ...] = ()
    replication: Replication | None = None  # Only CR2's clustered errors have one.

    @classmethod
    def of_root(
        cls, mean: Array, root: Array, dof: float, null_spaces: tuple[NullSpace, ...] = ()
    ) -> ParameterBelief:
        return cls(mean, root, np.ones(root.shape[1]), dof, null_spaces)

    @property
    def root(self) -> Array:
        return self.directions * np.sqrt(self.variances)

    @cached_property
    def is_infinite(self) -> bool:
        """Whether the data left nothing from which to learn the noise."""
        return math.inf in self.variances.tolist()

    @property
    def at_prior(self) -> list[NullSpace]:
        return [space for space in self.null_spaces if space.variance < math.inf]

    def variance(self, gradients: Matrix) -> Array:
        """Return each function's variance, in the identified directions."""
        return variances_of([self], gradients)[0]

    def covariance(self, gradients: Array) -> Array:
        """Return the covariance between the functions, in the identified directions."""
        if self.is_infinite:
            return np.diag(np.full(gradients.shape[1], np.inf))
        parts = [np.sqrt(self.variances)[:, None] * (self.directions.T @ gradients)]
        parts += [np.sqrt(s.variance) * s.component(gradients) for s in self.at_prior]
        root = np.concatenate(parts)
        return root.T @ root

    def unidentified(self, gradients: Matrix) -> Array:
        """Return which of the functions neither the data nor the prior pins down."""
        flags = np.zeros(gradients.shape[1], dtype=bool)
        for space in self.null_spaces:
            if space.variance == math.inf:
                flags |= space.moves(gradients)
        return flags

    def unreplicated(self, gradients: Array) -> Array:
        """Return how each function moves, if at all, where a single cluster decides."""
        count = self.replication.n_unreplicated if self.replication else 0
        root = self.directions[:, self.directions.shape[1] - count :].T @ gradients
        if not count:
            return root
        return root * (column_squares(root) > NEGLIGIBLE * self.variance(gradients))

    def joint(self, gradients: Array, parameters: slice = slice(None)) -> Joint:
        """Return what a test of these functions needs. They stand for these `parameters`."""
        free = [
            space.component(gradients) * space.moves(gradients) for space in self.null_spaces
        ]
        with np.errstate(invalid="ignore"):  # The variances may be infinite.
            root = (gradients.T @ self.directions) * np.sqrt(self.variances)
        dof = self.replication.overlaps[parameters] if self.replication else self.dof
        return root, np.concatenate([self.unreplicated(gradients), *free]).T, dof

    def deviations(self, random: Random, n_draws: int) -> Array:
        """Return Gaussian draws about the mean, of shape (parameters, draws)."""
        normal = random.standard_normal((len(self.variances), n_draws))
        normal *= np.sqrt(self.variances)[:, None]
        draws = self.directions @ normal
        for space in self.at_prior:
            draws[-space.root.shape[0] :] += space.draw(random, n_draws)
        return draws


def variances_of(beliefs: Sequence[ParameterBelief], gradients: Matrix) -> Array:
    """Return each belief's `variance`. They are sums of squares, and so never negative."""
    out = np.empty((len(beliefs), gradients.shape[1]))
    sharing: dict[int, list[int]] = {}
    for i, belief in enumerate(beliefs):
        if belief.is_infinite:
            out[i] = np.inf
        else:
            sharing.setdefault(id(belief.directions), []).append(i)
    for members in sharing.values():
        group = [beliefs[i] for i in members]
        squares = group[0].directions.T @ gradients
        squares *= squares
        values = np.array([belief.variances for belief in group]) @ squares
        for k, space in enumerate(group[0].at_prior):
            prior_variances = [belief.at_prior[k].variance for belief in group]
            values += np.outer(prior_variances, space.squared_norms(gradients)[1])
        out[members] = values
    return out


def predictive_variances(beliefs: Sequence[ParameterBelief], gradients: Matrix) -> Array:
    """Return `variances_of`, but infinity for a function that is not identified."""
    out = variances_of(beliefs, gradients)
    for variances, belief in zip(out, beliefs):
        if belief.null_spaces:
            variances[belief.unidentified(gradients)] = np.inf
    return out

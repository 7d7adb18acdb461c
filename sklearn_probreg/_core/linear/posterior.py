"""A Gaussian belief about the coefficients, and what it says about new rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..common import Array, Random, Table, cached
from ..linalg import through, triangle
from ..norms import SquaredNorms
from ..records import stored
from ..rows.table import dense

# A row is outside the data's span if this share of it is: far above any rounding.
_OUTSIDE = 1e-6


@stored("unseen")
@dataclass(frozen=True)
class NullSpace:
    """The directions of `root` that the data, which saw only `span`, left at the prior.

    Holding them as a complement is what spares wide data a square matrix.
    """

    root: Array
    span: Array
    variance: float  # infinite for a flat prior

    def outside(self, features: Array) -> Array:
        whitened = through(self.root.T, features[1:])
        return whitened - self.span @ (self.span.T @ whitened)

    def squares(self, features: Table) -> tuple[Array, Array]:
        """The squared norm of each column of `features`, and that of its part outside."""
        whitened = through(self.root.T, features[1:])
        whole = (whitened**2).sum(axis=0)
        outside = whole - ((self.span.T @ whitened) ** 2).sum(axis=0)
        cancelled = np.flatnonzero(outside < 1e-4 * whole)
        outside[cancelled] = (self.outside(dense(features[:, cancelled])) ** 2).sum(axis=0)
        return whole, outside

    def is_outside(self, features: Table) -> Array:
        whole, outside = self.squares(features)
        return outside > _OUTSIDE**2 * (whole + dense(features[:1])[0] ** 2)

    def draw(self, random: Random, n_draws: int) -> Array:
        normal = random.standard_normal((len(self.span), n_draws))
        normal -= self.span @ (self.span.T @ normal)
        return through(self.root, normal) * np.sqrt(self.variance)


@stored("covariance")
@dataclass(frozen=True)
class Covariance:
    """`(directions * variances) @ directions.T`, and the prior in unseen directions.

    Targets and candidate variances that share a decomposition share `directions`.
    """

    directions: Array
    variances: Array
    unseen: tuple[NullSpace, ...] = ()

    @cached
    def is_infinite(self) -> bool:
        return bool(np.isinf(self.variances).any())

    @property
    def is_blind(self) -> bool:
        return len(self._at_prior) < len(self.unseen)

    @property
    def _at_prior(self) -> list[NullSpace]:
        return [part for part in self.unseen if part.variance < np.inf]

    @cached
    def triangular(self) -> tuple[float, SquaredNorms]:
        """The variance of the level, and that of the terms, which is independent of it.

        It halves the cost of a row. There must be no unseen or infinite direction.
        """
        root = self.directions * np.sqrt(self.variances)
        upper = np.zeros((len(root) - 1,) * 2)
        # QR from the last term to the first leaves the zeros where they are skipped.
        factor = triangle(root[:0:-1].T.copy())
        upper[: len(factor)] = factor
        return float(root[0] @ root[0]), SquaredNorms(upper.T[None, ::-1, ::-1].copy())

    def matrix(self, features: Array) -> Array:
        """The covariance of `features.T @ weights`, in the identified directions."""
        if self.is_infinite:
            return np.diag(np.full(features.shape[1], np.inf))
        parts = [np.sqrt(self.variances)[:, None] * (self.directions.T @ features)]
        parts += [np.sqrt(p.variance) * p.outside(features) for p in self._at_prior]
        root = np.concatenate(parts)
        return root.T @ root

    def unidentified(self, features: Table) -> Array:
        """Which of `features.T @ weights` neither the data nor the prior pins down."""
        flags = [p.is_outside(features) for p in self.unseen if p.variance == np.inf]
        return flags[0] if flags else np.zeros(features.shape[1], dtype=bool)

    def draw(self, random: Random, n_draws: int) -> Array:
        normal = random.standard_normal((len(self.variances), n_draws))
        draws = self.directions @ (np.sqrt(self.variances)[:, None] * normal)
        for part in self._at_prior:
            draws[1:] += part.draw(random, n_draws)
        return draws


def variances_at(covariances: Sequence[Covariance], features: Table) -> Array:
    """The diagonal of each one's `matrix(features)`: squared norms, so never negative."""
    out = np.empty((len(covariances), features.shape[1]))
    groups: dict[int, list[int]] = {}
    for i, covariance in enumerate(covariances):
        groups.setdefault(id(covariance.directions), []).append(i)
    for members in groups.values():
        group = [covariances[i] for i in members]
        squares = group[0].directions.T @ features
        squares *= squares
        with np.errstate(invalid="ignore"):  # infinity times zero is set right below
            values = np.array([c.variances for c in group]) @ squares
        for k, part in enumerate(group[0]._at_prior):
            rest = part.squares(features)[1]
            values += np.outer([c._at_prior[k].variance for c in group], rest)
        for i, row in zip(members, values):
            out[i] = np.inf if covariances[i].is_infinite else row
    return out


@stored("posterior")
@dataclass(frozen=True)
class Posterior:
    """One target's fit. `weights` and `covariance` refer to `Basis.features`."""

    weights: Array
    covariance: Covariance
    noise_var: float
    noise_dof: float  # the degrees of freedom behind noise_var: infinite if given
    n_effective: float  # parameters that the data determined, the intercept included
    residual_squares: float
    prior_scale: float | Array = 1.0  # the factor on the prior's shape
    log_evidence: float | None = None
    log_likelihood: float | None = None  # where the noise is not Gaussian

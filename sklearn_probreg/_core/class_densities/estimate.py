"""From the class statistic to one mean and one shrunk covariance per class.

Each covariance is blended with a pooled one, as in Friedman (1989), *Regularized discriminant
analysis*. The amount maximises the inverse-Wishart evidence: a scatter matrix `S` of `d`
columns has `n` degrees of freedom, and its covariance has the prior IW(k T, k + d + 1), whose
mean is the target `T`. The evidence for the pseudo-count `k` depends only on the eigenvalues
of `S` against `T` (Chen, 1979, *Bayesian inference for a normal dispersion matrix*).
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from ..common import Array, or_one
from ..evidence import maximize
from ..linalg import compact, equilibrate, invert_triangle, svd
from ..rows.blocks import block_rows
from ..rows.moments import ColumnMoments, rounding_level
from ..tolerances import DISTINCT, ROUGH, SMALLEST
from .gaussians import Gaussians
from .statistic import ClassStatistic

# The variance given to a column that is constant within each class, as a share of its
# total variance. Others get no floor: it would blur near classes if a third were far.
_FLOOR = 1e-9

# Past this many times the rows, a larger pseudo-count changes no covariance by over 1%.
_MOST_PER_ROW = 100


class SingularClass(ValueError):
    """With no shrinkage, this class (None for the pooled covariance) has no density."""

    def __init__(self, position: int | None) -> None:
        super().__init__(position)
        self.position = position


@dataclass(frozen=True)
class ColumnSummary:
    """Each class's count, mean and squares in each column, and the pooled variances."""

    counts: Array  # Of shape (classes, columns), or (classes, 1) if no value is missing.
    means: Array
    squares: Array
    rounding: Array  # The rounding error in the square root of `squares`.
    used: Array  # The columns that are not constant in all the data.
    # The variances pooled within the classes, which are positive where `used`.
    variances: Array

    @classmethod
    def of(cls, diagonal: ColumnMoments, n_rows: float) -> ColumnSummary:
        counts, means, squares = diagonal.weight, diagonal.mean, diagonal.squares
        total = or_one(counts.sum(axis=0))
        anchor = means[counts.argmax(axis=0), np.arange(means.shape[1])]
        center = anchor + (counts * (means - anchor)).sum(axis=0) / total
        means = np.where(counts > 0, means, center)
        spreads, sizes = np.sqrt(squares), np.sqrt(counts) * np.abs(means)
        rounding = rounding_level(sizes, spreads, n_rows) + SMALLEST
        squares = np.where(spreads > rounding, squares, 0.0)
        within = squares.sum(axis=0)
        overall = within + (counts * (means - center) ** 2).sum(axis=0)
        used = overall > (rounding**2).sum(axis=0)
        variances = np.where(within > 0, within, _FLOOR * overall) / total
        return cls(counts, means, squares, rounding, used, np.where(used, variances, 0.0))


@dataclass(frozen=True)
class Blend:
    """Each covariance is `(1 - share) * its own + share * target`, on the used columns."""

    shares: Array
    targets: Array  # One matrix per class, or one for all.
    pooled_share: float = 1.0  # The share of its diagonal in the pooled covariance.


def estimate(
    statistic: ClassStatistic, shrinkage: float | None, plain_evidence: bool = False
) -> Gaussians:
    """Estimate each class's mean and covariance.

    Parameters
    ----------
    statistic : ClassStatistic
        The moments of the numeric columns.
    shrinkage : float or None
        The target's share in each covariance, or None to learn it.
    plain_evidence : bool
        Whether a class's constant directions count as evidence, as in stored format 1.

    Returns
    -------
    gaussians : Gaussians
        Its means have shape (classes, columns).
    """
    columns = ColumnSummary.of(statistic.diagonal, statistic.tally.count)
    if statistic.covariance == "diag":
        return independent_gaussians(columns, shrinkage)
    scatter = Scatter(statistic, columns)
    return scatter.gaussians(scatter.choose_blend(shrinkage, plain_evidence))


def independent_gaussians(columns: ColumnSummary, shrinkage: float | None) -> Gaussians:
    counts, used, target = columns.counts, columns.used, columns.variances
    if shrinkage is None and len(counts) > 1 and used.any():
        seen = counts if counts.shape[1] == 1 else counts[:, used]
        ratios = columns.squares[:, used] / target[used]
        k = variance_pseudo_count(ratios, np.maximum(seen - 1, 0), seen.max())
        shares = k / (counts + k)
    else:
        shares = np.full((len(counts), 1), shrinkage or 0.0)
    if shrinkage == 0:
        singular = counts.any(axis=1) & (columns.squares[:, used] == 0).any(axis=1)
        if singular.any():
            raise SingularClass(int(singular.argmax()))
    own = np.where(counts > 0, columns.squares / or_one(counts), target)
    variances = np.where(used, (1 - shares) * own + shares * target, 0.0)
    whiteners = np.where(used, 1 / np.sqrt(or_one(variances)), 0.0)
    return Gaussians(columns.means, variances, whiteners, used, shares.min(axis=1))


class Scatter:
    """The scatter matrices of the used columns: one per class, or one pooled if tied."""

    def __init__(
        self,
        statistic: ClassStatistic,
        columns: ColumnSummary,
        complete: Scatter | None = None,
    ) -> None:
        """After imputation, only the `complete` rows can show a constant direction."""
        self.columns, self.used, self.complete = columns, columns.used, complete
        self.tied = len(statistic.factors) == 1
        self.means = np.where(columns.counts > 0, statistic.diagonal.mean, columns.means)
        self.factors = statistic.factors
        self.counts = statistic.totals
        self.dofs = np.maximum(self.counts - 1, 0)
        if not self.used.all():
            self.factors = tuple(factor[:, self.used] for factor in self.factors)
        if self.tied:
            self.counts = self.counts.sum(keepdims=True)
            self.dofs = self.dofs.sum(keepdims=True)
        self.scatters = np.array([factor.T @ factor for factor in self.factors])

    def choose_blend(self, shrinkage: float | None, plain_evidence: bool = False) -> Blend:
        """Shrink the pooled covariance to its diagonal, and each class to the result."""
        variances = self.columns.variances[self.used]
        pooled, total = self.scatters.sum(axis=0), self.counts.sum()
        learning = shrinkage is None and len(variances) > 0
        share = self._learn_pooled_share(pooled, variances) if learning else shrinkage or 0.0
        if self.tied:
            return Blend(np.array([share]), np.diag(variances)[None])
        target = (1 - share) / total * pooled + np.diag(share * variances)
        if learning:
            return replace(self._learn_class_blend(target, plain_evidence), pooled_share=share)
        return Blend(np.full(len(self.counts), share), target[None], share)

    def _learn_pooled_share(self, pooled: Array, variances: Array) -> float:
        spreads, total = np.sqrt(variances), self.counts.sum()
        eigenvalues = np.linalg.eigvalsh(pooled / spreads / spreads[:, None])[None]
        k = matrix_pseudo_count(eigenvalues, self.dofs.sum(keepdims=True), total)
        return k / (total + k)

    def _learn_class_blend(self, target: Array, plain_evidence: bool) -> Blend:
        """Learn each class's shrinkage toward `target` from the evidence.

        A direction in which all of a class's rows are constant is not Gaussian. As evidence, it
        would drive the pseudo-count to its floor. And its variance would be `k / (n + k)` of
        the target's, so that each redundant column would favour the larger classes. It is left
        out of the evidence, and gets the smallest class's share.
        """
        root = self._root(0, target)
        whitener = invert_triangle(root)
        whitened = whitener.T @ self.scatters @ whitener
        eigenvalues = observed = np.linalg.eigvalsh(whitened)
        dofs = (self.complete or self).dofs[:, None]
        if self.complete:
            whitened = whitener.T @ self.complete.scatters @ whitener
            observed = np.linalg.eigvalsh(whitened)
        # The limit is far below the one pseudo-row of the target that is always added.
        constant = observed < np.maximum(ROUGH, DISTINCT * dofs)
        constant &= (dofs > len(target)) & (not plain_evidence)
        k = matrix_pseudo_count(eigenvalues, self.dofs, self.counts.max(), ~constant)
        shares = k / (self.counts + k)
        if not constant.any():
            return Blend(shares, target[None])
        targets = np.tile(target, (len(shares), 1, 1))
        extra = shares[self.counts > 0].max() / shares - 1
        for position in np.flatnonzero(constant.any(axis=1)):
            directions = root.T @ np.linalg.eigh(whitened[position])[1][:, constant[position]]
            targets[position] += extra[position] * (directions @ directions.T)
        return Blend(shares, targets)

    def gaussians(self, blend: Blend) -> Gaussians:
        shares = np.where(self.counts > 0, blend.shares, 1.0)
        covariances = self.scatters * ((1 - shares) / or_one(self.counts))[:, None, None]
        covariances += shares[:, None, None] * blend.targets
        whiteners = np.array([
            invert_triangle(self._exact_root(i) if share == 0 else self._root(i, covariance))
            for i, (share, covariance) in enumerate(zip(shares, covariances))
        ])  # fmt: skip
        shares = shares + np.zeros(len(self.means))
        covariances, whiteners = embed(covariances, self.used), embed(whiteners, self.used)
        return Gaussians(
            self.means, covariances, whiteners, self.used, shares, blend.pooled_share
        )

    def _root(self, position: int, covariance: Array) -> Array:
        upper, failed = lapack.dpotrf(covariance)
        if failed:
            raise SingularClass(None if self.tied else position)
        return upper

    def _exact_root(self, position: int) -> Array:
        """Return the covariance's factor from the rows' own, which keeps more digits.

        With no shrinkage to bound its condition number, the scatter must not be squared.
        """
        rounding = self.columns.rounding[:, self.used]
        rounding = np.linalg.norm(rounding, axis=0) if self.tied else rounding[position]
        upper = compact(self.factors[position].copy())
        sizes = or_one(equilibrate(self.scatters[position])[1])
        values = svd(upper / sizes, rounding / sizes)[1]
        if np.count_nonzero(values) < upper.shape[1]:
            raise SingularClass(None if self.tied else position)
        return upper[: upper.shape[1]] / np.sqrt(self.counts[position])


def embed(matrices: Array, mask: Array) -> Array:
    """Put each matrix in the rows and columns of `mask`, with zeros in the others."""
    if mask.all():
        return matrices
    out = np.zeros((len(matrices), len(mask), len(mask)))
    out[:, np.outer(mask, mask)] = matrices.reshape(len(matrices), -1)
    return out


def matrix_pseudo_count(
    eigenvalues: Array, dofs: Array, n_rows: float, counted: Array | None = None
) -> float:
    """Return the `k` of highest evidence for scatter matrices with these `dofs`.

    `eigenvalues` has shape (matrices, columns). Only those that are `counted` are evidence.
    """
    counted = np.ones(eigenvalues.shape, dtype=bool) if counted is None else counted
    owners, ranks = counted.nonzero()[0], counted.cumsum(axis=1)
    sizes, dofs, ranks = ranks[owners, -1], dofs[owners], ranks[counted]
    most = _MOST_PER_ROW * (n_rows + eigenvalues.shape[1])
    return _maximize(eigenvalues[counted], dofs, (ranks + 1) / 2, dofs + sizes + 1, most)


def variance_pseudo_count(ratios: Array, dofs: Array, n_rows: float) -> float:
    """Return the `k` of highest evidence, where each of `ratios` is a 1 x 1 scatter matrix."""
    powers = np.broadcast_to(dofs + 2, ratios.shape)
    most = _MOST_PER_ROW * (n_rows + 1)
    return _maximize(ratios, dofs.ravel(), np.ones(dofs.size), powers, most)


def _maximize(
    eigenvalues: Array, dofs: Array, starts: Array, powers: Array, most: float
) -> float:
    """Return the best `k` from 1 to `most`.

    Each eigenvalue gives the evidence a factor `(1 + eigenvalue / k) ** -((k + power) / 2)`,
    and a factor `gamma((k + dof) / 2 + start) / gamma(k / 2 + start) / k ** (dof / 2)`. Columns
    with the same `dof` may share one entry of `dofs` and `starts`.
    """
    if not dofs.any():
        return 1.0
    repeats, positive = eigenvalues.size // len(dofs), eigenvalues > 0
    eigenvalues, powers = eigenvalues[positive], powers[positive]
    # Classes of one size share their gamma functions.
    factors, total_dof = Counter((starts + dofs / 2).tolist()), repeats * float(dofs.sum())
    factors.subtract(Counter(starts.tolist()))
    shifts, signs = np.array([list(factors), list(factors.values())])

    def log_evidence(log_k: Array) -> Array:
        k, falls, step = np.exp(log_k), log_k * total_dof, block_rows(len(log_k))
        for start in range(0, len(powers), step):
            logs = np.log1p(eigenvalues[start : start + step] / k[:, None])
            falls += k * logs.sum(axis=1) + logs @ powers[start : start + step]
        return repeats * (gammaln(k[:, None] / 2 + shifts) @ signs) - falls / 2

    return math.exp(maximize(log_evidence, 0.0, math.log(most)))

"""From the class statistics to one mean and one covariance a class."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..common import Array, or_one
from ..linalg import compact, equilibrate, invert_triangle, svd
from ..rows.moments import rounding_level
from ..tolerances import SMALLEST
from .densities import Gaussians
from .shrinkage import pseudo_count
from .statistic import ClassStatistic

# The variance given to a column that is constant within each class, as a share of its
# total variance. Others get no floor: it would blur near classes if a third were far.
_FLOOR = 1e-9


class SingularClass(ValueError):
    """With no shrinkage, this class (None for the pooled covariance) has no density."""

    def __init__(self, position: int | None) -> None:
        super().__init__(position)
        self.position = position


@dataclass(frozen=True)
class Columns:
    """What the diagonals alone tell."""

    counts: Array  # (classes, columns), or (classes, 1) if no value is missing
    means: Array
    squares: Array
    rounding: Array  # of the square root of `squares`
    used: Array  # the columns that are not constant in all the data
    variances: Array  # pooled within the classes, and positive where used

    @classmethod
    def of(cls, statistic: ClassStatistic) -> "Columns":
        moments = statistic.moments
        counts = np.array([m.weight for m in moments]).reshape(len(moments), -1)
        means = np.array([m.mean for m in moments])
        squares = np.array([m.squares for m in moments])
        total = or_one(counts.sum(axis=0))
        anchor = means[counts.argmax(axis=0), np.arange(means.shape[1])]
        center = anchor + (counts * (means - anchor)).sum(axis=0) / total
        means = np.where(counts > 0, means, center)
        spreads, sizes = np.sqrt(squares), np.sqrt(counts) * np.abs(means)
        rounding = rounding_level(sizes, spreads, statistic.count) + SMALLEST
        squares = squares * (spreads > rounding)
        within = squares.sum(axis=0)
        overall = within + (counts * (means - center) ** 2).sum(axis=0)
        used = overall > (rounding**2).sum(axis=0)
        variances = np.where(within > 0, within, _FLOOR * overall) / total * used
        return cls(counts, means, squares, rounding, used, variances)


@dataclass(frozen=True)
class Blend:
    """Each covariance is `(1 - share) * its own + share * target`."""

    shares: Array
    target: Array  # on the used columns: variances, or a matrix


def estimate(statistic: ClassStatistic, tied: bool, shrinkage: float | None) -> Gaussians:
    columns = Columns.of(statistic)
    if statistic.is_diagonal:
        return _diagonal(columns, shrinkage)
    scatter = Scatter(statistic, columns, tied)
    return scatter.gaussians(scatter.choose_blend(shrinkage))


def _diagonal(columns: Columns, shrinkage: float | None) -> Gaussians:
    used = columns.used
    counts = columns.counts
    target = columns.variances
    if len(counts) == 1 or not used.any():
        shares = np.full(counts.shape, shrinkage or 0.0)
    elif shrinkage is None:
        ratios = columns.squares[:, used] / target[used]
        seen = counts[:, used]
        k = pseudo_count(ratios, seen, seen - 1, diagonal=True)
        shares = k / (counts + k)
    else:
        shares = np.full(counts.shape, shrinkage)
    present = counts.any(axis=1)
    if (
        shrinkage == 0
        and (singular := present & (columns.squares[:, used] == 0).any(axis=1)).any()
    ):
        raise SingularClass(int(singular.argmax()))
    own = np.where(counts > 0, columns.squares / or_one(counts), target)
    variances = ((1 - shares) * own + shares * target) * used
    whiteners = used / np.sqrt(or_one(variances))
    return Gaussians(columns.means, variances, whiteners, used, shares.min(axis=1))


class Scatter:
    """The scatter matrices of the used columns: one a class, or one pooled if tied."""

    def __init__(self, statistic: ClassStatistic, columns: Columns, tied: bool) -> None:
        self.columns = columns
        self.tied = tied or len(statistic.moments) == 1
        self.used = used = columns.used
        self.means = np.where(
            statistic.totals[:, None] > 0, [m.mean for m in statistic.moments], columns.means
        )
        self.factors = [
            m.factor if used.all() else m.factor[:, used] for m in statistic.moments
        ]
        self.counts = statistic.totals
        self.rounding = columns.rounding[:, used]
        self.dofs = np.maximum(self.counts - 1, 0)
        if self.tied:
            self.factors = [np.concatenate(self.factors)]
            self.counts = self.counts.sum(keepdims=True)
            self.dofs = self.dofs.sum(keepdims=True)
            self.rounding = np.linalg.norm(self.rounding, axis=0, keepdims=True)
        self.scatters = np.array([factor.T @ factor for factor in self.factors])

    def choose_blend(self, shrinkage: float | None) -> Blend:
        """The pooled covariance leans on its diagonal, and each class on the result."""
        pooled = self.scatters.sum(axis=0)
        total = self.counts.sum(keepdims=True)
        diagonal = np.diag(self.columns.variances[self.used])
        dof = self.dofs.sum(keepdims=True)
        share = _shares(pooled[None], diagonal, total, dof, shrinkage)
        if self.tied:
            return Blend(share, diagonal)
        target = (1 - share) * pooled / total + share * diagonal
        return Blend(_shares(self.scatters, target, self.counts, self.dofs, shrinkage), target)

    def gaussians(self, blend: Blend) -> Gaussians:
        shares = np.where(self.counts > 0, blend.shares, 1.0)
        covariances = self.scatters * ((1 - shares) / or_one(self.counts))[:, None, None]
        covariances += shares[:, None, None] * blend.target
        whiteners = np.array([
            invert_triangle(self._exact_root(i) if share == 0 else self._root(i, covariance))
            for i, (share, covariance) in enumerate(zip(shares, covariances))
        ])  # fmt: skip
        shares = shares + np.zeros(len(self.means))
        return Gaussians(
            self.means, self._embed(covariances), self._embed(whiteners), self.used, shares
        )

    def _embed(self, matrices: Array) -> Array:
        """Put zeros in the place of the ignored columns."""
        if self.used.all():
            return matrices
        out = np.zeros((len(matrices), len(self.used), len(self.used)))
        out[:, np.outer(self.used, self.used)] = matrices.reshape(len(matrices), -1)
        return out

    def _root(self, position: int, covariance: Array) -> Array:
        upper, failed = lapack.dpotrf(covariance)
        if failed:
            raise SingularClass(None if self.tied else position)
        return upper

    def _exact_root(self, position: int) -> Array:
        """With no shrinkage to bound its condition, the scatter is never squared."""
        upper = compact(self.factors[position].copy())
        sizes = or_one(equilibrate(self.scatters[position])[1])
        values = svd(upper / sizes, self.rounding[position] / sizes)[1]
        if np.count_nonzero(values) < upper.shape[1]:
            raise SingularClass(None if self.tied else position)
        return upper[: upper.shape[1]] / np.sqrt(self.counts[position])


def _shares(
    scatters: Array, target: Array, counts: Array, dofs: Array, shrinkage: float | None
) -> Array:
    if shrinkage is not None or not target.size:
        return np.full(len(counts), shrinkage or 0.0)
    whitener = invert_triangle(np.linalg.cholesky(target).T)
    eigenvalues = np.linalg.eigvalsh(whitener.T @ scatters @ whitener)
    k = pseudo_count(eigenvalues, counts, dofs[:, None], diagonal=False)
    return k / (counts + k)

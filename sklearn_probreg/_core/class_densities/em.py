"""Expectation-maximisation, for full and tied covariances with missing values.

See Little and Rubin (2002), Statistical Analysis with Missing Data, section 11.2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from ..common import Array
from ..rows.basis import Basis
from ..rows.blocks import block_rows, load, shifted
from ..rows.moments import Moments
from ..rows.sample import Sample, rows_by_class
from ..rows.scan import scan
from ..tolerances import NEGLIGIBLE
from .estimate import Blend, ColumnSummary, Scatter, independent_gaussians
from .gaussians import Gaussians
from .missing import Conditional, MissingPattern
from .statistic import (
    ClassStatistic,
    pool_factors,
    require_covariance_room,
    root_of,
    stack_classes,
)

_MAX_STEPS = 1000
_MAX_WARM_UP_STEPS = 8
# The blend is held once a step changes it by less than this share.
_SETTLED = 0.01


class _ClassRows:
    """One class: its complete rows as moments, and the others as they are."""

    def __init__(self, sample: Sample, used: Array) -> None:
        part = sample.part()
        X = load(part.X) if used.all() else np.where(used, load(part.X), 0.0)
        part, incomplete = replace(part, X=X), np.isnan(X @ np.ones(len(used)))
        self.complete = scan(part.subset(np.flatnonzero(~incomplete)), Basis.raw(len(used)))
        X, weight = X.compress(incomplete, axis=0), part.weights()[incomplete]
        self.is_weighted = part.weight is not None
        step = 4 * block_rows(len(used))
        blocks = [slice(i, i + step) for i in range(0, len(X), step)]
        self.blocks = [(X[b], weight[b], MissingPattern(np.isnan(X[b]))) for b in blocks]

    def expect(self, gaussians: Gaussians, position: int) -> tuple[Moments, float]:
        """Return the expected moments, and the log-likelihood of what was observed."""
        mean = np.where(gaussians.used, gaussians.means[position], 0.0)
        complete = self.complete
        precision = gaussians.of_class(gaussians.precisions, position)
        gap = (complete.origin - mean) + complete.offset
        total, sums = complete.weight, complete.weight * gap
        scatter = complete.factor.T @ complete.factor + np.outer(sums, gap)
        hidden, peaks = np.zeros_like(scatter), 0.0
        for X, weight, pattern in self.blocks:
            given = Conditional(pattern, precision)
            residuals = given.complete(shifted(X, mean) if mean.any() else X.copy())
            total, sums = total + weight.sum(), sums + weight @ residuals
            if self.is_weighted:
                residuals *= np.sqrt(weight)[:, None]
            scatter += residuals.T @ residuals
            hidden += given.scatter(weight)
            peaks += float(weight @ given.log_peaks)
        if not total:
            return complete, 0.0
        fit = total * gaussians.constants[position] - np.vdot(precision, scatter) / 2
        centred = scatter + hidden - np.outer(sums, sums) / total
        np.fill_diagonal(centred, np.abs(centred.diagonal()))
        factor = root_of(centred)
        return Moments(total, gaussians.means[position], sums / total, factor), fit - peaks


@dataclass(frozen=True)
class Step:
    gaussians: Gaussians
    expected: ClassStatistic  # The expected statistic under `gaussians`.
    objective: float


@dataclass(frozen=True)
class EM:
    """Maximises the observed log-likelihood, less the shrinkage's penalty.

    The blend is chosen afresh in the first steps, while the gaps fill in, and is then
    held. From there on no step lowers the objective.
    """

    sample: Sample
    codes: Array
    observed: ClassStatistic  # The diagonal statistic of the values that are not missing.
    covariance: str

    def run(self, shrinkage: float | None) -> tuple[Step, bool]:
        """Return the last step, and whether it gained a negligible amount per row."""
        last = -np.inf
        for step in islice(self.steps(shrinkage), _MAX_STEPS):
            if step.objective - last <= NEGLIGIBLE * step.expected.totals.sum():
                return step, True
            last = step.objective
        return step, False

    def steps(self, shrinkage: float | None) -> Iterator[Step]:
        """Yield each step after the warm-up, without end."""
        sample, statistic = self.sample, self.observed.as_rows(shrinkage is None)
        require_covariance_room(len(statistic.totals), statistic.n_columns)
        if sample.weight is not None:
            rescaling = statistic.tally.weight_rescaling(shrinkage is None)
            sample = replace(sample, weight=sample.weight * rescaling)
        columns = ColumnSummary.of(statistic.diagonal, statistic.tally.count)
        members = rows_by_class(self.codes, len(statistic.totals))
        classes = [_ClassRows(sample.subset(rows), columns.used) for rows in members]
        complete_moments = [c.complete for c in classes]
        complete = Scatter(self._with_moments(statistic, complete_moments), columns)
        independent = independent_gaussians(columns, None)
        matrices = np.array([np.diag(whitener) for whitener in independent.whiteners])
        gaussians, blend, warming_up = replace(independent, whiteners=matrices), None, True
        for number in count(1):
            moments, fits = zip(*(c.expect(gaussians, i) for i, c in enumerate(classes)))
            statistic = self._with_moments(statistic, moments)
            scatter = Scatter(statistic, columns, complete)
            if blend is None or warming_up:
                last, blend = blend, scatter.choose_blend(shrinkage)
                settled = last is not None and _is_near(blend, last)
                warming_up = number < _MAX_WARM_UP_STEPS and not settled
            else:
                penalty = _penalty(gaussians, blend, scatter.counts)
                yield Step(gaussians, statistic, sum(fits) - penalty)
            gaussians = scatter.gaussians(blend)

    def _with_moments(
        self, statistic: ClassStatistic, moments: Sequence[Moments]
    ) -> ClassStatistic:
        diagonal = stack_classes([m.diagonal() for m in moments])
        factors = tuple(m.factor for m in moments)
        if self.covariance == "tied":
            factors = (pool_factors(factors),)
        statistic = replace(statistic, diagonal=diagonal, factors=factors)
        return replace(statistic, covariance=self.covariance, totals=diagonal.weight[:, 0])


def _is_near(blend: Blend, other: Blend) -> bool:
    spreads = np.sqrt(blend.targets.diagonal(axis1=1, axis2=2))
    moves = np.abs(blend.targets - other.targets) / spreads[:, None] / spreads[:, :, None]
    same_shares = np.allclose(blend.shares, other.shares, rtol=_SETTLED, atol=0)
    return same_shares and bool((moves <= _SETTLED).all())


def _penalty(gaussians: Gaussians, blend: Blend, counts: Array) -> float:
    """The penalty of the shrinkage: `k` more rows per class, with the target's scatter."""
    free = blend.shares < 1
    k = np.where(free, blend.shares * counts / np.where(free, 1 - blend.shares, 1), 0)
    precisions = gaussians.precisions[:, gaussians.used][:, :, gaussians.used]
    misfits = (precisions * blend.targets).sum(axis=(1, 2)) / 2
    return float(k @ (misfits - gaussians.constants[: len(k)]))

"""Expectation-maximisation, for full and tied covariances with missing values.

See Little and Rubin (2002), Statistical Analysis with Missing Data, section 11.2.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from ..common import Array
from ..linalg import covariance_root, triangle
from ..rows.basis import Basis
from ..rows.blocks import block_rows
from ..rows.moments import Moments
from ..rows.sample import Sample
from ..rows.scan import scan
from ..rows.table import load
from ..tolerances import NEGLIGIBLE
from .densities import Gaussians
from .estimate import Blend, ColumnSummary, Scatter, independent_gaussians
from .gaps import Gaps
from .scan import pool_factors, rows_by_class
from .statistic import ClassStatistic, diagonal_of, require_covariance_room, stack_classes

_MAX_STEPS = 1000
_WARM_UP_STEPS = 8


class _ClassRows:
    """One class: its complete rows as moments, and the others as they are."""

    def __init__(self, sample: Sample, used: Array) -> None:
        part = sample.part()
        X, weight = np.where(used, load(part.X), 0.0), sample.weights()
        whole = ~np.isnan(X).any(axis=1)
        self.complete = scan(
            Sample(X, weight=weight, index=np.flatnonzero(whole)), Basis.raw(len(used))
        )
        X, weight = X[~whole], weight[~whole]
        step = 4 * block_rows(len(used))
        blocks = [slice(i, i + step) for i in range(0, len(X), step)]
        self.blocks = [(X[b], weight[b], Gaps(np.isnan(X[b]))) for b in blocks]

    def expect(self, gaussians: Gaussians, position: int) -> tuple[Moments, float]:
        """The expected moments, and the log-likelihood of what was observed."""
        mean = np.where(gaussians.used, gaussians.means[position], 0.0)
        complete = self.complete
        precision = gaussians.of_class(gaussians.precisions, position)
        gap = (complete.origin - mean) + complete.offset
        total, sums = complete.weight, complete.weight * gap
        scatter = complete.factor.T @ complete.factor + np.outer(sums, gap)
        hidden, peaks = np.zeros_like(scatter), 0.0
        for X, weight, gaps in self.blocks:
            given = gaps.given(precision)
            residuals = given.complete(X - mean)
            total, sums = total + weight.sum(), sums + weight @ residuals
            scatter += (residuals.T * weight) @ residuals
            hidden += given.scatter(weight)
            peaks += float(weight @ given.log_peaks)
        if not total:
            return complete, 0.0
        fit = total * gaussians.constants[position] - np.vdot(precision, scatter) / 2
        centred = scatter + hidden - np.outer(sums, sums) / total
        np.fill_diagonal(centred, np.abs(centred.diagonal()))
        factor = triangle(covariance_root(centred).T)
        return Moments(total, gaussians.means[position], sums / total, factor), fit - peaks


@dataclass(frozen=True)
class Step:
    gaussians: Gaussians
    expected: ClassStatistic  # under `gaussians`
    objective: float


class EM:
    """Maximises the observed log-likelihood, less the shrinkage's penalty.

    The blend is chosen afresh in the first steps, while the gaps fill in, and is then
    held. From there on no step lowers the objective.
    """

    def __init__(
        self, sample: Sample, codes: Array, observed: ClassStatistic, covariance: str
    ) -> None:
        self.sample, self.codes, self.observed, self.covariance = (
            sample,
            codes,
            observed,
            covariance,
        )

    def run(self, shrinkage: float | None) -> tuple[Step, bool]:
        """The last step, and whether it gained a negligible amount per row."""
        last = -np.inf
        for step in islice(self.steps(shrinkage), _MAX_STEPS):
            if step.objective - last <= NEGLIGIBLE * step.expected.totals.sum():
                return step, True
            last = step.objective
        return step, False

    def steps(self, shrinkage: float | None) -> Iterator[Step]:
        """Each step after the warm-up, for ever."""
        sample, statistic = self.sample, self.observed.as_rows(shrinkage is None)
        require_covariance_room(len(statistic.totals), statistic.n_columns)
        if sample.weight is not None:
            rescaling = statistic.tally.weight_rescaling(shrinkage is None)
            sample = replace(sample, weight=sample.weight * rescaling)
        columns = ColumnSummary.of(statistic.diagonal, statistic.tally.count)
        classes = [
            _ClassRows(sample.subset(rows), columns.used)
            for rows in rows_by_class(self.codes, len(statistic.totals))
        ]
        independent = independent_gaussians(columns, None)
        matrices = np.array([np.diag(whitener) for whitener in independent.whiteners])
        gaussians, blend = replace(independent, whiteners=matrices), None
        for number in count():
            moments, fits = zip(*(c.expect(gaussians, i) for i, c in enumerate(classes)))
            factors = [m.factor for m in moments]
            statistic = replace(
                statistic,
                covariance=self.covariance,
                diagonal=stack_classes([diagonal_of(m) for m in moments]),
                factors=(pool_factors(factors),)
                if self.covariance == "tied"
                else tuple(factors),
            )
            scatter = Scatter(statistic, columns)
            if blend is None or number < _WARM_UP_STEPS:
                blend = scatter.choose_blend(shrinkage)
            else:
                penalty = _penalty(gaussians, blend, scatter.counts)
                yield Step(gaussians, statistic, sum(fits) - penalty)
            gaussians = scatter.gaussians(blend)


def _penalty(gaussians: Gaussians, blend: Blend, counts: Array) -> float:
    """The shrinkage acts as `k` more rows per class, whose scatter is the target."""
    free = blend.shares < 1
    k = np.divide(
        blend.shares * counts, 1 - blend.shares, where=free, out=np.zeros(len(counts))
    )
    precisions = gaussians.precisions[:, gaussians.used][:, :, gaussians.used]
    misfits = (precisions * blend.targets).sum(axis=(1, 2)) / 2
    return float(k @ (misfits - gaussians.constants[: len(k)]))

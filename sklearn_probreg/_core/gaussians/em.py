"""Expectation-maximisation, for full and tied covariances with missing values."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from ..common import Array
from ..linalg import covariance_root, triangle
from ..rows.basis import Basis
from ..rows.blocks import block_rows
from ..rows.moments import Moments
from ..rows.sample import Sample
from ..rows.scan import scan
from ..rows.table import load
from .densities import Gaussians
from .estimate import Blend, Columns, Scatter, estimate
from .gaps import Gaps
from .statistic import ClassStatistic, rows_by_class

_MAX_STEPS = 1000
_WARM_UP_STEPS = 8
_GAIN_PER_ROW = 1e-9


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
        mean = gaussians.means[position] * gaussians.used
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


class EM:
    """Maximises the observed log-likelihood, less the shrinkage's penalty.

    The blend is chosen afresh in the first steps, while the gaps fill in, and is then
    held. From there on no step lowers the objective.
    """

    def __init__(
        self, sample: Sample, codes: Array, n_classes: int, tied: bool, shrinkage: float | None
    ) -> None:
        self.tied, self.shrinkage = tied, shrinkage
        rescaling = sample.subset().tally().weight_rescaling(shrinkage is None)
        if rescaling != 1 and sample.weight is not None:
            sample = replace(sample, weight=sample.weight * rescaling)
        self.statistic = ClassStatistic.of(sample, codes, n_classes, diagonal=True)
        self.columns = Columns.of(self.statistic)
        self.classes = [
            _ClassRows(sample.subset(rows), self.columns.used)
            for rows in rows_by_class(codes, n_classes)
        ]
        independent = estimate(self.statistic, tied, None)
        matrices = np.array([np.diag(whitener) for whitener in independent.whiteners])
        self.gaussians = replace(independent, whiteners=matrices)

    def run(self) -> bool:
        """Fit `statistic` and `gaussians`, and say whether they converged."""
        last = -np.inf
        for objective, _ in zip(self.objectives(), range(_MAX_STEPS)):
            if objective - last <= _GAIN_PER_ROW * self.statistic.totals.sum():
                return True
            last = objective
        return False

    def objectives(self) -> Iterator[float]:
        """Step for ever, and yield the objective at each step after the warm-up."""
        blend = None
        for step in count():
            moments, fits = zip(
                *(c.expect(self.gaussians, i) for i, c in enumerate(self.classes))
            )
            self.statistic = replace(self.statistic, moments=moments)
            scatter = Scatter(self.statistic, self.columns, self.tied)
            if blend is None or step < _WARM_UP_STEPS:
                blend = scatter.choose_blend(self.shrinkage)
            else:
                yield sum(fits) - self._penalty(blend, scatter.counts)
            self.gaussians = scatter.gaussians(blend)

    def _penalty(self, blend: Blend, counts: Array) -> float:
        """The shrinkage acts as `k` more rows a class, whose scatter is the target."""
        free = blend.shares < 1
        k = np.divide(blend.shares * counts, 1 - blend.shares, where=free, out=0 * counts)
        used = self.columns.used
        precisions = self.gaussians.precisions[:, used][:, :, used]
        misfits = np.einsum("kij,ij->k", precisions, blend.target) / 2
        return float(k @ (misfits - self.gaussians.constants[: len(k)]))

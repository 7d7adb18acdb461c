"""One target of a linear model as a row-wise fit, which reads `X` a block at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array, or_one, require_room
from ..linear.function import Features
from ..linear.posterior import Posterior
from ..linear.problem import ReducedLeastSquares
from ..linear.ridge import Ridge
from ..linear.solve import prior_deviations
from ..prior import Penalty
from ..rows.blocks import block_rows, each_block, fill_blocks
from ..rows.sample import Sample
from ..rows.table import dense
from ..solvers.rowwise import Rowwise, RowwiseFit


@dataclass(frozen=True)
class Coordinates:
    """`working_coef = origin + directions @ b`, with independent priors on `b`, about 0."""

    origin: Array
    directions: Array
    deviations: Array  # of those priors
    start: Array  # the Gaussian fit

    def working_coef(self, b: Array) -> Array:
        return self.origin + self.directions @ b

    @classmethod
    def of_ridge(cls, ridge: Ridge, gaussian: Posterior, target: int) -> Coordinates:
        """The Gaussian fit's own directions: orthogonal, and never more than the rows."""
        scale = float(gaussian.prior_scale)
        shrunk = ridge.shrink(target, scale, gaussian.noise_var)
        start = np.append(np.zeros(ridge.n_flat), shrunk.coordinates)
        deviations = np.full(len(start), math.sqrt(scale))
        deviations[: ridge.n_flat] = np.inf
        free = deviations > 0
        origin = ridge.problem.working_coef(ridge.start_of(target), target)
        return cls(origin, shrunk.directions[:, free], deviations[free], start[free])

    @classmethod
    def of_terms(cls, ridge: Ridge, gaussian: Posterior, target: int) -> Coordinates:
        """One coordinate per term, as a prior that treats each term apart needs."""
        problem = ridge.problem
        require_room(
            problem.n_terms**2,
            f"This prior with non-Gaussian noise, on {problem.n_terms:,} columns,",
            "Use Gaussian noise or the default prior, or select columns first.",
        )
        level = math.sqrt(problem.total_precision) if problem.intercept else 0.0
        deviations = np.append(np.inf, prior_deviations(ridge.prior, gaussian))
        sizes = np.append(level, problem.sizes)
        # A term that never varied keeps its prior, if that is a proper one.
        sizes = np.where(sizes > 0, sizes, 1 / or_one(deviations))
        free = (sizes > 0) & (deviations > 0)
        origin = problem.working_coef(ridge.prior.mean, target)
        start = (gaussian.belief.mean - origin) * sizes
        directions = np.diag(1 / or_one(sizes))[:, free]
        return cls(origin, directions, deviations[free] * sizes[free], start[free])


@dataclass(frozen=True)
class StreamedFit(Rowwise):
    """It holds two columns, the target and the weights, and makes the design as needed."""

    sample: Sample
    features: Features
    problem: ReducedLeastSquares  # of the same rows
    directions: Array
    target: Array
    weight: Array
    penalty: Penalty
    dof: float

    def block(self, rows: slice | Array) -> Array:
        part, features = self.sample.part(rows), self.features
        block = np.dot(
            self.directions[1:].T, features.basis.terms(dense(part.X), features.origin)
        )
        block += self.directions[:1].T
        return part.whitening.whiten(block)

    def fitted(self, b: Array, rows: slice) -> Array:
        part, coef = self.sample.part(rows), self._uncentred @ b
        return part.whitening.whiten(np.dot(coef[1:], self._raw_terms(part)) + coef[0])

    def project(self, values: Array, rows: slice) -> Array:
        part = self.sample.part(rows)
        values = part.whitening.whiten(values)
        return np.append(values.sum(), np.dot(self._raw_terms(part), values)) @ self._uncentred

    def _raw_terms(self, part: Sample) -> Array:
        """Not centred, so that BLAS reads linear terms in place."""
        return self.features.basis.terms(dense(part.X), np.zeros_like(self.features.origin))

    @cached_property
    def _uncentred(self) -> Array:
        """The directions, as coefficients of a one and the raw terms."""
        level, slopes = self.directions[0], self.directions[1:]
        return np.vstack([level - self.features.origin @ slopes, slopes])

    @cached_property
    def gram(self) -> Array:
        """From the statistic, with no pass over the rows."""
        problem, level, slopes = self.problem, self.directions[0], self.directions[1:]
        mean, centred = level + problem.offset @ slopes, problem.design @ slopes
        return centred.T @ centred + problem.total_precision * np.outer(mean, mean)

    @cached_property
    def loaded(self) -> RowwiseFit:
        n_rows = len(self.target)
        require_room(
            n_rows * self.size,
            "This fit needs all the rows at once, and its working copy of X",
            "Use fewer rows, or Student-t noise.",
        )

        def fill(rows: slice) -> None:
            design[:, rows] = self.block(rows)

        design = np.empty((self.size, n_rows))
        each_block(fill, n_rows, self.block_rows)
        loaded = RowwiseFit(design, self.target, self.weight, self.penalty, self.dof)
        vars(loaded)["gram"] = self.gram  # the same, and a pass over the rows to find again
        return loaded


def residuals_of(sample: Sample, features: Features, working_coef: Array, target: int) -> Array:
    """Of one target, each divided by its `sigma`."""

    def of_block(rows: slice) -> Array:
        part = sample.part(rows)
        assert part.y is not None
        terms = features.basis.terms(dense(part.X), features.origin)
        residuals = (part.y[:, target] - working_coef[0]) - np.dot(working_coef[1:], terms)
        return part.whitening.whiten(residuals)

    return fill_blocks(of_block, np.empty(len(sample)), block_rows(len(working_coef)))

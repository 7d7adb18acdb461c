"""One target of a linear model under non-Gaussian noise, set up for a row-wise solver."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array, or_one, require_room
from ..distributions.noise import Noise
from ..linear.coefficients import Features
from ..linear.model import LinearModel
from ..linear.problem import ReducedLeastSquares
from ..linear.ridge import Posterior, Ridge
from ..linear.solve import gaussian_posteriors, make_ridge, prior_deviations
from ..prior import Penalty
from ..rows.blocks import block_rows, dense, each_block, fill_blocks
from ..rows.sample import Sample
from ..solvers.rowwise import Optimum, Rowwise, RowwiseFit
from .scale import ROWS_PER_COEFFICIENT, ResidualCheck

# Where a fit takes many passes, a design of up to this many numbers (32 MiB) is kept.
_KEPT_CELLS = 2**22


@dataclass(frozen=True)
class Coordinates:
    """Coordinates `b` with independent priors: `working_coef = origin + directions @ b`."""

    origin: Array
    directions: Array
    deviations: Array  # The standard deviations of those priors, whose means are 0.
    start: Array  # The Gaussian fit, in these coordinates.

    def working_coef(self, b: Array) -> Array:
        return self.origin + self.directions @ b

    @classmethod
    def of_ridge(cls, ridge: Ridge, gaussian: Posterior, target: int) -> Coordinates:
        """Use the Gaussian fit's directions: they are orthogonal, and at most one per row."""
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
        """Use one coordinate per term, as a prior that treats each term apart needs."""
        problem = ridge.problem
        remedy = "Use Gaussian noise or the default prior, or select columns first."
        what = f"This prior with non-Gaussian noise, on {problem.n_terms:,} columns,"
        require_room(problem.n_terms**2, what, remedy)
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
    """A fit that holds only the target and the weights, and makes its design block by block."""

    sample: Sample
    features: Features
    problem: ReducedLeastSquares  # The least-squares problem of the same rows.
    directions: Array
    target: Array
    weight: Array
    penalty: Penalty
    dof: float

    def block(self, rows: slice | Array) -> Array:
        part, features = self.sample.part(rows), self.features
        terms = features.basis.terms(dense(part.X), features.origin)
        block = np.dot(self.directions[1:].T, terms)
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
        """Return the terms uncentred, so that BLAS reads linear terms in place."""
        return self.features.basis.terms(dense(part.X), np.zeros_like(self.features.origin))

    @cached_property
    def _uncentred(self) -> Array:
        """The directions, as coefficients of a one and the raw terms."""
        level, slopes = self.directions[0], self.directions[1:]
        return np.vstack([level - self.features.origin @ slopes, slopes])

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix, from the statistic, with no pass over the rows."""
        problem, level, slopes = self.problem, self.directions[0], self.directions[1:]
        mean, centred = level + problem.offset @ slopes, problem.design @ slopes
        return centred.T @ centred + problem.total_precision * np.outer(mean, mean)

    @cached_property
    def loaded(self) -> RowwiseFit:
        n_rows = len(self.target)
        remedy = "Use fewer rows, or Student-t noise."
        what = "This fit needs all the rows at once, and its working copy of X"
        require_room(n_rows * self.size, what, remedy)

        def fill(rows: slice) -> None:
            design[:, rows] = self.block(rows)

        design = np.empty((self.size, n_rows))
        each_block(fill, n_rows, self.block_rows)
        loaded = RowwiseFit(design, self.target, self.weight, self.penalty, self.dof)
        vars(loaded)["gram"] = self.gram  # It is the same, and would take a pass over the rows.
        return loaded


def residuals_of(sample: Sample, features: Features, working_coef: Array, target: int) -> Array:
    """Return one target's residuals, each divided by its `sigma`."""

    def of_block(rows: slice) -> Array:
        part = sample.part(rows)
        assert part.y is not None
        terms = features.basis.terms(dense(part.X), features.origin)
        residuals = (part.y[:, target] - working_coef[0]) - np.dot(working_coef[1:], terms)
        return part.whitening.whiten(residuals)

    return fill_blocks(of_block, np.empty(len(sample)), block_rows(len(working_coef)))


@dataclass(frozen=True)
class TargetProblem:
    """One target, with the Gaussian fit that gives its coordinates, start and prior."""

    model: LinearModel
    sample: Sample
    index: int  # The target's position in the model and the sample.
    ridge: Ridge
    gaussian: Posterior
    column: int  # The target's position in the ridge.

    @property
    def y(self) -> Array:
        assert self.sample.y is not None
        return self.sample.y[:, self.index]

    def with_y(self, y: Array) -> TargetProblem:
        """The problem for other values of this target, with the Gaussian fit to those."""
        model, sample = self.model, replace(self.sample, y=y[:, None])
        given = model.settings.noise_var
        own = given if given is None else given[[self.index]]
        settings = replace(model.settings, noise_var=own)
        statistic = settings.statistic_of(sample, model.basis.degree)
        ridge = make_ridge(ReducedLeastSquares.of(statistic, settings), settings)
        (gaussian,) = gaussian_posteriors(ridge, settings)
        model = LinearModel(statistic, settings, True)
        return TargetProblem(model, sample, 0, ridge, gaussian, 0)

    def with_prior_of(self, other: TargetProblem) -> TargetProblem:
        return replace(self, ridge=other.ridge, gaussian=other.gaussian, column=other.column)

    @property
    def has_no_scale(self) -> bool:
        """Whether the fit is exact, or leaves no row to learn the noise from."""
        gaussian, rounding = self.gaussian, self.ridge.problem.target_rounding[self.column]
        exact = gaussian.residual_squares <= (10 * rounding) ** 2
        learned = self.model.settings.noise_var is None
        return learned and (exact or gaussian.noise_var == math.inf)

    @property
    def has_prior(self) -> bool:
        return self.ridge.prior.root is not None

    @cached_property
    def is_crowded(self) -> bool:
        """Whether a fit can pass through so many rows that the likelihood's scale collapses."""
        ridge = self.ridge
        # The evidence counts the repeats of wide data once, as one coefficient fits them all.
        n_rows = min(ridge.problem.n_rows, self.gaussian.noise_dof + ridge.n_flat)
        return ROWS_PER_COEFFICIENT * ridge.rank > n_rows

    @property
    def borrows_scale(self) -> bool:
        """Whether a crowded fit under a prior takes its scale from the Gaussian evidence."""
        penalised = self.gaussian.n_effective > self.ridge.n_flat
        return self.model.settings.noise_var is None and self.is_crowded and penalised

    @property
    def learns_scale(self) -> bool:
        return self.model.settings.noise_var is None and not self.borrows_scale

    @property
    def residual_dof(self) -> float:
        """The rows, less the coefficients that they determine."""
        return self.ridge.problem.n_rows - self.gaussian.n_effective

    @cached_property
    def is_termwise(self) -> bool:
        settings = self.model.settings
        return self.has_prior and (settings.sparse_prior or settings.prior_is("ard"))

    @cached_property
    def axes(self) -> Coordinates:
        build = Coordinates.of_terms if self.is_termwise else Coordinates.of_ridge
        return build(self.ridge, self.gaussian, self.column)

    @cached_property
    def fit(self) -> Rowwise:
        model, sample, axes = self.model, self.sample, self.axes
        prior = Penalty.laplace if model.settings.sparse_prior else Penalty.gaussian
        weight = sample.weights()
        if sample.weight is not None:
            weight = weight * (model.problem.n_rows / weight.sum())
        fit = StreamedFit(
            sample=sample,
            features=model.features,
            problem=model.problem,
            directions=axes.directions,
            target=residuals_of(sample, model.features, axes.origin, self.index),
            weight=weight,
            penalty=prior(axes.deviations),
            # Coefficients with a prior are integrated out. If rows are few, so are the rest,
            # which makes this the restricted likelihood (Patterson and Thompson, 1971).
            dof=self.residual_dof + (0 if self.is_crowded else self.ridge.n_flat),
        )
        is_small = not fit.is_long and len(sample) * fit.size <= _KEPT_CELLS
        return fit if model.noise.is_smooth and not is_small else fit.loaded

    @cached_property
    def check(self) -> ResidualCheck:
        return ResidualCheck(self.fit, self.axes.start)

    def find_mode(self, noise: Noise) -> Optimum:
        known = math.sqrt(self.gaussian.noise_var / noise.variance)
        scale = None if self.learns_scale else known
        return noise.find_mode(self.fit, self.axes.start, scale)

    def cost(self, noise: Noise) -> float:
        """Return the least negative log of likelihood times prior, under this family."""
        optimum = self.find_mode(noise)
        return noise.information(self.fit, optimum).loss + self.fit.penalty(optimum.b)

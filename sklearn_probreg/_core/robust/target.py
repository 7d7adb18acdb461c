"""One target under non-Gaussian noise: what is learned, from how many rows, and its mode."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array
from ..distributions.noise import Noise
from ..linear.model import LinearModel
from ..linear.posterior import Posterior
from ..linear.problem import ReducedLeastSquares
from ..linear.ridge import Ridge
from ..linear.solve import make_ridges, solve_ridges
from ..linear.statistic import SufficientStatistic
from ..prior import Penalty
from ..rows.sample import Sample
from ..solvers.interior_point import minimize_pinball
from ..solvers.outliers import exact_rows
from ..solvers.rowwise import Optimum, Rowwise, RowwiseFit
from .design import Coordinates, StreamedFit, residuals_of

# Where a fit takes many passes, a design of up to this many numbers (32 MiB) is kept.
_KEPT_CELLS = 2**22
_ROWS_PER_COEFFICIENT = 3
ENOUGH_ROWS = 2000  # to place a quantile of the residuals to a few percent


@dataclass(frozen=True)
class TargetProblem:
    """The Gaussian fit gives the coordinates, a start, and any prior that is learned."""

    model: LinearModel
    sample: Sample
    index: int  # of the target, in the model and the sample
    ridge: Ridge
    gaussian: Posterior
    column: int  # of the target, in the ridge

    @property
    def y(self) -> Array:
        assert self.sample.y is not None
        return self.sample.y[:, self.index]

    def with_y(self, y: Array) -> TargetProblem:
        """For other values of this target, with the Gaussian fit to those."""
        model, sample = self.model, replace(self.sample, y=y[:, None])
        given = model.settings.noise_var
        settings = replace(
            model.settings, noise_var=given if given is None else given[[self.index]]
        )
        statistic = SufficientStatistic.of(
            sample, model.basis.degree, settings.intercept, settings.standardises_terms
        )
        ridges = make_ridges(ReducedLeastSquares.of(statistic, settings), settings)
        ((ridge, gaussian),) = solve_ridges(ridges, settings)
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
        return _ROWS_PER_COEFFICIENT * ridge.rank > n_rows

    @property
    def borrows_scale(self) -> bool:
        """Under a prior, a crowded fit takes the Gaussian evidence's, which cannot collapse."""
        penalised = self.gaussian.n_effective > self.ridge.n_flat
        return self.model.settings.noise_var is None and self.is_crowded and penalised

    @property
    def learns_scale(self) -> bool:
        return self.model.settings.noise_var is None and not self.borrows_scale

    @property
    def unspent(self) -> float:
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
            dof=self.unspent + (0 if self.is_crowded else self.ridge.n_flat),
        )
        is_small = not fit.is_long and len(sample) * fit.size <= _KEPT_CELLS
        return fit if model.noise.is_smooth and not is_small else fit.loaded

    @cached_property
    def few(self) -> RowwiseFit:
        """Enough of the rows to judge the residuals by."""
        fit, n_rows = self.fit, max(ENOUGH_ROWS, 10 * self.fit.size)
        return fit.loaded if len(fit.target) <= n_rows else fit.thinned(n_rows)

    @cached_property
    def median_residuals(self) -> Array:
        """Of those rows, about their median fit with no prior."""
        flat = replace(self.few, penalty=Penalty.gaussian(np.full(self.few.size, np.inf)))
        return flat.residuals(minimize_pinball(flat, 0.5, self.axes.start, None).b)

    @cached_property
    def is_tied(self) -> bool:
        """Whether the median fit passes through a third of the rows that it need not."""
        few = self.few
        spare = few.weight.sum() - few.size
        if spare <= few.size:
            return False
        exact = exact_rows(self.median_residuals, few.target)
        return bool(few.weight[exact].sum() - few.size > spare / 3)

    def find_mode(self, noise: Noise) -> Optimum:
        scale = (
            None if self.learns_scale else math.sqrt(self.gaussian.noise_var / noise.variance)
        )
        return noise.find_mode(self.fit, self.axes.start, scale)

    def cost(self, noise: Noise) -> float:
        """The least negative log of likelihood times prior, under this family."""
        optimum = self.find_mode(noise)
        return noise.information(self.fit, optimum).loss + self.fit.penalty(optimum.b)

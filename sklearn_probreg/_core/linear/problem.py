"""A linear model's settings, and the least-squares problem that they make of a statistic."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array
from ..distributions.noise import Gaussian, Noise
from ..records import stored
from ..rows.basis import Basis
from ..rows.moments import rounding_level
from ..rows.sample import Sample
from ..rows.wide import CentredRows
from ..tolerances import SMALLEST
from .statistic import SufficientStatistic

LEARNED_PRIORS = ("auto", "isotropic", "ard")
# It is a name from LEARNED_PRIORS, a number, a vector or a covariance matrix.
type PriorVar = str | float | Array


@stored("settings")
@dataclass(frozen=True, kw_only=True)
class Settings:
    prior_var: PriorVar
    prior_mean: float | Array
    noise_var: Array | None  # One variance per target, or None to learn them.
    intercept: bool
    noise: Noise = Gaussian()  # noqa: RUF009 (it is immutable)
    sparse_prior: bool = False
    maximum_likelihood: bool = False
    plug_in: bool = False
    pruned_is_zero: bool = False  # Whether a pruned term has no error, as in stored format 1.
    cov_type: str = "model"  # It may also be "robust" or "HC1".
    is_clustered: bool = False

    @property
    def has_sandwich(self) -> bool:
        return self.is_clustered or self.cov_type != "model"

    @property
    def learns_variance(self) -> bool:
        return self.noise_var is None or isinstance(self.prior_var, str)

    @property
    def standardises_terms(self) -> bool:
        return self.prior_is("auto") or self.prior_is("ard")

    @property
    def is_plain_ridge(self) -> bool:
        """Whether one decomposition of the design, with scaled columns, is the whole fit."""
        if self.sparse_prior or not self.noise.has_closed_form:
            return False
        if isinstance(self.prior_var, str):
            return self.prior_var != "ard"
        return np.ndim(self.prior_var) < 2 and bool(np.isfinite(self.prior_var).all())

    @property
    def needs_no_data(self) -> bool:
        """Whether the prior alone is a whole model."""
        return not (self.learns_variance or self.intercept or np.any(self.prior_var == np.inf))

    def statistic_of(self, sample: Sample, degree: int) -> SufficientStatistic:
        """Scan the rows for all that a model with these settings needs of them."""
        return SufficientStatistic.of(sample, degree, self.intercept, self.standardises_terms)

    def prior_is(self, name: str) -> bool:
        return isinstance(self.prior_var, str) and self.prior_var == name

    def noise_of(self, target: int) -> float | None:
        return None if self.noise_var is None else float(self.noise_var[target])


@dataclass(frozen=True)
class ReducedLeastSquares:
    """`targets = design @ coef + noise`, in as few rows as carry the information.

    With an intercept the columns are centred, which integrates it out.
    """

    statistic: SufficientStatistic
    intercept: bool
    reduced: Array | CentredRows  # The design, which stays sparse if the data is wide.
    targets: Array
    sizes: Array  # The norm of each column of the design; 0 for a constant term.
    rounding: Array  # The rounding error of each column of the design.
    target_rounding: Array
    origin: Array  # The terms' mean is origin + offset.
    offset: Array
    levels: Array  # The targets' means.
    total_precision: float  # The sum of sample_weight / sigma**2.
    n_rows: float  # The sum of sample_weight.
    log_sigma: float
    unfiltered: ReducedLeastSquares | None

    @classmethod
    def of(cls, statistic: SufficientStatistic, settings: Settings) -> ReducedLeastSquares:
        basis, tally, intercept = statistic.basis, statistic.tally, settings.intercept
        at_prior = not tally.total and settings.needs_no_data
        rescaling = 1.0 if at_prior else tally.weight_rescaling(settings.learns_variance)
        if rescaling != 1:
            _warn_if_few(tally.total * rescaling, tally.count, basis.n_terms)
        moments = statistic.moments.scaled(rescaling)
        p, root = basis.n_terms, math.sqrt(moments.weight)
        mean = moments.mean if intercept else np.zeros_like(moments.mean)
        offset = (moments.origin - mean) + moments.offset if intercept else mean
        design, targets, sizes = moments.columns(p, centred=intercept)
        uncentred = np.hypot(sizes, root * mean)
        if basis.degree > 1 and root:
            uncentred[:p] *= basis.amplification(sizes[: basis.n_inputs] / root)
        rounding = rounding_level(uncentred, sizes, tally.count)
        # Scaling such a column to unit variance would turn its rounding into a signal.
        constant = sizes <= rounding + SMALLEST
        if np.count_nonzero(constant):
            _require_range(moments.mean[p:][constant[p:]])
            varies = np.where(constant, 0.0, 1.0)
            design, targets, sizes = design * varies[:p], targets * varies[p:], sizes * varies
        unfiltered = statistic.unfiltered
        return cls(
            statistic=statistic,
            intercept=intercept,
            reduced=design,
            targets=targets,
            sizes=sizes[:p],
            rounding=rounding[:p],
            target_rounding=rounding[p:],
            origin=mean[:p],
            offset=offset[:p],
            levels=mean[p:],
            total_precision=moments.weight,
            n_rows=tally.total * rescaling,
            log_sigma=tally.log_sigma * rescaling,
            unfiltered=None if unfiltered is None else cls.of(unfiltered, settings),
        )

    @cached_property
    def design(self) -> Array:
        reduced = self.reduced
        return reduced if isinstance(reduced, np.ndarray) else reduced.toarray()

    @property
    def basis(self) -> Basis:
        return self.statistic.basis

    @property
    def n_terms(self) -> int:
        return len(self.sizes)

    def total_squares(self) -> Array:
        """Each target's sum of squares about its mean, or 0 where that is only rounding."""
        moments = self.statistic.moments
        rescaling = self.total_precision / (moments.weight or 1)
        squares = moments.squares[self.n_terms :] * rescaling
        return np.where(squares > self.target_rounding**2, squares, 0.0)

    def working_coef(self, coef: Array, target: int) -> Array:
        """Return the coefficients of `Basis.features`: the level at the origin comes first."""
        return np.concatenate([[self.levels[target] - self.offset @ coef], coef])


def _warn_if_few(n_rows: float, count: float, n_terms: int) -> None:
    if n_rows < min(2 * (n_terms + 1), count / 4):
        warnings.warn(
            f"sample_weight is so uneven that its {count:,.0f} rows stand for only "
            f"{n_rows:.1f}, which is too few for {n_terms + 1} coefficients. If the weights "
            "are inverse variances, pass sigma=sample_weight**-0.5 in their place.",
            stacklevel=2,
        )


def _require_range(levels: Array) -> None:
    """Refuse targets that look constant only because their squares underflow."""
    if ((levels != 0) & (np.abs(levels) < SMALLEST)).any():
        raise ValueError("y is too small for float64: its squares underflow. Rescale it.")

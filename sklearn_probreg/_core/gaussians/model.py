"""A fitted set of class Gaussians."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, cached
from ..records import stored
from .densities import Gaussians
from .estimate import Columns, SingularClass, estimate
from .statistic import ClassStatistic


@stored("gaussian model")
@dataclass
class GaussianModel:
    """Solved when first asked, so that a stream of batches pays for one solution."""

    statistic: ClassStatistic
    classes: Array
    tied: bool
    shrinkage: float | None
    priors: Array | None
    imputed: bool = False  # by EM, so that the statistic is not the data's own
    solved: Gaussians | None = None

    @property
    def gaussians(self) -> Gaussians:
        if self.solved is None:
            rescaling = self.statistic.tally.weight_rescaling(self.shrinkage is None)
            try:
                self.solved = estimate(
                    self.statistic.scaled(rescaling), self.tied, self.shrinkage
                )
            except SingularClass as error:
                raise singular_error(error, self.classes) from None
        return self.solved

    @cached
    def class_prior(self) -> Array:
        return class_prior(self.priors, self.statistic.totals, self.classes)

    def solve(self) -> tuple[Array, Gaussians]:
        return self.class_prior, self.gaussians

    def among(self, classes: Array) -> ClassStatistic:
        """The statistic, with an empty entry for each of `classes` that it lacks."""
        return self.statistic.placed(classes.searchsorted(self.classes), len(classes))

    def discounted(self, factor: float) -> "GaussianModel":
        self.require_own_statistic()
        return replace(self, statistic=self.statistic.scaled(factor), solved=None)

    def require_own_statistic(self) -> None:
        if self.imputed:
            raise ValueError(
                "This model was fitted to data with NaN by EM, which needs all the rows, "
                "so it cannot be updated or merged. Fit again, or use covariance='diag'."
            )


def on_same_columns(models: list[GaussianModel]) -> list[GaussianModel]:
    """Make separate one-class models comparable.

    Each ignores its own constant columns, so that units would decide between them.
    Such a column gets the scatter of one row of the pooled data instead.
    """
    statistics = [model.statistic for model in models]
    pooled = ClassStatistic(
        tuple(statistic.moments[0] for statistic in statistics),
        np.concatenate([statistic.totals for statistic in statistics]),
        sum(statistic.count for statistic in statistics),
    )
    variances = Columns.of(pooled).variances

    def widened(model: GaussianModel) -> GaussianModel:
        squares = variances * ~model.gaussians.used
        if not squares.any():
            return model
        moments = (model.statistic.moments[0].widened(squares),)
        statistic = replace(model.statistic, moments=moments)
        return replace(model, statistic=statistic, solved=None)

    return [widened(model) for model in models]


def class_prior(priors: Array | None, totals: Array, classes: Array) -> Array:
    """The given priors, once the classes are known to suit them, or the frequencies."""
    if priors is None:
        return totals / (totals.sum() or 1.0)
    if len(priors) != len(classes):
        raise ValueError(
            f"priors has length {len(priors)}, but the data has {len(classes)} classes."
        )
    if (unseen := (priors > 0) & (totals == 0)).any():
        raise ValueError(
            f"priors gives class {classes.tolist()[unseen.argmax()]!r} a probability, but "
            "no row of that class has any weight yet."
        )
    return priors


def singular_error(error: SingularClass, classes: Array) -> ValueError:
    whose = "The pooled covariance" if len(classes) > 1 else "The covariance"
    if error.position is not None and len(classes) > 1:
        whose = f"The covariance of class {classes.tolist()[error.position]!r}"
    return ValueError(
        f"{whose} is singular: it has too few rows (1 sample, say), or a constant or "
        "redundant column. Use shrinkage='auto'."
    )

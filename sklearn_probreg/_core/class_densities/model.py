"""A fitted generative model: its statistic, and the densities and calibration from it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.stats import gmean

from ..common import Array, Matrix, Table
from ..records import stored
from ..rows.blocks import block_rows, load, take_columns, values_of, with_values
from ..rows.moments import ColumnMoments
from ..rows.sample import Sample
from .calibration import Calibration, HeldOutScores, calibrate, choose_rows
from .densities import ClassDensities
from .em import EM, Step
from .estimate import ColumnSummary, SingularClass, estimate, independent_gaussians
from .flags import Bernoullis, BetaBinomial, clip_columns
from .gaussians import Gaussians
from .leave_one_out import flag_changes, left_out_changes
from .statistic import ClassStatistic


class SingularCovariance(ValueError):
    """With no shrinkage, some class has no density."""


@stored("gaussian settings")
@dataclass(frozen=True)
class Settings:
    """A Gaussian estimator's checked parameters. None means "learn it from the data"."""

    shrinkage: float | None
    priors: Array | str | None  # The only name is "balanced".
    binary: Array | None  # A mask of the columns.
    df: float
    # The kinds of density that a calibration weighs: none, "shared", or that and "own".
    kinds: tuple[str, ...] = ()


@stored("gaussian model")
@dataclass(frozen=True)
class GaussianModel:
    """A statistic with its settings.

    It is solved when first asked, so that a stream pays once.
    """

    statistic: ClassStatistic
    classes: Array
    settings: Settings
    # It is set if the model was solved before it was stored.
    solution: ClassDensities | None = None
    # The numeric columns' expected statistic, if the model was fitted by EM.
    expected: ClassStatistic | None = None
    # Format 1 took a class's constant directions as evidence, and its streams still do.
    plain_evidence: bool = False
    held_out: HeldOutScores | None = None  # What the calibration is learned from.
    # These two are set with `solution`, if the model is calibrated.
    shared_solution: Gaussians | None = None
    calibration_solution: Calibration | None = None

    @cached_property
    def class_prior(self) -> Array:
        return class_prior(self.settings.priors, self.statistic.totals, self.classes)

    @cached_property
    def binary(self) -> Array:
        if self.settings.binary is not None:
            return self.settings.binary
        return self.statistic.binary & self.statistic.diagonal.weight.any(axis=0)

    @cached_property
    def densities(self) -> ClassDensities:
        return self.solution or self._with_flags(self._estimate(self.numeric_statistic()))

    def numeric_statistic(self) -> ClassStatistic:
        return self.expected or self.statistic.select(~self.binary)

    def _estimate(self, numeric: ClassStatistic) -> Gaussians:
        shrinkage = self.settings.shrinkage
        with self._naming_the_class():
            return estimate(numeric.as_rows(shrinkage is None), shrinkage, self.plain_evidence)

    @cached_property
    def _flag_rates(self) -> BetaBinomial:
        flags = replace(self.statistic, factors=()).select(self.binary).as_rows(True)
        return BetaBinomial(flags.diagonal, self.statistic.levels[:, self.binary])

    def _with_flags(self, gaussians: Gaussians) -> ClassDensities:
        binary, pairs = self.binary, self.statistic.complements
        rates = self._flag_rates.rates() if binary.any() else np.empty((len(self.classes), 0))
        if pairs is None:
            bernoullis = Bernoullis(
                rates, np.zeros(binary.sum(), bool), self.statistic.levels[:, binary]
            )
        else:
            bernoullis = Bernoullis(rates, (pairs & np.roll(binary, 1))[binary])
        return ClassDensities(binary, bernoullis, gaussians, self.settings.df)

    @cached_property
    def shared(self) -> Gaussians:
        """One covariance for all the classes, with every column Gaussian."""
        if self.shared_solution:
            return self.shared_solution
        if self.statistic.covariance == "tied" and not self.binary.any():
            return self.densities.gaussians
        return self._shared_of(self.statistic.tied())

    def _shared_of(self, statistic: ClassStatistic) -> Gaussians:
        """Estimate it from a tied or a diagonal statistic, with a prior on each flag's effect.

        A flag that is on in one row would otherwise shift the log odds by one over that class's
        share. The added scatter acts as a prior of about one nat, as in ridge regression.
        """
        totals = statistic.totals
        typical_share = gmean(totals[totals > 0] / totals.sum())
        varies = self.binary & (self.statistic.ranges[0] < self.statistic.ranges[1])
        steps = np.ptp(self.statistic.levels, axis=0) * varies
        squares = 2 / typical_share * steps**2 / statistic.tally.weight_rescaling(True)
        statistic = statistic.with_added_scatter(squares) if steps.any() else statistic
        if statistic.factors:
            return self._estimate(statistic)
        return independent_gaussians(
            ColumnSummary.of(statistic.diagonal, statistic.tally.count), 1.0
        )

    @cached_property
    def calibration(self) -> Calibration:
        if self.calibration_solution:
            return self.calibration_solution
        n_kinds, n_classes = len(self.settings.kinds), len(self.classes)
        if self.held_out is None:
            return Calibration(np.full(n_kinds, 1 / n_kinds), np.zeros(n_classes))
        separations, tally = self._separations(self.held_out.codes), self.statistic.tally
        return calibrate(self.held_out, separations, tally.total, tally.weight_rescaling(True))

    def _separations(self, codes: Array) -> Array:
        """Return how far each class's shared score falls short at these classes' means."""
        present, places = np.unique(codes, return_inverse=True)
        scores = self.shared.log_densities(self.shared.means[present], relative=True)
        return (scores[present, np.arange(len(present))] - scores)[:, places]

    def block_rows(self, X: Table) -> int:
        """Return the rows per block. A shared covariance matrix makes the flags dense too."""
        step = self.densities.block_rows(X)
        if self.settings.kinds and not self.shared.is_diagonal:
            return min(step, block_rows(len(self.classes) + X.shape[1]))
        return step

    def log_evidence(self, X: Matrix) -> Array:
        """Return what each row adds to each class's log prior, of shape (classes, rows).

        A constant may be left out of each row's.
        """
        if not self.settings.kinds:
            return self.densities.log_densities(X, relative=True)
        if self.binary.any():
            # A stray code in a flag, such as 99, would otherwise decide the class.
            X = clip_columns(
                X, *np.where(self.binary, self.statistic.levels, [[-np.inf], [np.inf]])
            )
        weights, out = self.calibration.weights, self.shared.log_densities(X, relative=True)
        out *= weights[0]
        if len(weights) > 1:
            out += weights[1] * self.densities.log_densities(X, relative=True)
        out += self.calibration.offsets[:, None] * self._observed_shares(X)
        return out

    def _observed_shares(self, X: Matrix) -> Array | float:
        """Return each row's share of the usual number of values, up to 1.

        The offsets mend the densities, so a row with no values keeps its class priors.
        """
        values = values_of(X)
        if not np.isnan(values.sum()):
            return 1.0
        observed = 1 - with_values(X, np.isnan(values)).sum(axis=1) / X.shape[1]
        usual = self.statistic.diagonal.weight.sum(axis=0).mean() / self.statistic.totals.sum()
        return np.minimum(observed / (usual or 1.0), 1)

    def scored_on(self, sample: Sample, codes: Array) -> GaussianModel:
        """Return the model with the leave-one-out scores of these rows of its own."""
        tally, n_classes = self.statistic.tally, len(self.classes)
        is_known = self.held_out is not None and self.held_out.is_enough_for(tally.total)
        if is_known or not self.settings.kinds or np.count_nonzero(self.statistic.totals) < 2:
            return self
        rescaling = tally.weight_rescaling(True)
        rows, weight = choose_rows(codes, sample.weights() * rescaling, n_classes)
        if not len(rows):
            return self
        codes = codes[rows].astype(np.intp)
        totals, part = self.statistic.totals * rescaling, sample.part(rows)
        # A class of one row has no density without it.
        weight = weight / rescaling * np.clip(totals[codes] - 1, 0, 1)
        scores, changes = self._scores_and_changes(part.X[:], codes)
        changes *= tally.left_out(part.weights() * rescaling)
        labels = codes, np.arange(len(codes))
        scores -= scores[:, *labels][:, None]
        # Without a mislabelled row the classes can be vastly farther apart than in the model
        # that will be used, so that row's score is held near this model's own range.
        widest = np.abs(scores[:, totals > 0]).max(axis=(1, 2), keepdims=True)
        scores = np.minimum(scores + changes - changes[:, *labels][:, None], 2 * widest + 1)
        scores[:, totals == 0] = np.nan
        new = HeldOutScores(
            scores, codes, weight, self._separations(codes), np.full(len(rows), tally.total)
        )
        return replace(self._with_densities(), held_out=_united(self.held_out, new))

    @np.errstate(all="ignore")
    def _scores_and_changes(self, X: Matrix, codes: Array) -> tuple[Array, Array]:
        """Return each kind's log densities at these rows, and the changes without each."""
        counts = self.statistic.diagonal.weight * self.statistic.tally.weight_rescaling(True)
        scores = [self.shared.log_densities(X, relative=True)]
        changes = [left_out_changes(self.shared, math.inf, counts, X, codes)]
        if len(self.settings.kinds) > 1:
            own, (flags, numeric) = self.densities, self.densities.columns
            scores.append(own.log_densities(X, relative=True))
            changes.append(np.zeros_like(scores[0]))
            if len(flags):
                changes[1] += flag_changes(
                    own.bernoullis, self._flag_rates, take_columns(X, flags), codes
                )
            if len(numeric):
                counts = counts if counts.shape[1] == 1 else counts[:, numeric]
                changes[1] += left_out_changes(
                    own.gaussians, own.df, counts, take_columns(X, numeric), codes
                )
        return np.array(scores), np.array(changes)

    def _with_densities(self) -> GaussianModel:
        shared = self.shared if self.settings.kinds else None
        return replace(self, solution=self.densities, shared_solution=shared)

    def solved(self) -> GaussianModel:
        """Return the model with its solution, so that any error shows now."""
        class_prior(self.settings.priors, self.statistic.totals, self.classes)
        calibration = self.calibration if self.settings.kinds else None
        return replace(self._with_densities(), calibration_solution=calibration)

    def solved_by_em(
        self, sample: Sample, codes: Array, covariance: str
    ) -> tuple[GaussianModel, bool]:
        """Solve by EM, from a diagonal statistic of these rows.

        Also return whether it converged.
        """

        def run(columns: Array, covariance: str) -> tuple[Step, bool]:
            X = load(take_columns(sample.X[:], np.flatnonzero(columns)))
            with self._naming_the_class():
                em = EM(replace(sample, X=X), codes, self.statistic.select(columns), covariance)
                return em.run(self.settings.shrinkage)

        model, converged = replace(self, expected=self.numeric_statistic()), True
        if not self.binary.all():
            step, converged = run(~self.binary, covariance)
            model = replace(
                self, solution=self._with_flags(step.gaussians), expected=step.expected
            )
        if covariance == "tied" and not self.binary.any():
            return replace(model, shared_solution=step.gaussians), converged
        if self.settings.kinds:
            step, also = run(np.ones_like(self.binary), "tied")
            shared, converged = self._shared_of(step.expected), converged and also
            model = replace(model, shared_solution=shared)
        return model, converged

    def with_added_scatter(self, variances: Array) -> GaussianModel:
        """The model with one row of these variances added to each ignored numeric column."""
        squares = np.where(self.densities.gaussians.used, 0.0, variances)
        if not squares.any():
            return self
        gaussians = self._estimate(self.numeric_statistic().with_added_scatter(squares))
        return replace(self, solution=replace(self.densities, gaussians=gaussians))

    def with_ranges(self, ranges: Array) -> GaussianModel:
        """The model whose flags have these least and greatest values."""
        statistic = replace(
            self.statistic, ranges=np.where(self.binary, ranges, self.statistic.ranges)
        )
        model = replace(
            self, statistic=statistic, settings=replace(self.settings, binary=self.binary)
        )
        return replace(model, solution=model._with_flags(self.densities.gaussians))

    def among(self, classes: Array) -> GaussianModel:
        """Return the model with an empty entry for each of `classes` that it lacks."""
        places = classes.searchsorted(self.classes), len(classes)
        held_out = self.held_out and self.held_out.placed(*places)
        return replace(
            self._with_statistic(self.statistic.placed(*places), held_out), classes=classes
        )

    def merge(self, later: GaussianModel, classes: Array) -> GaussianModel:
        """Return the model of both sets of data, under the later one's settings."""
        first, second = self.among(classes), later.among(classes)
        plain = self.plain_evidence or later.plain_evidence
        merged = GaussianModel(
            first.statistic.merge(second.statistic),
            classes,
            later.settings,
            plain_evidence=plain,
        )
        kept, new = (part._held_out_for(merged.statistic.totals) for part in (first, second))
        kept = kept if self.settings.kinds == later.settings.kinds else None
        return replace(merged, held_out=_united(kept, new))

    def _held_out_for(self, totals: Array) -> HeldOutScores | None:
        """Return the scores, as less mature if some class was then short of its share now."""
        if self.held_out is None:
            return None
        seen = self.statistic.totals > 0
        then, now = (gmean(t[seen]) / t[seen].mean() for t in (self.statistic.totals, totals))
        return self.held_out.discounted(then / now)

    def discounted(self, factor: float) -> GaussianModel:
        held_out = self.held_out and self.held_out.discounted(factor)
        return self._with_statistic(self.statistic.scaled(factor), held_out)

    def _with_statistic(
        self, statistic: ClassStatistic, held_out: HeldOutScores | None
    ) -> GaussianModel:
        self.require_own_statistic()
        plain = self.plain_evidence
        return GaussianModel(
            statistic, self.classes, self.settings, plain_evidence=plain, held_out=held_out
        )

    def require_own_statistic(self) -> None:
        if self.expected is not None:
            raise ValueError(
                "This model was fitted to data with NaN by EM, which needs all the rows, "
                "so it cannot be updated or merged. Fit again, or use covariance='diag'."
            )

    @contextmanager
    def _naming_the_class(self) -> Iterator[None]:
        try:
            yield
        except SingularClass as error:
            whose = "The pooled covariance" if len(self.classes) > 1 else "The covariance"
            if error.position is not None and len(self.classes) > 1:
                whose = f"The covariance of class {self.classes.tolist()[error.position]!r}"
            raise SingularCovariance(
                f"{whose} is singular: it has too few rows (1 sample, say), or a constant or "
                "redundant column. Use shrinkage='auto'."
            ) from None


def _united(first: HeldOutScores | None, later: HeldOutScores | None) -> HeldOutScores | None:
    return first.merge(later) if first and later else first or later


def pooled_model(models: list[GaussianModel]) -> GaussianModel:
    """Return a diagonal model of the rows of all these one-class models."""
    parts = (replace(model.statistic, covariance="diag", factors=()) for model in models)
    return GaussianModel(
        reduce(ClassStatistic.merge, parts), models[0].classes, models[0].settings
    )


def on_same_columns(models: list[GaussianModel], ranges: Array) -> list[GaussianModel]:
    """Make separate one-class models of the same flags comparable.

    A flag's two values come from the pooled `ranges`. Each model ignores its own constant
    columns, so that units would decide between them. Such a column gets the scatter of one
    row of the pooled data instead.
    """
    models = [model.with_ranges(ranges) for model in models]
    diagonals = [model.numeric_statistic().diagonal for model in models]
    rows = [np.broadcast_arrays(d.weight, d.origin, d.offset, d.squares) for d in diagonals]
    pooled = ColumnMoments(*map(np.concatenate, zip(*rows)))
    n_rows = sum(model.statistic.tally.count for model in models)
    variances = ColumnSummary.of(pooled, n_rows).variances
    return [model.with_added_scatter(variances) for model in models]


def class_prior(priors: Array | str | None, totals: Array, classes: Array) -> Array:
    """Return the given priors, once the classes are known to suit them, or the frequencies."""
    if priors is None:
        return totals / (totals.sum() or 1.0)
    if isinstance(priors, str):
        return (totals > 0) / max(np.count_nonzero(totals), 1)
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

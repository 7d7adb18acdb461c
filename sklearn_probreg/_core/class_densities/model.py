"""A fitted generative model: its statistic, its settings, and each class's density."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array, Matrix, Random, Table
from ..records import stored
from ..rows.blocks import block_rows, cells_per_row, each_block, load, take_columns
from ..rows.moments import ColumnMoments
from ..rows.sample import Sample
from .em import EM
from .estimate import ColumnSummary, SingularClass, embed, estimate
from .flags import Bernoullis, estimate_rates
from .gaussians import Gaussians, IndependentT, JointT
from .statistic import ClassStatistic, require_covariance_room


@stored("class densities")
@dataclass(frozen=True)
class ClassDensities:
    binary: Array  # The columns of `bernoullis`; `gaussians` has the others.
    bernoullis: Bernoullis
    gaussians: Gaussians
    df: float

    @cached_property
    def numeric(self) -> Gaussians | JointT | IndependentT:
        if math.isinf(self.df):
            return self.gaussians
        return (IndependentT if self.gaussians.is_diagonal else JointT)(self.gaussians, self.df)

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        return np.flatnonzero(self.binary), np.flatnonzero(~self.binary)

    def block_rows(self, X: Table) -> int:
        n_classes, n_numeric = self.gaussians.means.shape
        made_dense = 0 if self.gaussians.is_diagonal else n_numeric
        return block_rows(n_classes + max(cells_per_row(X), made_dense))

    def log_densities(self, X: Matrix, relative: bool = False) -> Array:
        """Return the log densities, of shape (classes, rows), as in `Gaussians`."""
        flags, numeric = self._columns
        if not len(flags):
            return self.numeric.log_densities(X, relative)
        out = self.bernoullis.log_masses(take_columns(X, flags))
        if len(numeric):
            out += self.numeric.log_densities(take_columns(X, numeric), relative)
        return out

    def radii(self, X: Array, coverage: float) -> Array:
        """Return the distances from each class's mean in the numeric columns: (classes, rows).

        The share `coverage` of a class lies within a distance of 1.
        """
        if not self.gaussians.used.any():
            return np.zeros((len(self.gaussians.means), len(X)))
        distances = self.gaussians.of_incomplete(X[:, ~self.binary])[1]
        return np.sqrt(distances / self.numeric.squared_radius(coverage))

    def draw(self, positions: Array, random: Random) -> Array:
        """Draw one row from each of the classes at `positions`.

        Each block of many rows has its own generator, so that threads do not change the result.
        """
        n_classes, width = self.means.shape
        step = block_rows(width) * (1 + n_classes // 4)  # Each class costs a few calls.
        if len(positions) <= step:
            return self._draw_block(positions, random)
        out, starts = np.empty((len(positions), width)), range(0, len(positions), step)
        seeds = np.random.SeedSequence(list(random.bytes(16))).spawn(len(starts))

        def fill(block: slice) -> None:
            rows = slice(block.start * step, block.stop * step)
            generator = np.random.Generator(np.random.SFC64(seeds[block.start]))
            out[rows] = self._draw_block(positions[rows], generator)

        each_block(fill, len(starts), 1)
        return out

    def _draw_block(self, positions: Array, random: Random) -> Array:
        if not self.binary.any():
            return self.numeric.draw(positions, random)
        flags = self.bernoullis.draw(positions, random)
        if self.binary.all():
            return flags.astype(np.float64)
        return self._join(flags, self.numeric.draw(positions, random))

    @cached_property
    def means(self) -> Array:
        return self._join(self.bernoullis.rates, self.gaussians.means)

    @cached_property
    def variances(self) -> Array:
        gaussians, rates = self.gaussians, self.bernoullis.rates
        matrices = gaussians.covariances
        numeric = matrices if gaussians.is_diagonal else matrices.diagonal(axis1=1, axis2=2)
        return self._join(rates * (1 - rates), numeric)

    def covariances(self) -> Array:
        """Return the covariances, of shape (classes, columns, columns)."""
        n_classes, width = shape = self.means.shape
        if not (self.gaussians.is_diagonal or self.binary.any()):
            return np.broadcast_to(self.gaussians.covariances, (*shape, width))
        require_covariance_room(n_classes, width)
        out = np.zeros((*shape, width))
        if not self.gaussians.is_diagonal:
            out += embed(self.gaussians.covariances, ~self.binary)
        out[:, range(width), range(width)] = self.variances
        return out

    @property
    def n_parameters(self) -> int:
        n_classes, d = self.gaussians.means.shape
        n_flags = int(np.count_nonzero(~self.bernoullis.complements))
        per_covariance = d if self.gaussians.is_diagonal else d * (d + 1) // 2
        return n_classes * (d + n_flags) + len(self.gaussians.covariances) * per_covariance

    def _join(self, flags: Array, numeric: Array) -> Array:
        out = np.empty((len(flags), len(self.binary)))
        out[:, self.binary], out[:, ~self.binary] = flags, numeric
        return out


@stored("gaussian settings")
@dataclass(frozen=True)
class Settings:
    """A Gaussian estimator's checked parameters. None means "learn it from the data"."""

    shrinkage: float | None
    priors: Array | None
    binary: Array | None  # A mask of the columns.
    df: float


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

    def _with_flags(self, gaussians: Gaussians) -> ClassDensities:
        bernoullis = Bernoullis(np.empty((len(self.classes), 0)), np.empty(0, dtype=bool))
        if self.binary.any():
            flags = replace(self.statistic, factors=()).select(self.binary).as_rows(True)
            bernoullis = Bernoullis(estimate_rates(flags.diagonal), flags.complements)
        return ClassDensities(self.binary, bernoullis, gaussians, self.settings.df)

    def solved(self) -> GaussianModel:
        """Return the model with its solution, so that any error shows now."""
        class_prior(self.settings.priors, self.statistic.totals, self.classes)
        return replace(self, solution=self.densities)

    def solved_by_em(
        self, sample: Sample, codes: Array, covariance: str
    ) -> tuple[GaussianModel, bool]:
        """Solve by EM, from a diagonal statistic of these rows.

        Also return whether it converged.
        """
        if self.binary.all():
            return replace(self, expected=self.numeric_statistic()), True
        X = load(take_columns(sample.X[:], np.flatnonzero(~self.binary)))
        with self._naming_the_class():
            em = EM(replace(sample, X=X), codes, self.numeric_statistic(), covariance)
            step, converged = em.run(self.settings.shrinkage)
        solution = self._with_flags(step.gaussians)
        return replace(self, solution=solution, expected=step.expected), converged

    def with_added_scatter(self, variances: Array) -> GaussianModel:
        """The model with one row of these variances added to each ignored numeric column."""
        squares = np.where(self.densities.gaussians.used, 0.0, variances)
        if not squares.any():
            return self
        gaussians = self._estimate(self.numeric_statistic().with_added_scatter(squares))
        return replace(self, solution=replace(self.densities, gaussians=gaussians))

    def among(self, classes: Array) -> GaussianModel:
        """Return the model with an empty entry for each of `classes` that it lacks."""
        statistic = self.statistic.placed(classes.searchsorted(self.classes), len(classes))
        return replace(self._with_statistic(statistic), classes=classes)

    def merge(self, later: GaussianModel, classes: Array) -> GaussianModel:
        """Return the model of both sets of data, under the later one's settings."""
        statistic = self.among(classes).statistic.merge(later.among(classes).statistic)
        plain = self.plain_evidence or later.plain_evidence
        return GaussianModel(statistic, classes, later.settings, plain_evidence=plain)

    def discounted(self, factor: float) -> GaussianModel:
        return self._with_statistic(self.statistic.scaled(factor))

    def _with_statistic(self, statistic: ClassStatistic) -> GaussianModel:
        self.require_own_statistic()
        return replace(self, statistic=statistic, solution=None)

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
            raise ValueError(
                f"{whose} is singular: it has too few rows (1 sample, say), or a constant or "
                "redundant column. Use shrinkage='auto'."
            ) from None


def on_same_columns(models: list[GaussianModel]) -> list[GaussianModel]:
    """Make separate one-class models of the same flags comparable.

    Each ignores its own constant columns, so that units would decide between them.
    Such a column gets the scatter of one row of the pooled data instead.
    """
    diagonals = [model.numeric_statistic().diagonal for model in models]
    rows = [np.broadcast_arrays(d.weight, d.origin, d.offset, d.squares) for d in diagonals]
    pooled = ColumnMoments(*map(np.concatenate, zip(*rows)))
    n_rows = sum(model.statistic.tally.count for model in models)
    variances = ColumnSummary.of(pooled, n_rows).variances
    return [model.with_added_scatter(variances) for model in models]


def class_prior(priors: Array | None, totals: Array, classes: Array) -> Array:
    """Return the given priors, once the classes are known to suit them, or the frequencies."""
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

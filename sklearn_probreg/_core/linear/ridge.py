"""The posterior and the evidence under a Gaussian prior, for any pair of variances.

See Bishop, *Pattern Recognition and Machine Learning*, sections 3.3 and 3.5: `prior_scale`
is its 1 / alpha, `noise_var` its 1 / beta, and `n_effective` its gamma.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from .. import linalg
from ..common import LOG_2PI, Array, or_one
from ..evidence import Spectrum
from ..inference.belief import NullSpace, ParameterBelief
from ..linalg import SMALL_ORDER
from ..prior import Prior
from ..records import stored
from ..rows.wide import CentredRows, RowCombinations
from ..tolerances import DISTINCT, NEGLIGIBLE, ROUGH
from .problem import ReducedLeastSquares, Settings

_LOST_RANK = (
    "Some columns differ from combinations of the others by no more than rounding, so the "
    "fit leaves part of them out and may be poor. Raw powers of large numbers, such as "
    "years, do this: pass the plain column and use degree=, or centre it first."
)


@stored("posterior")
@dataclass(frozen=True)
class Posterior:
    belief: ParameterBelief  # The belief about the coefficients of `Basis.features`.
    # The variance that all uncertainty uses, which is unbiased for Gaussian noise.
    noise_var: float
    noise_dof: float  # The degrees of freedom behind noise_var: infinite if given.
    n_effective: float  # Parameters that the data determined, the intercept included.
    residual_squares: float
    prior_scale: float | Array = 1.0  # The factor on the prior's shape.
    term_scales: Array | None = None  # The root of that shape, if it is diagonal.
    if_kept: Array | None = None  # The mean and deviation that each pruned term would have.
    log_evidence: float | None = None
    # Gaussian noise needs none of these, which then follow from `residual_squares`.
    point_noise_var: float | None = None
    log_likelihood: float | None = None
    excess: float | None = None  # The residuals' variance over a noise variance that was given.
    extremes: Array | None = None  # The `extreme_residuals`.


@dataclass(frozen=True)
class FlatPart:
    """The flat-prior directions.

    `design @ directions` is `left`, or the leading rows if None.
    """

    directions: Array
    log_determinant: float
    left: Array | None
    upper: Array | None = None
    null_spaces: tuple[NullSpace, ...] = ()

    @classmethod
    def of(cls, problem: ReducedLeastSquares, flat: Array) -> FlatPart:
        if flat.ndim == 1 and flat.all() and is_regular(problem):
            upper = np.asfortranarray(problem.design[: problem.n_terms])
            log_determinant = np.log(np.abs(upper.diagonal())).sum()
            return cls(linalg.invert_triangle(upper), log_determinant, None, upper)
        design = linalg.times(problem.design, flat)
        sizes = linalg.column_norms(design)
        rounding = linalg.times(problem.rounding, np.abs(flat))
        # A constant column is scaled so that a change well above rounding shows.
        units = np.where(sizes > 0, sizes, or_one(rounding / NEGLIGIBLE))
        left, values, right = linalg.svd(design / units, rounding / units)
        seen = values > 0
        relative_rounding = float(np.linalg.norm((rounding / units)[sizes > 0]))
        if _lost_to_rounding(values, right[sizes > 0], relative_rounding):
            warnings.warn(_LOST_RANK, stacklevel=2)
        root = flat / units
        span = right[:, seen] * (sizes > 0)[:, None]
        n_flat = flat.sum() if flat.ndim == 1 else flat.shape[1]
        null_space = NullSpace(root * np.sqrt(problem.total_precision), span, np.inf)
        return cls(
            linalg.through(root, span / values[seen]),
            np.log(values[seen]).sum() + np.log(sizes[sizes > 0]).sum(),
            left[:, seen],
            null_spaces=(null_space,) if seen.sum() < n_flat else (),
        )

    @property
    def rank(self) -> int:
        return self.directions.shape[1]

    def fit(self, columns: Array) -> tuple[Array, Array]:
        """Return each column's minimum-norm coefficients, and its residual."""
        if self.left is not None:
            along = self.left.T @ columns
            return self.directions @ along, columns - self.left @ along
        assert self.upper is not None
        return linalg.solve_triangle(self.upper, columns[: self.rank]), columns[self.rank :]


def _lost_to_rounding(values: Array, right: Array, rounding: float) -> bool:
    """Whether the spectrum fades into the rounding. Exact collinearity leaves a gap instead."""
    dropped = (right[:, values == 0] ** 2).sum(axis=1)
    fading = (right[:, (values > 0) & (values * DISTINCT < rounding)] ** 2).sum(axis=1)
    return bool((np.minimum(dropped, fading) > ROUGH).any())


def is_regular(problem: ReducedLeastSquares) -> bool:
    """Whether the design is triangular, and clearly of full rank."""
    design, sizes = problem.design, problem.sizes
    if len(design) < problem.n_terms + problem.targets.shape[1] or not sizes.all():
        return False
    unit = design[: problem.n_terms] / sizes
    smallest = np.sqrt(lapack.dpocon(unit, 1.0)[0])
    return bool(smallest > 100 * np.linalg.norm(problem.rounding / sizes))


class Variances(NamedTuple):
    prior_scale: float
    noise_var: float
    # The degrees of freedom behind the noise variance, if it was learned.
    noise_dof: float = math.inf


class RidgeSolution(NamedTuple):
    """The ridge part of solutions along `directions`.

    Other fields may have a row per solution.
    """

    directions: Array  # They are laid out by `Ridge._with_flat`.
    coordinates: Array
    variances: Array
    log_determinant: Array
    squared_norm: Array  # The coefficients' squared norm, in the prior's whitened coordinates.
    residual_squares: Array
    n_effective: Array


class Ridge:
    """A problem under one shape of prior.

    The flat directions are fitted and removed first. One SVD of what is left then
    serves every target and every pair of variances.
    """

    def __init__(self, problem: ReducedLeastSquares, prior: Prior) -> None:
        self.problem, self.prior = problem, prior
        self.root = np.zeros((problem.n_terms, 0)) if prior.root is None else prior.root
        self.rounding = linalg.times(problem.rounding * (problem.sizes > 0), np.abs(self.root))
        self.targets, self.start = problem.targets, prior.mean[:, None]
        if np.count_nonzero(prior.mean):
            self.targets = self.targets - problem.reduced @ self.start
        self.flat = None if prior.flat is None else FlatPart.of(problem, prior.flat)
        if self.flat is not None:
            self._remove(self.flat)
        self.n_flat = problem.intercept + (self.flat.rank if self.flat else 0)
        dof = problem.n_rows - self.n_flat
        self.dof = dof if dof > NEGLIGIBLE * problem.n_rows else 0.0

    @cached_property
    def design(self) -> Array:
        """The design in the prior's whitened coordinates."""
        return linalg.times(self.problem.design, self.root)

    def _remove(self, flat: FlatPart) -> None:
        fitted, self.targets = flat.fit(self.targets)
        self.start = self.start + fitted
        if self.prior.root is None:
            self.design = np.zeros((len(self.targets), 0))
            return
        absorbed, self.design = flat.fit(self.design)
        self.root = (np.diag(self.root) if self.root.ndim == 1 else self.root) - absorbed

    def start_of(self, target: int) -> Array:
        """Return the coefficients before the ridge part: the prior's mean, and the flat fit."""
        return self.start[:, target if self.flat else 0]

    def _with_flat(self, directions: Array) -> Array:
        """Return the level, the flat directions and `directions`, as working coefficients."""
        n_flat, n_terms = self.n_flat, self.problem.n_terms
        out = np.zeros((n_terms + 1, n_flat + directions.shape[1]))
        if self.problem.intercept:
            out[0, 0] = self.problem.total_precision**-0.5
        if self.flat is not None:
            out[1:, int(self.problem.intercept) : n_flat] = self.flat.directions
        out[1:, n_flat:] = linalg.through(self.root, directions)
        return out

    @cached_property
    def _decomposition(self) -> tuple[Array, Array, Array, Array]:
        """Singular values, right vectors, and the targets along and off the left ones."""
        left, values, right = linalg.svd(self.design, self.rounding, complete=True)
        along = left.T.dot(self.targets)
        along[values == 0] = 0.0
        return values, right, along, linalg.column_squares(self.targets - left.dot(along))

    @cached_property
    def directions(self) -> Array:
        return self._with_flat(self._decomposition[1])

    @property
    def rank(self) -> int:
        return self.n_flat + int(np.count_nonzero(self._decomposition[0]))

    def spectrum(self, target: int) -> Spectrum:
        values, _, along, residuals = self._decomposition
        seen = values > 0
        signals = along[seen, target] ** 2
        residual = float(residuals[target])
        dof = self.dof
        # A repeated row of wide data is fitted for free, which would make the evidence
        # grow without bound as the noise shrinks. Count it once.
        if self.root.shape[-1] >= dof and residual <= NEGLIGIBLE**2 * signals.sum():
            dof, residual = min(dof, len(signals)), 0.0
        return Spectrum(values[seen] ** 2, signals, residual, dof)

    def learn(
        self, target: int, prior_scale: float | None, noise_var: float | None, centred: bool
    ) -> Variances:
        """Fill in each variance that is None, from the evidence."""
        if prior_scale is not None and noise_var is not None:
            return Variances(prior_scale, noise_var)
        spectrum = self.spectrum(target)
        noise_dof = spectrum.dof if noise_var is None else math.inf
        return Variances(*spectrum.learn(prior_scale, noise_var, centred), noise_dof)

    def posteriors(self, target: int, candidates: Sequence[Variances]) -> list[Posterior]:
        """Return one target's posterior for each pair of variances."""
        columns = candidates[0] if len(candidates) == 1 else np.array(candidates).T[..., None]
        prior_scales, noise_vars, _ = columns
        shrunk = self.shrink(target, prior_scales, noise_vars)
        right = self._decomposition[1]
        span = right if right.shape[1] < len(right) else None
        return self._assemble([target] * len(candidates), shrunk, candidates, span)

    def shrink(
        self, target: int, prior_scale: float | Array, noise_var: float | Array
    ) -> RidgeSolution:
        """Solve for one target. The variances are numbers, or columns of candidates."""
        values, _, along, residuals = self._decomposition
        if not len(values):
            zeros = np.zeros(np.size(prior_scale))
            squares = zeros + residuals[target]
            return RidgeSolution(self.directions, values, values, zeros, zeros, squares, zeros)
        signal, projection = prior_scale * values**2, along[:, target]
        total = signal + noise_var
        if total.all() and total.sum() < math.inf:
            kept_share, lost_share = signal / total, noise_var / total
        else:  # With a noise of zero or infinity, each direction is all kept or all lost.
            regular = (total > 0) & (total < math.inf)
            kept_share = np.divide(signal, total, out=np.zeros_like(total), where=regular)
            lost_share = np.divide(noise_var, total, out=np.ones_like(total), where=regular)
        coordinates = kept_share * (projection / or_one(values))
        missed = lost_share * projection
        return RidgeSolution(
            directions=self.directions,
            coordinates=coordinates,
            variances=prior_scale * lost_share,
            log_determinant=-np.log(or_one(lost_share)).sum(axis=-1),
            squared_norm=np.vecdot(coordinates, coordinates),
            residual_squares=np.vecdot(missed, missed) + residuals[target],
            n_effective=kept_share.sum(axis=-1),
        )

    def direct_posteriors(self, variances: Variances) -> list[Posterior]:
        """Return every target's posterior, by Cholesky where that is safe and faster."""
        targets, upper = range(self.targets.shape[1]), None
        penalty = variances.noise_var / variances.prior_scale
        if len(self.targets) >= self.root.shape[-1] > SMALL_ORDER:
            upper = linalg.ridge_cholesky(linalg.gram_of(self.design), penalty)
        if upper is None:
            return [self.posteriors(target, [variances])[0] for target in targets]
        inverse, each = linalg.invert_triangle(upper), np.ones(len(targets))
        coordinates = inverse.T @ (self.design.T @ self.targets)
        coef = inverse @ coordinates
        shrunk = RidgeSolution(
            directions=self._with_flat(inverse),
            coordinates=coordinates.T,
            variances=np.full(coordinates.T.shape, variances.noise_var),
            log_determinant=each * np.log(upper.diagonal() ** 2 / penalty).sum(),
            squared_norm=linalg.column_squares(coef),
            residual_squares=linalg.column_squares(self.targets - self.design @ coef),
            n_effective=each * (len(upper) - penalty * linalg.column_squares(inverse).sum()),
        )
        return self._assemble(targets, shrunk, [variances] * len(targets), span=None)

    def _assemble(
        self,
        targets: Sequence[int],
        shrunk: RidgeSolution,
        candidates: Sequence[Variances],
        span: Array | None,
    ) -> list[Posterior]:
        """Build a posterior from each row of `shrunk`. `span` is the row space of wide data."""
        coordinates, variances = np.zeros((2, len(targets), shrunk.directions.shape[1]))
        coordinates[:, self.n_flat :] = shrunk.coordinates
        variances[:, self.n_flat :] = shrunk.variances
        posteriors = []
        for i, (target, given) in enumerate(zip(targets, candidates)):
            variances[i, : self.n_flat] = given.noise_var
            coef = self.start_of(target) + (shrunk.directions @ coordinates[i])[1:]
            unseen = () if span is None else (NullSpace(self.root, span, given.prior_scale),)
            belief = ParameterBelief(
                mean=self.problem.working_coef(coef, target),
                directions=shrunk.directions,
                variances=variances[i],
                dof=given.noise_dof,
                null_spaces=unseen + (self.flat.null_spaces if self.flat else ()),
            )
            posteriors.append(
                Posterior(
                    belief=belief,
                    noise_var=given.noise_var,
                    noise_dof=given.noise_dof,
                    n_effective=self.n_flat + shrunk.n_effective.item(i),
                    residual_squares=shrunk.residual_squares.item(i),
                    prior_scale=given.prior_scale,
                    term_scales=self.root if self.root.ndim == 1 else None,
                    log_evidence=self._log_evidence(shrunk, i, given),
                )
            )
        return posteriors

    def _log_evidence(self, shrunk: RidgeSolution, row: int, variances: Variances) -> float:
        prior_scale, noise_var, _ = variances
        if noise_var == 0:
            return math.inf
        cost = shrunk.log_determinant.item(row) + shrunk.residual_squares.item(row) / noise_var
        cost += shrunk.squared_norm.item(row) / (prior_scale or 1.0)
        if self.dof:
            cost += self.dof * (LOG_2PI + math.log(noise_var))
        if self.problem.intercept:
            cost += math.log(self.problem.total_precision)
        if self.flat is not None:
            cost += 2 * (self.flat.log_determinant + self.prior.log_flat_volume)
        return float(-cost / 2 - self.problem.log_sigma)


def suits_sparse(problem: ReducedLeastSquares, settings: Settings, prior: Prior) -> bool:
    design = problem.reduced
    if not (isinstance(design, CentredRows) and settings.is_plain_ridge):
        return False
    return prior.root is not None and (design * prior.root).suits_gram()


class SparseRidge(Ridge):
    """The ridge problem of wide sparse data, under a diagonal prior with no flat part.

    Its directions are `RowCombinations`, which a belief multiplies as it would an array.
    """

    @cached_property
    def _decomposition(self) -> tuple[Array, Array, Array, Array]:
        left, values, right = (cast(CentredRows, self.problem.reduced) * self.root).svd()
        along = left.T @ self.targets
        residuals = linalg.column_squares(self.targets - left @ along)
        return values, cast(Array, right), along, residuals

    def _with_flat(self, directions: Array) -> Array:
        level = np.full((1, self.n_flat), self.problem.total_precision**-0.5)
        return cast(Array, cast(RowCombinations, directions).under_level(level, self.root))

"""What a posterior says of the function at new rows, and of the user's coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common import Array, Matrix, Random, Table, require_finite, require_room
from ..inference.belief import NullSpace, ParameterBelief, predictive_variances, variances_of
from ..inference.estimates import Estimates, delta_method
from ..inference.wald import JointTest, wald_test
from ..linalg import SquaredNorms, triangle
from ..rows.basis import Basis
from ..rows.blocks import block_rows, dense, dot, fill_blocks, square_matrix
from ..threads import serial_blas
from .ridge import Posterior


@dataclass(frozen=True)
class Features:
    """The working features of a row: a one, and then the basis's terms less `origin`.

    Coefficients of these are `working_coef`; those of the raw monomials are `coef`.
    """

    basis: Basis
    origin: Array
    # Whether some term's mean dwarfs its spread, as a timestamp's does.
    is_offset: bool = False

    def __call__(self, X: Matrix) -> Array:
        """Return the features, of shape (1 + terms, rows)."""
        if not self.basis.degree:
            require_finite(dense(X))  # No term would reveal NaN.
        return self.basis.features(dense(X), self.origin)

    def combine(self, working_coef: Array, X: Table) -> Array:
        """Return the function that each row of `working_coef` stands for, as a column."""
        out = np.empty((X.shape[0], len(working_coef)))
        step = block_rows(working_coef.shape[1])
        # Offset terms are centred first, or their products would cancel the intercept's digits.
        if self.basis.degree != 1 or (self.is_offset and not sparse.issparse(X)):
            fill_blocks(lambda rows: (working_coef @ self(X[rows])).T, out, step)
            return require_finite(out)
        slopes = working_coef[:, 1:].T
        intercepts = working_coef[:, 0] - self.origin @ slopes
        if isinstance(X, sparse.csr_array):
            return require_finite(X @ slopes + intercepts)
        fill_blocks(lambda rows: X[rows] @ slopes + intercepts, out, 4 * step)
        return require_finite(out)

    def mean_and_variance(
        self, beliefs: Sequence[ParameterBelief], X: Table
    ) -> tuple[Array, Array]:
        """Return the function's mean and variance, both of shape (rows, beliefs)."""
        working_coef = np.array([belief.mean for belief in beliefs])
        mean, variance = np.empty((2, X.shape[0], len(beliefs)))

        def of_block(rows: slice) -> Array:
            features = self(X[rows])
            mean[rows] = (working_coef @ features).T
            return predictive_variances(beliefs, features).T

        def of_block_by_triangle(rows: slice) -> Array:
            terms = self.basis.terms(dense(X[rows]), self.origin)
            mean[rows] = dot(working_coef[:, 1:], terms).T + working_coef[:, 0]
            return (norms(terms) + level_variance).T

        size = working_coef.shape[1]
        if len(beliefs) == 1 and len(mean) > 20 * size + 1000 and _splits(beliefs[0]):
            level_variance, norms = _triangular(beliefs[0].root)
            fill_blocks(of_block_by_triangle, variance, block_rows(size))
        else:
            fill_blocks(of_block, variance, block_rows(2 * size))
        return require_finite(mean), variance

    @cached_property
    def to_raw(self) -> Matrix:
        """The matrix that takes working coefficients to `[intercept, coef]`."""
        basis, size = self.basis, self.basis.n_terms + 1
        terms = np.arange(1, size)
        shift = square_matrix(size, self.origin, np.zeros(size - 1, dtype=int), terms)
        raw = basis if basis.degree <= 1 else Basis.raw(basis.n_inputs, basis.degree)
        return raw.map_to(basis) - shift

    def raw(self, working_coef: Array) -> Array:
        """Return rows of working coefficients as rows of `[intercept, coef]`."""
        if self.basis.degree > 1:
            return (self.to_raw @ working_coef.T).T
        raw = working_coef.copy()
        raw[:, 0] -= working_coef[:, 1:] @ self.origin
        return raw


def _splits(belief: ParameterBelief) -> bool:
    """Whether the variance is the level's plus a quadratic form in the terms alone."""
    if belief.null_spaces or belief.is_infinite or len(belief.mean) == 1:
        return False
    return not (belief.directions[1:] @ belief.directions[0]).any()


def _triangular(root: Array) -> tuple[float, SquaredNorms]:
    """Return the level's variance, and a triangular factor of the slopes' covariance.

    A triangular factor saves a fifth or more of a long prediction.
    """
    upper = np.zeros((len(root) - 1,) * 2)
    # QR from the last term to the first leaves the zeros where they are skipped.
    with serial_blas():  # Idle threads would spin through the loop that follows.
        factor = triangle(root[:0:-1].T.copy())
    upper[: len(factor)] = factor
    return float(root[0] @ root[0]), SquaredNorms(upper.T[None, ::-1, ::-1].copy())


class CoefficientUncertainty:
    """The uncertainty of the raw coefficients. Arrays have shape (targets, 1 + terms)."""

    def __init__(
        self, features: Features, posteriors: Sequence[Posterior], intercept: bool
    ) -> None:
        self.features, self.posteriors, self.intercept = features, posteriors, intercept
        self.beliefs = [_with_pruned_terms(posterior) for posterior in posteriors]

    @cached_property
    def errors(self) -> Array:
        to_raw, step = self.features.to_raw, block_rows(len(self.beliefs[0].variances) + 1)
        variances = np.empty((len(self.beliefs), to_raw.shape[0]))
        for start in range(0, to_raw.shape[0], step):
            block = slice(start, start + step)
            variances[:, block] = variances_of(self.beliefs, to_raw[block].T)
        if replication := self.beliefs[0].replication:
            variances[:, replication.dofs == 0] = np.inf
        if not self.intercept:
            variances[:, 0] = 0.0
        return np.sqrt(variances)

    def covariances(self) -> Array:
        """The covariance of the terms' coefficients, of shape (targets, terms, terms)."""
        n_terms = self.features.basis.n_terms
        remedy = "Use coef_std_, or draw from the posterior."
        what = f"The covariance of {n_terms:,} coefficients"
        require_room(len(self.beliefs) * n_terms**2, what, remedy)
        gradients = dense(self.features.to_raw[1:]).T
        covariances = np.array([belief.covariance(gradients) for belief in self.beliefs])
        if replication := self.beliefs[0].replication:
            (alone,) = np.nonzero(replication.dofs[1:] == 0)
            covariances[:, alone, alone] = np.inf
        return covariances

    def deviations(self, random: Random, n_draws: int) -> Array:
        """Draw Gaussian deviations from the mean, of shape (targets, 1 + terms, draws)."""
        if not self.beliefs[0].dof or self._unidentified().any():
            raise ValueError(
                "The posterior is improper: the data cannot identify every coefficient "
                "and the noise. Use a finite prior_var, or more rows."
            )
        n_values = len(self.beliefs) * len(self.beliefs[0].mean) * n_draws
        require_room(n_values, f"{n_draws:,} draws of the coefficients", "Lower n_samples.")
        draws = [self._deviations_of(belief, random, n_draws) for belief in self.beliefs]
        return np.array(draws) if len(draws) > 1 else draws[0][None]

    def _deviations_of(self, belief: ParameterBelief, random: Random, n_draws: int) -> Array:
        if belief.null_spaces:
            return self.features.to_raw @ belief.deviations(random, n_draws)
        # This takes one product with the draws, and not three.
        root = self.features.to_raw @ belief.root
        return root @ random.standard_normal((root.shape[1], n_draws))

    def overall_tests(self) -> list[JointTest | None]:
        """Test each target's terms together, in the coordinates that keep the most digits."""
        terms = np.eye(len(self.beliefs[0].mean))[:, 1:]
        return [wald_test(b.mean[1:], *b.joint(terms, slice(1, None))) for b in self.beliefs]

    def estimates(self, joint: bool) -> Estimates:
        """Return the coefficients, and if `joint`, what a test of several of them needs."""
        shown = slice(0 if self.intercept else 1, None)
        values = self.features.raw(np.array([belief.mean for belief in self.beliefs]))
        dof: float | Array = min(belief.dof for belief in self.beliefs)
        if replication := self.beliefs[0].replication:
            dof = np.tile(replication.dofs[shown], len(self.beliefs))
        estimates = Estimates(
            values=values[:, shown].ravel(),
            errors=self.errors[:, shown].ravel(),
            identified=np.tile(~self._unidentified()[shown], len(self.beliefs)),
            dof=dof,
        )
        if joint and self.beliefs[0].dof:
            gradients = dense(self.features.to_raw[shown]).T
            return replace(estimates, joint=[b.joint(gradients, shown) for b in self.beliefs])
        if all(posterior.if_kept is None for posterior in self.posteriors):
            return estimates
        kept = variances_of([p.belief for p in self.posteriors], self.features.to_raw.T)
        pruned = (kept == 0) & (self.errors > 0)
        shifts = np.where(pruned, self.features.raw(self._means_if_kept()), 0.0)
        pruned, shifts = pruned[:, shown].ravel(), shifts[:, shown].ravel()
        return replace(estimates, pruned=pruned, shifts=shifts)

    def derived(self, function: Callable[[Array], Array]) -> list[Estimates]:
        def of_working_coef(working_coef: Array) -> Array:
            return function(self.features.raw(working_coef[None])[0])

        to_raw = dense(self.features.to_raw) if self.beliefs[0].replication else None
        return [delta_method(of_working_coef, belief, to_raw) for belief in self.beliefs]

    def _unidentified(self) -> Array:
        return self.beliefs[0].unidentified(self.features.to_raw.T)

    def _means_if_kept(self) -> Array:
        means = np.zeros(self.errors.shape)
        for row, posterior in zip(means, self.posteriors):
            if posterior.if_kept is not None:
                row[1:] = posterior.if_kept[0]
        return means


def _with_pruned_terms(posterior: Posterior) -> ParameterBelief:
    """Give each pruned term the variance that it would have if kept, as it may not be zero."""
    belief = posterior.belief
    if posterior.if_kept is None:
        return belief
    deviations = posterior.if_kept[1]
    pruned = NullSpace(deviations, np.zeros((len(deviations), 0)), 1.0)
    return replace(belief, null_spaces=(*belief.null_spaces, pruned))

"""Least squares in the flat-prior directions, which leaves a ridge problem behind."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..common import Array, or_one
from ..inference.belief import NullSpace
from ..linalg import column_norms, invert_triangle, solve_triangle, svd, through, times
from ..tolerances import DISTINCT, NEGLIGIBLE, ROUGH
from .problem import ReducedLeastSquares

_LOST_RANK = (
    "Some columns differ from combinations of the others by no more than rounding, so the "
    "fit leaves part of them out and may be poor. Raw powers of large numbers, such as "
    "years, do this: pass the plain column and use degree=, or centre it first."
)


@dataclass(frozen=True)
class FlatPart:
    """`design @ directions` is orthonormal: `left`, or the leading rows if None."""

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
            return cls(invert_triangle(upper), log_determinant, None, upper)
        design = times(problem.design, flat)
        sizes = column_norms(design)
        rounding = times(problem.rounding, np.abs(flat))
        # A constant column is scaled so that a change well above rounding shows.
        units = np.where(sizes > 0, sizes, or_one(rounding / NEGLIGIBLE))
        left, values, right = svd(design / units, rounding / units)
        seen = values > 0
        if _lost_to_rounding(
            values, right[sizes > 0], float(np.linalg.norm((rounding / units)[sizes > 0]))
        ):
            warnings.warn(_LOST_RANK, UserWarning, stacklevel=2)
        root = flat / units
        span = right[:, seen] * (sizes > 0)[:, None]
        n_flat = flat.sum() if flat.ndim == 1 else flat.shape[1]
        null_space = NullSpace(root * np.sqrt(problem.total_precision), span, np.inf)
        return cls(
            through(root, span / values[seen]),
            np.log(values[seen]).sum() + np.log(sizes[sizes > 0]).sum(),
            left[:, seen],
            null_spaces=(null_space,) if seen.sum() < n_flat else (),
        )

    @property
    def rank(self) -> int:
        return self.directions.shape[1]

    def fit(self, columns: Array) -> tuple[Array, Array]:
        """Each column's minimum-norm coefficients, and its residual."""
        if self.left is not None:
            along = self.left.T @ columns
            return self.directions @ along, columns - self.left @ along
        assert self.upper is not None
        return solve_triangle(self.upper, columns[: self.rank]), columns[self.rank :]


def _lost_to_rounding(values: Array, right: Array, rounding: float) -> bool:
    """Exact collinearity leaves a gap in the spectrum; here it fades into the rounding."""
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

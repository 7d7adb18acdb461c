"""The ridge problem of wide sparse data, solved in the space of its rows."""

from functools import cached_property
from typing import cast

import numpy as np

from ..common import Array
from ..linalg import column_squares
from ..prior import Prior
from ..rows.wide import CentredRows, RowCombinations
from .problem import ReducedLeastSquares
from .ridge import Ridge
from .settings import Settings


def suits_sparse(problem: ReducedLeastSquares, settings: Settings, prior: Prior) -> bool:
    design = problem.reduced
    if not (isinstance(design, CentredRows) and settings.is_plain_ridge):
        return False
    return prior.root is not None and (design * prior.root).suits_gram()


class SparseRidge(Ridge):
    """The prior is diagonal and has no flat part.

    Its directions are `RowCombinations`, which a belief multiplies as it would an array.
    """

    @cached_property
    def _decomposition(self) -> tuple[Array, Array, Array, Array]:
        left, values, right = (cast(CentredRows, self.problem.reduced) * self.root).svd()
        along = left.T @ self.targets
        return values, cast(Array, right), along, column_squares(self.targets - left @ along)

    def _with_flat(self, directions: Array) -> Array:
        level = np.full((1, self.n_flat), self.problem.total_precision**-0.5)
        return cast(Array, cast(RowCombinations, directions).under_level(level, self.root))

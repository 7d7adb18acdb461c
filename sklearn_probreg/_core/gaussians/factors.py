"""Triangular factors of scatter matrices, which may be singular."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from ..common import Array, require_finite
from ..linalg import equilibrate, gram_of, safe_cholesky, triangle
from ..rows.basis import Basis
from ..rows.blocks import block_rows
from ..rows.design import Design
from ..rows.moments import Moments
from ..rows.sample import Sample
from ..rows.scan import scan

# A tied model pools its classes' factors whenever they reach this many cells.
_UNPOOLED_CELLS = 2**23


def scan_beside_flags(part: Sample, basis: Basis, flags: Array) -> Moments:
    """One class's moments, in one pass even if `flags` are linearly dependent.

    One-hot columns are, and `scan` would read the rows again to place that exactly. Only a
    model with no shrinkage needs it placed. The other columns keep their ten digits.
    """
    if len(part) <= len(flags):
        return scan(part, basis)
    design = Design(part, basis)
    gram, others = require_finite(design.gram()), np.append(True, ~flags)
    if safe_cholesky(gram[others][:, others]) is None:
        return scan(part, basis)
    total, offset = float(gram[0, 0]), gram[0, 1:] / gram[0, 0]
    return Moments(total, design.origin, offset, root_of(gram)[1:, 1:])


def root_of(scatter: Array) -> Array:
    """An upper triangular factor, by Cholesky's method with pivoting."""
    unit, sizes = equilibrate(scatter)
    upper, pivots, rank, _ = lapack.dpstrf(unit)
    factor = np.zeros(scatter.shape)
    factor[:rank, pivots - 1] = np.triu(upper[:rank])
    return triangle(factor * sizes)


def pool_factors(factors: Iterable[Array]) -> Array:
    """One factor of the summed scatters, holding only a few of the factors at a time."""
    waiting, n_cells = [], 0
    for factor in factors:
        waiting.append(factor)
        n_cells += factor.size
        if n_cells > _UNPOOLED_CELLS:
            waiting, n_cells = [_factor_of(np.concatenate(waiting))], 0
    return _factor_of(np.concatenate(waiting))


def _factor_of(rows: Array) -> Array:
    if len(rows) < rows.shape[1]:
        return rows
    # Only past one block does the Gram matrix save more than its check costs.
    factor = safe_cholesky(gram_of(rows)) if len(rows) > block_rows(rows.shape[1]) else None
    return triangle(rows) if factor is None else factor

"""One pass over the rows into `Moments`: fast when safe, exact always.

The factor is Cholesky's of the Gram matrix where that keeps ten digits, and otherwise
blocked QR's (Golub and Van Loan, *Matrix Computations*, section 5.3).
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from ..common import Array, Matrix, or_one, require_finite
from ..linalg import (
    column_norms,
    equilibrate,
    is_safe,
    long_triangle,
    safe_cholesky,
    solve_triangle,
    stack_factors,
    triangle,
)
from ..threads import serial_blas
from ..tolerances import EPS
from .basis import Basis
from .blocks import dot, reduce_blocks
from .design import Design
from .moments import Moments
from .sample import Sample

# Below this many flops, QR costs less than checking that the Gram matrix is safe.
_SMALL_JOB = 500_000
_TINY_JOB = 10_000
# A column is nearly dependent if the others leave less than this of its squares.
_DEPENDENT = 1e-3


def scan(sample: Sample, basis: Basis) -> Moments:
    """The moments of `[terms | y]`. The sample has no row of zero weight."""
    if not len(sample):
        return Moments.empty(basis.n_terms + sample.n_targets)
    with np.errstate(all="ignore"):
        design = Design(sample, basis)
        factor = _factorize(design)
        entries = factor.ravel("K")
        require_finite(entries.dot(entries) + design.origin.dot(design.origin))
    # With the ones first, the factor's first row is the mean and the rest is centred.
    root = float(factor[0, 0])
    return Moments(root**2, design.origin, factor[0, 1:] / root, factor[1:, 1:])


def _factorize(design: Design) -> Array:
    n_rows, width = design.n_rows, design.width
    if n_rows <= width:
        return _split_off_mean(design.block(slice(None)))
    if n_rows * width**2 < _SMALL_JOB and n_rows <= design.step:
        return _factor_at_once(design.block(slice(None)))
    gram = require_finite(design.gram())
    factor = safe_cholesky(gram)
    if factor is None:
        factor = _factor_by_residuals(design, gram)
    return _factor_by_qr(design) if factor is None else factor


def _split_off_mean(block: Array) -> Array:
    """The first step of QR alone: for few rows, they are their own best factor."""
    if block.shape[1] > 1:
        unit = block[0] / math.sqrt(block[0] @ block[0])
        with serial_blas():  # one of the two libraries' threads would spin through the solve
            along = block @ unit
            shift = (along + block[:, 0]) / (1 + unit[0])
            block = blas.dger(-1.0, unit, shift, a=block.T, overwrite_a=True).T
        block[:, 0] = along
    return block.T


def _factor_at_once(block: Array) -> Array:
    """Even QR squares the condition number where residuals are large.

    A tiny, ill-conditioned job can afford to win those digits back.
    """
    if block.size * len(block) > _TINY_JOB:
        return triangle(block.T)
    factor = triangle(block.copy().T)
    unit = factor / or_one(column_norms(factor))
    return factor if is_safe(unit, margin=100) else long_triangle(block.T)


def _factor_by_qr(design: Design) -> Array:
    def factor(rows: slice) -> Array:
        return triangle(design.block(rows).T)

    step = max(design.step, design.width + 1)
    return reduce_blocks(factor, stack_factors, design.n_rows, step)


def _factor_by_residuals(design: Design, gram: Array) -> Array | None:
    """Mend a Gram matrix that a few nearly dependent columns make unsafe.

    One-hot columns and close fits are like this. A thin second pass swaps each such
    column for its residual on the rest, which is computed from the rows and so keeps
    its digits. None means that this was not enough.
    """
    size = len(gram)
    upper, order, rank, sizes = _pivoted_cholesky(gram)
    if size - rank > max(size // 4, 2):
        return None
    good, bad = order[:rank], order[rank:]
    slopes = solve_triangle(upper[:, :rank], upper[:, rank:])
    slopes *= sizes[bad] / or_one(sizes[good, None])
    recipe = np.zeros((size, size - rank))
    recipe[good], recipe[bad] = -slopes, np.eye(size - rank)

    products = _residual_products(design, recipe)
    products[bad] = products[size:]
    swapped = gram.copy()
    swapped[:, bad], swapped[bad] = products[:size], products[:size].T
    upper, order, rank, new_sizes = _pivoted_cholesky(swapped)
    dropped = order[rank:]
    negligible = math.sqrt(_DEPENDENT) * new_sizes[dropped] <= 4 * EPS * sizes[dropped]
    if not (negligible.all() and is_safe(upper[:, :rank])):
        return None
    factor = np.zeros((size, size))
    factor[:rank, order] = upper * new_sizes[order]
    factor[:, bad] += factor[:, good] @ slopes
    return triangle(factor)


def _residual_products(design: Design, recipe: Array) -> Array:
    """Of `residuals = design @ recipe`: with the design's columns, then with each other."""
    inner = slice(1, design.n_terms + 1)
    of_terms, of_sides = recipe[inner].T.copy(), recipe[design.sides].T.copy()

    def products(terms: Matrix, sides: Array) -> list[Array]:
        residuals = dot(of_terms, terms.T) + dot(of_sides, sides)
        return [dot(residuals, other).T for other in (terms, sides.T, residuals.T)]

    out = np.empty((sum(recipe.shape), recipe.shape[1]))
    out[inner], out[design.sides], out[len(recipe) :] = design.totals(products)
    return out


def _pivoted_cholesky(gram: Array) -> tuple[Array, Array, int, Array]:
    unit, sizes = equilibrate(gram)
    upper, pivots, rank, _ = lapack.dpstrf(unit, tol=_DEPENDENT)
    return np.triu(upper[:rank]), pivots - 1, rank, sizes

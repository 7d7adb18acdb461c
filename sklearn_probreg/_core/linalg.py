"""Matrix factorisations and norms.

LAPACK is called directly, because SciPy's wrappers cost more than a small job does.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import blas, lapack

from .common import Array, or_one
from .tolerances import DISTINCT, EPS

# A Gram matrix with unit diagonal keeps ten digits if no eigenvalue is below this.
_SAFE_EIGENVALUE = DISTINCT
# Columns whose sizes differ by more than this need the slower, Jacobi, SVD.
_GRADED = 1e4
_COMPLETED_ORDER = 300
SMALL_ORDER = 48

_TILE_ROWS = 256


def column_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)


def column_norms(matrix: Array) -> Array:
    return np.sqrt(column_squares(matrix))


def times(matrix: Array, root: Array) -> Array:
    """Return `matrix @ root`, where a vector stands for a diagonal matrix.

    It may be `matrix`.
    """
    if root.ndim == 2:
        return matrix @ root
    return matrix if matrix.size > 10**4 and (root == 1).all() else matrix * root


def through(root: Array, matrix: Array) -> Array:
    """Return `root @ matrix`, where a vector stands for a diagonal matrix."""
    return times(matrix.T, root.T).T


@lru_cache(maxsize=16)
def _upper(n_rows: int, n_columns: int) -> Array:
    return ~np.tri(n_rows, n_columns, -1, dtype=bool)


def triangle(rows: Array) -> Array:
    """Return the R of a QR factorisation. `rows` may be overwritten."""
    packed = lapack.dgeqrf(rows, lwork=64 * rows.shape[1], overwrite_a=True)[0]
    top = packed[: rows.shape[1]]
    return top * _upper(*top.shape)


def long_triangle(rows: Array) -> Array:
    """Return the R of QR in extended precision, by modified Gram-Schmidt, for small jobs."""
    columns = rows.T.astype(np.longdouble)
    upper = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(columns):
        unit = column / or_one(np.sqrt(column @ column))
        upper[j, j:] = along = columns[j:] @ unit
        columns[j:] -= along[:, None] * unit
    return upper


def stack_factors(factor: Array, *others: Array) -> Array:
    """A factor of the summed scatters: triangular, or the rows themselves if they are few."""
    n_rows, width = factor.shape
    if n_rows == width:
        return lapack.dtpqrt(0, min(width, 16), factor, np.concatenate(others))[0]
    return compact(np.concatenate([factor, *others]))


def compact(rows: Array) -> Array:
    return triangle(rows) if len(rows) >= rows.shape[1] > 0 else rows


def gram_of(rows: Array) -> Array:
    """The lower half of `rows.T @ rows`, from the BLAS whose threads LAPACK uses next."""
    if rows.strides[0] > rows.strides[1]:  # A copy in the other order would cost as much again.
        return blas.dsyrk(1.0, rows.T).T
    return blas.dsyrk(1.0, rows, trans=1).T


def equilibrate(gram: Array) -> tuple[Array, Array]:
    """Scale to unit diagonal. A zero column becomes an independent one, of size 0."""
    sizes = np.sqrt(gram.diagonal())
    inverse = 1 / or_one(sizes)
    unit = gram * inverse
    unit *= inverse[:, None]
    np.fill_diagonal(unit, 1.0)
    return unit, sizes


def is_safe(unit_factor: Array, margin: float = 1) -> bool:
    return bool(lapack.dpocon(unit_factor, 1.0)[0] >= margin * _SAFE_EIGENVALUE)


def safe_cholesky(gram: Array) -> Array | None:
    """Return the upper factor, from the lower half, or None if ten digits would not survive."""
    unit, sizes = equilibrate(gram)
    factor, failed = lapack.dpotrf(unit.T, overwrite_a=True)
    if failed or not is_safe(factor):
        return None
    factor *= sizes
    return factor


def covariance_root(covariance: Array) -> Array:
    """Return `root` with `root @ root.T == covariance`, singular or not, whatever the units."""
    unit, sizes = equilibrate(covariance)
    values, vectors = np.linalg.eigh(unit)
    return sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def invert_triangle(upper: Array) -> Array:
    return lapack.dtrtri(upper)[0] if upper.size else upper


def solve_triangle(upper: Array, right: Array) -> Array:
    return lapack.dtrtrs(upper, right)[0]


def svd(matrix: Array, rounding: Array, complete: bool = False) -> tuple[Array, Array, Array]:
    """Factorise `matrix = (left * values) @ right.T`, and zero the values at rounding level.

    `rounding` is the size of each column's own rounding error. With `complete`, a small
    wide matrix of very unequal columns gets a square `right`, as there the rest of the
    space cannot be found by subtraction.
    """
    n_rows, width = matrix.shape
    if not matrix.size:
        return np.zeros((n_rows, 0)), np.zeros(0), np.zeros((width, 0))
    sizes = [size for size in column_norms(matrix).tolist() if size] or [0.0]
    graded = min(sizes) * _GRADED < max(sizes)
    if complete and graded and n_rows < width <= _COMPLETED_ORDER:
        matrix = np.pad(matrix, ((0, width - n_rows), (0, 0)))
    decompose = _jacobi_svd if graded else _plain_svd
    if len(matrix) >= width:
        left, values, right = decompose(matrix)
    else:
        right, values, left = decompose(matrix.T)
    floor = np.sqrt(np.square(rounding).dot(np.square(right)))
    if not graded:
        floor += 4 * EPS * values[0]
    values[values <= floor] = values[n_rows:] = 0.0
    return left[:n_rows], values, right


def _plain_svd(tall: Array) -> tuple[Array, Array, Array]:
    gram = tall.T @ tall if tall.shape[1] > SMALL_ORDER else None
    if gram is not None and _may_be_well_conditioned(gram):
        squares, right = np.linalg.eigh(gram)
        if squares[0] > 10 * _SAFE_EIGENVALUE * squares[-1]:
            values, right = np.sqrt(squares[::-1]), right[:, ::-1].copy()
            return tall @ (right / values), values, right
    left, values, right, failed = lapack.dgesdd(tall, full_matrices=False)
    return _jacobi_svd(tall) if failed else (left, values, right.T)


def _may_be_well_conditioned(gram: Array) -> bool:
    """Test cheaply, as Cholesky's pivots lie between the extreme eigenvalues."""
    try:  # This is NumPy's, as SciPy's threads would spin through the products that follow.
        pivots = np.linalg.cholesky(gram).diagonal() ** 2
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min() > 10 * _SAFE_EIGENVALUE * column_norms(gram).max())


def _jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    """Return the Jacobi SVD, which is accurate in the small values too, whatever the units."""
    values, left, right, work, _, failed = lapack.dgejsv(tall, joba=2, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition failed.")
    return left, values * (work[0] / work[1]), right


class SquaredNorms:
    """`|root.T @ column|**2`, for each of a stack of upper triangular roots.

    A root may have extra, full, rows on top. Panels of its columns skip most of the
    zeros, and the same panel of several roots makes one product that suits BLAS.
    """

    def __init__(self, roots: Array) -> None:
        self.n_roots, height, width = roots.shape
        panel = max(12, 2 * int(width**0.5), width // 8)
        group = max(_TILE_ROWS // panel, 1)
        self.tiles = []
        for first in range(0, self.n_roots, group):
            members = slice(first, first + group)
            for start in range(0, width, panel):
                reach = min(start + panel + max(height - width, 0), height)
                tile = roots[members, :reach, start : start + panel].transpose(0, 2, 1)
                self.tiles.append((members, len(tile), tile.reshape(-1, reach)))

    def __call__(self, columns: Array) -> Array:
        """Return the squared norms, of shape (roots, columns)."""
        out = np.zeros((self.n_roots, columns.shape[1]))
        for members, count, tile in self.tiles:
            products = (tile @ columns[: tile.shape[1]]).reshape(count, -1, out.shape[1])
            out[members] += np.einsum("kpn,kpn->kn", products, products)
        return out


def ridge_cholesky(gram: Array, penalty: float) -> Array | None:
    """Return the `safe_cholesky` of `gram + penalty * I`. `gram` is overwritten."""
    gram.flat[:: len(gram) + 1] += penalty
    return safe_cholesky(gram)

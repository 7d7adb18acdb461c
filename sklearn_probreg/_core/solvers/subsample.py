"""A few rows that stand for all: those that decide the fit, and a spread of the rest."""

import numpy as np

from ..common import Array, or_one
from ..rows.blocks import fill_blocks
from ..tolerances import DISTINCT
from .rowwise import Rowwise, RowwiseFit, spread_rows

# A sampled row with more leverage than this would mislead, if it were an outlier.
_MOST_LEVERAGE = 0.1


def stratified(fit: Rowwise, decisive: Array, n_rows: int) -> RowwiseFit:
    """The rows that the mask `decisive` marks, and about `n_rows` others."""
    kept, spread = np.flatnonzero(decisive), spread_rows(len(decisive), n_rows)
    others = spread[~decisive[spread]]
    left = fit.weight.sum() - fit.weight[kept].sum()
    stand_for = [1.0, left / (fit.weight[others].sum() or 1.0)]
    return fit.rows(np.append(kept, others), np.repeat(stand_for, [len(kept), len(others)]))


def representative(fit: Rowwise, n_rows: int) -> tuple[RowwiseFit, Array]:
    """A subsample that sees every direction, and the rows that it needs for that.

    A random one does, unless some column is rarely active, as a small category's is.
    """
    few, decisive = fit.thinned(n_rows), np.zeros(len(fit.target), dtype=bool)
    sizes = np.sqrt(or_one(fit.gram.diagonal()))
    surplus = (few.gram - fit.gram / 2) / np.outer(sizes, sizes)
    sees_all = (np.linalg.eigvalsh(surplus) > -DISTINCT).all()
    if sees_all and _leverages(few, sizes).max() <= _MOST_LEVERAGE:
        return few, decisive
    decisive = _leverages(fit, sizes) * (len(decisive) / n_rows) > _MOST_LEVERAGE
    return stratified(fit, decisive, n_rows), decisive


def _leverages(fit: Rowwise, sizes: Array) -> Array:
    """Exact if the coordinates, whose norms are `sizes`, are orthogonal."""

    def of_block(rows: slice) -> Array:
        return np.dot(sizes**-2.0, np.square(fit.block(rows))) * fit.weight[rows]

    return fill_blocks(of_block, np.empty(len(fit.target)), fit.block_rows)

"""Keeping every residual positive, for one-sided noise."""

import math

import numpy as np
from scipy.optimize import linprog

from ..common import Array
from ..rows.blocks import fill_blocks, reduce_blocks
from ..tolerances import DISTINCT, TINY
from .rowwise import Rowwise, RowwiseFit, spread_rows


def strain(fit: Rowwise, b: Array, move: Array) -> float:
    """The largest share of a residual that `move` would take away."""

    def of_block(rows: slice) -> float:
        return float((fit.fitted(move, rows) / (fit.target[rows] - fit.fitted(b, rows))).max())

    return reduce_blocks(of_block, max, len(fit.target), fit.block_rows)


def under_every_row(fit: Rowwise, b: Array) -> Array:
    """Lower the function until it is there."""
    residuals = fit.residuals(b)
    if residuals.min() > 0:
        return b
    spread = math.sqrt(fit.weight @ residuals**2 / fit.weight.sum()) or 1.0
    lift = np.eye(1, fit.size)[0]
    heights = _fitted(fit, lift)
    if not (heights > 0).all():
        return b + spread * _lifting_direction(fit.loaded, residuals / spread)
    margin = spread * 2 / math.sqrt(fit.weight.sum())
    return b - lift * float(((margin - residuals) / heights).max())


def _fitted(fit: Rowwise, b: Array) -> Array:
    return fill_blocks(
        lambda rows: fit.fitted(b, rows), np.empty(len(fit.target)), fit.block_rows
    )


def _lifting_direction(fit: RowwiseFit, residuals: Array) -> Array:
    """With no intercept, a linear programme finds the widest gap under the rows."""
    sizes = np.abs(fit.design).max(axis=1, initial=TINY)
    gaps = np.column_stack([fit.design.T / sizes, np.ones(len(residuals))])
    bounds = [(None, None)] * len(sizes) + [(None, 0.5)]
    best = linprog(np.append(np.zeros(len(sizes)), -1), gaps, residuals, bounds=bounds)
    if not best.success or best.x[-1] <= DISTINCT:
        raise ValueError(
            "One-sided noise needs a function that passes under every row, and this "
            "model has none. Give it an intercept, or use another noise."
        )
    return best.x[:-1] / sizes


def lowest_rows(fit: Rowwise, b: Array, n_rows: int) -> Array:
    """A mask of about so many. The rows nearest the edge decide a one-sided fit."""
    residuals = fit.target - _fitted(fit, b)
    few = residuals[spread_rows(len(residuals), n_rows)]
    return residuals <= np.quantile(few, n_rows / len(residuals))

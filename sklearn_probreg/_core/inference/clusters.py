"""Clustered errors that hold with few clusters, or with few that bear on a parameter.

The fit bends toward each cluster, which shrinks its residuals. CR2 undoes that, and gives each
parameter the degrees of freedom of its own variance estimate (Bell and McCaffrey, 2002,
*Bias reduction in standard errors for linear regression with multi-stage samples*). Directions
that one cluster decides alone are left out, as in Pustejovsky and Tipton (2018).

All coordinates here are whitened: the weighted design's Gram matrix is the identity. A
cluster's own Gram matrix then has its leverages as eigenvalues.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import add

import numpy as np

from ..common import Array, or_one
from ..linalg import column_squares, covariance_root
from ..rows.blocks import BLOCK_CELLS, reduce_blocks
from ..tolerances import DISTINCT, NEGLIGIBLE
from .belief import Replication


@dataclass(frozen=True)
class _Batch:
    """Some clusters, which the first axis of each array runs over."""

    # Orthogonal rows with each cluster's Gram matrix, of shape (clusters, rank, directions).
    factors: Array
    leverages: Array  # The squared norms of those rows.
    stretches: Array  # `(1 - leverages) ** -0.5`, or 0 where the cluster alone decides.
    scores: Array  # The corrected sum of the cluster's scores.
    unreplicated: Array  # One row for each direction that a cluster alone decides.

    @classmethod
    def of(cls, design: Array, scores: Array, weight: Array) -> _Batch:
        """`design` and `scores` have the shape (clusters, rows, directions)."""
        design = design * np.sqrt(weight)[..., None]
        if design.shape[1] < design.shape[2]:
            leverages, vectors = np.linalg.eigh(design @ design.mT)
            factors = vectors.mT @ design
        else:
            leverages, vectors = np.linalg.eigh(design.mT @ design)
            factors = vectors.mT * np.sqrt(np.abs(leverages))[..., None]
        is_alone = leverages > 1 - DISTINCT
        roots = np.sqrt(np.where(is_alone, 1.0, 1 - leverages))
        gains = np.where(is_alone, -1.0, 1 / (roots * (1 + roots)))
        totals = np.vecmat(weight, scores)
        totals += np.vecmat(gains * np.matvec(factors, totals), factors)
        # At worst a cluster's rows share all their noise, and count as one.
        sizes = np.sqrt(weight.sum(axis=1))[is_alone.nonzero()[0], None]
        return cls(factors, leverages, ~is_alone / roots, totals, factors[is_alone] * sizes)


def cr2(
    clusters: Array,
    weight: Array,
    design_and_scores: Callable[[Array], tuple[Array, Array]],
    contrasts: Array,
) -> tuple[Array, Array, Replication]:
    """Return the meat of the CR2 sandwich, and what the clusters can say of each parameter.

    Parameters
    ----------
    clusters, weight : ndarray of shape (rows,)
        Each row's cluster, as a small integer, and its weight in the Gram matrix.
    design_and_scores : callable
        It takes row numbers, and returns those rows' unweighted gradients of the function and
        of the loss, both of shape (directions, rows).
    contrasts : ndarray of shape (parameters, directions)
        The user's parameters.

    Returns
    -------
    meat : ndarray of shape (directions, directions)
    unreplicated : ndarray of shape (directions, n_unreplicated)
        The directions that one cluster decides alone. Times the noise's standard deviation,
        they bound the error there.
    replication : Replication
    """
    width = contrasts.shape[1]
    tables = list(_padded_rows(clusters, width))

    def of_tables(part: slice) -> list[_Batch]:
        rows = tables[part.start]
        arrays = design_and_scores(np.maximum(rows, 0).ravel())
        design, scores = (values.T.reshape(*rows.shape, width) for values in arrays)
        return [_Batch.of(design, scores, np.where(rows < 0, 0.0, weight[rows]))]

    batches = reduce_blocks(of_tables, add, len(tables), 1)
    scores = np.concatenate([batch.scores for batch in batches])
    unreplicated = np.concatenate([batch.unreplicated for batch in batches]).T
    units = unreplicated / np.linalg.norm(unreplicated, axis=0)
    alone = column_squares((contrasts @ units).T)
    (replicated,) = np.nonzero(alone <= NEGLIGIBLE * column_squares(contrasts.T))
    dofs, shares = np.zeros(len(contrasts)), np.zeros((len(scores), len(contrasts)))
    step = max(64 * BLOCK_CELLS // scores.size, 1)
    for start in range(0, len(replicated), step):
        chosen = replicated[start : start + step]
        dofs[chosen], shares[:, chosen] = _satterthwaite(batches, contrasts[chosen])
    overlaps = covariance_root(shares.T @ shares)
    return scores.T @ scores, unreplicated, Replication(dofs, overlaps, unreplicated.shape[1])


def _padded_rows(clusters: Array, width: int) -> Iterator[Array]:
    """Yield tables with one line of row numbers for each cluster, padded with -1.

    Clusters of about one size go together, so that one call factorises them all.
    """
    rows, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    starts, by_size = np.cumsum(sizes) - sizes, np.argsort(-sizes, kind="stable")
    remaining = by_size[: np.count_nonzero(sizes)]
    while len(remaining):
        places = np.arange(sizes[remaining[0]])
        chosen, remaining = np.split(remaining, [max(BLOCK_CELLS // (len(places) * width), 1)])
        table = rows.take(starts[chosen, None] + places, mode="clip")
        yield np.where(places < sizes[chosen, None], table, -1)


def _satterthwaite(batches: list[_Batch], contrasts: Array) -> tuple[Array, Array]:
    """Return each contrast's degrees of freedom, and the clusters' shares in its variance.

    That variance is a sum of squares, one for each cluster. With `C` as their covariance under
    independent noise, it has `trace(C)**2 / trace(C @ C)` degrees of freedom. The shares are
    scaled so that their squares sum to one over that.
    """
    own, shared = [], []
    for batch in batches:
        along = np.tensordot(batch.factors, contrasts.T, 1) * batch.stretches[..., None]
        own.append(np.vecmat(1 - batch.leverages, along**2))
        shared.append((along.mT @ batch.factors).transpose(1, 0, 2))
    # Off its diagonal, C is minus the Gram matrix of `couplings`.
    diagonal, couplings = np.concatenate(own), np.concatenate(shared, axis=1)
    counted_twice = (np.vecdot(couplings, couplings) ** 2).sum(axis=1)
    tall = couplings if couplings.shape[1] > couplings.shape[2] else couplings.mT
    off_diagonal = np.array([np.square(part.T @ part).sum() for part in tall]) - counted_twice
    squares = column_squares(diagonal) + np.maximum(off_diagonal, 0)
    dofs = (diagonal.sum(axis=0) ** 2 / or_one(squares)).clip(1, len(diagonal) - 1)
    return dofs, diagonal / or_one(np.sqrt(column_squares(diagonal) * dofs))

"""Standard errors that do not trust the noise family: `bread @ meat @ bread`.

The bread is the inverse Hessian of the loss, and the meat is the scatter of its gradient
over the rows (White, 1980) or over clusters of them (Liang and Zeger, 1986). HC1 and HC3 are
from MacKinnon and White (1985).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import iadd
from typing import NamedTuple

import numpy as np

from ..common import Array
from ..linalg import column_squares, covariance_root
from ..rows.blocks import block_rows, dot, reduce_blocks
from ..rows.sample import Sample
from ..tolerances import NEGLIGIBLE
from .belief import ParameterBelief, Replication
from .clusters import cr2

# It takes rows, and returns their unweighted gradients of the function and of the loss.
type Gradients = Callable[[slice | Array], tuple[Array, Array]]


class Meat(NamedTuple):
    root: Array  # A root of the covariance of the loss's gradient.
    dof: float
    unreplicated: Array  # The directions in which that covariance cannot be known.
    replication: Replication | None = None


class RobustRows(NamedTuple):
    """What a sandwich needs beside the fit."""

    sample: Sample  # The rows' weights and clusters. No row has zero weight.
    cov_type: str  # "HC1" is Stata's estimator. Any other corrects for leverage.

    @property
    def is_cr2(self) -> bool:
        return self.sample.clusters is not None and self.cov_type != "HC1"

    @property
    def is_hc3(self) -> bool:
        return self.sample.clusters is None and self.cov_type != "HC1"


@dataclass(frozen=True)
class Sandwich:
    """A sandwich estimator, in whose Hessian a row weighs `rescaling * sample_weight`."""

    rows: RobustRows
    rescaling: float

    def least_squares(
        self,
        belief: ParameterBelief,
        root: Array,
        linearized: Callable[[slice | Array], tuple[Array, Array]],
        noise_var: float,
        contrasts: Array,
    ) -> ParameterBelief:
        """Replace the covariance of a least-squares fit by the sandwich estimate.

        Parameters
        ----------
        belief : ParameterBelief
            The belief under the noise family.
        root : ndarray of shape (parameters, directions)
            A root of the bread, which is the inverse Hessian of the loss.
        linearized : callable
            It takes rows, and returns the function's gradients and the residuals, whitened.
        noise_var : float
            It stands in where a residual can show nothing.
        contrasts : ndarray of shape (user's parameters, directions)
            How the user's parameters change along `root`.

        Returns
        -------
        belief : ParameterBelief
            With the same mean, and the sandwich's covariance and degrees of freedom.
        """

        def design_and_scores(rows: slice | Array) -> tuple[Array, Array]:
            gradients, residuals = linearized(rows)
            loadings = root.T @ gradients
            if self.rows.is_hc3:
                one_minus_leverage = 1 - self.leverages(loadings, rows)
                # A row that alone decides a parameter has no residual to show its noise.
                pivotal = one_minus_leverage < NEGLIGIBLE
                left_out = residuals / (one_minus_leverage + pivotal)
                residuals = np.where(pivotal, noise_var**0.5, left_out)
            return loadings, loadings * residuals

        meat = self.meat(design_and_scores, contrasts)
        directions = root @ np.hstack([meat.root, meat.unreplicated * noise_var**0.5])
        sandwich = ParameterBelief.of_root(
            belief.mean, directions, meat.dof, belief.null_spaces
        )
        return replace(sandwich, replication=meat.replication)

    def meat(self, design_and_scores: Gradients, contrasts: Array) -> Meat:
        """Return the scatter of the loss's gradient.

        The arguments are those of `cr2`, which alone needs the coordinates to be whitened.
        """
        width, clusters = contrasts.shape[1], self.clusters
        n_rows, none = (self._weight / self._own_weight).sum(), np.zeros((width, 0))
        if clusters is None:
            scatter = self._scatter_of_rows(design_and_scores, width)
            factor = 1.0 if self.rows.is_hc3 else n_rows / (n_rows - width)
            return Meat(covariance_root(factor * scatter), self._weight.sum() - width, none)
        n_clusters = np.count_nonzero(np.bincount(clusters))
        if n_clusters < 2:
            raise ValueError("clusters must have at least two different labels.")
        if self.rows.is_cr2 and width:
            scatter, alone, replication = cr2(
                clusters, self._weight, design_and_scores, contrasts
            )
            return Meat(covariance_root(scatter), replication.least_dof, alone, replication)
        scatter = self._scatter_of_clusters(design_and_scores, width, clusters)
        factor = n_clusters / (n_clusters - 1) * (n_rows - 1) / (n_rows - width)
        # The clusters' scores sum to zero, so any further direction holds only rounding.
        root = covariance_root(factor * scatter)[:, 1 - n_clusters :]
        return Meat(root, float(n_clusters - 1), none)

    def leverages(self, loadings: Array, rows: slice | Array) -> Array:
        """Return the leverage that goes if each of these rows, or its cluster, is left out.

        `loadings` is the bread's root, transposed, times the rows' gradients.
        """
        weight = self._own_weight if self.clusters is None else self._weight
        return column_squares(loadings) * weight[rows]

    @cached_property
    def clusters(self) -> Array | None:
        sample = self.rows.sample
        return None if sample.clusters is None else sample.part_of(sample.clusters)

    @cached_property
    def _weight(self) -> Array:
        return self.rows.sample.weights() * self.rescaling

    @cached_property
    def _own_weight(self) -> Array:
        """The weight of one observation. A row whose weight is a count is several of them."""
        is_relative = self.rows.sample.weight_summary.is_relative
        return self._weight if is_relative else np.ones(len(self._weight))

    def _scatter_of_rows(self, design_and_scores: Gradients, width: int) -> Array:
        factors = np.sqrt(self._weight * self._own_weight)

        def of_block(rows: slice) -> Array:
            weighted = design_and_scores(rows)[1]
            weighted *= factors[rows]
            return dot(weighted, weighted.T)

        return reduce_blocks(of_block, iadd, len(factors), block_rows(2 * width + 2))

    def _scatter_of_clusters(
        self, design_and_scores: Gradients, width: int, clusters: Array
    ) -> Array:
        n_labels = clusters.max() + 1

        def of_block(rows: slice) -> Array:
            weighted = design_and_scores(rows)[1]
            weighted *= self._weight[rows]
            totals = [np.bincount(clusters[rows], row, n_labels) for row in weighted]
            return np.reshape(totals, (width, n_labels))

        step = max(block_rows(2 * width + 2), n_labels)
        totals = reduce_blocks(of_block, iadd, len(clusters), step)
        return totals @ totals.T

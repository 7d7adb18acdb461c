"""Standard errors that do not trust the noise family: `bread @ meat @ bread`.

The bread is the inverse Hessian of the loss, and the meat is the scatter of its gradient
over the rows (White, 1980) or over clusters of them (Liang and Zeger, 1986). HC3 is from
MacKinnon and White (1985).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import iadd

import numpy as np

from ..common import Array
from ..linalg import column_squares, covariance_root
from ..rows.blocks import block_rows, dot, reduce_blocks
from ..rows.sample import Sample
from ..tolerances import NEGLIGIBLE
from .belief import ParameterBelief


@dataclass(frozen=True)
class Sandwich:
    """A sandwich estimator. `root @ root.T` is its bread, the inverse Hessian of the loss.

    In that Hessian, each row is weighted by `rescaling * sample_weight`.
    """

    sample: Sample  # It has no row of zero weight.
    root: Array
    rescaling: float

    def belief(
        self, belief: ParameterBelief, scores: Callable[[slice], Array]
    ) -> ParameterBelief:
        """Replace a belief's covariance by the sandwich estimate.

        Parameters
        ----------
        belief : ParameterBelief
            The belief under the noise family.
        scores : callable
            It takes a slice of rows, and returns `root.T` times the gradient of each row's
            unweighted loss, of shape (directions, rows).

        Returns
        -------
        belief : ParameterBelief
            With the same mean, and the sandwich's covariance and degrees of freedom.
        """
        if self.clusters is None:
            n_rows = self._weight.sum()
            meat, dof = self._meat_of_rows(scores), n_rows - self.root.shape[1]
        else:
            meat, dof = self._meat_of_clusters(scores, self.clusters)
        root = self.root @ covariance_root(meat)
        return replace(belief, directions=root, variances=np.ones(len(meat)), dof=dof)

    def least_squares(
        self,
        belief: ParameterBelief,
        linearized: Callable[[slice], tuple[Array, Array]],
        noise_var: float,
    ) -> ParameterBelief:
        """The sandwich belief of a least-squares fit, with HC3's correction for leverage.

        `linearized(rows)` gives the function's gradients and the residuals, both whitened.
        """

        def scores(rows: slice) -> Array:
            gradients, residuals = linearized(rows)
            loadings = self.root.T @ gradients
            if self.clusters is None:
                one_minus_leverage = 1 - self.leverages(loadings, rows)
                # A row that alone decides a parameter has no residual to show its noise.
                pivotal = one_minus_leverage < NEGLIGIBLE
                left_out = residuals / (one_minus_leverage + pivotal)
                residuals = np.where(pivotal, noise_var**0.5, left_out)
            loadings *= residuals
            return loadings

        return self.belief(belief, scores)

    def leverages(self, loadings: Array, rows: slice) -> Array:
        """Return the leverage that goes if each of these rows, or its cluster, is left out.

        `loadings` is `root.T` times the rows' gradients.
        """
        weight = self._own_weight if self.clusters is None else self._weight
        return column_squares(loadings) * weight[rows]

    @cached_property
    def clusters(self) -> Array | None:
        sample = self.sample
        return None if sample.clusters is None else sample.part_of(sample.clusters)

    @cached_property
    def _weight(self) -> Array:
        return self.sample.weights() * self.rescaling

    @cached_property
    def _own_weight(self) -> Array:
        """The weight of one observation. A row whose weight is a count is several of them."""
        is_relative = self.sample.weight_summary.is_relative
        return self._weight if is_relative else np.ones(len(self.sample))

    def _meat_of_rows(self, scores: Callable[[slice], Array]) -> Array:
        factors = np.sqrt(self._weight * self._own_weight)

        def of_block(rows: slice) -> Array:
            weighted = scores(rows) * factors[rows]
            return dot(weighted, weighted.T)

        return reduce_blocks(of_block, iadd, len(factors), block_rows(2 * len(self.root)))

    def _meat_of_clusters(
        self, scores: Callable[[slice], Array], clusters: Array
    ) -> tuple[Array, float]:
        """Return the meat, with Stata's small-sample factor, and its degrees of freedom."""
        sizes = np.bincount(clusters)
        n_clusters, n_parameters = np.count_nonzero(sizes), self.root.shape[1]
        if n_clusters < 2:
            raise ValueError("clusters must have at least two different labels.")

        def of_block(rows: slice) -> Array:
            weighted = scores(rows) * self._weight[rows]
            totals = [np.bincount(clusters[rows], row, len(sizes)) for row in weighted]
            return np.reshape(totals, (n_parameters, len(sizes)))

        step = max(block_rows(2 * len(self.root)), len(sizes))
        totals = reduce_blocks(of_block, iadd, len(clusters), step)
        n_rows = (self._weight / self._own_weight).sum()
        factor = n_clusters / (n_clusters - 1) * (n_rows - 1) / (n_rows - n_parameters)
        return factor * (totals @ totals.T), float(n_clusters - 1)

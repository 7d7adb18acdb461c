"""The uncertainty of `[intercept, coef]`: the coefficients as the user states them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..common import Array, Random, require_room
from ..inference.belief import NullSpace, ParameterBelief, variances_of
from ..inference.delta import delta_method
from ..inference.estimates import Estimates
from ..rows.blocks import block_rows
from ..rows.table import dense
from .function import Features
from .posterior import Posterior


class CoefficientUncertainty:
    """Arrays have one row per target, and one column for the intercept and each term."""

    def __init__(
        self, features: Features, posteriors: Sequence[Posterior], intercept: bool
    ) -> None:
        self.features, self.posteriors, self.intercept = features, posteriors, intercept
        self.beliefs = [_with_pruned_terms(posterior) for posterior in posteriors]

    @cached_property
    def errors(self) -> Array:
        to_raw, step = self.features.to_raw, block_rows(len(self.beliefs[0].variances) + 1)
        variances = np.empty((len(self.beliefs), to_raw.shape[0]))
        for start in range(0, to_raw.shape[0], step):
            block = slice(start, start + step)
            variances[:, block] = variances_of(self.beliefs, to_raw[block].T)
        if not self.intercept:
            variances[:, 0] = 0.0
        return np.sqrt(variances)

    def covariances(self) -> Array:
        """Of the terms alone."""
        n_terms = self.features.basis.n_terms
        require_room(
            len(self.beliefs) * n_terms**2,
            f"The covariance of {n_terms:,} coefficients",
            "Use coef_std_, or draw from the posterior.",
        )
        gradients = dense(self.features.to_raw[1:]).T
        return np.array([belief.covariance(gradients) for belief in self.beliefs])

    def deviations(self, random: Random, n_draws: int) -> Array:
        """Gaussian draws about the mean, of shape (targets, 1 + terms, draws)."""
        if not self.beliefs[0].dof or self._unidentified().any():
            raise ValueError(
                "The posterior is improper: the data cannot identify every coefficient "
                "and the noise. Use a finite prior_var, or more rows."
            )
        n_values = len(self.beliefs) * len(self.beliefs[0].mean) * n_draws
        require_room(n_values, f"{n_draws:,} draws of the coefficients", "Lower n_samples.")
        draws = [self._deviations_of(belief, random, n_draws) for belief in self.beliefs]
        return np.array(draws) if len(draws) > 1 else draws[0][None]

    def _deviations_of(self, belief: ParameterBelief, random: Random, n_draws: int) -> Array:
        if belief.null_spaces:
            return self.features.to_raw @ belief.deviations(random, n_draws)
        root = self.features.to_raw @ belief.root  # one product with the draws, not three
        return root @ random.standard_normal((root.shape[1], n_draws))

    def estimates(self) -> Estimates:
        shown = slice(0 if self.intercept else 1, None)
        values = self.features.raw(np.array([belief.mean for belief in self.beliefs]))
        estimates = Estimates(
            values=values[:, shown].ravel(),
            errors=self.errors[:, shown].ravel(),
            identified=np.tile(~self._unidentified()[shown], len(self.beliefs)),
            dof=min(belief.dof for belief in self.beliefs),
        )
        if all(posterior.if_kept is None for posterior in self.posteriors):
            return estimates
        kept = variances_of([p.belief for p in self.posteriors], self.features.to_raw.T)
        pruned = (kept == 0) & (self.errors > 0)
        shifts = np.where(pruned, self.features.raw(self._means_if_kept()), 0.0)
        return replace(
            estimates, pruned=pruned[:, shown].ravel(), shifts=shifts[:, shown].ravel()
        )

    def derived(self, function: Callable[[Array], Array]) -> list[Estimates]:
        def of_working_coef(working_coef: Array) -> Array:
            return function(self.features.raw(working_coef[None])[0])

        return [delta_method(of_working_coef, belief) for belief in self.beliefs]

    def _unidentified(self) -> Array:
        return self.beliefs[0].unidentified(self.features.to_raw.T)

    def _means_if_kept(self) -> Array:
        means = np.zeros(self.errors.shape)
        for row, posterior in zip(means, self.posteriors):
            if posterior.if_kept is not None:
                row[1:] = posterior.if_kept[0]
        return means


def _with_pruned_terms(posterior: Posterior) -> ParameterBelief:
    """A pruned term is not known to be zero: it has the variance that it would if kept."""
    belief = posterior.belief
    if posterior.if_kept is None:
        return belief
    deviations = posterior.if_kept[1]
    pruned = NullSpace(deviations, np.zeros((len(deviations), 0)), 1.0)
    return replace(belief, null_spaces=(*belief.null_spaces, pruned))

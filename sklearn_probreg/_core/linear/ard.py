"""Automatic relevance determination: one prior variance per term, most of them zero.

Tipping and Faul (2003), *Fast marginal likelihood maximisation for sparse Bayesian
models*. `sparsity` and `quality` are their s and q, times the noise variance.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..common import Array, or_one
from ..linalg import column_norms, invert_triangle, triangle
from ..tolerances import EPS, NEGLIGIBLE

_MAX_ROUNDS = 500
_NEGLIGIBLE_GAIN = NEGLIGIBLE / 10  # This is in nats.
_LOOK_AHEAD = 5


@dataclass(frozen=True)
class Selection:
    """A choice of prior-to-noise ratios, and what each term would add if it were new."""

    ratios: Array
    noise_var: float
    objective: float
    sparsity: Array  # The data's precision for each coefficient, given the others.
    quality: Array  # That precision, times the coefficient's estimate.

    def best_ratios(self) -> Array:
        excess = np.maximum(self.quality**2 / self.noise_var - self.sparsity, 0)
        return excess / or_one(self.sparsity**2) * (self.sparsity > 0)

    def gain(self, ratios: Array) -> Array:
        """Return the log evidence that each term adds at its ratio, with the others held."""
        spread = ratios * self.sparsity
        return (self.quality**2 / self.noise_var * ratios / (1 + spread) - np.log1p(spread)) / 2

    def if_kept(self, ratio: float) -> Array:
        """Return each coefficient's mean and standard deviation, if it alone had this ratio."""
        precision = self.sparsity + 1 / ratio
        return np.array([self.quality / precision, np.sqrt(self.noise_var / precision)])


class Relevance:
    """Maximises the evidence, plus a log prior that is uniform over the model's size.

    The bare evidence keeps any term with |t| > 1: a third of the irrelevant ones, and
    on wide data enough of them to fit the noise. Charging for the number of ways to
    choose the terms prunes those, and costs nothing once half the terms are in.
    """

    def __init__(
        self, design: Array, target: Array, dof: float, noise_var: float | None
    ) -> None:
        self.design = design
        self.target = target
        self.dof = dof
        self.noise_var = noise_var
        self.usable = column_norms(design) > 0
        self.n_usable = int(self.usable.sum())

    def learn(self, start: float) -> Selection:
        """Return a local maximum, starting from one shared ratio."""
        tall = self.dof > 2 * self.n_usable
        state = self._evaluate(np.where(self.usable, start if tall else 0.0, 0.0))
        for _ in range(_MAX_ROUNDS):
            better = self._improve(state) or self._look_ahead(state)
            if better is None:
                break
            state = better
        return state

    def _size_cost(self, n_active: int) -> float:
        p = self.n_usable
        k = min(max(n_active, 0), p / 2)
        if p >= self.dof and n_active > max(self.dof / 2, 1):
            return math.inf
        return float(-gammaln(k + 1) - gammaln(p - k + 1))

    def _improve(self, state: Selection) -> Selection | None:
        """Move all terms to their own optima; if they clash, only the best of them."""
        best, gain, active = state.best_ratios(), state.gain, state.ratios > 0
        k = int(active.sum())
        dropping = self._size_cost(k) - self._size_cost(k - 1)
        fee = np.where(active, dropping, self._size_cost(k + 1) - self._size_cost(k))
        worth = np.maximum(gain(best) - fee, 0)
        best *= worth > 0
        gains = worth - np.where(active, gain(state.ratios) - dropping, 0)
        movers = np.argsort(-gains)[: np.count_nonzero(gains > _NEGLIGIBLE_GAIN)]
        while len(movers):
            ratios = state.ratios.copy()
            ratios[movers] = best[movers]
            trial = self._evaluate(ratios)
            if trial.objective > state.objective + gains[movers[0]] / 2:
                return trial
            movers = movers[: len(movers) // 2]
        return None

    def _look_ahead(self, state: Selection) -> Selection | None:
        """Among few rows, real terms can hide each other, and pay only together."""
        trial = state
        for _ in range(_LOOK_AHEAD):
            best = trial.best_ratios() * (trial.ratios == 0)
            if not best.any():
                break
            newcomer = np.arange(len(best)) == trial.gain(best).argmax()
            trial = self._evaluate(trial.ratios + best * newcomer)
            if trial.objective > state.objective + _NEGLIGIBLE_GAIN:
                return trial
        return None

    def _evaluate(self, ratios: Array) -> Selection:
        """Evaluate the ratios by one QR of the ridge problem, with the unused terms in it."""
        active = ratios > 0
        k, roots = int(active.sum()), np.sqrt(ratios[active])
        design = self.design
        top = np.column_stack([design[:, active] * roots, design[:, ~active], self.target])
        upper = triangle(np.vstack([top, np.eye(k, top.shape[1])]))
        rest, residual = upper[k:, k:-1], upper[k:, -1]
        inverse = invert_triangle(upper[:k, :k])
        variances = (inverse**2).sum(axis=1)
        sparsity, quality = np.empty((2, len(ratios)))
        sparsity[active] = np.maximum(1 / variances - 1, 0) / ratios[active]
        quality[active] = inverse @ upper[:k, -1] / (variances * roots)
        sparsity[~active] = column_norms(rest) ** 2
        quality[~active] = residual @ rest
        misfit = max(residual @ residual, (100 * EPS) ** 2 * (self.target @ self.target))
        noise_var = self.noise_var or misfit / self.dof
        cost = self.dof * math.log(noise_var) + misfit / noise_var
        cost += 2 * np.log(np.abs(upper.diagonal()[:k])).sum()
        return Selection(ratios, noise_var, -cost / 2 - self._size_cost(k), sparsity, quality)

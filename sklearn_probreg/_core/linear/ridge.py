"""The posterior and the evidence of a Gaussian prior, for any pair of variances.

See Bishop, *Pattern Recognition and Machine Learning*, sections 3.3 and 3.5: `prior_scale`
is its 1 / alpha, `noise_var` its 1 / beta, and `n_effective` its gamma.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import LOG_2PI, Array, cached, or_one
from ..inference.belief import NullSpace, ParameterBelief
from ..linalg import (
    SMALL_ORDER,
    column_squares,
    gram_of,
    invert_triangle,
    safe_cholesky,
    svd,
    through,
    times,
)
from ..prior import Prior
from ..tolerances import NEGLIGIBLE
from .evidence import Spectrum
from .flat import FlatPart
from .posterior import Posterior
from .problem import ReducedLeastSquares


@dataclass(frozen=True)
class _Shrunk:
    """The ridge part of one solution, along `directions`."""

    directions: Array  # laid out by `Ridge._with_flat`
    coordinates: Array
    variances: Array
    log_determinant: float
    residual_squares: float
    n_effective: float
    null_spaces: tuple[NullSpace, ...] = ()


class Ridge:
    """A problem under one shape of prior.

    The flat directions are fitted and removed first. One SVD of what is left then
    serves every target and every pair of variances.
    """

    def __init__(self, problem: ReducedLeastSquares, prior: Prior) -> None:
        self.problem, self.prior = problem, prior
        self.root = np.zeros((problem.n_terms, 0)) if prior.root is None else prior.root
        self.rounding = times(problem.rounding * (problem.sizes > 0), np.abs(self.root))
        self.targets, self.start = problem.targets, prior.mean[:, None]
        if np.count_nonzero(prior.mean):
            self.targets = self.targets - problem.reduced @ self.start
        self.flat = None if prior.flat is None else FlatPart.of(problem, prior.flat)
        if self.flat is not None:
            self._remove(self.flat)
        self.n_flat = problem.intercept + (self.flat.rank if self.flat else 0)
        dof = problem.n_rows - self.n_flat
        self.dof = dof if dof > NEGLIGIBLE * problem.n_rows else 0.0

    @cached
    def design(self) -> Array:
        """In the prior's whitened coordinates."""
        return times(self.problem.design, self.root)

    def _remove(self, flat: FlatPart) -> None:
        fitted, self.targets = flat.fit(self.targets)
        self.start = self.start + fitted
        if self.prior.root is None:
            self.design = np.zeros((len(self.targets), 0))
            return
        absorbed, self.design = flat.fit(self.design)
        self.root = (np.diag(self.root) if self.root.ndim == 1 else self.root) - absorbed

    def start_of(self, target: int) -> Array:
        """The coefficients before the ridge part: the prior's mean, and the flat fit."""
        return self.start[:, target if self.flat else 0]

    def _with_flat(self, directions: Array) -> Array:
        """The level, the flat directions and these, in working coefficients."""
        n_flat, n_terms = self.n_flat, self.problem.n_terms
        out = np.zeros((n_terms + 1, n_flat + directions.shape[1]))
        if self.problem.intercept:
            out[0, 0] = self.problem.total_precision**-0.5
        if self.flat is not None:
            out[1:, int(self.problem.intercept) : n_flat] = self.flat.directions
        out[1:, n_flat:] = through(self.root, directions)
        return out

    @cached
    def _decomposition(self) -> tuple[Array, Array, Array, Array]:
        """Singular values, right vectors, and the targets along and off the left ones."""
        left, values, right = svd(self.design, self.rounding, complete=True)
        along = left.T.dot(self.targets)
        along[values == 0] = 0.0
        return values, right, along, column_squares(self.targets - left.dot(along))

    @cached
    def directions(self) -> Array:
        return self._with_flat(self._decomposition[1])

    @property
    def rank(self) -> int:
        return self.n_flat + int(np.count_nonzero(self._decomposition[0]))

    def spectrum(self, target: int) -> Spectrum:
        values, _, along, residuals = self._decomposition
        seen = values > 0
        signals = along[seen, target] ** 2
        residual = float(residuals[target])
        dof = self.dof
        # A repeated row of wide data is fitted for free, which would make the evidence
        # grow without bound as the noise shrinks. Count it once.
        if self.root.shape[-1] >= dof and residual <= NEGLIGIBLE**2 * signals.sum():
            dof, residual = min(dof, len(signals)), 0.0
        return Spectrum(values[seen] ** 2, signals, residual, dof)

    def posterior(
        self,
        target: int,
        prior_scale: float | None,
        noise_var: float | None,
        centred: bool = False,
    ) -> Posterior:
        """The posterior, with each variance that is None learned from the evidence."""
        noise_dof = math.inf
        if prior_scale is None or noise_var is None:
            spectrum = self.spectrum(target)
            noise_dof = spectrum.dof if noise_var is None else math.inf
            prior_scale, noise_var = spectrum.learn(prior_scale, noise_var, centred)
        shrunk = self.shrink(target, prior_scale, noise_var)
        return self._assemble(target, shrunk, prior_scale, noise_var, noise_dof)

    def direct_posteriors(self, prior_scale: float, noise_var: float) -> list[Posterior]:
        """Every target at given variances, by Cholesky where that is safe and pays."""
        targets, upper = range(self.targets.shape[1]), None
        if len(self.targets) >= self.root.shape[-1] > SMALL_ORDER:
            gram = gram_of(self.design)
            gram[np.diag_indices_from(gram)] += noise_var / prior_scale
            upper = safe_cholesky(gram)
        if upper is None:
            return [self.posterior(t, prior_scale, noise_var) for t in targets]
        inverse, penalty = invert_triangle(upper), noise_var / prior_scale
        coordinates = inverse.T @ (self.design.T @ self.targets)
        coef = inverse @ coordinates
        residuals = column_squares(self.targets - self.design @ coef)
        shared = _Shrunk(
            directions=self._with_flat(inverse),
            coordinates=coordinates[:, 0],
            variances=np.full(len(upper), noise_var),
            log_determinant=np.log(upper.diagonal() ** 2 / penalty).sum(),
            residual_squares=0.0,
            n_effective=len(upper) - penalty * np.einsum("ij,ij->", inverse, inverse),
        )
        return [
            self._assemble(
                t,
                replace(shared, coordinates=coordinates[:, t], residual_squares=residuals[t]),
                prior_scale,
                noise_var,
                math.inf,
                penalty=(coef[:, t] ** 2).sum() / prior_scale,
            )
            for t in targets
        ]

    def shrink(self, target: int, prior_scale: float, noise_var: float) -> _Shrunk:
        values, right, along, residuals = self._decomposition
        if self.prior.root is None:
            return _Shrunk(self.directions, values, values, 0.0, residuals[target], 0.0)
        signal, projection = prior_scale * values**2, along[:, target]
        if 0 < noise_var < math.inf:
            total = signal + noise_var
            kept_share, lost_share = signal / total, noise_var / total
        else:
            kept_share = (signal > noise_var) * 1.0
            lost_share = 1 - kept_share
        missed, wide = lost_share * projection, right.shape[1] < len(right)
        return _Shrunk(
            directions=self.directions,
            coordinates=kept_share * projection / or_one(values),
            variances=prior_scale * lost_share,
            log_determinant=-np.log(or_one(lost_share)).sum(),
            residual_squares=residuals[target] + missed.dot(missed),
            n_effective=kept_share.sum(),
            null_spaces=(NullSpace(self.root, right, prior_scale),) if wide else (),
        )

    def _assemble(
        self,
        target: int,
        shrunk: _Shrunk,
        prior_scale: float,
        noise_var: float,
        noise_dof: float,
        penalty: float | None = None,
    ) -> Posterior:
        coordinates = np.concatenate([np.zeros(self.n_flat), shrunk.coordinates])
        coef = self.start_of(target) + (shrunk.directions @ coordinates)[1:]
        variances = np.empty(shrunk.directions.shape[1])
        variances[: self.n_flat], variances[self.n_flat :] = noise_var, shrunk.variances
        null_spaces = shrunk.null_spaces + (self.flat.null_spaces if self.flat else ())
        if penalty is None:
            penalty = shrunk.coordinates @ shrunk.coordinates / (prior_scale or 1.0)
        mean = self.problem.working_coef(coef, target)
        return Posterior(
            belief=ParameterBelief(mean, shrunk.directions, variances, noise_dof, null_spaces),
            noise_var=noise_var,
            noise_dof=noise_dof,
            n_effective=float(self.n_flat + shrunk.n_effective),
            residual_squares=float(shrunk.residual_squares),
            prior_scale=prior_scale,
            log_evidence=self._log_evidence(shrunk, noise_var, penalty),
        )

    def _log_evidence(self, shrunk: _Shrunk, noise_var: float, penalty: float) -> float:
        if noise_var == 0:
            return math.inf
        cost = shrunk.log_determinant + penalty + shrunk.residual_squares / noise_var
        if self.dof:
            cost += self.dof * (LOG_2PI + math.log(noise_var))
        if self.problem.intercept:
            cost += math.log(self.problem.total_precision)
        if self.flat is not None:
            cost += 2 * (self.flat.log_determinant + self.prior.log_flat_volume)
        return float(-cost / 2 - self.problem.log_sigma)

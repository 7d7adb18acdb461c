"""What a curve fit is given, and what a solver gives back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Array, or_one
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief
from ..prior import Prior
from ..rows.whitening import ErrorBars, Whitening
from ..tolerances import EPS, NEGLIGIBLE, ROUNDING, SMALLEST
from .curve import Curve, ParameterSpace


@dataclass(frozen=True)
class CurveProblem:
    """`y = curve(params) + noise`, with a prior on every parameter, fixed or free."""

    curve: Curve
    y: Array  # (outputs, rows)
    weight: Array | None
    whitening: Whitening  # of the rows
    prior: Prior
    noise: Noise
    noise_cov: Array | None  # (outputs, outputs), or None to learn it
    max_evaluations: int = 5000
    output_whitener: Array | None = None  # see `in_units_of`
    in_blocks: bool = False  # whether the curve is evaluated one block of rows at a time

    @property
    def space(self) -> ParameterSpace:
        return self.curve.space

    @cached_property
    def n_rows(self) -> float:
        return float(self.y.shape[1] if self.weight is None else self.weight.sum())

    def require_defined(self, start: Array) -> None:
        values = self.curve(start)
        if not np.vdot(values, values) < SMALLEST**-2:
            raise ValueError(
                "The model returned NaN or infinity at the start, "
                f"{self.space.complete(start).tolist()}, or a value whose square overflows. "
                "Choose a p0 at which it is defined for every row."
            )

    def noise_dof(self, n_fitted: float) -> float:
        """The degrees of freedom behind each output's noise: infinite if it is given."""
        if self.noise_cov is not None:
            return math.inf
        dof = self.n_rows - n_fitted / len(self.y)
        return dof if dof > NEGLIGIBLE * self.n_rows else 0.0

    def in_units_of(self, noise_cov: Array) -> CurveProblem:
        """With residuals that have unit variance, if the noise has this covariance."""
        return replace(self, output_whitener=np.linalg.inv(np.linalg.cholesky(noise_cov)))

    def fixing(self, j: int, value: float) -> CurveProblem:
        return replace(self, curve=replace(self.curve, space=self.space.fixing(j, value)))

    def part(self, rows: slice | Array) -> CurveProblem:
        """Some rows, if their errors are independent."""
        assert isinstance(self.whitening, ErrorBars)
        sigma = self.whitening.sigma
        return replace(
            self,
            curve=self.curve.part(rows),
            y=self.y[:, rows],
            weight=None if self.weight is None else self.weight[rows],
            whitening=ErrorBars(None if sigma is None else sigma[rows]),
            in_blocks=False,
        )

    def whiten(self, values: Array) -> Array:
        """From (..., outputs, rows) to (..., observations), with independent noise."""
        values = self.whitening.whiten(values)
        if self.output_whitener is not None:
            whitener = self.output_whitener
            values = whitener * values if len(whitener) == 1 else whitener @ values
        return values.reshape(*values.shape[:-2], self.y.size)

    def residuals(self, params: Array) -> Array:
        """Whitened, but not weighted: a weight repeats a row, and does not scale its noise."""
        return self.whiten(self.y - self.curve.view(params))

    def observation_weights(self) -> Array:
        if self.weight is None:
            return np.ones(self.y.size)
        return np.tile(self.weight, len(self.y))

    @cached_property
    def _root_weights(self) -> Array:
        return np.sqrt(self.observation_weights())

    def weighted(self, whitened: Array) -> Array:
        """Scaled so that a plain sum of squares counts each row's weight."""
        return whitened if self.weight is None else whitened * self._root_weights

    def stacked(self, params: Array) -> Array:
        """The residuals whose squares are summed: the rows', then the prior's."""
        residuals = self.weighted(self.residuals(params))
        if self.prior.is_flat:
            return residuals
        return np.concatenate([residuals, self.free_prior.residuals(params)])

    @cached_property
    def free_prior(self) -> Prior:
        """Of the free parameters, given the fixed ones."""
        prior, space = self.prior, self.space
        if prior.root is None:
            return Prior(prior.mean[space.free], None)
        if prior.root.ndim == 1:
            root = prior.root[space.free]
            return Prior(prior.mean[space.free], root if root.any() else None)
        rows, mean = prior.whitener[:, space.free], prior.mean[space.free]
        orthogonal, upper = np.linalg.qr(rows)
        root = np.linalg.inv(upper)
        return Prior(mean + root @ (orthogonal.T @ prior.residuals(space.complete(mean))), root)

    def prior_cost(self, params: Array) -> float:
        """The negative log of the whole prior, up to a constant."""
        if self.prior.is_flat:
            return 0.0
        residuals = self.prior.residuals(self.space.complete(params))
        return float(residuals @ residuals) / 2

    def scatter(self, values: Array) -> Array:
        """The weighted sums of products between outputs, in units of the error bars."""
        values = self.whitening.whiten(values)
        return np.dot(values if self.weight is None else values * self.weight, values.T)

    def total_squares(self) -> Array:
        """Of each output, about its weighted mean."""
        whiten, centred = self.whitening.whiten, self.y - self.y[:, :1]
        ones = whiten(np.ones(centred.shape[1]))
        shares = ones if self.weight is None else ones * self.weight
        centred -= (whiten(centred).dot(shares) / ones.dot(shares))[:, None]
        return self.scatter(centred).diagonal()

    def rounding_variances(self, values: Array) -> Array:
        """What rounding alone leaves in each output's residuals, beside these values."""
        return self.scatter(values).diagonal() * (EPS**2 / self.n_rows)


def invertible(noise_cov: Array, rounding_variances: Array) -> Array:
    """With the data's rounding error added, so that an exact fit can still be whitened."""
    return noise_cov + np.diag(or_one(rounding_variances + ROUNDING * noise_cov.diagonal()))


@dataclass(frozen=True)
class Solution:
    """An optimum in the free parameters."""

    belief: ParameterBelief  # if the noise is of the family that was assumed
    unidentified: Array  # the parameters in which the optimum is not strict
    n_fitted: float  # the parameters that the data, and not the prior, determines
    noise: Noise
    noise_cov: Array  # its point estimate
    inflation: float  # the factor on a learned `noise_cov` that makes it unbiased
    residuals: Array  # (outputs, rows), not whitened
    cost: float  # the negative log of likelihood times prior, without the error bars' term
    converged: bool
    steps: Array  # for the derivatives

    @property
    def params(self) -> Array:
        return self.belief.mean

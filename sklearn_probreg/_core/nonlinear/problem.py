"""What a curve fit is given, and what a solver returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ..common import Array, or_one, read_only, require_finite
from ..distributions.noise import Noise
from ..inference.belief import ParameterBelief
from ..linalg import column_squares
from ..prior import Prior
from ..rows.blocks import load
from ..rows.sample import ErrorBars, Sample, Whitening
from ..solvers.outliers import typical_size
from ..tolerances import EPS, NEGLIGIBLE, ROUNDING, SMALLEST

type Function = Callable[..., ArrayLike]

_OPEN = np.array([[-np.inf], [np.inf]])


def no_bounds(n_params: int) -> Array:
    return _OPEN.repeat(n_params, axis=1)


class ParameterSpace:
    """The `bounds` of every parameter, of shape (2, parameters). Equal ends fix one.

    Solvers see only the `free` parameters, which lie between `low` and `high`.
    """

    def __init__(self, bounds: Array) -> None:
        self.bounds = bounds
        self.free = (bounds[0] < bounds[1]).nonzero()[0]
        self.has_fixed = len(self.free) < bounds.shape[1]
        free_bounds = bounds[:, self.free] if self.has_fixed else bounds
        self.low, self.high = free_bounds[0], free_bounds[1]
        self.is_bounded = bool(np.isfinite(free_bounds).any())

    def complete(self, params: Array) -> Array:
        """Return all the parameters, from the free ones."""
        if not self.has_fixed:
            return params
        every = self.bounds[0].copy()
        every[self.free] = params
        return every

    def embed(self, values: Array) -> Array:
        """Return one row per parameter, from one per free parameter. A fixed one's is zero."""
        if not self.has_fixed:
            return values
        every = np.zeros((self.bounds.shape[1], *values.shape[1:]), values.dtype)
        every[self.free] = values
        return every

    def clip(self, params: Array) -> Array:
        return params.clip(self.low, self.high) if self.is_bounded else params

    def contains(self, params: Array) -> bool:
        return not self.is_bounded or bool(((self.low <= params) & (params <= self.high)).all())

    def fixing(self, j: int, value: float) -> ParameterSpace:
        """Return the space with the `j`th free parameter fixed too."""
        bounds = self.bounds.copy()
        bounds[:, self.free[j]] = value
        return ParameterSpace(bounds)


@dataclass(frozen=True)
class Curve:
    """`model(x, *params)` at given `x`. Callers silence NumPy's floating-point warnings."""

    model: Function
    jac: Function | None
    x: Array
    shape: tuple[int, ...]  # The shape of `y`.
    space: ParameterSpace

    def __call__(self, params: Array) -> Array:
        """Return a copy of the values, of shape (outputs, rows).

        A model may reuse its output array.
        """
        return self.view(params).astype(np.float64)

    def with_rounding(self, params: Array) -> tuple[Array, float]:
        """The values, and their relative rounding error: the model may work in float32."""
        values = self.view(params)
        eps = float(np.finfo(values.dtype).eps) if values.itemsize < 8 else EPS
        return values.astype(np.float64), eps

    def view(self, params: Array) -> Array:
        """Return the values without a copy. They are valid only until the model's next call."""
        values = np.asarray(self.model(self.x, *self.space.complete(params).flat))
        if values.dtype.char not in "dfe":
            values = _as_real(values, "The model")
        if values.shape != self.shape and values.shape != (*self.shape, 1):
            raise ValueError(
                f"The model returned shape {values.shape}, but y has shape {self.shape}: "
                "it must return one value per row, and one column per target."
            )
        return values[None] if values.ndim == 1 else values.reshape(len(values), -1).T

    def given_jacobian(self, params: Array) -> Array:
        """Return the user's Jacobian, of shape (free parameters, outputs, rows)."""
        assert self.jac is not None
        every = self.space.complete(params)
        values = _as_real(np.asarray(self.jac(self.x, *every.flat)), "jac")
        if values.shape != (*self.shape, len(every)):
            raise ValueError(
                f"jac returned shape {values.shape}, not {(*self.shape, len(every))}."
            )
        return values.reshape(len(values), -1, len(every)).T[self.space.free]

    def part(self, rows: slice | Array) -> Curve:
        x = read_only(np.ascontiguousarray(self.x[..., rows]))
        return Curve(self.model, self.jac, x, (x.shape[-1], *self.shape[1:]), self.space)


def _as_real(values: Array, source: str) -> Array:
    if values.dtype.kind == "c":
        raise ValueError(
            f"{source} returned complex numbers. Return the real and the imaginary part as "
            "two columns, and give y the same two."
        )
    return values.astype(np.float64, copy=False)


def as_argument(X: Array) -> Array:
    """Return `x` as `curve_fit` passes it: 1-D for one column, else one row per column."""
    x = X[:, 0] if X.shape[1] == 1 else X.T
    # A model that wrote to it would change the user's data.
    return read_only(np.ascontiguousarray(x))


@dataclass(frozen=True)
class CorrelatedErrors:
    """A `Whitening`, by the upper Cholesky factor of the rows' covariance."""

    factor: Array

    def whiten(self, values: Array) -> Array:
        if not values.size:
            return values
        columns = values.reshape(-1, len(self.factor)).T
        whitened = solve_triangular(self.factor, columns, trans="T", check_finite=False)
        return whitened.T.reshape(values.shape)

    def log_determinant(self, sample_weight: Array) -> float:
        return float(sample_weight @ np.log(self.factor.diagonal()))


@dataclass(frozen=True)
class CurveData:
    """A sample as curves read it.

    Rows with no weight are left out: the model may fail there.
    """

    sample: Sample
    x: Array  # The rows as the model takes them.
    y: Array  # Of shape (outputs, rows).
    y_shape: tuple[int, ...]  # The shape that the model returns.
    correlated: CorrelatedErrors | None

    @classmethod
    def of(
        cls, sample: Sample, y_is_1d: bool, correlated: CorrelatedErrors | None
    ) -> CurveData:
        sample = sample.subset()
        part = sample if sample.index is None else sample.part()
        assert part.y is not None
        x, y = as_argument(require_finite(load(part.X))), require_finite(load(part.y))
        y_shape = y.shape[:1] if y_is_1d else y.shape
        return cls(sample, x, np.ascontiguousarray(y.T), y_shape, correlated)

    @property
    def whitening(self) -> Whitening:
        return self.correlated or self.sample.whitening

    def weight(self, learns_variance: bool) -> Array | None:
        if self.sample.weight is None:
            return None
        rescaling = self.sample.weight_summary.weight_rescaling(learns_variance)
        return self.sample.weights() * rescaling

    def for_start(self) -> tuple[Array, Array, Array]:
        """Return a `start` method's arguments: `x`, the first output, and the precisions."""
        weight = self.sample.weights()
        if self.correlated is not None:
            return self.x, self.y[0], weight / column_squares(self.correlated.factor)
        whiten = self.whitening.whiten
        return self.x, self.y[0], whiten(whiten(weight))


@dataclass(frozen=True)
class CurveProblem:
    """`y = curve(params) + noise`, with a prior on every parameter, fixed or free."""

    curve: Curve
    y: Array  # Of shape (outputs, rows).
    weight: Array | None
    whitening: Whitening  # It applies to the rows.
    prior: Prior
    noise: Noise
    noise_cov: Array | None  # Of shape (outputs, outputs), or None to learn it.
    max_evaluations: int = 5000
    output_whitener: Array | None = None  # See `in_units_of`.
    in_blocks: bool = False  # Whether the curve is evaluated one block of rows at a time.

    @property
    def space(self) -> ParameterSpace:
        return self.curve.space

    @cached_property
    def n_rows(self) -> float:
        return float(self.y.shape[1] if self.weight is None else self.weight.sum())

    @property
    def n_observations(self) -> float:
        return self.n_rows * len(self.y)

    def require_defined(self, start: Array) -> None:
        values = self.curve(start)
        if not np.vdot(values, values) < SMALLEST**-2:
            raise ValueError(
                "The model returned NaN or infinity at the start, "
                f"{self.space.complete(start).tolist()}, or a value whose square overflows. "
                "Choose a p0 at which it is defined for every row."
            )

    def noise_dof(self, n_fitted: float) -> float:
        """Return the degrees of freedom behind each output's noise: infinite if it is given."""
        if self.noise_cov is not None:
            return math.inf
        dof = self.n_rows - n_fitted / len(self.y)
        return dof if dof > NEGLIGIBLE * self.n_rows else 0.0

    def in_units_of(self, noise_cov: Array) -> CurveProblem:
        """The problem whose residuals have unit variance, if the noise has this covariance."""
        return replace(self, output_whitener=np.linalg.inv(np.linalg.cholesky(noise_cov)))

    def fixing(self, j: int, value: float) -> CurveProblem:
        return replace(self, curve=replace(self.curve, space=self.space.fixing(j, value)))

    def part(self, rows: slice | Array) -> CurveProblem:
        """Return the problem of some rows. Their errors must be independent."""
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
        """Map (..., outputs, rows) to (..., observations), with independent noise."""
        values = self.whitening.whiten(values)
        if (whitener := self.output_whitener) is not None:
            values = whitener * values if len(whitener) == 1 else whitener @ values
        return values.ravel() if values.ndim == 2 else values.reshape(len(values), self.y.size)

    def residuals(self, params: Array) -> Array:
        """The whitened residuals, unweighted: a weight repeats a row, with the same noise."""
        return self.whiten(self.y - self.curve.view(params))

    def row_weights(self) -> Array:
        return np.ones(self.y.shape[1]) if self.weight is None else self.weight

    def observation_weights(self) -> Array:
        return np.tile(self.row_weights(), len(self.y))

    @cached_property
    def target_size(self) -> float:
        """The whitened `y`'s typical distance from its median, which sets a fit's precision."""
        return typical_size(self.whiten(self.y - np.median(self.y, axis=1, keepdims=True)))

    @cached_property
    def _root_weights(self) -> Array:
        return np.sqrt(self.observation_weights())

    def weighted(self, whitened: Array) -> Array:
        """Scale whitened values so that their plain sum of squares counts each row's weight."""
        return whitened if self.weight is None else whitened * self._root_weights

    def stacked(self, params: Array) -> Array:
        """Return the residuals whose squares are summed: the rows', then the prior's."""
        residuals = self.weighted(self.residuals(params))
        if self.prior.is_flat:
            return residuals
        return np.concatenate([residuals, self.free_prior.residuals(params)])

    @cached_property
    def free_prior(self) -> Prior:
        """The prior of the free parameters, given the fixed ones."""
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
        """Return the negative log of the whole prior, up to a constant."""
        if self.prior.is_flat:
            return 0.0
        residuals = self.prior.residuals(self.space.complete(params))
        return float(residuals @ residuals) / 2

    def scatter(self, values: Array) -> Array:
        """Return the weighted sums of products between outputs, in units of the error bars."""
        values = self.whitening.whiten(values)
        return np.dot(values if self.weight is None else values * self.weight, values.T)

    def total_squares(self) -> Array:
        """Return each output's sum of squares about its weighted mean."""
        whiten, centred = self.whitening.whiten, self.y - self.y[:, :1]
        ones = whiten(np.ones(centred.shape[1]))
        shares = ones if self.weight is None else ones * self.weight
        centred -= (whiten(centred).dot(shares) / ones.dot(shares))[:, None]
        return self.scatter(centred).diagonal()

    def rounding_variances(self, values: Array) -> Array:
        """Return what rounding alone leaves in each output's residuals, beside these values."""
        return self.scatter(values).diagonal() * (EPS**2 / self.n_rows)


def invertible(noise_cov: Array, rounding_variances: Array) -> Array:
    """Add the data's rounding error to a covariance, so that an exact fit can be whitened."""
    return noise_cov + np.diag(or_one(rounding_variances + ROUNDING * noise_cov.diagonal()))


@dataclass(frozen=True)
class Solution:
    """An optimum in the free parameters."""

    belief: ParameterBelief  # It assumes that the noise is of the stated family.
    unidentified: Array  # The parameters in which the optimum is not strict.
    n_fitted: float  # The parameters that the data, and not the prior, determines.
    noise: Noise
    noise_cov: Array  # The point estimate of the noise's covariance.
    inflation: float  # The factor on a learned `noise_cov` that makes it unbiased.
    residuals: Array  # They are not whitened, and have shape (outputs, rows).
    cost: float  # The negative log of likelihood times prior, without the error bars' term.
    converged: bool
    steps: Array  # The steps of the finite differences.

    @property
    def params(self) -> Array:
        return self.belief.mean

"""A curve fit's first and second derivatives at one point.

With J the whitened Jacobian and r the residuals, the prior's rows included, Gauss-Newton needs
only the triangle of a QR factorisation of [J | r]. Long data is reduced to it block by block,
so that J is never held whole. See Nocedal and Wright, *Numerical Optimization* (2006),
chapter 10.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import lsq_linear

from ..common import Array, or_one
from ..inference.belief import NullSpace, ParameterBelief
from ..linalg import column_norms, invert_triangle, triangle
from ..rows.blocks import block_rows
from ..solvers.rowwise import RowwiseFit
from ..tolerances import DISTINCT, ROUGH
from . import differences
from .problem import Curve, CurveProblem, ParameterSpace, invertible

type Differences = Callable[[Curve, Array, Array, Array, Array], None]

# Differences give about ten digits, so a singular value below this is zero.
_RANK_CUT = 1e-8
# A parameter with a smaller share in a null direction is there by rounding.
_NULL_SHARE = 1e-4
# A move is short within this share of a standard error, or of each step of the differences.
_CLOSE_IN_ERRORS, _CLOSE_IN_STEPS = 5e-6, 0.03

# This is the step of the second differences, in standard errors.
_STEP = 1e-2
# A flat direction names the parameters with more than this share of their variance in it.
_FLAT_SHARE = 0.1


@dataclass(frozen=True)
class Axes:
    """Columns of directions in the parameters."""

    seen: Array  # `J @ seen` is orthonormal, so that each is one standard error long.
    null: Array  # `J @ null` is zero.

    @classmethod
    def of(cls, upper: Array) -> Axes:
        """Find the axes from the square triangle of J."""
        if 0 not in upper.diagonal().tolist():
            inverse = invert_triangle(upper)
            # The sum of the variance inflation factors bounds the least singular value.
            if np.vecdot(inverse, inverse).dot(np.vecdot(upper.T, upper.T)) < _RANK_CUT**-2:
                return cls(inverse, inverse[:, :0])
        sizes = or_one(column_norms(upper))
        _, values, right = np.linalg.svd(upper / sizes)
        rank = np.count_nonzero(values > _RANK_CUT)
        null = np.where(np.abs(right[rank:]) > _NULL_SHARE, right[rank:], 0)
        return cls((right[:rank] / sizes).T / values[:rank], (null / sizes).T)

    @property
    def unidentified(self) -> Array:
        return np.logical_or.reduce(self.null, axis=1)

    def belief(self, params: Array, root: Array, dof: float) -> ParameterBelief:
        null_spaces = (NullSpace.spanned_by(self.null, ROUGH),) if self.null.size else ()
        return ParameterBelief.of_root(params, root, dof, null_spaces)


@dataclass(frozen=True)
class Linearization:
    params: Array
    steps: Array  # The steps of the finite differences.
    upper: Array  # The square triangle of [J | r].
    n_observations: float

    @cached_property
    def axes(self) -> Axes:
        return Axes.of(self.upper[:-1, :-1])

    @cached_property
    def squares(self) -> float:
        """The sum of the squared residuals."""
        return float(np.dot(self.upper[:, -1], self.upper[:, -1]))

    @property
    def error_size(self) -> float:
        """The residuals' root mean square: a `distance` of about one standard error."""
        return (self.squares / self.n_observations) ** 0.5

    def gauss_newton(self, space: ParameterSpace) -> Array:
        """Return the parameters that are best for the linear problem, within the bounds."""
        gradient = self.upper[:-1, -1].dot(self.upper[:-1, :-1])
        params = self.params + self.axes.seen.dot(gradient.dot(self.axes.seen))
        if space.contains(params):
            return params
        units = (self.squares**0.5 or 1.0) / or_one(column_norms(self.upper[:, :-1]))
        room = (space.low - self.params) / units, (space.high - self.params) / units
        scaled = self.upper * np.append(units, 1) / (self.squares**0.5 or 1.0)
        best = lsq_linear(scaled[:, :-1], scaled[:, -1], room, method="bvls")
        on_bounds = [best.active_mask < 0, best.active_mask > 0]
        inside = space.clip(self.params + best.x * units)
        return np.select(on_bounds, [space.low, space.high], inside)

    def distance(self, params: Array) -> float:
        """Return the distance to `params`, as the norm of the change in the whitened curve."""
        change = self.upper[:-1, :-1].dot(params - self.params)
        return float(change.dot(change)) ** 0.5

    def is_close_to(self, params: Array, margin: float = 1) -> bool:
        """Whether these derivatives give the errors at `params` to about six digits."""
        if margin * self.distance(params) <= _CLOSE_IN_ERRORS * self.error_size:
            return True
        moves = margin * np.abs(params - self.params)
        return bool((moves <= _CLOSE_IN_STEPS * self.steps).all())


def linearize(problem: CurveProblem, params: Array, steps: Array) -> Linearization:
    """Linearise by central differences, whose steps are tuned first."""
    if problem.in_blocks:
        steps = differences.tuned_steps(problem.curve, params, steps)
        return linearize_by(differences.central, problem, params, steps)
    columns = np.empty((len(params) + 1, *problem.y.shape))
    here, steps = differences.tuned(problem.curve, params, steps, columns[:-1])
    return _reduced(problem, params, steps, [_rows(problem, here, columns)])


def linearize_by(
    differentiate: Differences, problem: CurveProblem, params: Array, steps: Array
) -> Linearization:
    """Linearise block by block, with the steps as they are."""
    triangles = []
    for part in blocks_of(problem):
        here, columns = part.curve(params), np.empty((len(params) + 1, *part.y.shape))
        differentiate(part.curve, params, here, steps, columns[:-1])
        triangles.append(triangle(_rows(part, here, columns)))
    return _reduced(problem, params, steps, triangles)


def blocks_of(problem: CurveProblem) -> Iterator[CurveProblem]:
    """Yield the problem in blocks of rows, for this thread: a model need not be thread-safe."""
    n_outputs, n_rows = problem.y.shape
    step = block_rows(2 * n_outputs * (len(problem.space.free) + 1))
    for start in range(0, n_rows, step):
        yield problem.part(slice(start, start + step))


def _rows(problem: CurveProblem, here: Array, columns: Array) -> Array:
    """Return [J | r]. `columns` holds the derivatives, and has room for the residuals."""
    np.subtract(problem.y, here, out=columns[-1])
    return problem.weighted(problem.whiten(columns)).T


def _reduced(
    problem: CurveProblem, params: Array, steps: Array, rows: list[Array]
) -> Linearization:
    if not problem.prior.is_flat:
        prior = problem.free_prior
        rows.append(np.column_stack([prior.whitener, prior.residuals(params)]))
    upper = square_triangle(np.concatenate(rows) if len(rows) > 1 else rows[0])
    require_derivatives(upper, problem.space.complete(params))
    return Linearization(params, steps, upper, problem.n_observations)


def square_triangle(rows: Array) -> Array:
    """Return the R of QR, padded with zeros to be square. `rows` may be overwritten."""
    upper = triangle(rows) if rows.size else rows[:0]
    missing = rows.shape[1] - len(upper)
    return np.pad(upper, ((0, missing), (0, 0))) if missing else upper


def require_derivatives(values: Array, params: Array) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The model's derivatives are NaN or infinite at {params}. Set bounds "
            "that keep the parameters where the model is defined."
        )


@dataclass(frozen=True)
class Tangent:
    problem: CurveProblem
    params: Array
    steps: Array
    jacobian: Array  # It is whitened, and has shape (parameters, observations).
    residuals: Array

    @classmethod
    def at(cls, problem: CurveProblem, params: Array, steps: Array) -> Tangent:
        jacobian = np.empty((len(params), *problem.y.shape))
        here, steps = differences.tuned(problem.curve, params, steps, jacobian)
        require_derivatives(jacobian, problem.space.complete(params))
        residuals = problem.whiten(problem.y - here)
        return cls(problem, params, steps, problem.whiten(jacobian), residuals)

    @classmethod
    def at_optimum(
        cls, problem: CurveProblem, params: Array, steps: Array, noise_cov: Array
    ) -> Tangent:
        """Linearise in units of the noise.

        Rounding is judged on the curve, which has no outliers.
        """
        rounding = problem.rounding_variances(problem.curve(params))
        return cls.at(problem.in_units_of(invertible(noise_cov, rounding)), params, steps)

    def linear_fit(self, held: Array | None = None) -> tuple[RowwiseFit, Axes]:
        """The fit of a step `axes.seen @ b`, which leaves the `held` parameters alone."""
        problem, prior = self.problem, self.problem.free_prior
        columns = np.hstack([problem.weighted(self.jacobian), prior.whitener.T])
        if held is not None:
            columns[held] = 0
        axes, weight = Axes.of(square_triangle(columns.T)), problem.observation_weights()
        design, penalty = axes.seen.T @ self.jacobian, prior.penalty(self.params, axes.seen)
        fit = RowwiseFit(design, self.residuals, weight, penalty, weight.sum())
        if held is None:  # At the optimum, residuals that are all rounding must show as ties.
            vars(fit)["target_size"] = problem.target_size
        return fit, axes


class Curvature:
    """The loss's full Hessian along `axes`, in which the Gauss-Newton Hessian is the identity.

    Gauss-Newton leaves out the curve's second derivative, summed over the rows with each row's
    `influence`: the slope of its loss, which by default is its residual.
    """

    def __init__(
        self,
        problem: CurveProblem,
        params: Array,
        axes: Array,
        influence: Callable[[Array], Array] = np.positive,
    ) -> None:
        self.problem, self.params, self.axes = problem, params, axes
        values, eps = problem.curve.with_rounding(params)
        residuals = problem.whiten(problem.y - values)
        slopes = problem.weighted(influence(residuals))
        size = math.sqrt(slopes @ slopes / problem.n_rows)
        self.slopes = problem.weighted(slopes)
        self.center = float(self.slopes @ residuals)
        whitened = problem.weighted(problem.whiten(values))
        rounding = eps * size * math.sqrt(whitened @ whitened)
        self.step = max(_STEP * size, math.sqrt(rounding / DISTINCT))

    @property
    def is_measurable(self) -> bool:
        """False at an exact fit, where Gauss-Newton is exact, and next to a bound."""
        space = self.problem.space
        if not (self.step and self.axes.size):
            return False
        if not space.is_bounded:
            return True
        reach = 2 * self.step * np.linalg.norm(self.axes, axis=1)
        return space.contains(self.params - reach) and space.contains(self.params + reach)

    def _rises(self, directions: Array) -> list[float]:
        """The rise in the loss, made linear in the residuals, after a step along each row."""
        residuals, unit = self.problem.residuals, self.step**-2
        points = self.params + self.step * directions
        return [(float(self.slopes.dot(residuals(p))) - self.center) * unit for p in points]

    def hessian(self) -> Array:
        axes = self.axes.T
        count = len(axes)
        pairs = list(combinations(range(count), 2))
        diagonals = [axes[i] + axes[i + 1 :] for i in range(count)]
        directions = np.concatenate([axes, -axes, *diagonals])
        rises = self._rises(directions)
        hessian = np.diag([1 + rises[i] + rises[count + i] for i in range(count)])
        for (i, j), both in zip(pairs, rises[2 * count :]):
            hessian[i, j] = hessian[j, i] = both - rises[i] - rises[j]
        return hessian

    def not_strict(self) -> Array:
        """Return the parameters that move along a direction in which the loss does not rise."""
        if not self.is_measurable:
            return np.zeros(len(self.params), dtype=bool)
        values, vectors = np.linalg.eigh(np.nan_to_num(self.hessian(), posinf=0, neginf=0))
        suspects = (self.axes @ vectors[:, values < ROUGH]).T
        # A kink in the model spoils the mixed differences, so measure each direction itself.
        measured = 1 + np.add(self._rises(suspects), self._rises(-suspects))
        shares = (suspects[~(measured >= ROUGH)] ** 2).sum(axis=0)
        return shares > _FLAT_SHARE * (self.axes**2).sum(axis=1)

"""The second-order condition, with the term of the Hessian that Gauss-Newton leaves out.

That term is the curve's second derivative, summed over the rows with each row's influence:
the slope of its loss (Nocedal and Wright, Numerical Optimization, 2006, chapter 10).
"""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

from ..common import Array
from ..tolerances import DISTINCT, ROUGH
from .problem import CurveProblem

# The step of the second differences, in standard errors.
_STEP = 1e-2
# A flat direction names the parameters with more than this share of their variance in it.
_FLAT_SHARE = 0.1


def gaussian_influence(residuals: Array) -> Array:
    return residuals


class Curvature:
    """Along `axes`, in which the Gauss-Newton Hessian is the identity."""

    def __init__(
        self,
        problem: CurveProblem,
        params: Array,
        axes: Array,
        influence: Callable[[Array], Array],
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
        """Not at an exact fit, which has none, nor where a bound may hold the fit in place."""
        space = self.problem.space
        if not (self.step and self.axes.size):
            return False
        if not space.is_bounded:
            return True
        reach = 2 * self.step * np.linalg.norm(self.axes, axis=1)
        return space.contains(self.params - reach) and space.contains(self.params + reach)

    def _rises(self, directions: Array) -> list[float]:
        """Of the loss, made linear in the residuals, after one step along each row."""
        residuals, unit = self.problem.residuals, self.step**-2
        points = self.params + self.step * directions
        return [(float(self.slopes.dot(residuals(p))) - self.center) * unit for p in points]

    def hessian(self) -> Array:
        axes = self.axes.T
        count = len(axes)
        pairs = list(combinations(range(count), 2))
        directions = np.concatenate(
            [axes, -axes, *(axes[i] + axes[i + 1 :] for i in range(count))]
        )
        rises = self._rises(directions)
        hessian = np.diag([1 + rises[i] + rises[count + i] for i in range(count)])
        for (i, j), both in zip(pairs, rises[2 * count :]):
            hessian[i, j] = hessian[j, i] = both - rises[i] - rises[j]
        return hessian

    def not_strict(self) -> Array:
        """The parameters that move along a direction in which the loss does not rise."""
        if not self.is_measurable:
            return np.zeros(len(self.params), dtype=bool)
        values, vectors = np.linalg.eigh(np.nan_to_num(self.hessian(), posinf=0, neginf=0))
        suspects = (self.axes @ vectors[:, values < ROUGH]).T
        # A kink in the model spoils the mixed differences, so measure each direction itself.
        measured = 1 + np.add(self._rises(suspects), self._rises(-suspects))
        shares = (suspects[~(measured >= ROUGH)] ** 2).sum(axis=0)
        return shares > _FLAT_SHARE * (self.axes**2).sum(axis=1)

"""Linear models with non-Gaussian noise. The Gaussian fit gives the coordinates and a start."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, or_one, require_room
from ..inference.belief import ParameterBelief
from ..linear.model import LinearModel
from ..linear.posterior import Posterior
from ..linear.problem import ReducedLeastSquares
from ..linear.ridge import Ridge
from ..linear.solve import make_ridge, prior_deviations, solve_ridge
from ..linear.statistic import SufficientStatistic
from ..prior import Penalty
from ..rows.blocks import block_rows, each_block
from ..rows.sample import Sample
from ..solvers.outliers import OUTLIER_RATIO, typical_size
from ..solvers.rowwise import RowwiseFit
from .mode import assess


@dataclass(frozen=True)
class _Coordinates:
    """`weights = origin + directions @ b`, with independent priors on `b`, about 0."""

    origin: Array
    directions: Array
    deviations: Array
    start: Array


def solve_iteratively(model: LinearModel, sample: Sample) -> tuple[tuple[Posterior, ...], bool]:
    """One posterior a target, and whether all converged."""
    sample = sample.subset()
    ridge, gaussians = _gaussian_fits(model, sample)
    fits = [
        _solve_target(model, sample, ridge, g, target) for target, g in enumerate(gaussians)
    ]
    return tuple(posterior for posterior, _ in fits), all(converged for _, converged in fits)


def _gaussian_fits(model: LinearModel, sample: Sample) -> tuple[Ridge, tuple[Posterior, ...]]:
    """A wild target would drag them so far that the other rows' residuals had no digits."""
    assert sample.y is not None
    settings, problem = model.settings, model.problem
    ridge = make_ridge(problem, settings)
    gaussians = solve_ridge(ridge, settings)
    few = sample.part(slice(0, None, len(sample) // 1000 + 1)).y
    assert few is not None
    centers = np.sort(few, axis=0)[len(few) // 2]
    sizes = np.array([typical_size(column) for column in (few - centers).T])
    misses = np.sqrt(
        [gaussian.residual_squares / problem.total_precision for gaussian in gaussians]
    )
    if (misses <= OUTLIER_RATIO * sizes).all():
        return ridge, gaussians
    reach = np.where(misses > OUTLIER_RATIO * sizes, 10 * sizes, np.inf)
    tame = replace(sample, y=sample.y.clip(centers - reach, centers + reach))
    statistic = SufficientStatistic.of(tame, model.basis.degree, settings.intercept)
    ridge = make_ridge(ReducedLeastSquares.of(statistic, settings), settings)
    return ridge, solve_ridge(ridge, settings)


def _solve_target(
    model: LinearModel, sample: Sample, ridge: Ridge, gaussian: Posterior, target: int
) -> tuple[Posterior, bool]:
    problem, settings, noise = ridge.problem, model.settings, model.noise
    exact = gaussian.residual_squares <= (10 * problem.target_rounding[target]) ** 2
    learn = settings.noise_var is None
    if learn and (exact or gaussian.noise_var == math.inf):
        fitted = (
            gaussian.noise_var if gaussian.noise_dof or not settings.maximum_likelihood else 0.0
        )
        return replace(
            gaussian, log_evidence=None, log_likelihood=math.inf, point_noise_var=fitted
        ), True
    penalised = gaussian.n_effective - ridge.n_flat
    # With under two rows a coefficient, a penalised fit can pass through most of them
    # and drive the scale to zero. The Gaussian evidence has no such weakness.
    crowded = 2 * (ridge.rank - ridge.n_flat) > gaussian.noise_dof
    learn = learn and not (penalised > 0 and crowded)
    sparse = settings.sparse_prior and ridge.prior.root is not None
    axes = (_term_coordinates if sparse else _ridge_coordinates)(ridge, gaussian, target)
    precisions = axes.deviations**-2.0
    penalty = (Penalty.laplace if sparse else Penalty.gaussian)(axes.deviations)
    task = _make_task(model, sample, axes, target, penalty, problem.n_rows - penalised)
    scale = None if learn else math.sqrt(gaussian.noise_var / noise.variance)
    optimum = noise.find_mode(task, axes.start, scale)
    root, log_likelihood = assess(task, noise, optimum, np.diag(precisions), learn)
    null_spaces = () if sparse else gaussian.belief.null_spaces
    residuals = task.residuals(optimum.b)
    posterior = replace(
        gaussian,
        belief=ParameterBelief.of_root(
            axes.origin + axes.directions @ optimum.b,
            axes.directions @ root,
            gaussian.noise_dof,
            null_spaces,
        ),
        noise_var=optimum.scale**2 * noise.variance,
        point_noise_var=optimum.scale**2 * noise.variance,
        residual_squares=float(task.weight @ residuals**2),
        log_evidence=None,
        log_likelihood=log_likelihood - problem.log_sigma,
    )
    return posterior, optimum.converged


def _ridge_coordinates(ridge: Ridge, gaussian: Posterior, target: int) -> _Coordinates:
    """The Gaussian fit's own directions: orthogonal, and never more than the rows."""
    scale = float(gaussian.prior_scale)
    shrunk = ridge.shrink(target, scale, gaussian.noise_var)
    start = np.append(np.zeros(ridge.n_flat), shrunk.coordinates)
    deviations = np.full(len(start), math.sqrt(scale))
    deviations[: ridge.n_flat] = np.inf
    free = deviations > 0
    origin = ridge.problem.working_coef(ridge.start_of(target), target)
    return _Coordinates(origin, shrunk.directions[:, free], deviations[free], start[free])


def _term_coordinates(ridge: Ridge, gaussian: Posterior, target: int) -> _Coordinates:
    """One coordinate a term, as the L1 penalty needs."""
    problem = ridge.problem
    require_room(
        problem.n_terms**2,
        f"A Laplace prior with this noise, on {problem.n_terms:,} columns,",
        "Use Gaussian noise or a Gaussian prior, or select columns first.",
    )
    sizes = np.append(problem.intercept * math.sqrt(problem.total_precision), problem.sizes)
    deviations = np.append(np.inf, prior_deviations(ridge.prior, gaussian))
    free = (sizes > 0) & (deviations > 0)
    origin = problem.working_coef(ridge.prior.mean, target)
    start = (gaussian.belief.mean - origin) * sizes
    directions = np.diag(1 / or_one(sizes))[:, free]
    return _Coordinates(origin, directions, deviations[free] * sizes[free], start[free])


def _make_task(
    model: LinearModel,
    sample: Sample,
    axes: _Coordinates,
    target: int,
    penalty: Penalty,
    dof: float,
) -> RowwiseFit:
    n_rows = len(sample)
    combinations = np.vstack([axes.directions.T, axes.origin])
    require_room(
        n_rows * len(combinations),
        "This noise is fitted iteratively, and its working copy of X",
        "Use fewer rows, or Gaussian noise.",
    )

    def fill(rows: slice) -> None:
        part = sample.part(rows)
        assert part.y is not None
        values = np.matmul(combinations, model.features(part.X), out=table[:, rows])
        values[-1] = part.y[:, target] - values[-1]
        values[:] = part.whitening.whiten(values)

    table = np.empty((len(combinations), n_rows))
    each_block(fill, n_rows, block_rows(len(axes.origin)))
    weight = sample.weights()
    weight = weight * (model.problem.n_rows / weight.sum())
    return RowwiseFit(table[:-1], table[-1], weight, penalty, dof)

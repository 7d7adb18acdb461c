"""The sandwich of a least-squares fit, from one more pass over the rows."""

from dataclasses import replace

from ..common import Array
from ..inference.sandwich import Sandwich
from ..rows.sample import Sample
from .model import LinearModel
from .posterior import Posterior


def with_robust_errors(model: LinearModel, sample: Sample) -> tuple[Posterior, ...]:
    """The model has Gaussian noise and a flat prior."""
    return tuple(_of_target(model, sample.subset(), t) for t in range(sample.n_targets))


def _of_target(model: LinearModel, sample: Sample, target: int) -> Posterior:
    posterior, problem = model.posteriors[target], model.problem
    belief = posterior.belief
    if problem.n_rows <= model.rank:
        return posterior

    def linearized(rows: slice) -> tuple[Array, Array]:
        part = sample.part(rows)
        assert part.y is not None
        features = model.features(part.X)
        residuals = part.y[:, target] - belief.mean @ features
        return part.whitening.whiten(features), part.whitening.whiten(residuals)

    # Under a flat prior, `directions` is a root of the inverse Gram matrix.
    sandwich = Sandwich(sample, belief.directions, problem.n_rows / model.statistic.tally.total)
    return replace(
        posterior, belief=sandwich.least_squares(belief, linearized, posterior.noise_var)
    )

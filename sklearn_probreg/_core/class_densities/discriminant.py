"""A model with one covariance, as linear functions: its boundaries, and Fisher's projection.

See Hastie, Tibshirani and Friedman, *The Elements of Statistical Learning*, section 4.3.
"""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Matrix, require_finite
from ..rows.blocks import dense
from .gaussians import Gaussians
from .missing import Conditional, MissingPattern
from .model import GaussianModel


def linear_evidence(model: GaussianModel) -> tuple[Array, Array]:
    """Return the slopes and levels of `model.log_evidence`, with a row for each class.

    The slopes average to zero under the class priors, as those of scikit-learn's LDA do.
    """
    prior, kinds = model.class_prior, model.settings.kinds
    slopes, levels = np.zeros(model.densities.means.shape), np.zeros(len(prior))
    shared, own = (*model.calibration.weights, 0.0)[:2] if kinds else (0.0, 1.0)
    if kinds:
        slopes, levels = (shared * part for part in _of_tied(model.shared, prior))
        levels += model.calibration.offsets
    if own:
        flags, (of_numbers, constants) = (
            model.densities.bernoullis.column_sum,
            _of_tied(model.densities.gaussians, prior),
        )
        slopes[:, ~model.binary] += own * of_numbers
        slopes[:, model.binary] += own * flags.slopes
        levels += own * (constants + flags.total[:, 0])
    return slopes - prior @ slopes, levels


def _of_tied(gaussians: Gaussians, prior: Array) -> tuple[Array, Array]:
    center = prior @ gaussians.means
    gaps = gaussians.means - center
    slopes = gaps @ _whitener(gaussians) @ _whitener(gaussians).T
    return slopes, -np.vecdot(gaps / 2 + center, slopes)


def _whitener(gaussians: Gaussians) -> Array:
    return np.diag(gaussians.whiteners[0]) if gaussians.is_diagonal else gaussians.whiteners[0]


@dataclass(frozen=True)
class FisherProjection:
    """The axes along which the classes are farthest apart, in units of their shared spread."""

    center: Array
    axes: Array  # Of shape (columns, components).
    precision: Array

    @classmethod
    def of(cls, model: GaussianModel) -> FisherProjection:
        shared, prior = model.shared, model.class_prior
        center, whitener = prior @ shared.means, _whitener(shared)
        gaps = np.sqrt(prior)[:, None] * (shared.means - center) @ whitener
        left, _, right = np.linalg.svd(gaps, full_matrices=False)
        # Each axis points to the class that stands out most along it.
        signs = np.sign(left[np.abs(left).argmax(axis=0), range(len(right))])
        axes = (whitener @ right.T * signs)[:, : len(prior) - 1]
        return cls(center, axes, whitener @ whitener.T + np.diag(~shared.used))

    def __call__(self, X: Matrix) -> Array:
        """Project the rows. A missing value is its mean, given the row's other values."""
        gaps = dense(X) - self.center
        if (missing := np.isnan(gaps)).any():
            gaps = Conditional(MissingPattern(missing), self.precision).complete(gaps)
        return require_finite(gaps @ self.axes)

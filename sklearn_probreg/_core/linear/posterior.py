"""What a linear fit learns about one target."""

from dataclasses import dataclass

from ..common import Array
from ..inference.belief import ParameterBelief
from ..records import stored


@stored("posterior")
@dataclass(frozen=True)
class Posterior:
    belief: ParameterBelief  # about the coefficients of `Basis.features`
    noise_var: float  # as all uncertainty uses it: unbiased, for Gaussian noise
    noise_dof: float  # the degrees of freedom behind noise_var: infinite if given
    n_effective: float  # parameters that the data determined, the intercept included
    residual_squares: float
    prior_scale: float | Array = 1.0  # the factor on the prior's shape
    term_scales: Array | None = None  # the root of that shape, if it is diagonal
    if_kept: Array | None = None  # the mean and deviation that each pruned term would have
    log_evidence: float | None = None
    # Gaussian noise needs neither of these, which then follow from `residual_squares`.
    point_noise_var: float | None = None
    log_likelihood: float | None = None

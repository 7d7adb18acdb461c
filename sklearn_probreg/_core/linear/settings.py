"""A linear regressor's parameters, checked, as they were when it was fitted."""

from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..distributions.noise import Gaussian, Noise
from ..records import stored

LEARNED_PRIORS = ("auto", "isotropic", "ard")
# A name from LEARNED_PRIORS, a number, a vector or a covariance matrix.
type PriorVar = str | float | Array


@stored("settings")
@dataclass(frozen=True, kw_only=True)
class Settings:
    prior_var: PriorVar
    prior_mean: float | Array
    noise_var: Array | None  # one per target, or None to learn them
    intercept: bool
    noise: Noise = Gaussian()  # noqa: RUF009 (it is immutable)
    sparse_prior: bool = False
    maximum_likelihood: bool = False
    plug_in: bool = False
    pruned_is_zero: bool = False  # known exactly, with no error, as in stored format 1
    cov_type: str = "model"  # or "robust", or "clustered"

    @property
    def learns_variance(self) -> bool:
        return self.noise_var is None or isinstance(self.prior_var, str)

    @property
    def standardises_terms(self) -> bool:
        return self.prior_is("auto") or self.prior_is("ard")

    @property
    def is_plain_ridge(self) -> bool:
        """Whether one decomposition of the design, with scaled columns, is the whole fit."""
        if self.sparse_prior or not self.noise.has_closed_form:
            return False
        if isinstance(self.prior_var, str):
            return self.prior_var != "ard"
        return np.ndim(self.prior_var) < 2 and bool(np.isfinite(self.prior_var).all())

    @property
    def needs_no_data(self) -> bool:
        """Whether the prior alone is a whole model."""
        return not (self.learns_variance or self.intercept or np.any(self.prior_var == np.inf))

    def prior_is(self, name: str) -> bool:
        return isinstance(self.prior_var, str) and self.prior_var == name

    def noise_of(self, target: int) -> float | None:
        return None if self.noise_var is None else float(self.noise_var[target])

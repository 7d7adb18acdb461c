"""Format 1 of the nonlinear regressor."""

from .state import Steps

STEPS: Steps = {}

"""Format 1 of the linear regressors."""

from .state import Steps

STEPS: Steps = {}

"""Format 1 of the columns that an estimator has seen, and of the transformers."""

from .state import Steps

STEPS: Steps = {}

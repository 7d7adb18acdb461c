"""Format 1 of the classifiers and the density."""

from .state import Steps

STEPS: Steps = {}

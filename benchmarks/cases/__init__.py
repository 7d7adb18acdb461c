"""The timed jobs. A peer outside scikit-learn is imported by the case that needs it."""

from . import classification, iterative, linear, workflows

CASES = [*linear.CASES, *iterative.CASES, *classification.CASES, *workflows.CASES]

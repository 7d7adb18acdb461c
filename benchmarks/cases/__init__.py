"""The timed jobs. A peer outside scikit-learn is imported by the case that needs it."""

from . import classification, distributions, iterative, linear, methods, workflows

CASES = [
    case
    for group in (linear, iterative, classification, methods, workflows, distributions)
    for case in group.CASES
]

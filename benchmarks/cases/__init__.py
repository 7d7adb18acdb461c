"""The timed jobs. A peer outside scikit-learn is imported by the case that needs it."""

from . import (
    classification,
    curves,
    distributions,
    inference,
    iterative,
    linear,
    methods,
    noise,
    series,
    workflows,
)

GROUPS = (
    classification,
    curves,
    distributions,
    inference,
    iterative,
    linear,
    methods,
    noise,
    series,
    workflows,
)
CASES = [case for group in GROUPS for case in group.CASES]

"""The upgrade of a model stored in format 1, as plain data, to format 2.

Each module maps the names of estimator classes to steps, which change a state in place.
A step gives every newer parameter the value that keeps the model's answers.
"""

from . import columns, curves, gaussians, linear
from .state import State

_STEPS = columns.STEPS | linear.STEPS | curves.STEPS | gaussians.STEPS


def upgrade(kind: type, state: State) -> None:
    """Apply the steps of an estimator's class, those of its bases first."""
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("sklearn_probreg.") and base.__name__ in _STEPS:
            _STEPS[base.__name__](state)

"""Data, and dense textbook formulas to test against."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ramp:
    """A nonlinear model of any number of columns."""

    def __call__(self, x, level, slope):
        return level + np.sinh(slope) * np.atleast_2d(x).mean(axis=0)

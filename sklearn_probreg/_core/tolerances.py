"""The tolerances that the algorithms share. All are relative, so units do not matter."""

import numpy as np

EPS = float(np.finfo(np.float64).eps)

# This is added to a divisor that may be zero. It is too small to change any other.
TINY = 1e-300
# A spread below this has no square in float64, and counts as zero.
SMALLEST = 1e-150
# A sum or a factorisation loses this much to rounding: a few dozen times EPS.
ROUNDING = 1e-14
# An exact solver stops here, with all the digits that rounding leaves it.
CONVERGED = 1e-12
# No reported figure shows a change this small, and rounding alone cannot make it.
NEGLIGIBLE = 1e-9
# A difference this large is surely real, even after a step that halved the digits.
DISTINCT = 1e-6
# This is precise enough for a start, or for a test on numerical derivatives.
ROUGH = 1e-3

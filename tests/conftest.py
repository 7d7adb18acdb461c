import os

# Read when SciPy is imported; without it scikit-learn skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"

from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def reference():
    """The folder of published answers, which the project does not redistribute."""
    folder = os.environ.get("PROBREG_REFERENCE_DATA")
    if not folder:
        pytest.skip("set PROBREG_REFERENCE_DATA to the folder of published answers")
    return Path(folder)

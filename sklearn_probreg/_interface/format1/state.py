"""What an upgrade step works on."""

from collections.abc import Callable
from typing import Any, TypeAlias

# An estimator's attributes, or a record's fields, as they were stored.
State: TypeAlias = dict[str, Any]
Steps: TypeAlias = dict[str, Callable[[State], None]]

"""What an upgrade step works on."""

from collections.abc import Callable
from typing import Any

# An estimator's attributes, or a record's fields, as they were stored.
type State = dict[str, Any]
type Steps = dict[str, Callable[[State], None]]

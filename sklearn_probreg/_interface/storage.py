"""Pickles: plain data and a format number, so that the inside is free to change.

An estimator's `_model` is stored as plain records. Changing a record's
fields makes a new format, with an upgrade step from the one before.
"""

from .._core.records import from_plain, to_plain
from . import format1, format2
from .format1 import State

FORMAT = 3
# This maps each public class to its path below `sklearn_probreg`. The package fills it.
PUBLIC_PATHS: dict[type, str] = {}


def pack(attributes: State) -> State:
    state = {**attributes, "_format": FORMAT}
    if "_model" in state:
        state["_model"] = to_plain(state["_model"], _is_public)
    return state


def unpack(kind: type, state: State) -> State:
    attributes = dict(state)
    stored = attributes.pop("_format")
    if stored > FORMAT:
        raise ValueError(
            f"This model was stored in format {stored}, and this release of "
            f"sklearn_probreg reads up to format {FORMAT}. Upgrade sklearn_probreg."
        )
    if stored == 1:
        format1.upgrade(kind, attributes)
    if stored <= 2:
        format2.upgrade(kind, attributes)
    elif "_model" in attributes:
        attributes["_model"] = from_plain(attributes["_model"])
    return attributes


def _is_public(kind: type) -> bool:
    return kind in PUBLIC_PATHS or not kind.__module__.startswith("sklearn_probreg._")

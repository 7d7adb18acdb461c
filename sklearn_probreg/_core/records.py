"""The core's dataclasses as plain data, which names no private class."""

from collections.abc import Callable
from dataclasses import fields

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_DICT = "dict"


def stored[Record](tag: str) -> Callable[[type[Record]], type[Record]]:
    """Let a dataclass be part of a stored model, as its fields under this tag.

    The class is free to move or change its name. Its tag and fields are the format.
    """

    def register(cls: type[Record]) -> type[Record]:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def to_plain(value: object, public: Callable[[type], bool]) -> object:
    """Return each record as `{"record": tag, **fields}`. Instances of `public` classes stay."""
    kind = type(value)
    if kind in _TAGS:
        names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        content = {name: to_plain(getattr(value, name), public) for name in names}
        return {"record": _TAGS[kind], **content}
    if isinstance(value, dict):
        items = {key: to_plain(item, public) for key, item in value.items()}
        return {"record": _DICT, "items": items}
    if type(value) is list or type(value) is tuple:
        return kind(to_plain(item, public) for item in value)  # type: ignore[call-arg]
    if not public(kind):
        raise TypeError(
            f"{kind.__name__} is private and has no stored form, so a later release could "
            "not open it. Register it with @stored."
        )
    return value


def from_plain(value: object) -> object:
    if isinstance(value, dict) and value["record"] == _DICT:
        return {key: from_plain(item) for key, item in value["items"].items()}
    if isinstance(value, dict):
        content = {name: from_plain(item) for name, item in value.items() if name != "record"}
        return _CLASSES[value["record"]](**content)
    if type(value) is list or type(value) is tuple:
        return type(value)(map(from_plain, value))
    return value

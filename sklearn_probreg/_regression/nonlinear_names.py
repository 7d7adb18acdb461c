"""The names of a model's parameters, and the settings that are keyed by them."""

import inspect
from collections.abc import Collection, Mapping
from inspect import Parameter
from types import FunctionType
from weakref import WeakKeyDictionary

from .._core.curves.curve import Function

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_SIGNATURES: WeakKeyDictionary[FunctionType, ModelSignature] = WeakKeyDictionary()


def as_keyed(value: object) -> dict[str, object] | None:
    """A mapping, or a Series whose labels are text. Anything else is read by position."""
    if not hasattr(value, "items"):
        return None
    keyed = dict(value.items())
    if not (isinstance(value, Mapping) or any(isinstance(key, str) for key in keyed)):
        return None
    if len(keyed) < len(list(value.items())):
        raise ValueError(
            f"A parameter's name is repeated among {[k for k, _ in value.items()]}."
        )
    return keyed


def require_known(keys: Collection[str], names: list[str], setting: str) -> None:
    if unknown := [key for key in keys if key not in names]:
        raise ValueError(f"{setting} names {unknown}, but the model's parameters are {names}.")


def in_order(value: object, names: list[str], setting: str, default: object) -> object:
    """A keyed setting as a list, with `default` for the names that it leaves out."""
    keyed = as_keyed(value)
    if keyed is None:
        return value
    require_known(keyed, names, setting)
    return [keyed.get(name, default) for name in names]


class ModelSignature:
    """The parameters of `model(x, *params)`. Those that `*args` takes are numbered from 0."""

    def __init__(self, model: Function) -> None:
        self.signature = inspect.signature(model)
        arguments = self.signature.parameters.values()
        positional = [argument for argument in arguments if argument.kind in _POSITIONAL][1:]
        self.named = [argument.name for argument in positional]
        self.n_required = sum(argument.default is Parameter.empty for argument in positional)
        self.rest = next(
            (a.name for a in arguments if a.kind is Parameter.VAR_POSITIONAL), None
        )

    @classmethod
    def of(cls, model: Function) -> ModelSignature:
        """Reading a signature costs a tenth of a small fit, and a function keeps its own."""
        if not isinstance(model, FunctionType):
            return cls(model)
        return _SIGNATURES.get(model) or _SIGNATURES.setdefault(model, cls(model))

    def names(self, n_params: int) -> list[str]:
        n_extra = n_params - len(self.named)
        if n_params < self.n_required or (n_extra > 0 and self.rest is None):
            raise ValueError(
                f"p0 has {n_params} values, which do not suit the model{self.signature}. It "
                "needs one for each parameter after x, fixed or not."
            )
        return self.named[:n_params] + [f"{self.rest}{i}" for i in range(n_extra)]

    def names_covering(self, keys: Collection[str], setting: str) -> list[str]:
        """Up to the last that is named or required. Later ones keep their defaults."""
        n_extra = 0 if self.rest is None else sum(key not in self.named for key in keys)
        names = self.names(len(self.named) + n_extra)
        require_known(keys, names, setting)
        return names[: max([self.n_required, *(names.index(key) + 1 for key in keys)])]

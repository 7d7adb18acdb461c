"""Optional packages, with the command that installs each."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}. Install it with: pip install {package}"
        ) from error

"""Users' own functions, given as they are or named as `module:function`."""

import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from psistar.errors import InputError

Code = Callable[..., Any] | str | None


def names_code(name: object) -> bool:
    """Whether this is `module:function`, as opposed to a path or an object."""
    return isinstance(name, str) and ":" in name and not os.path.exists(name)


def search_working_directory() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def import_module(name: str) -> ModuleType:
    """Import a user's module, from the working directory too."""
    search_working_directory()
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"cannot import {name!r} ({type(error).__name__}: {error}). "
            "It must be installed, or lie in the working directory."
        ) from error


def resolve(code: Code) -> Callable[..., Any]:
    if callable(code):
        return code
    module, _, name = str(code).partition(":")
    function = getattr(import_module(module), name, None) if name else None
    if not callable(function):
        raise InputError(f"{code!r} names no function. Write it as module:function.")
    return function

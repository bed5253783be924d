"""Imitation learning and inverse RL by matching the expert's occupancy measure.

Each name of `__init__.pyi` is imported at its first use, so only what needs JAX loads it.
"""

import importlib
import time

import lazy_loader

STARTED = time.monotonic()
"""When this process got to psistar. The command's --seconds counts from here."""

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("psistar")
    return _public(name)

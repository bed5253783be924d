"""What stands between a damaged or hostile file and the user: size limits, and errors of our own."""

import importlib
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from psistar.errors import InputError


class FileError(InputError):
    """Bad input whose message names its file."""


class Stored(NamedTuple):
    """What a file states about an array, and the call that reads its values."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


class Unopened(partial[Stored]):
    """The call that opens an array on disk. It is made only if the array is wanted."""


class Budget:
    """Adds up the sizes that a file states, and refuses it before the memory is taken."""

    def __init__(self, max_gb: float) -> None:
        self.max_gb = max_gb
        self.claimed = 0

    def claim(self, what: str, size: int) -> None:
        self.claimed += size
        if self.claimed > self.max_gb * 1e9:
            raise InputError(
                f"{what} would bring the arrays to {self.claimed / 1e9:,.3g} GB, over the limit of "
                f"{self.max_gb:g} GB. If the file is really that large, raise --max-gb."
            )

    def read(self, key: str, array: Any) -> Any:
        """The values of an `Unopened` array, once its size is claimed. What is in memory passes through."""
        if not isinstance(array, Unopened):
            return array
        with damage(f"The array {key!r}"):
            stored = array()
            self.claim(f"{key!r}, of shape {stored.shape},", math.prod(stored.shape) * stored.dtype.itemsize)
            return stored.read()


@contextmanager
def damage(what: str) -> Iterator[None]:
    """Report a library's failure to parse something as bad input.

    Parsers fail on damaged bytes with nearly every type of exception, so all are caught.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = (str(error).strip().splitlines() or [type(error).__name__])[0]
        detail = re.sub(r' in file "[^"]*"', "", detail)[:200]  # which may be a scratch copy
        raise InputError(f"{what} is damaged or cut short ({detail}). Copy or save it again.") from error


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module.partition('.')[0]}. Install it with: pip install 'psistar[{extra}]'"
        ) from error


def pickle_refusal(path: Path, key: str | None = None) -> InputError:
    """Unpickling runs code, so it is left to the user, who knows whether to trust the file."""
    if key is not None:
        library, data = "numpy", f"dict(numpy.load({str(path)!r}, allow_pickle=True))"
    elif path.suffix.lower() == ".npy":
        library, data = "numpy", f"numpy.load({str(path)!r}, allow_pickle=True).tolist()"
    elif path.suffix.lower() in (".pt", ".pth"):
        library, data = "torch", f"torch.load({str(path)!r}, weights_only=False)"
    else:
        library, data = "pickle", f"pickle.load(open({str(path)!r}, 'rb'))"
    return InputError(
        f"{'This' if key is None else f'The array {key!r}'} is a pickle, and loading one can run any code. "
        "If you trust the file, convert it with these two lines of Python:\n"
        f"  import {library}, psistar\n"
        f"  psistar.save_demos(psistar.load_demos({data}), {str(path.with_suffix('')) + '-converted.npz'!r})"
    )


def registered(env_id: object) -> str | None:
    """A task that a file names, only if Gymnasium knows it already: "module:Task-v0" would import code."""
    return env_id if isinstance(env_id, str) and env_id in gymnasium.registry else None


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Begin each error with the file that it is about, unless one was named further in."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error.__cause__

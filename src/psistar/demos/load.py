"""One way in for every format."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import read_keyed
from psistar.demos.readers.npz import read_npz
from psistar.demos.record import Demos
from psistar.errors import InputError


def load_demos(source: Any, **options: Any) -> Demos:
    """Read demonstrations. The keywords are the fields of `ReadOptions`."""
    settings = ReadOptions(**options)
    if isinstance(source, Demos):
        return source
    if isinstance(source, Mapping):
        return read_keyed(source, settings)
    if not isinstance(source, str | os.PathLike):
        return Demos.from_episodes(source)
    path = Path(source).expanduser()
    try:
        if not path.exists():
            raise InputError("There is no such file.")
        return read_npz(path, settings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__

"""Write demonstrations whole or not at all."""

import os
import tempfile
from pathlib import Path

from psistar.demos.record import Demos
from psistar.demos.writers.npz import write_npz
from psistar.errors import InputError


def save_demos(demos: Demos, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write an .npz under D4RL's keys."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".psistar-") as scratch:
        draft = Path(scratch) / path.name
        write_npz(demos, draft)
        draft.replace(path)

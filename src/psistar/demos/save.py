"""Write demonstrations whole, or not at all."""

import os
from pathlib import Path

from psistar.demos.readers.minari import is_minari_id, minari_root
from psistar.demos.record import Demos
from psistar.demos.writers.minari import Spaces, write_minari
from psistar.demos.writers.npz import write_npz
from psistar.demos.writers.table import FORMATS, write_table
from psistar.errors import InputError
from psistar.files import refuse_existing, replacing, scratch_beside


def check_destination(path: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuse now what `save_demos` would refuse later, so that no long work is wasted."""
    path = Path(path).expanduser()
    minari = is_minari_id(path.name)
    if not minari and path.suffix.lower() not in (".npz", *FORMATS):
        raise InputError(
            f"The name {path.name!r} does not say a format. End it in .npz, .csv, .tsv or .parquet; or, "
            "for a Minari data set, in a version such as -v0."
        )
    refuse_existing(path, overwrite)
    if path.is_dir() and not (minari and (path / "data" / "metadata.json").exists()):
        raise InputError(f"{path} is a folder of something else, so it is not replaced. Choose another name.")
    return path


def save_demos(
    demos: Demos, path: str | os.PathLike[str], overwrite: bool = False, *, spaces: Spaces | None = None
) -> list[str]:
    """Write the format that the name says, and return a line for each thing it could not hold.

    An .npz, under D4RL's keys, holds everything. The others are .csv, .tsv, .parquet and, for a name that
    ends in a version such as "hopper-v0", a Minari folder, which declares `spaces` (observation, action).
    """
    path = check_destination(path, overwrite)
    if path.suffix:
        with replacing(path) as draft:
            if path.suffix.lower() != ".npz":
                return write_table(demos, draft)
            write_npz(demos, draft)
        return []
    with scratch_beside(path) as scratch:
        losses = write_minari(demos, scratch / "draft", _minari_id(path), spaces)
        if path.exists():
            # A folder cannot be renamed over another, so only the data that it holds is swapped.
            (path / "data" if path.is_dir() else path).rename(scratch / "old")
        path.mkdir(exist_ok=True)
        (scratch / "draft" / "data").replace(path / "data")
    return losses


def _minari_id(path: Path) -> str:
    folder, root = path.resolve(), minari_root().resolve()
    return folder.relative_to(root).as_posix() if folder.is_relative_to(root) else path.name

"""Writing a file whole or not at all, and one process at a time."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psistar.errors import InputError

SCRATCH_PREFIX = ".psistar-"


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A temporary folder from which a rename to `path` is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=SCRATCH_PREFIX) as scratch:
        yield Path(scratch)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block ends well."""
    with scratch_beside(path) as scratch:
        draft = scratch / f"draft{path.suffix}"
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)


@contextmanager
def held_alone(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold a folder against every other process. The lock goes when its process does."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=wait)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}. Stop it, or wait for it.") from None
    try:
        for abandoned in filter(Path.is_dir, folder.glob(f"{SCRATCH_PREFIX}*")):
            shutil.rmtree(abandoned, ignore_errors=True)
        yield
    finally:
        lock.release()


def refuse_folder(path: Path, example: str) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file, such as {path / example}.")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite.")

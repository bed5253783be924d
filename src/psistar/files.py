"""Reading text, writing a file whole or not at all, and one process at a time."""

import errno
import io
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from psistar.errors import InputError

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]

SCRATCH_PREFIX = ".psistar-"
MARKER_PATIENCE = 120.0
"""Seconds to wait for a holder that may be dead: time enough for a live one to save and stop."""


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
    """Hold a folder against every other process."""
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(folder, wait):
        for abandoned in filter(Path.is_dir, folder.glob(f"{SCRATCH_PREFIX}*")):
            shutil.rmtree(abandoned, ignore_errors=True)
        yield


def _lock(folder: Path, wait: bool) -> AbstractContextManager[object]:
    """The system's lock, which goes when its process does. Where there is none, a file that names the holder.

    filelock takes that marker over from a dead process of this machine, but cannot see into another machine.
    """
    import filelock

    busy = f"another process is writing to {folder}. Stop it, or wait for it."
    try:
        # filelock's own fallback would take the empty file that the system's lock leaves for a live marker.
        return filelock.FileLock(folder / ".lock", fallback_to_soft=False).acquire(blocking=wait)
    except filelock.Timeout:
        raise InputError(busy) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    marker = folder / ".lock-holder"
    try:
        # Some versions clear a dead holder's marker at one attempt, and take it at the next.
        return filelock.SoftFileLock(marker).acquire(timeout=MARKER_PATIENCE if wait else 0.2)
    except filelock.Timeout:
        raise InputError(f"{busy} If it has died, delete {marker}: this file system has no locks.") from None


def refuse_folder(path: Path, example: str) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file, such as {path / example}.")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite.")


def read_text(path: Path) -> str:
    """In whichever encoding it was saved, and with any line ends as "\\n"."""
    from charset_normalizer import from_bytes

    # With next to no sample to judge by, the first encoding that fits wins. A guess takes "−" for "âˆ’".
    decoded = from_bytes(path.read_bytes(), 1, 1, math.inf, ENCODINGS, preemptive_behaviour=False)
    if (best := decoded.best()) is None:
        raise InputError("This is not text. Save it as CSV in UTF-8.")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(str(best), final=True)

"""NumPy's files, read lazily: sizes are known before memory is taken, and pickled members stay unread."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from psistar.demos.guards import Budget, Stored, Unopened, damage, pickle_refusal
from psistar.errors import InputError

LONGEST_HEADER = 10_000


def _open_array(path: Path, key: str | None, opener: Callable[[], IO[bytes]], size: int) -> Stored:
    """One .npy file, on disk or under a key in an archive."""
    label = "The file" if key is None else f"The array {key!r}"
    with damage(label), opener() as file:
        # NumPy would allocate whatever length the header states for itself.
        header = io.BytesIO(file.read(LONGEST_HEADER))
        version = npy.read_magic(header)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(header)
    if dtype.hasobject:
        raise pickle_refusal(path, key)

    def read() -> np.ndarray:
        if math.prod(shape) * max(dtype.itemsize, 1) > size:
            raise InputError(f"{label} is cut short: it states shape {shape} in {size:,} bytes.")
        with opener() as file:
            return npy.read_array(file, allow_pickle=False)

    return Stored(shape, dtype, read)


def read_npy(path: Path, max_gb: float) -> np.ndarray:
    array = Unopened(_open_array, path, None, partial(path.open, "rb"), path.stat().st_size)
    return Budget(max_gb).read(path.name, array)


@contextmanager
def open_npz(path: Path) -> Iterator[dict[str, Unopened]]:
    with damage("The archive"):
        archive = zipfile.ZipFile(path)
    with archive:
        if any(name.endswith(".pkl") for name in archive.namelist()):
            raise pickle_refusal(path)
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        yield {
            key: Unopened(_open_array, path, key, partial(archive.open, info), info.file_size)
            for key, info in members.items()
        }

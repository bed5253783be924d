"""NumPy's files, read lazily: sizes are known before memory is taken, and pickled members stay unread."""

import io
import math
import zipfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from psistar.demos.guards import Budget, damage, pickle_refusal
from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import read_keyed
from psistar.demos.record import Demos
from psistar.errors import InputError

LONGEST_HEADER = 10_000


class StoredArray:
    """One .npy file, on disk or in an archive."""

    def __init__(self, path: Path, key: str | None, opener: Callable[[], IO[bytes]], size: int) -> None:
        self.path, self.key, self.opener, self.size = path, key, opener, size
        self.label = "The file" if key is None else f"The array {key!r}"

    @cached_property
    def _header(self) -> tuple[tuple[int, ...], np.dtype]:
        with damage(self.label), self.opener() as whole:
            # NumPy would allocate whatever length the header states for itself.
            file = io.BytesIO(whole.read(LONGEST_HEADER))
            read_header = (
                npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            )
            shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise pickle_refusal(self.path, self.key)
        return shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._header[0]

    @property
    def dtype(self) -> np.dtype:
        return self._header[1]

    def read(self) -> np.ndarray:
        if math.prod(self.shape) * max(self.dtype.itemsize, 1) > self.size:
            raise InputError(
                f"{self.label} is cut short: it states shape {self.shape} in {self.size:,} bytes."
            )
        with self.opener() as file:
            return npy.read_array(file, allow_pickle=False)


def read_npy(path: Path, budget: Budget) -> np.ndarray:
    return budget.read(path.name, StoredArray(path, None, lambda: path.open("rb"), path.stat().st_size))


def read_npz(path: Path, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    with damage("The archive"):
        archive = zipfile.ZipFile(path)
    with archive:
        if any(name.endswith(".pkl") for name in archive.namelist()):
            raise pickle_refusal(path)
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        arrays = {
            key: StoredArray(path, key, partial(archive.open, info), info.file_size)
            for key, info in members.items()
        }
        return read_keyed(arrays, options, actions)

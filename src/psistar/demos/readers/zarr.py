"""zarr stores, as a folder or zipped."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import numpy as np

from psistar.demos.formats import ZARR_ROOTS
from psistar.demos.guards import Stored, Unopened, damage, require
from psistar.errors import InputError


@contextmanager
def open_zarr(path: Path) -> Iterator[dict[str, Unopened]]:
    zarr = require("zarr", "zarr")
    with damage("The zarr store"):
        if path.is_dir():
            store, root = zarr.storage.LocalStore(path, read_only=True), ""
        else:
            with ZipFile(path) as archive:
                tops = [name for name in map(PurePosixPath, archive.namelist()) if name.name in ZARR_ROOTS]
            store, root = (
                zarr.storage.ZipStore(path, mode="r"),
                "/".join(min(tops, key=lambda top: len(top.parts)).parent.parts),
            )
        group = zarr.open_group(store, mode="r", path=root, use_consolidated=False)
        arrays = {key: each for key, each in group.members(max_depth=None) if isinstance(each, zarr.Array)}
    with closing(store):
        yield {key: Unopened(_open_array, key, arrays[key]) for key in sorted(arrays)}


def _open_array(key: str, array: Any) -> Stored:
    codecs = (*array.filters, array.serializer, *array.compressors)
    if "pickle" in repr(codecs).lower():
        raise InputError(
            f"The array {key!r} is a pickle, and loading one can run any code. Save it as numbers."
        )
    # A chunk is decoded whole, however little of it the array holds.
    return Stored(max(array.shape, array.chunks, key=np.prod), array.dtype, lambda: np.asarray(array[...]))

"""One way in for every format."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.choosing import as_chosen
from psistar.demos.formats import Format, identify
from psistar.demos.guards import naming
from psistar.demos.options import ReadOptions
from psistar.demos.readers.arrow import read_imitation
from psistar.demos.readers.hdf5 import read_hdf5
from psistar.demos.readers.keyed import read_keyed
from psistar.demos.readers.minari import is_minari_id, minari_root, read_minari
from psistar.demos.readers.npz import read_npy, read_npz
from psistar.demos.readers.table import read_actions, read_lerobot, read_steps
from psistar.demos.record import Demos
from psistar.demos.tables import read_table
from psistar.errors import InputError

DATA_SET_READERS = {Format.MINARI: read_minari, Format.LEROBOT: read_lerobot, Format.ARROW: read_imitation}


def load_demos(source: Any, **options: Any) -> Demos:
    """Read and check demonstrations. Nothing is unpickled, and every guess is in the result's `notes`.

    `source` is a file or folder in any supported format, a local Minari id, a dict of arrays,
    a list of episodes (see `Demos.from_episodes`), or a `Demos`. The keywords are those of `ReadOptions`:

        load_demos("log.csv", observations=["x", "v"], actions="u")
        load_demos("states.txt", actions_file="actions.txt")
    """
    known = [field.name for field in fields(ReadOptions)]
    for name in options.keys() - known:
        raise InputError(f"load_demos has no option {name!r}. Its options are {', '.join(known)}.")
    settings = ReadOptions(**options)
    return as_chosen(_from_any(source, settings), settings)


def _from_any(source: Any, settings: ReadOptions) -> Demos:
    actions = (
        read_actions(Path(settings.actions_file).expanduser(), settings) if settings.actions_file else None
    )

    if isinstance(source, str | os.PathLike):
        path = _locate(source)
        with naming(path):
            return _read(path, settings, actions)
    _require_no_mask(settings)
    if isinstance(source, np.ndarray) and source.dtype != object:
        source = {"observations": source}
    elif hasattr(source, "columns") and hasattr(source, "items"):
        raise InputError("Save a data frame with to_parquet or to_csv, and load that file.")
    if isinstance(source, Mapping):
        return read_keyed(dict(_paths(source)), settings, actions)
    if settings != ReadOptions(
        max_gb=settings.max_gb, ends=settings.ends, episode_list=settings.episode_list
    ):
        raise InputError("Options that name columns, keys or files apply only to files and dicts of arrays.")
    if isinstance(source, Demos):
        return source
    if (
        isinstance(source, tuple)
        and len(source) == 2
        and all(isinstance(part, np.ndarray) for part in source)
    ):
        return Demos(*source)
    if not isinstance(source, Iterable):
        raise InputError(f"Give a path, a dict of arrays or a list of episodes, not {type(source).__name__}.")
    return Demos.from_episodes(source)


def _locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.exists() or not is_minari_id(path.as_posix()):
        return path
    if not (minari_root() / path).exists():
        raise InputError(
            f"{path}: There is no such file, and no such Minari data set in {minari_root()}. "
            f"To fetch one, run: minari download {path.as_posix()}"
        )
    return minari_root() / path


def _read(path: Path, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    if path.name in ("main_data.hdf5", "metadata.json") and (path.parent / "metadata.json").exists():
        path = path.parent
    if (kind := identify(path)) is not Format.HDF5:
        _require_no_mask(options)
    match kind:
        case Format.NPZ:
            return read_npz(path, options, actions)
        case Format.NPY:
            return read_keyed({"observations": read_npy(path, options.max_gb)}, options, actions)
        case Format.HDF5:
            return read_hdf5(path, options, actions)
        case Format.TEXT | Format.PARQUET:
            return read_steps(read_table(path, options.max_gb), options, actions)
    if actions is not None:
        raise InputError(f"This is {kind.value}, which holds its own actions: leave out --actions-file.")
    return DATA_SET_READERS[kind](path, options)


def _require_no_mask(options: ReadOptions) -> None:
    if options.mask:
        raise InputError("--mask is for robomimic's HDF5 files. Choose episodes with --episode-list.")


def _paths(arrays: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _paths(value, f"{prefix}{key}/")
        elif value is not None:
            yield f"{prefix}{key}", value

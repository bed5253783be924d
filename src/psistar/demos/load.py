"""One way in for every format."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.choosing import as_chosen
from psistar.demos.concatenation import concatenated
from psistar.demos.formats import Format, identify
from psistar.demos.guards import naming
from psistar.demos.mending import mended
from psistar.demos.options import ReadOptions
from psistar.demos.readers.arrow import read_imitation
from psistar.demos.readers.hdf5 import read_hdf5
from psistar.demos.readers.keyed import read_array, read_keyed
from psistar.demos.readers.lerobot import read_lerobot
from psistar.demos.readers.matlab import read_matlab
from psistar.demos.readers.minari import is_minari_id, minari_root, read_minari
from psistar.demos.readers.npz import open_npz, read_npy
from psistar.demos.readers.rows import read_rows
from psistar.demos.readers.table import read_actions
from psistar.demos.readers.zarr import open_zarr
from psistar.demos.record import Demos
from psistar.demos.sources import Scratch, files_of
from psistar.demos.tables import TABLES, TypedTable, open_table
from psistar.errors import InputError

DATA_SET_READERS = {Format.MINARI: read_minari, Format.LEROBOT: read_lerobot, Format.ARROW: read_imitation}
OF_SOME_FORMATS = {
    "mask": ((Format.HDF5, Format.LEROBOT), "robomimic and LeRobot. Choose episodes with --episode-list"),
    "tasks": ((Format.LEROBOT,), "LeRobot. Choose episodes with --episode-list"),
    "sheet": ((Format.WORKBOOK,), "workbooks. Leave it out"),
}
OF_ANY_SOURCE = ("max_gb", "ends", "episode_list", "reset_rows", "state_after_action")


def load_demos(source: Any, **options: Any) -> Demos:
    """Read and check demonstrations. Nothing is unpickled. Every guess is logged, and kept in `notes`.

    `source` is a file, folder or pattern, a list of those, a local Minari id, a data frame, a dict of arrays,
    a list of episodes (see `Demos.from_episodes`), or a `Demos`. The keywords are those of `ReadOptions`:

        load_demos("log.csv", observations=["x", "v"], actions="u")
        load_demos("states.txt", actions_file="actions.txt")
    """
    known = [field.name for field in fields(ReadOptions)]
    for name in options.keys() - known:
        raise InputError(f"load_demos has no option {name!r}. Its options are {', '.join(known)}.")
    log_notes(demos := read_demos(source, ReadOptions(**options)), source)
    return demos


def log_notes(demos: Demos, source: Any) -> None:
    """Those that `source` did not come with."""
    for note in demos.notes:
        if not (isinstance(source, Demos) and note in source.notes):
            logging.getLogger("psistar").warning("Note: %s", note)


def read_demos(source: Any, options: ReadOptions) -> Demos:
    """As `load_demos`, for a caller that shows the notes itself."""
    actions = read_actions(Path(options.actions_file).expanduser(), options) if options.actions_file else None
    several = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    if not (several or _is_path(source)):
        _require_options_of(None, options)
        return _finished(_from_memory(source, options, actions), options)
    paths = [_locate(each) for each in (source if several else [source])]
    scratch, notes = Scratch(options.max_gb), list[str]()
    files = files_of(paths, scratch, notes)
    name = paths[0] if len(paths) == 1 else Path(os.path.commonpath([each.absolute() for each in paths]))
    with naming(name):
        return _finished(_from_files(name, files, options, actions).noting(*notes), options)


def _finished(demos: Demos, options: ReadOptions) -> Demos:
    return as_chosen(mended(demos, options), options)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _from_memory(source: Any, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    if isinstance(source, np.ndarray) and source.dtype != object:
        return read_array(source, options, actions)
    if _is_frame(source):
        return read_rows(
            TypedTable.of_frame(Path("The data frame"), source, options.max_gb), options, actions
        )
    if isinstance(source, Mapping):
        if episodes := _ragged_episodes(source):
            return concatenated(
                {str(i): read_keyed(each, options, None, True) for i, each in enumerate(episodes)}
            )
        return read_keyed(source, options, actions)
    if isinstance(source, list | tuple) and source and all(map(_is_frame, source)):
        return concatenated(
            {str(index): _from_memory(each, options, actions) for index, each in enumerate(source)}
        )
    if options != ReadOptions(**{name: getattr(options, name) for name in OF_ANY_SOURCE}):
        raise InputError(
            "Options that name columns, keys or files apply only to files, frames and dicts of arrays."
        )
    if isinstance(source, Demos):
        return source.vouched_for()
    if (
        isinstance(source, tuple)
        and len(source) == 2
        and all(isinstance(part, np.ndarray) for part in source)
    ):
        return Demos(*source)
    if not isinstance(source, Iterable):
        raise InputError(f"Give a path, a dict of arrays or a list of episodes, not {type(source).__name__}.")
    return Demos.from_episodes(source)


def _ragged_episodes(arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Where each key lists an array for every episode, and those differ in length."""
    lists = arrays.values()
    if not all(isinstance(each, list) and all(isinstance(a, np.ndarray) for a in each) for each in lists):
        return []
    if len(set(map(len, lists))) != 1 or not all(len(set(map(np.shape, each))) > 1 for each in lists):
        return []
    return [dict(zip(arrays, episode, strict=True)) for episode in zip(*lists, strict=True)]


def _is_frame(source: Any) -> bool:
    return hasattr(source, "columns") and hasattr(source, "shape")


def _locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.name in ("main_data.hdf5", "metadata.json") and (path.parent / "metadata.json").exists():
        return path.parent
    if path.exists() or not is_minari_id(path.as_posix()):
        return path
    if not (minari_root() / path).exists():
        raise InputError(
            f"{path}: There is no such file, and no such Minari data set in {minari_root()}. "
            f"To fetch one, run: minari download {path.as_posix()}"
        )
    return minari_root() / path


def _from_files(
    name: Path, files: dict[str, Path], options: ReadOptions, actions: np.ndarray | None
) -> Demos:
    kinds = {label: identify(file) for label, file in files.items()}
    for kind in (formats := set(kinds.values())):
        _require_options_of(kind, options)
    if len(files) > 1 and actions is not None:
        raise InputError("--actions-file goes with one file of observations, and these are several.")
    if len(formats) == 1 and kind in TABLES:
        return read_rows(
            open_table(name, files, kind, options), options, actions, files if kind is Format.PARQUET else {}
        )
    if len(files) == 1:
        return _read(next(iter(files.values())), kind, options, actions, one_of_many=False)
    parts, left = {}, options.max_gb
    for label, file in files.items():
        with naming(label):
            parts[label] = _read(
                file, kinds[label], replace(options, max_gb=max(left, 1e-9)), None, one_of_many=True
            )
        left -= parts[label].nbytes / 1e9
    return concatenated(parts)


def _read(
    path: Path, kind: Format, options: ReadOptions, actions: np.ndarray | None, one_of_many: bool
) -> Demos:
    match kind:
        case Format.NPZ | Format.ZARR:
            with (open_npz if kind is Format.NPZ else open_zarr)(path) as arrays:
                return read_keyed(arrays, options, actions, one_of_many)
        case Format.NPY:
            return read_array(read_npy(path, options.max_gb), options, actions)
        case Format.HDF5:
            return read_hdf5(path, options, actions, one_of_many)
        case Format.MATLAB:
            if isinstance(held := read_matlab(path, options.max_gb), dict):
                return read_keyed(held, options, actions, one_of_many)
            return concatenated(
                {str(i): read_keyed(each, options, actions, True) for i, each in enumerate(held)}
            )
    if kind in TABLES:
        return _from_files(path, {path.name: path}, options, actions)
    if actions is not None:
        raise InputError(f"This is {kind.value}, which holds its own actions: leave out --actions-file.")
    return DATA_SET_READERS[kind](path, options)


def _require_options_of(kind: Format | None, options: ReadOptions) -> None:
    for name, (kinds, what) in OF_SOME_FORMATS.items():
        if getattr(options, name) and kind not in kinds:
            raise InputError(f"--{name} is for {what}.")

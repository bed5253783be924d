"""HDF5 files: D4RL's flat keys, or one group per episode as robomimic keeps them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.guards import Budget, Stored, Unopened, damage, require
from psistar.demos.joining import join_episodes
from psistar.demos.names import listing, natural, recognise
from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import Keys, read_keyed, with_successes
from psistar.demos.record import Demos
from psistar.errors import InputError

EPISODE_GROUP = re.compile(r"((?:[^/]+/)?(?:demo|episode|traj|trajectory|ep)_?\d+)/(.+)")


def _open_dataset(file: Any, key: str) -> Stored:
    dataset = file[key]
    if not hasattr(dataset, "shape") or dataset.shape is None:
        raise InputError(f"{key!r} is empty: it has no rows.")
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{key!r} draws its values from other files, which are not opened. Copy them in.")
    return Stored(dataset.shape, dataset.dtype, lambda: np.asarray(dataset[()]))


@contextmanager
def open_hdf5(path: Path, attribute: str | None = None) -> Iterator[dict[str, Any]]:
    """Every dataset by its path, and `attribute` as one more in each group that has it.

    Links, which may lead out of the file, are not followed.
    """
    h5py = require("h5py", "hdf5")
    names: list[str] = []
    with damage("The HDF5 file"), h5py.File(path, "r") as file:
        file.visit(names.append)
        groups = {name.rpartition("/")[0] for name in names}
        marked = [name for name in groups if attribute and name and attribute in file[name].attrs]
        marks = {f"{name}/{attribute}": np.asarray(file[name].attrs[attribute]) for name in marked}
        yield marks | {name: Unopened(_open_dataset, file, name) for name in names if name not in groups}


def episode_groups(datasets: Mapping[str, Unopened]) -> dict[str, dict[str, Unopened]]:
    """The datasets of each episode, with demo_2 before demo_10."""
    groups: dict[str, dict[str, Unopened]] = defaultdict(dict)
    for key, dataset in datasets.items():
        if match := EPISODE_GROUP.fullmatch(key):
            groups[match[1]][match[2]] = dataset
    return {name: groups[name] for name in sorted(groups, key=natural)}


def read_hdf5(path: Path, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    with open_hdf5(path, options.success_column) as datasets:
        groups = episode_groups(datasets)
        masks = {key.removeprefix("mask/"): datasets[key] for key in datasets if key.startswith("mask/")}
        if options.mask:
            groups = _masked(groups, masks, options)
        if not groups or recognise("observations", (key.split("/")[0] for key in datasets)):
            return read_keyed(datasets, options, actions)
        if actions is not None:
            raise InputError("This file keeps each episode apart, so --actions-file cannot be matched to it.")
        # robomimic's `dones` can mean success, on many rows, so it does not say how an episode ended.
        unclear = "dones" in next(iter(groups.values())) and not options.terminals
        demos = read_episodes(groups, options, without="terminals" if unclear else None)
    if masks and not options.mask:
        demos = demos.noting(f"All episodes were read. --mask keeps those of one of {listing(masks)}.")
    note = "Each group is an episode. `dones` was not used: it can mean success."
    return demos.noting(note) if unclear else demos


def _masked(groups: dict[str, Any], masks: Mapping[str, Unopened], options: ReadOptions) -> dict[str, Any]:
    if (mask := options.mask or "") not in masks:
        raise InputError(f"--mask names {mask!r}, but the file's masks are {listing(masks)}.")
    listed = set(Budget(options.max_gb).read(mask, masks[mask]).astype(str).flat)
    if not (kept := {name: group for name, group in groups.items() if name.rpartition("/")[2] in listed}):
        raise InputError(f"The mask {mask!r} lists none of the file's episodes.")
    return kept


def read_episodes(
    groups: Mapping[str, Mapping[str, Any]],
    options: ReadOptions,
    without: str | None = None,
    env_id: str | None = None,
) -> Demos:
    """Episodes that each keep their arrays under the same names."""
    budget = Budget(options.max_gb)
    episodes, marks = {}, []
    for name, arrays in groups.items():
        keys = Keys(arrays, options, budget)
        try:
            episodes[name] = keys.step_fields(without)
            marks += [keys.role("successes")] if options.success_column else []
        except InputError as error:
            raise InputError(f"In {name}: {error}") from error.__cause__
    fields = join_episodes(episodes.values(), names=list(episodes))
    labels = np.array([name.rpartition("/")[2] for name in episodes])
    demos = Demos(**fields, env_id=env_id, columns=keys.columns, labels=labels)
    return with_successes(demos, marks) if marks else demos

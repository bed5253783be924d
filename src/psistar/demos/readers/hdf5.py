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
from psistar.demos.names import natural, recognise
from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import Keys, read_keyed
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
def open_hdf5(path: Path) -> Iterator[dict[str, Unopened]]:
    """Every dataset by its path. Links, which may lead out of the file, are not followed."""
    h5py = require("h5py", "hdf5")
    names: list[str] = []
    with damage("The HDF5 file"), h5py.File(path, "r") as file:
        file.visit(names.append)
        groups = {name.rpartition("/")[0] for name in names}
        yield {name: Unopened(_open_dataset, file, name) for name in names if name not in groups}


def episode_groups(datasets: Mapping[str, Unopened]) -> dict[str, dict[str, Unopened]]:
    """The datasets of each episode, with demo_2 before demo_10."""
    groups: dict[str, dict[str, Unopened]] = defaultdict(dict)
    for key, dataset in datasets.items():
        if match := EPISODE_GROUP.fullmatch(key):
            groups[match[1]][match[2]] = dataset
    return {name: groups[name] for name in sorted(groups, key=natural)}


def read_hdf5(path: Path, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    with open_hdf5(path) as datasets:
        groups = episode_groups(datasets)
        if not groups or recognise("observations", (key.split("/")[0] for key in datasets)):
            return read_keyed(datasets, options, actions)
        if actions is not None:
            raise InputError("This file keeps each episode apart, so --actions-file cannot be matched to it.")
        if options.terminals or "dones" not in next(iter(groups.values())):
            return read_episodes(groups, options)
        # robomimic's `dones` can mean success, on many rows, so it does not say how an episode ended.
        demos = read_episodes(groups, options, without="terminals")
    return demos.noting("Each group is an episode. `dones` was not used: it can mean success.")


def read_episodes(
    groups: Mapping[str, Mapping[str, Any]],
    options: ReadOptions,
    without: str | None = None,
    env_id: str | None = None,
) -> Demos:
    """Episodes that each keep their arrays under the same names."""
    budget = Budget(options.max_gb)
    episodes = {}
    for name, arrays in groups.items():
        keys = Keys(arrays, options, budget)
        try:
            episodes[name] = keys.step_fields(without)
        except InputError as error:
            raise InputError(f"In {name}: {error}") from error.__cause__
    fields = join_episodes(episodes.values(), names=list(episodes))
    return Demos(**fields, env_id=env_id, columns=keys.columns)

"""HDF5 files: D4RL's flat keys, or one group per episode as robomimic keeps them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.clocks import Course, course
from psistar.demos.guards import Budget, Stored, Unopened, damage, require
from psistar.demos.joining import join_episodes
from psistar.demos.names import listing, natural, recognise, unused
from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import read_keyed, with_successes
from psistar.demos.readers.keys import Keys
from psistar.demos.record import Demos
from psistar.errors import InputError

EPISODE_GROUP = re.compile(r"((?:[^/]+/)?(?:demo|episode|traj|trajectory|ep)_?\d+)/(.+)")
D3RLPY_KEY = re.compile(r"(observations|actions|rewards|terminated)_(\d+)(?:_(\d+))?")
SIMULATOR = (
    "These episodes hold only a simulator's `states`, its clock among them, as robosuite records them. "
    "Extract observations with robomimic's dataset_states_to_obs.py, or pass --observations states to learn "
    "from these."
)


def _open_dataset(file: Any, key: str, transposed: bool) -> Stored:
    dataset = file[key]
    if not hasattr(dataset, "shape") or dataset.shape is None:
        raise InputError(f"{key!r} is empty: it has no rows.")
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{key!r} draws its values from other files, which are not opened. Copy them in.")
    if transposed:
        return Stored(dataset.shape[::-1], dataset.dtype, lambda: np.squeeze(dataset[()].T))
    return Stored(dataset.shape, dataset.dtype, lambda: np.asarray(dataset[()]))


@contextmanager
def open_hdf5(path: Path, attributes: Collection[str] = ()) -> Iterator[dict[str, Any]]:
    """Every dataset by its path, and these `attributes` as more in each group that has them.

    Links, which may lead out of the file, are not followed.
    """
    h5py = require("h5py", "hdf5")
    names: list[str] = []
    with damage("The HDF5 file"), h5py.File(path, "r") as file:
        file.visit(names.append)
        groups = {name.rpartition("/")[0] for name in names}
        owners = [name for name in groups if attributes and name.count("/") < 2 and name]
        marks = {
            f"{name}/{key}": np.asarray(file[name].attrs[key])
            for name in owners
            for key in file[name].attrs.keys() & attributes
        }
        with path.open("rb") as raw:
            by_columns = raw.read(6) == b"MATLAB"
        yield marks | {
            name: Unopened(_open_dataset, file, name, by_columns) for name in names if name not in groups
        }


def episode_groups(datasets: Mapping[str, Unopened]) -> dict[str, dict[str, Unopened]]:
    """The datasets of each episode, with demo_2 before demo_10."""
    groups: dict[str, dict[str, Unopened]] = defaultdict(dict)
    for key, dataset in datasets.items():
        if match := EPISODE_GROUP.fullmatch(key):
            groups[match[1]][match[2]] = dataset
        elif "num_episodes" in datasets and (match := D3RLPY_KEY.fullmatch(key)):
            groups[match[2]]["/".join(filter(None, (match[1], match[3])))] = dataset
    return {name: groups[name] for name in sorted(groups, key=natural)}


def read_hdf5(path: Path, options: ReadOptions, actions: np.ndarray | None, one_of_many: bool) -> Demos:
    with open_hdf5(path, {options.success_column or "success", "model_file"}) as datasets:
        groups = episode_groups(datasets)
        grouped = {id(each) for group in groups.values() for each in group.values()}
        masks = {key.removeprefix("mask/"): datasets[key] for key in datasets if key.startswith("mask/")}
        if options.mask:
            groups = _masked(groups, masks, options)
        if not groups or recognise("observations", (key.split("/")[0] for key in datasets)):
            return read_keyed(datasets, options, actions, one_of_many)
        if actions is not None:
            raise InputError("This file keeps each episode apart, so --actions-file cannot be matched to it.")
        if not options.observations and _simulated(next(iter(groups.values())), options):
            raise InputError(SIMULATOR)
        # robomimic's `dones` can mean success, on many rows, so it does not say how an episode ended.
        unclear = "dones" in next(iter(groups.values())) and not options.terminals
        demos = read_episodes(groups, options, without="terminals" if unclear else None)
    outside = [
        key for key, each in datasets.items() if id(each) not in grouped and not key.startswith("mask/")
    ]
    demos = demos.noting(*unused(outside, "keys"))
    if masks and not options.mask:
        demos = demos.noting(f"All episodes were read. --mask keeps those of one of {listing(masks)}.")
    note = "Each group is an episode. `dones` was not used: it can mean success."
    return demos.noting(note) if unclear else demos


def _simulated(group: Mapping[str, Any], options: ReadOptions) -> bool:
    if recognise("observations", {key.split("/")[0] for key in group}) != "states" or "states" not in group:
        return False
    states = Budget(options.max_gb).read("states", group["states"])
    timed = (
        states.ndim == 2 and len(states) > 2 and states.dtype.kind == "f" and (states[:, 0] % 1 != 0).any()
    )
    return "model_file" in group or (timed and course(states[:, 0], None, restarts=False) is Course.EVEN)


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
    episodes, marks, left_out = {}, [], dict[str, None]()
    for name, arrays in groups.items():
        keys = Keys(arrays, options, budget)
        try:
            episodes[name] = keys.step_fields(without)
            marks += [keys.role("successes")] if options.success_column else []
            left_out |= dict.fromkeys(keys.left_out())
        except InputError as error:
            raise InputError(f"In {name}: {error}") from error.__cause__
    fields = join_episodes(episodes.values(), names=list(episodes))
    labels = np.array([name.rpartition("/")[2] for name in episodes])
    demos = Demos(**fields, env_id=env_id, columns=keys.columns, labels=labels)
    demos = demos.noting(*unused(left_out, "keys"))
    return with_successes(demos, marks) if marks else demos

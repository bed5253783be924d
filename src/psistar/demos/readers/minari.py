"""Minari data sets, read without Minari: its loader may build the task that the file's spec names."""

import io
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from psistar.demos.arrays import walk
from psistar.demos.guards import Budget, Stored, Unopened, damage, registered, require
from psistar.demos.options import ReadOptions
from psistar.demos.readers.arrow import as_arrays, read_arrow, read_parquet
from psistar.demos.readers.hdf5 import episode_groups, open_hdf5, read_episodes
from psistar.demos.record import Demos
from psistar.errors import InputError

KEYS = ("observations", "actions", "rewards", "terminations", "truncations")
Shapes = dict[str, tuple[int, ...]]


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def is_minari_id(name: str) -> bool:
    return re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", name) is not None


def read_minari(path: Path, options: ReadOptions) -> Demos:
    folder = path / "data" if (path / "data" / "metadata.json").exists() else path
    with damage("metadata.json"):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if not {"total_episodes", "total_steps"} <= metadata.keys():
            raise InputError("This folder has a metadata.json, but not Minari's.")
        episodes, steps = int(metadata["total_episodes"]), int(metadata["total_steps"])
        shapes = _shapes(json.loads(metadata.get("observation_space") or "{}"), "observations")
        shapes |= _shapes(json.loads(metadata.get("action_space") or "{}"), "actions")
        env_id, notes = _task(json.loads(metadata.get("env_spec") or "{}"))
    if not episodes:
        raise InputError("The data set has no episodes: there is nothing to learn from.")

    if metadata.get("data_format", "hdf5") == "hdf5":
        with open_hdf5(folder / "main_data.hdf5") as datasets:
            by_path = {re.sub(r"/_index_(\d+)", r"/\1", key): dataset for key, dataset in datasets.items()}
            by_path = {key: each for key, each in by_path.items() if not key.endswith("/infos")}  # if empty
            groups = {name: _declared(group, shapes) for name, group in episode_groups(by_path).items()}
            demos = read_episodes(groups, options, env_id=env_id)
    else:
        budget = Budget(options.max_gb)
        with damage("The data set"):
            groups = {
                f"episode_{i}": _declared(dict(_arrow_episode(folder / str(i), budget)), shapes)
                for i in range(episodes)
            }
            demos = read_episodes(groups, options, env_id=env_id)
    if len(demos) != steps:
        raise InputError(
            f"metadata.json counts {steps:,} steps, but {len(demos):,} were found. Copy it again."
        )
    return demos.noting(*notes).vouched_for()


def _task(spec: dict[str, Any]) -> tuple[str | None, list[str]]:
    """The spec's id, if it is registered and alone makes the task that was recorded."""
    if "id" not in spec:
        return None, []
    if (env_id := registered(spec["id"])) is None:
        return None, [f"The data set's task, {spec['id']!r}, is not registered here: name it with --env."]
    defaults = json.loads(json.dumps(gymnasium.spec(env_id).kwargs, default=str))
    changed = {key: value for key, value in (spec.get("kwargs") or {}).items() if defaults.get(key) != value}
    changed.pop("render_mode", None)
    limit = gymnasium.spec(env_id).max_episode_steps
    if spec.get("max_episode_steps", limit) != limit:
        changed["max_episode_steps"] = spec["max_episode_steps"] or -1  # Gymnasium's word for no limit
    wrappers = [wrapper["name"] for wrapper in spec.get("additional_wrappers") or ()]
    if wrappers := [name for name in wrappers if not name.startswith(("Record", "DataCollector"))]:
        changed["wrappers"] = wrappers
    if changed:
        return None, [
            f"The data set's task is {env_id} changed by {changed}: give it with --env and --env-kwargs."
        ]
    return env_id, []


def _shapes(space: dict[str, Any], path: str) -> Shapes:
    """The declared shape of each Box, MultiDiscrete and MultiBinary leaf."""
    if "subspaces" in space:
        members = space["subspaces"]
        pairs = members.items() if isinstance(members, dict) else enumerate(members)
        return {
            key: shape for name, member in pairs for key, shape in _shapes(member, f"{path}/{name}").items()
        }
    if space.get("type") == "MultiBinary":
        return {path: tuple(map(int, np.atleast_1d(space["n"])))}
    if "nvec" in space:
        return {path: np.shape(space["nvec"])}
    return {path: tuple(map(int, space["shape"]))} if "shape" in space else {}


def _declared(arrays: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
    """The arrays in their declared shapes. Arrow keeps rows flat, and images may be kept as JPEG."""
    return {
        key: Unopened(_open_declared, array, shapes[key]) if len(shapes.get(key, ())) > 1 else array
        for key, array in arrays.items()
    }


def _open_declared(array: Unopened | np.ndarray, row_shape: tuple[int, ...]) -> Stored:
    stored = array() if isinstance(array, Unopened) else Stored(array.shape, array.dtype, lambda: array)
    declared = (stored.shape[0], *row_shape)

    def read() -> np.ndarray:
        values = stored.read()
        if values.dtype == object or (values.dtype == np.uint8 and values.size != math.prod(declared)):
            return np.stack([_decode(frame, row_shape) for frame in values])
        return values.reshape(declared)

    dtype = np.dtype(np.uint8) if stored.dtype == object else stored.dtype
    return Stored(max(stored.shape, declared, key=math.prod), dtype, read)


def _decode(frame: Any, shape: tuple[int, ...]) -> np.ndarray:
    image = require("PIL.Image", "minari").open(io.BytesIO(frame), formats=["JPEG"])
    if image.size[::-1] != shape[:2]:
        raise InputError(f"An image has size {image.size[::-1]}, but the declared shape is {shape}.")
    return np.asarray(image)


def _arrow_episode(folder: Path, budget: Budget) -> Iterator[tuple[str, np.ndarray]]:
    """Every column has T + 1 rows, and the last is padding in all but the observations."""
    pa = require("pyarrow", "arrow")
    tables = [read_arrow(part, budget) for part in sorted(folder.glob("*.arrow"))]
    tables += [read_parquet(part, budget) for part in sorted(folder.glob("*.parquet"))]
    if not tables:
        raise InputError(f"Episode {folder.name} is missing: the data set is incomplete.")
    table = pa.concat_tables(tables)
    for key in KEYS:
        yield from walk(as_arrays(key, table[key] if key == "observations" else table[key][:-1]), key)
    yield from ((key, np.zeros(0)) for key in table.column_names if key not in KEYS)  # to be named

"""LeRobot's data sets. v2 has a file per episode, and v3 many episodes a file. Cameras are not read."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from psistar.demos.guards import damage
from psistar.demos.names import listing, plain
from psistar.demos.options import ReadOptions
from psistar.demos.readers.table import read_steps
from psistar.demos.record import Demos
from psistar.demos.tables import Table, TypedTable, read_table
from psistar.errors import InputError

STATES = ("observation.state", "observation.environment_state")


def read_lerobot(path: Path, options: ReadOptions) -> Demos:
    with damage("meta/info.json"):
        info = json.loads((path / "meta" / "info.json").read_bytes())
        features = info.get("features", {}).items()
        cameras = [name for name, feature in features if feature.get("dtype") in ("video", "image")]
        frames = int(info.get("total_frames", 0))
        splits = {name: range(*map(int, span.split(":"))) for name, span in info.get("splits", {}).items()}
    if not (files := sorted(path.glob("data/**/*.parquet"))):
        raise InputError("The data set has no Parquet files under data/. Download them first.")
    table = TypedTable.of_parquet(path, {file.name: file for file in files}, options.max_gb)
    table.parts = []  # an episode is where its index says, whichever file holds it
    numbers = [name for name in table.names if name.startswith("observation") and table.is_numeric(name)]
    states = [name for name in STATES if name in numbers] or [name for name in numbers if name not in cameras]
    if not (states or options.observations):
        raise InputError(
            f"The data set observes only through its cameras ({listing(cameras)}), which are not read. "
            "It needs a state, such as observation.state."
        )
    demos = read_steps(table, replace(options, observations=options.observations or tuple(states)))
    if frames and frames != len(table):
        demos = demos.noting(
            f"meta/info.json counts {frames:,} frames, but the files here hold {len(table):,}."
        )
    demos = _of_tasks(demos, table, path / "meta", options.tasks)
    if options.mask:
        if options.mask not in splits:
            raise InputError(f"--mask names {options.mask!r}, but the splits are {listing(splits)}.")
        demos = _only(demos, [str(episode) for episode in splits[options.mask][: len(table)]], "--mask")
    elif len(splits) > 1:
        demos = demos.noting(f"All episodes were read. --mask keeps those of one of {listing(splits)}.")
    return demos.noting(f"The cameras ({listing(cameras)}) are not read.") if cameras else demos


def _of_tasks(demos: Demos, table: Table, meta: Path, chosen: tuple[str, ...]) -> Demos:
    tasks = (
        table.numbers("task_index").astype(int) if "task_index" in table.names else np.zeros(len(table), int)
    )
    held = np.unique(tasks).tolist()
    if len(held) == 1 and not chosen:
        return demos
    words = dict.fromkeys(held, "") | {
        task: text for task, text in _descriptions(meta).items() if task in held
    }
    described = listing(f"{task} ({text})" if text else str(task) for task, text in words.items())
    if not chosen:
        return demos.noting(
            f"The episodes are of {len(held):,} tasks, and all were read. --tasks chooses among {described}."
        )
    meant: list[int] = []
    for word in chosen:
        same = [task for task, text in words.items() if plain(word) in (str(task), plain(text))]
        if not (found := same or [task for task, text in words.items() if plain(word) in plain(text)]):
            raise InputError(f"--tasks names {word!r}, but the tasks are {described}.")
        meant += found
    episodes = np.unique(table.numbers("episode_index")[np.isin(tasks, meant)]).astype(int)
    return _only(demos, list(map(str, episodes)), "--tasks")


def _descriptions(meta: Path) -> dict[int, str]:
    for file in meta.glob("tasks.*"):
        table = read_table(file)
        for text in (name for name in table.names if name != "task_index"):  # v3 keeps it in pandas' index
            return dict(zip(table.numbers("task_index").astype(int).tolist(), table.text(text), strict=True))
    return {}


def _only(demos: Demos, episodes: list[str], flag: str) -> Demos:
    if not (kept := np.isin(demos.names, episodes)).any():
        raise InputError(f"{flag} leaves none of the episodes that are here.")
    return demos.only(kept)

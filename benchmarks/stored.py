"""Reading the corpus that `corpus.py` makes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import options

import psistar as ps
from psistar.deep.envs.episodes import Episode
from psistar.demos import leaves


def folder_of(task: str) -> Path:
    (folder := options().out / "corpus" / task).mkdir(parents=True, exist_ok=True)
    return folder


def episodes_in(path: Path, last_step_counts: bool = False) -> list[Episode]:
    """With the task's success at any step, or else at the last."""
    demos, success = ps.load_demos(path), np.load(path)["success"]
    observed, following = leaves(demos.observations), leaves(demos.next_observations)
    spans = map(slice, demos.episodes.first_rows, demos.episodes.last_rows + 1, strict=True)
    return [
        Episode(
            {key: leaf[span] for key, leaf in observed.items()},
            demos.actions[span],
            {key: leaf[span] for key, leaf in following.items()},
            demos.rewards[span],
            bool(demos.terminals[span][-1]),
            bool(success[span][-1] if last_step_counts else success[span].any()),
        )
        for span in spans
    ]


def runs_of(task: str) -> Iterator[tuple[str, list[tuple[int, Path]]]]:
    """Each run's policies with their steps, in the order in which it found them."""
    found = [(re.fullmatch(r"(.+)-(\d+)", path.stem), path) for path in folder_of(task).glob("*.npz")]
    ordered = sorted((name[1], int(name[2]), path) for name, path in found if name)
    for run in dict.fromkeys(run for run, _, _ in ordered):
        yield run, [(steps, path) for name, steps, path in ordered if name == run]


def without_rewards(path: Path) -> ps.Demos:
    demos = ps.load_demos(path)
    return replace(demos, rewards=None, episodes=replace(demos.episodes, returns=None))


def cut_at_success(path: Path) -> ps.Demos:
    """As a teleoperator would have recorded them: nothing says more than where the episodes part."""
    demos, success = ps.load_demos(path), np.load(path)["success"]
    before = np.concatenate(
        [np.cumsum(np.r_[0, marks[:-1]]) == 0 for marks in np.split(success, demos.episodes.first_rows[1:])]
    )
    observations = {key: leaf[before] for key, leaf in leaves(demos.observations).items()}
    observations = observations if isinstance(demos.observations, dict) else demos.observations[before]
    starts = (demos.episodes.positions == 0)[before]
    return ps.load_demos(
        {"observations": observations, "actions": demos.actions[before], "episode_starts": starts}
    )

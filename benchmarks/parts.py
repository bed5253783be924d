"""What each part of a race's winner is worth: its recipe is cloned again, with that part switched off.

It needs the runs of `goal_runs.py` in --out. With `--only peer`, it trains LeRobot's policy on PushT.
"""

import dataclasses
import multiprocessing
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from blind import goals
from goal_runs import TELLING, joined, recording, success, trials
from harness import SEEDS, options, print_table, remembered
from peers import run_peer
from verdicts import picked

import psistar as ps
from psistar.deep.policies.recipe import Recipe
from psistar.deep.supervised import candidates, feature_search, windows

PEER_SECONDS, EPISODES = 900, 200

CHOICES: dict[str, dict[str, Any]] = {
    "as it is": {},
    "chunks": {"chunk": 1, "execute": 1},
    "history": {"history": 0},
    "modes": {"modes": 1},
    "relations": {"relations": False},
    "sparsity": {"sparsity": 0.0},
    "hindsight": {"hindsight": False},
}
RULES = {
    "angles": (feature_search, "_periods", lambda raw, _: np.zeros(raw.shape[1]), ["pusht"]),
    "targets": (feature_search, "TARGET", 0.0, ["pusht"]),
    "lagging columns": (feature_search, "_lagging", lambda *given: given[2] < 0, TELLING[:3]),
    "idle rows": (windows, "IDLE", 1.0, TELLING),
}
"""Each with the tasks whose data it applies to."""


def cloned(task: str, part: str, seed: int) -> float | None:
    """The clone's success, or None where the winner does not have the part."""
    winner = Recipe(**trials("goal", task)[0].folder.read_result()["recipe"] or {})
    recipe = dataclasses.replace(winner, **CHOICES.get(part, {}))
    if task not in RULES[part][3] if part in RULES else (recipe == winner and CHOICES.get(part)):
        return None

    def measure() -> float:
        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(candidates, "RECIPES", [recipe]))
            if part in RULES:
                patches.enter_context(mock.patch.object(*RULES[part][:3]))
            method = (
                ps.BC(candidates=1)
                if part == "all of them"
                else ps.BC(modes=recipe.modes, teacher=False, patience=1)
            )
            race = ps.prepare(
                recording(task), partial(goals()["make"], task), method=method, seed=seed, workers=1
            )
            while race.algorithm.cloning:
                race.algorithm.judged(True) if race.algorithm.entrant else race.algorithm.iterate()
        return success(task, race.algorithm.policy.episode)

    return remembered(f"part-{task}-{part}-seed{seed}", measure)


def main() -> None:
    if options().only == "peer":
        given = "lerobot", options().peers, "lerobot_pusht.py", recording("pusht"), PEER_SECONDS, EPISODES
        print(remembered("peer-pusht", lambda: run_peer(*given)))
        return
    tasks, parts = picked(list(TELLING)), [*CHOICES, *RULES, "all of them"]
    with multiprocessing.get_context("spawn").Pool(options().jobs) as pool:
        jobs = [(task, part, seed) for part in parts for task in tasks for seed in SEEDS]
        found = np.array(pool.starmap(cloned, jobs, 1), float).reshape(len(parts), len(tasks), -1)
    rows = []
    for part, own in zip(parts, found, strict=True):
        changes = (own - found[0])[np.isfinite(own)]
        error = changes.std(ddof=1) / np.sqrt(len(changes))
        cells = [joined(each) if np.isfinite(each[0]) else "" for each in own]
        rows.append([part, *cells, f"{changes.mean():+.2f} ± {error:.2f}" if changes.any() else ""])
    print_table(["Without", *tasks, "Mean change"], rows)


if __name__ == "__main__":
    main()

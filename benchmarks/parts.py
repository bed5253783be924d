"""What each part of a race's winner is worth: its recipe is cloned again, with that part switched off.

It needs the runs of `goal_runs.py` in --out. With `--only peer`, it trains LeRobot's policy on PushT.
`--only seam` tries angles on a task that turns on one.
"""

import dataclasses
import multiprocessing
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from blind import goals
from goal_runs import TELLING, joined, recording, success, trials
from harness import SEEDS, options, own_expert, print_table, remembered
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


def clone(demos: Any, env: Callable[[], gym.Env], recipe: Recipe, part: str, seed: int) -> ps.Policy:
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(candidates, "RECIPES", [recipe]))
        if part in RULES:
            patches.enter_context(mock.patch.object(*RULES[part][:3]))
        method = (
            ps.BC(candidates=1)
            if part == "all of them"
            else ps.BC(modes=recipe.modes, teacher=False, patience=1)
        )
        race = ps.prepare(demos, env, method=method, seed=seed, workers=1).algorithm
        while race.cloning:
            race.judged(True) if race.entrant else race.iterate()
    return race.policy


def cloned(task: str, part: str, seed: int) -> float | None:
    """The clone's success, or None where the winner does not have the part."""
    winner = Recipe(**trials("goal", task)[0].folder.read_result()["recipe"] or {})
    recipe = dataclasses.replace(winner, **CHOICES.get(part, {}))
    if task not in RULES[part][3] if part in RULES else (recipe == winner and CHOICES.get(part)):
        return None
    given = recording(task), partial(goals()["make"], task), recipe, part, seed
    return remembered(f"part-{task}-{part}-seed{seed}", lambda: success(task, clone(*given).episode))


def as_encoded(seen: np.ndarray) -> np.ndarray:
    """Pendulum's state as an encoder gives it, with an angle from 0 to 2π."""
    return np.stack([np.arctan2(seen[..., 1], seen[..., 0]) % np.float32(2 * np.pi), seen[..., 2]], axis=-1)


def encoded_pendulum() -> gym.Env:
    space = gym.spaces.Box(np.float32([0, -8]), np.float32([2 * np.pi, 8]))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), as_encoded, space)


def seam() -> None:
    """Every recipe, with and without angles, where the expert works at an angle's seam."""
    path, (random, expert) = own_expert("Pendulum-v1", "--steps 40000", 10)
    demos = ps.Demos.from_episodes((as_encoded(seen), a) for seen, a in ps.load_demos(path).each_episode())

    def scores(part: str) -> list[float]:
        policies = (
            clone(demos, encoded_pendulum, recipe, part, seed)
            for seed in SEEDS
            for recipe in candidates.RECIPES
        )
        return [
            (ps.evaluate(each, encoded_pendulum, 50).mean - random) / (expert - random) for each in policies
        ]

    whole, without = (
        np.array(remembered(f"seam-{part}", partial(scores, part))) for part in ("as it is", "angles")
    )
    means = (joined(each.reshape(len(SEEDS), -1).mean(axis=1)) for each in (whole, without))
    print_table(["With angles", "Without", "Mean change"], [[*means, mean_change(without - whole)]])


def mean_change(changes: np.ndarray) -> str:
    return f"{changes.mean():+.2f} ± {changes.std(ddof=1) / np.sqrt(len(changes)):.2f}"


def main() -> None:
    if options().only == "peer":
        given = "lerobot", options().peers, "lerobot_pusht.py", recording("pusht"), PEER_SECONDS, EPISODES
        print(remembered("peer-pusht", lambda: run_peer(*given)))
        return
    if options().only == "seam":
        seam()
        return
    tasks, parts = picked(list(TELLING)), [*CHOICES, *RULES, "all of them"]
    with multiprocessing.get_context("spawn").Pool(options().jobs) as pool:
        jobs = [(task, part, seed) for part in parts for task in tasks for seed in SEEDS]
        found = np.array(pool.starmap(cloned, jobs, 1), float).reshape(len(parts), len(tasks), -1)
    rows = []
    for part, own in zip(parts, found, strict=True):
        changes = (own - found[0])[np.isfinite(own)]
        cells = [joined(each) if np.isfinite(each[0]) else "" for each in own]
        rows.append([part, *cells, mean_change(changes) if changes.any() else ""])
    print_table(["Without", *tasks, "Mean change"], rows)


if __name__ == "__main__":
    main()

"""Make the corpus that verdicts are judged on: demonstrations, policies' episodes, and their true scores.

Each policy of a run is played with plain Gymnasium calls, so nothing that is being judged takes part.
The tasks with a goal need the packages that docs/benchmarks.md lists. `--only` picks tasks.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from blind import goals
from harness import options, recorded, whole_episodes
from stored import folder_of

import psistar as ps
from psistar.demos import leaves

TUNING = [
    *("pick-place", "fetch", "assembly", "peg-insert-side", "pusht", "door", "push", "basketball"),
    *("sweep-into", "hammer", "drawer-open", "ring"),
]
CHECKED = [
    *("door-open", "button-press-topdown", "window-close", "shelf-place"),
    *("coffee-push", "plate-slide", "box-close", "soccer"),
    *("reach", "faucet-open", "handle-pull", "bin-picking"),
    *("stick-push", "lever-pull", "dial-turn", "pick-out-of-hole"),
]
"""Their failures were looked at, and led to changes. Those of the next were not."""
UNSEEN = [
    *("push-wall", "pick-place-wall", "coffee-pull", "drawer-close"),
    *("window-open", "disassemble", "hand-insert", "peg-unplug-side"),
]
PLAIN = ps.BC(candidates=1)
GOAL_RUNS: dict[str, dict[str, Any]] = {
    "bc-3": {"method": PLAIN, "episodes": 3},
    "bc-10": {"method": PLAIN, "episodes": 10},
    "bc-25": {"method": PLAIN, "episodes": 25},
    "bc-brief": {"method": ps.BC(candidates=1, updates=200, teacher=False), "episodes": 10},
    "bc-5": {"method": PLAIN, "episodes": 5},
    "gail": {"episodes": 10, "steps": 30_000, "cloning": ps.Cloning(candidates=1)},
}
"""A race's winners would nearly all be good."""
GAIT_RUNS: dict[str, dict[str, dict[str, Any]]] = {
    "Hopper-v5": {
        "pairs": {"stride": 20, "steps": 70_000},
        "scratch": {"stride": 20, "steps": 160_000, "cloning": False},
    },
    "Walker2d-v5": {
        "pairs": {"stride": 20, "steps": 170_000},
        "pairs-again": {"stride": 20, "steps": 130_000, "seed": 1},
    },
    "HalfCheetah-v5": {"pairs": {"stride": 20, "steps": 70_000}, "few": {"stride": 80, "steps": 90_000}},
    "Ant-v5": {"pairs": {"stride": 20, "steps": 70_000}, "few": {"stride": 80, "steps": 70_000}},
    "Reacher-v5": {"whole": {"steps": 20_000}, "scratch": {"steps": 40_000, "cloning": False}},
    **{
        task: {
            "whole": {"episodes": 4, "steps": 40_000},
            "scratch": {"episodes": 4, "steps": 70_000, "cloning": False},
        }
        for task in ("CartPole-v1", "MountainCar-v0", "Acrobot-v1")
    },
    "Humanoid-v5": {"pairs": {"stride": 20, "steps": 90_000}},
}
GOAL_EPISODES, GAIT_EPISODES, FIRST_SEED = 50, 20, 500_000


def store(path: Path, env: gym.Env, actor: Callable[[int], Any], episodes: int, first_seed: int) -> None:
    """Episodes under D4RL's keys, with the task's `success` at each step."""
    if path.exists():
        return
    rows = [row for i in range(episodes) for row in goals()["play"](env, actor(i), first_seed + i)]
    flat = [leaves(row) for row in rows]
    arrays = {key: np.array([row[key] for row in flat]) for key in flat[0]}
    narrowed = {key: each.astype("f4") if each.dtype == float else each for key, each in arrays.items()}
    np.savez(path, **narrowed)
    print(path, file=sys.stderr)


def policies(demos: Any, env: Any, settings: dict[str, Any]) -> Iterator[tuple[int, ps.Policy]]:
    """The policy at each evaluation of a run, by its steps."""
    training = ps.prepare(demos, env, workers=1, selection=ps.Selection(verdict_episodes=1), **settings)
    for progress in training:
        if progress.row:
            yield progress.steps, training.algorithm.policy


def goal_task(name: str) -> None:
    folder, (make, script, _) = folder_of(name), goals()["entry"](name)
    env, demos = make(), options().data / "human" / f"{name}.npz"
    if script:
        store(demos := folder / "demos.npz", env, script, 30, 0)
        store(folder / "demonstrator-0.npz", env, script, GOAL_EPISODES, FIRST_SEED)
    if name == "fetch":
        store(folder / "mixed.npz", env, goals()["entry"]("fetch-mixed")[1], 30, 0)
    runs = GOAL_RUNS | ({"bc-all": {"method": PLAIN}} if name == "pusht" else {})
    for run, settings in runs.items():
        if not any(folder.glob(f"{run}-[0-9]*")):
            found = list(policies(demos, make, settings))
            # GAIL's first policy is a clone, which the corpus has already.
            for steps, policy in found[-1:] if len(found) < 3 else (found[len(found) // 2], found[-1]):
                store(folder / f"{run}-{steps}.npz", env, lambda _, p=policy: p, GOAL_EPISODES, FIRST_SEED)


def gait_demos(task: str) -> Path:
    return recorded(task, 80) if task == "Humanoid-v5" else whole_episodes(task)


def gait_task(task: str) -> None:
    folder, plain = folder_of(task), gym.make(task)
    env = gym.wrappers.TransformAction(plain, lambda action: action.astype(plain.action_space.dtype), None)
    for run, settings in GAIT_RUNS[task].items():
        if not any(folder.glob(f"{run}-[0-9]*")):
            for steps, policy in list(policies(gait_demos(task), task, settings)):
                store(folder / f"{run}-{steps}.npz", env, lambda _, p=policy: p, GAIT_EPISODES, FIRST_SEED)


def main() -> None:
    for task in (*GAIT_RUNS, *TUNING, *CHECKED, *UNSEEN):
        if re.search(options().only, task):
            (gait_task if task in GAIT_RUNS else goal_task)(task)


if __name__ == "__main__":
    main()

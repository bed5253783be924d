"""Fresh agents that see nothing but the reward of `--method airl`, which is given no other flag."""

import re
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import (
    SEEDS,
    Trial,
    derived,
    listed,
    options,
    over_seeds,
    own_expert,
    print_table,
    references,
    remembered,
    run_all,
    train,
    whole_episodes,
    without_actions,
)

import psistar as ps
from psistar import tabular
from psistar.deep.envs.task import EnvLike

MAZES = {
    False: [".....", ".....", "####.", ".....", "..G.."],
    True: [".....", ".....", ".####", ".....", "..G.."],
}
OTHER_SEED = 100
"""Is added to a run's, for the fresh agent."""
Measure = Callable[[Path, int], float]
"""The score of a fresh agent on a run's reward."""


def maze(moved: bool = False) -> gym.Env:
    return tabular.MDPEnv(tabular.gridworld(MAZES[moved], 0.98), max_steps=50)


def maze_demos(path: Path) -> None:
    world = tabular.gridworld(MAZES[False], 0.98)
    ps.save_demos(
        tabular.sample(world, tabular.soft_plan(world, -2.5 * ~world.terminal).policy, 300, 50), path
    )


def moved_maze_score(policy: ps.Policy) -> float:
    """From a uniform policy to the best one."""
    world = tabular.gridworld(MAZES[True], 0.98)
    tables = world.uniform_policy(), tabular.plan(world, world.reward).policy
    own = np.eye(4)[policy(np.arange(world.n_states))]
    worst, best, value = ((tabular.occupancy(world, each) * world.reward).sum() for each in (*tables, own))
    return (value - worst) / (best - worst)


def rewired_cheetah() -> gym.Env:
    """Its motors are wired the other way round at the back leg."""
    env = gym.make("HalfCheetah-v5")
    env.unwrapped.model.actuator_gear[:3] *= -1
    return env


def score(policy: Callable, env: EnvLike, scale: tuple[float, float]) -> float:
    return (ps.evaluate(policy, env, 20).mean - scale[0]) / (scale[1] - scale[0])


def fresh(env: EnvLike, steps: int, judge: Callable[[ps.Policy], float], run: Path, seed: int) -> float:
    agent = ps.train_expert(env, reward=run, steps=steps, seed=seed + OTHER_SEED, progress=False)
    return judge(agent.policy)


def with_sb3(scale: tuple[float, float], run: Path, seed: int) -> float:
    from stable_baselines3 import SAC

    agent = SAC("MlpPolicy", ps.load_reward(run).wrap(gym.make("Pendulum-v1")), seed=seed).learn(15_000)
    return score(lambda seen: agent.predict(seen, deterministic=True)[0], "Pendulum-v1", scale)


def plain(env: EnvLike, steps: int, scale: tuple[float, float]) -> Measure:
    return partial(fresh, env, steps, lambda policy: score(policy, env, scale))


def pendulum(actions: bool) -> tuple[str, dict[str, Measure]]:
    demos, scale = own_expert("Pendulum-v1", "--steps 40000", 10)
    measures = {"fresh": plain("Pendulum-v1", 50_000, scale)}
    if actions:
        return train(demos, "Pendulum-v1"), measures | {"sb3": partial(with_sb3, scale)}
    return train(without_actions(demos), "Pendulum-v1", "--state-only"), measures


def published(task: str, steps: int) -> tuple[str, dict[str, Measure]]:
    scale = references(task)
    measures = {"fresh": plain(task, steps, scale)}
    if task == "HalfCheetah-v5":
        measures["rewired"] = plain(rewired_cheetah, steps, scale)
        measures["copy"] = lambda run, _: score(ps.load_policy(run), rewired_cheetah, scale)
    return train(whole_episodes(task), task, "--episodes 4" if "v5" in task else ""), measures


def moved_maze() -> tuple[str, dict[str, Measure]]:
    return train(derived("maze", maze_demos), "rewards:maze"), {
        "fresh": partial(fresh, partial(maze, True), 30_000, moved_maze_score),
        "copy": lambda run, _: moved_maze_score(ps.load_policy(run)),
    }


def metaworld(name: str) -> tuple[str, dict[str, Measure]]:
    from blind import make
    from goal_runs import recording, success

    measure = partial(fresh, partial(make, name), 300_000, lambda policy: success(name, policy.episode))
    return train(recording(name), "blind:make", f"--env-kwargs name={name}"), {"fresh": measure}


TASKS = {
    "pendulum": partial(pendulum, True),
    "pendulum-unacted": partial(pendulum, False),
    "mountain-car": partial(published, "MountainCar-v0", 150_000),
    "maze": moved_maze,
    "hopper": partial(published, "Hopper-v5", 300_000),
    "cheetah": partial(published, "HalfCheetah-v5", 300_000),
    **{name: partial(metaworld, name) for name in ("drawer-open", "window-open")},
}


def measured(trial: Trial, label: str, measure: Measure) -> float | None:
    name = f"{trial.folder.path.name}-{label}"
    if re.search(options().only, name) or (options().out / f"{name}.json").exists():
        return remembered(name, lambda: measure(trial.folder.path, trial.seed))
    return None


def main() -> None:
    """--only is matched with TASK-seedN-AGENT."""
    rows = []
    for task, describe in TASKS.items():
        if not re.search(options().only.partition("-seed")[0], task):
            continue
        command, measures = describe()
        trials = over_seeds(task, f"{command} --method airl", (0, 1), SEEDS)
        names = {t: [f"{t.folder.path.name}-{label}" for label in measures] for t in trials}
        run_all((t for t in trials if any(re.search(options().only, each) for each in names[t])), only="")
        trials = [trial for trial in trials if trial.result()]
        checks = ", ".join(trial.result()["reward_check"] for trial in trials)
        spent = checks, listed(trials, "steps", ",.0f", 1000)
        for label, measure in measures.items():
            found = [each for trial in trials if (each := measured(trial, label, measure)) is not None]
            scores = ", ".join(f"{each:.2f}" for each in found)
            median = f"**{statistics.median(found):.2f}**" if found else ""
            rows.append([task, label, median, scores, *spent, listed(trials, "seconds", ".0f")])
    print_table(["Task", "Agent", "Median", "Scores", "Check", "Steps (thousands)", "Seconds"], rows)


if __name__ == "__main__":
    main()

"""Rows that are not the transitions they seem."""

from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

import psistar as ps
from psistar.demos import load_demos
from psistar.errors import InputError

EXPERTS = {
    "MountainCar-v0": lambda seen: 2 * (seen[:, 1] >= 0),
    "CartPole-v1": lambda seen: 1 * (seen @ [0, 0, 1, 0.02] > 0),
    "Pendulum-v1": lambda seen: np.sin(7 * seen[:, 2:]) + np.tanh(seen[:, 1:2]),
    "Acrobot-v1": lambda seen: 2 * (seen[:, 5] > 0),
}
NAMES = ("observations", "actions", "rewards", "terminals", "timeouts")


@cache
def logged(task, envs, mode="SameStep"):
    """Arrays shaped (steps, envs, ...)."""
    env = gym.make_vec(task, envs, "sync", vector_kwargs={"autoreset_mode": mode})
    seen, rows = env.reset(seed=0)[0], []
    for _ in range(650):
        following, *outcome, _ = env.step(actions := EXPERTS[task](seen))
        rows.append((seen, actions, *outcome))
        seen = following
    return dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True))


def stream(task, mode="SameStep"):
    return {name: each[:, 0] for name, each in logged(task, 1, mode).items()}


@pytest.mark.parametrize("task", EXPERTS)
def test_an_honest_log_raises_no_alarm(task):
    demos = load_demos(arrays := stream(task))
    assert (demos.notes, demos.observations.tolist()) == ((), arrays["observations"].tolist())


@pytest.mark.parametrize("task", EXPERTS)
@pytest.mark.parametrize("paid", [True, False])
def test_reset_rows_become_final_observations(task, paid):
    arrays, honest = stream(task, "NextStep"), load_demos(stream(task))
    final = np.flatnonzero((arrays["terminals"] | arrays["timeouts"])[:-1]) + 1
    arrays = {name: each for name, each in arrays.items() if paid or name != "rewards"}
    demos = load_demos(arrays)
    assert demos.observations.tolist() == honest.observations[: 650 - len(final)].tolist()
    ended = demos.episodes.last_rows[: len(final)]
    assert demos.next_observations[ended].tolist() == arrays["observations"][final].tolist()
    assert len(load_demos(arrays, reset_rows=False)) == 650


@pytest.mark.parametrize("task", EXPERTS)
@pytest.mark.parametrize("envs", [2, 4, 16])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_vector_envs_log_is_read_as_its_streams_whichever_axis_is_first(task, envs, mode):
    arrays = logged(task, envs, mode)
    swapped = {name: each.swapaxes(0, 1) for name, each in arrays.items()}
    demos = load_demos(arrays)
    assert demos.digest() == load_demos(swapped).digest()
    first = load_demos(stream(task, mode))
    assert demos.observations[: len(first) - 1].tolist() == first.observations[:-1].tolist()
    assert ("vector env's reset" in " ".join(demos.notes)) == (mode == "NextStep")


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_states_after_their_actions_are_refused_until_the_flag_says_so(task):
    arrays = stream(task)
    rows = slice(0, int((arrays["terminals"] | arrays["timeouts"]).argmax()) + 1)
    seen, done = (arrays[name][rows] for name in NAMES[:2])
    late = {"observations": seen[1:], "actions": done[:-1], "step": np.arange(len(seen) - 1)}
    with pytest.raises(InputError, match="--state-after-action True"):
        load_demos(late)
    mended = load_demos(late, state_after_action=True)
    assert (mended.observations.tolist(), mended.actions.tolist()) == (
        seen[1:-1].tolist(),
        done[1:-1].tolist(),
    )
    assert mended.next_observations.tolist() == seen[2:].tolist()
    assert len(load_demos(late, state_after_action=False)) == len(seen) - 1


def test_where_the_data_only_hints_at_that_an_experiment_on_the_task_settles_it():
    arrays = stream("MountainCar-v0")
    ends = np.flatnonzero(arrays["terminals"]) + 1
    episodes = list(zip(*(np.split(arrays[name], ends) for name in NAMES[:2]), strict=True))
    late = load_demos([(seen[1:], done[:-1]) for seen, done in episodes])
    with pytest.raises(InputError, match=r"effect of the next row's action.*--state-after-action True"):
        ps.prepare(late, "MountainCar-v0", method="bc")
    honest = load_demos(episodes)
    suspected, plain = (
        ps.prepare(replace(honest, maybe_shifted=hint), "MountainCar-v0", method="bc").problem.steps
        for hint in (True, False)
    )
    assert suspected == plain + 1000


def test_terminals_that_stay_on_end_no_episode_but_episodes_of_one_step_do():
    step, rng = np.tile(np.arange(100), 3), np.random.default_rng(0)
    arrays = {"obs": np.minimum(step, 40)[:, None] + rng.normal(size=(300, 2)) / 100, "terminals": step >= 40}
    assert load_demos(arrays | {"timeouts": step == 99}).episodes.rows.tolist() == [100] * 3
    assert load_demos(arrays).episodes.rows.tolist() == [100] * 3
    assert len(load_demos(arrays, terminals_stay_on=False).episodes) == 180
    hands = {"obs": rng.normal(size=(300, 2)), "terminals": rng.random(300) < 0.7}
    assert len(load_demos(hands).episodes) == hands["terminals"][:-1].sum() + 1

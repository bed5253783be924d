"""How episodes end is found from the task, where the file is silent or the spec is wrong."""

import gymnasium as gym
import numpy as np
import probes
import pytest
from gymnasium.wrappers import MaxAndSkipObservation, TimeLimit

import psistar as ps
from psistar.deep.envs.task import Task
from psistar.deep.envs.watching import watch
from psistar.demos import End


def settled(demos, env, **kwargs):
    task = Task(env, kwargs)
    return watch(task, demos).settle(demos, task)


def ends_of(demos):
    return {End(end).name for end in demos.episodes.ends}


def unmarked(demos):
    return probes.hand_stopped(demos, demos.episodes.steps)


def test_a_recording_that_was_stopped_is_no_termination_though_the_task_can_terminate():
    demos = settled(probes.hand_stopped(probes.corridor_demos(), range(12, 20)), "Corridor-v0")
    assert ends_of(demos) == {"UNKNOWN"}
    assert "stopped by hand" in demos.notes[-1]


def test_unmarked_ends_are_terminations_where_the_task_terminates_there():
    demos = unmarked(ps.record(probes.reach, gym.make("Reach-v0", ends=True), 20))
    assert ends_of(settled(demos, "Reach-v0", ends=True)) == {"TERMINATED"}
    assert ends_of(settled(demos, "Reach-v0")) == {"UNKNOWN"}


def test_terminals_at_a_limit_that_the_task_keeps_to_itself_are_truncations():
    demos = ps.Demos(np.tile(np.arange(7.0), 2), np.zeros(14), terminals=np.arange(14) % 7 == 6)
    assert ends_of(settled(demos, probes.Counter, limit=7)) == {"TRUNCATED"}
    declared = watch(task := Task(probes.Counter, {"limit": 7}), demos).settle(demos, task, declared=True)
    assert ends_of(declared) == {"TERMINATED"}


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: MaxAndSkipObservation(gym.make("Pendulum-v1"), 4), 50),
        (lambda: TimeLimit(gym.make("Pendulum-v1"), 1000), 200),
        (lambda: gym.make_vec("Pendulum-v1", 2, max_episode_steps=70), 70),
    ],
)
def test_the_step_limit_is_what_the_task_does(make, limit):
    assert watch(Task(make), ps.Demos(np.eye(3), np.ones((3, 1)))).step_limit == limit


def test_watching_stays_within_its_steps():
    assert 0 < watch(Task("Pendulum-v1"), ps.Demos(np.eye(3), np.ones((3, 1))), steps=30).steps <= 30


def test_for_bare_pairs_a_fall_is_found_that_the_demonstrated_actions_never_risk():
    rng = np.random.default_rng(0)
    balancing = ps.record(lambda seen: int(seen @ [0.5, 1, 10, 2] + rng.normal(0, 0.1) > 0), "CartPole-v1", 4)
    endings = watch(
        Task("CartPole-v1", {"max_episode_steps": 100}), ps.Demos(balancing.observations, balancing.actions)
    )
    assert endings.falls

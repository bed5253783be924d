import functools

import gymnasium as gym
import numpy as np
import probes
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import psistar as ps
from psistar.deep.data.collector import Collector
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import Task


def collect(env, rounds=1, length=6, seed=0):
    problem = Problem.without_demos(Task(env))
    policy = problem.new_policy(np.random.default_rng(0), ps.SAC(hidden=(4,)).architecture)
    collector = Collector(problem.task.envs(2, problem.limit), np.random.default_rng(seed))
    return [collector.collect(policy, length) for _ in range(rounds)], collector


def counters(mode, limits=(3, 3), **kwargs):
    makers = [functools.partial(probes.Counter, limit, **kwargs) for limit in limits]
    return makers[0] if mode is None else SyncVectorEnv(makers, autoreset_mode=mode)


@pytest.mark.parametrize("flags", [(False, True), (True, False), (True, True)])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_autoreset_mode_stores_the_same_transitions(mode, flags):
    rounds, collector = collect(counters(mode, flags=flags), rounds=2)
    for rows in rounds:
        assert rows.observation["observation"][:, :, 0].T.tolist() == [[0, 1, 2, 0, 1, 2]] * 2
        assert rows.next_observation["observation"][:, :, 0].T.tolist() == [[1, 2, 3, 1, 2, 3]] * 2
        assert rows.terminated[:, 0].tolist() == [False, False, flags[0]] * 2
        assert rows.first[:, 0].tolist() == [True, False, False] * 2
    assert collector.envs.steps == 24


def test_rows_that_claim_to_follow_each_other_do_when_members_reset_at_different_times():
    rounds, _ = collect(counters(AutoresetMode.NEXT_STEP, limits=(2, 50)), rounds=5)
    before, after, first = (
        np.concatenate([pick(rows) for rows in rounds])
        for pick in (
            lambda r: r.observation["observation"],
            lambda r: r.next_observation["observation"],
            lambda r: r.first,
        )
    )
    assert (after == before + 1).all()
    assert (before[1:] == after[:-1])[~first[1:]].all()


@pytest.mark.parametrize("vector", [False, True])
def test_neighbouring_seeds_share_no_stream(vector):
    def starts(seed):
        env = gym.make_vec("Corridor-v0", 4, vectorization_mode="sync") if vector else "Corridor-v0"
        return collect(env, seed=seed)[0][0].observation["observation"][0, :, 0].tolist()

    assert starts(0) == starts(0)
    assert len({*starts(0), *starts(1)}) == 2 * len(starts(0))


@pytest.mark.parametrize(("fail", "cause"), [("raise", "the motor burnt out"), ("nan", "NaN")])
def test_a_failing_task_is_reported_with_its_cause(fail, cause):
    with pytest.raises(ps.TrainingError, match=cause):
        collect(counters(None, fail=fail), length=10)


def test_the_step_limit_is_found_however_the_task_is_given():
    limited = functools.partial(gym.wrappers.TimeLimit, max_episode_steps=probes.LIMIT)
    for env in (
        "Corridor-v0",
        "probes:Corridor-v0",
        gym.make("Corridor-v0"),
        lambda: limited(probes.Corridor()),
        SyncVectorEnv([lambda: limited(probes.Corridor())]),
    ):
        assert Task(env).step_limit == probes.LIMIT
    assert Task("probes:Corridor").step_limit is None


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_plays_whole_episodes(mode):
    assert ps.evaluate(lambda observation: 0, counters(mode, limits=(2, 5)), episodes=3).lengths == (2, 5, 2)


def test_one_environment_object_is_used_as_it_is_and_never_twice_at_once():
    env = probes.Counter()
    env.limit = 4
    for given in (env, lambda: env):
        rows = collect(given, length=8)[0][0]
        assert rows.observation["observation"][:, :, 0].T.tolist() == [[0, 1, 2, 3] * 2]


def test_a_recording_names_its_task_only_if_the_id_alone_makes_it():
    assert ps.record(probes.finish_fast, "Corridor-v0", 1).env_id == "Corridor-v0"
    assert ps.record(probes.finish_fast, "Corridor-v0", 1, env_kwargs={"pay": 2}).env_id is None


def test_recording_keeps_terminations_and_time_limits_apart():
    finished, held = (probes.corridor_demos(expert, 3) for expert in (probes.finish_fast, probes.stay_alive))
    assert (finished.terminals.sum(), finished.timeouts.sum()) == (3, 0)
    assert (held.terminals.sum(), held.timeouts.sum()) == (0, 3)
    assert (finished.next_observations[finished.terminals] > 1).all()


def test_an_expert_at_rest_leaves_room_for_the_states_and_actions_of_a_start():
    rng = np.random.default_rng(0)
    resting = ps.Demos(rng.normal(0, 0.001, (50, 1)), rng.normal(-0.4, 0.003, (50, 1)))
    problem, blind = (
        Problem.of(resting, Task("Corridor-v0")),
        Problem.of(resting, Task(gym.make("Corridor-v0"))),
    )
    assert problem.normalizer({"observation": np.float32([[0.2]])}) < 3
    assert np.ptp([problem.actions.low, problem.actions.high]) == pytest.approx(
        10 * np.ptp([blind.actions.low, blind.actions.high]), rel=1e-3
    )

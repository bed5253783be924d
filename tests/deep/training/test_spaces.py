"""Every method and learner against every kind of space."""

import dataclasses

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import probes
import pytest
from gymnasium import spaces

import psistar as ps
from psistar.deep.envs.controllers import observation_at
from psistar.deep.rewards import outlook
from psistar.deep.training import beginners

EVERY_OBSERVATION = spaces.Dict(
    {
        "camera": spaces.Box(0, 255, (32, 48, 3), np.uint8),
        "arm": spaces.Dict(
            {"joints": spaces.Box(-1, 1, (2, 3), np.float64), "gear": spaces.Discrete(3, start=1)}
        ),
        "panel": spaces.Tuple(
            [spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4]), spaces.Box(0, 9, (), np.int32)]
        ),
    }
)
ACTIONS = {
    "Box": spaces.Box(np.float32([[6, 4], [-np.inf, 0]]), np.float32([[14, 6], [np.inf, np.inf]])),
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3], start=[5, 0]),
    "MultiBinary": spaces.MultiBinary(3),
}
# Methods and learners never meet except through rewards, so each appears once with every kind of action.
PAIRINGS = [
    ("gail", "sac", False),
    ("airl", "ppo", False),
    ("fem", "trpo", False),
    ("gtal", "ppo", True),
    ("dagger", None, False),
]


class Anything(gym.Env):
    observation_space = EVERY_OBSERVATION

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return SIGHTS[0], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return SIGHTS[self.steps], 0.0, self.steps == 3, False, {}


EVERY_OBSERVATION.seed(0)
SIGHTS = [EVERY_OBSERVATION.sample() for _ in range(4)]


def recorded(action_space):
    action_space.seed(0)

    def expert(observation):
        assert EVERY_OBSERVATION.contains(observation)
        return action_space.sample()

    return expert, ps.record(expert, lambda: Anything(action_space), 4)


@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.parametrize(("method", "learner", "state_only"), PAIRINGS)
def test_a_round_is_collected_and_its_update_traced(method, learner, state_only, kind):
    expert, demos = recorded(ACTIONS[kind])
    learner = learner and dataclasses.replace(getattr(ps, learner.upper())(), round_steps=16)
    method = ps.DAgger(expert, round_steps=16) if method == "dagger" else method
    options = {"method": method, "learner": learner, "state_only": state_only}
    algorithm = ps.prepare(demos, lambda: Anything(ACTIONS[kind]), **options).algorithm
    loop, traced, algorithm.cloning = algorithm.loop, [], False
    update = loop._compiled

    def trace_only(*arguments):
        traced.append(jax.eval_shape(update, *arguments))
        return arguments[0], arguments[2], {}

    loop._compiled = trace_only
    algorithm.iterate()
    (players, buffer, _), before = traced[0], eqx.filter(loop.state, eqx.is_array)
    assert [leaf.shape for leaf in jax.tree.leaves(players)] == [
        leaf.shape for leaf in jax.tree.leaves(before)
    ]
    assert buffer.rows.observation["camera"].dtype == np.uint8


@pytest.mark.parametrize("kind", ACTIONS)
def test_cloning_saving_and_loading_keep_the_space_whatever_the_key_order(kind, tmp_path):
    _, demos = recorded(ACTIONS[kind])
    assert demos.observations["camera"].dtype == np.uint8
    method = ps.BC(hidden=(4,), updates=100, batch_size=4)
    run = ps.imitate(demos, lambda: Anything(ACTIONS[kind]), method=method, out=tmp_path, steps=1)
    observation = observation_at(EVERY_OBSERVATION, demos.observations, 1)
    action = ps.load_policy(tmp_path)(dict(reversed(observation.items())))
    assert ACTIONS[kind].contains(action)
    np.testing.assert_array_equal(action, run.policy(observation))


def test_an_image_task_is_cloned_through_the_cnn():
    demos = ps.record(probes.walk_to_beacon, "Beacon-v0", 200, env_kwargs={"image": True})
    run = ps.imitate(demos, "Beacon-v0", method=ps.BC(updates=500, batch_size=64), env_kwargs={"image": True})
    assert (run.policy(demos.observations) == demos.actions).mean() > 0.98


def test_other_spaces_are_refused_before_training():
    with pytest.raises(ps.InputError, match=r"(?i)dict actions|actions must be"):
        ps.train_expert(lambda: Anything(spaces.Dict({"a": spaces.Discrete(2)})), steps=10)


def test_beginners_take_every_kind_of_observation_and_a_vector_env(tmp_path, monkeypatch):
    monkeypatch.setattr(beginners, "CEILINGS", (600, 650))
    monkeypatch.setattr(outlook, "UPDATES", 10)
    env = gym.vector.SyncVectorEnv([lambda: Anything(ACTIONS["Box"])] * 2)
    method, demos = ps.AIRL(attempts=1, action_reward=True, hidden=(4,)), recorded(ACTIONS["Box"])[1]
    few = {"selection": ps.Selection(episodes=1), "cloning": ps.Cloning(updates=100)}
    run = ps.imitate(demos, env, method=method, stopping=ps.Stopping(matched=1e9), out=tmp_path, **few)
    assert run.outcome.reward_check in ("passed", "failed")
    assert -2 <= run.reward(SIGHTS[0], demos.actions[0]) <= 0
    assert "camera" in ps.report(run, animation=False).read_text().partition("influence</h4>")[2][:2000]

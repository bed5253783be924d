"""Tasks that are written in JAX."""

import functools
import importlib.util
import signal

import gymnasium as gym
import jax
import jax.numpy as jnp
import killing
import numpy as np
import onnxruntime
import pytest

import psistar as ps
from psistar.deep.data.collector import Collector
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import play, play_compiled
from psistar.deep.envs.jax_tasks import JaxEnv, Simulator
from psistar.deep.envs.task import Task
from psistar.deep.policies.architecture import Architecture
from psistar.deep.training.loop import Loop

pytestmark = pytest.mark.xdist_group("compiled")
CARTPOLE = "gymnax/CartPole-v1"
LINE = gym.spaces.Box(-10, 10, (1,))


def begin(key):
    return (x := jax.random.uniform(key, (1,))), x


def walk(key, x, action):
    """It gains 1 a step from a start within (0, 1), and terminates past 3."""
    return x + 1, x + 1, action[0], x[0] + 1 > 3


def counting(limit):
    return Task(functools.partial(JaxEnv, Simulator(begin, walk, LINE, LINE, limit)))


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


@pytest.fixture(scope="module")
def demos():
    return ps.record(balance, "CartPole-v1", 3)


@pytest.mark.parametrize(("limit", "length", "terminates"), [(9, 3, True), (2, 2, False)])
def test_rounds_hold_true_successors_and_go_on_across_their_ends(limit, length, terminates):
    rng, task = np.random.default_rng(0), counting(limit)
    policy = Problem.without_demos(task).new_policy(rng, Architecture((), "tanh"))
    collector = Collector(task.envs(4, 100), rng, keeps_rewards=True)
    rows = jax.tree.map(lambda *parts: np.concatenate(parts), *(collector.collect(policy, 5) for _ in "ab"))
    seen, step = rows.observation["observation"][..., 0], np.arange(10)[:, None] % length
    np.testing.assert_allclose(rows.next_observation["observation"][..., 0], seen + 1)
    assert (np.floor(seen) == step).all()
    assert (rows.first == (step == 0)).all()
    assert (rows.terminated == (terminates & (step == length - 1))).all()
    np.testing.assert_allclose(rows.task_reward, 10 * rows.action[..., 0], atol=1e-5)
    assert len(np.unique(seen[rows.first])) == rows.first.sum()  # each episode has a start of its own
    assert len(np.unique(rows.draw)) == rows.draw.size
    assert collector.envs.steps == 40


def test_the_compiled_loop_plays_the_episodes_that_single_steps_do():
    envs = counting(9).envs(4, 100)
    stepped = play(lambda: lambda seen: -seen["observation"], envs, [5, 6, 7], 100)
    compiled = play_compiled(lambda seen, rng: (-seen["observation"], None), envs, [5, 6, 7])
    jax.tree.map(np.testing.assert_array_equal, stepped, compiled)
    assert envs.steps == 2 * 3 * 3


def test_a_simulator_that_gives_nan_is_named():
    task = Task(lambda: JaxEnv(Simulator(begin, lambda k, x, a: walk(k, x * jnp.nan, a), LINE, LINE, 5)))
    with pytest.raises(ps.TrainingError, match="NaN"):
        play_compiled(lambda seen, rng: (seen["observation"], None), task.envs(2, 5), [0])


@pytest.mark.parametrize("env", [CARTPOLE, "gymnax/Pendulum-v1"])
def test_a_gymnax_time_limit_is_no_termination(env):
    controller = balance if env == CARTPOLE else lambda _: np.zeros(1)
    played = ps.record(controller, env, 1, env_kwargs={"max_steps_in_episode": 30})
    assert (len(played), played.terminals.any()) == (30, False)


def test_an_unknown_task_or_argument_is_refused():
    for env, kwargs in (("gymnax/Nothing-v0", {}), (CARTPOLE, {"weight": 2})):
        with pytest.raises(ps.InputError, match=r"cannot make gymnax"):
            Task(env, kwargs)


def test_gail_learns_on_gymnax_resumes_exactly_and_exports(demos, tmp_path, monkeypatch):
    options = {"learner": "ppo", "cloning": False, "steps": 120_000, "progress": False}
    run = ps.imitate(demos, CARTPOLE, out=tmp_path / "whole", **options)
    assert run.outcome.match in ("close", "rough")
    assert ps.evaluate(run.policy, "CartPole-v1", 5).mean > 400

    def step(self, *data, real=Loop.step):
        if self.collector.envs.steps == 8192:
            signal.raise_signal(signal.SIGINT)
        return real(self, *data)

    monkeypatch.setattr(Loop, "step", step)
    with pytest.raises(ps.Interrupted):
        ps.imitate(demos, CARTPOLE, out=tmp_path / "broken", **options)
    ps.resume(tmp_path / "broken", progress=False)
    assert killing.contents(tmp_path / "broken") == killing.contents(run.path)

    ps.export_onnx(run.policy, tmp_path / "policy.onnx")
    [actions] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"observation": demos.observations}
    )
    np.testing.assert_array_equal(actions, run.policy(demos.observations))


@pytest.mark.skipif(not importlib.util.find_spec("mujoco_playground"), reason="it needs the mjx extra")
def test_a_playground_task_ends_at_its_limit():
    played = ps.record(
        lambda _: np.ones(1), "playground/CartpoleBalance", 1, env_kwargs={"episode_length": 20}
    )
    assert (len(played), played.terminals.any()) == (20, False)
    assert played.observations[-1, 0] > played.observations[0, 0]  # the cart was pushed

"""Workers and devices change where the work is done, and nothing else."""

import os
import subprocess
import sys
import threading
import time

import gymnasium as gym
import jax
import numpy as np
import probes
import pytest
from gymnasium.utils.env_checker import data_equivalence

import psistar as ps
from psistar.deep.core.machine import Machine
from psistar.deep.data.collector import Collector
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import Task

STILL = np.zeros(1, np.float32)


def slow_corridor(failing=False, lock=None, by_process=False):
    """Its class is local, so a worker can only get it by value."""

    class Slow(gym.Wrapper):
        def step(self, action):
            time.sleep(0.002)
            observation, _, *rest = self.env.step(action)
            if failing and action[0] == 1:
                raise RuntimeError("the motor burnt out")
            return observation + (os.getpid() if by_process else 0), os.getpid(), *rest

    return lambda: (lock, Slow(gym.wrappers.TimeLimit(probes.Corridor(), 5)))[1]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("psistar.deep.envs.task.cores", lambda: 2)


def collected(factory, workers=None):
    """The transitions, the steps counted, and the processes that took them."""
    task = Task(factory)
    task.start_workers(STILL, workers)
    policy = Problem.without_demos(task).new_policy(np.random.default_rng(0), ps.SAC().architecture)
    rows = Collector(task.envs(4, 100), np.random.default_rng(0), keeps_rewards=True).collect(policy, 12)
    task.close()
    return rows._replace(task_reward=None)._asdict(), task.steps, set(rows.task_reward.ravel())


def test_a_slow_task_is_spread_over_the_cores_with_the_same_result():
    *spread, processes = collected(slow_corridor())
    *alone, process = collected(slow_corridor(), workers=1)
    assert (len(processes), process) == (2, {os.getpid()})
    assert data_equivalence(tuple(spread), tuple(alone), exact=True)


@pytest.mark.parametrize(
    "obstacle", [{"lock": threading.Lock()}, {"by_process": True}], ids=["unpicklable", "different"]
)
def test_a_task_that_cannot_be_the_same_elsewhere_stays_here(obstacle, caplog):
    assert collected(slow_corridor(**obstacle))[1:] == (6, {os.getpid()})
    assert "stays on one core" in caplog.text


def test_evaluation_uses_the_workers_too():
    problem = Problem.without_demos(Task(slow_corridor()))
    policy = problem.new_policy(np.random.default_rng(0), ps.SAC().architecture)
    assert len(set(ps.record(policy, slow_corridor(), 2).rewards)) == 2  # each step pays its process's id


def test_a_program_that_never_closes_its_task_still_ends():
    script = (
        "from psistar.deep.envs.task import *; (t := Task('CartPole-v1')).start_workers(0, 2); print(t.steps)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120).strip() == b"6"


def test_a_failure_in_a_worker_is_reported_with_its_cause():
    task = Task(slow_corridor(failing=True))
    task.start_workers(STILL)
    envs = task.envs(2, 100)
    envs.reset([0, 1])
    with pytest.raises(ps.TrainingError, match="RuntimeError: the motor burnt out"):
        envs.step(np.float32([[0], [1]]))
    task.close()


def test_training_happens_on_the_chosen_device():
    learner = ps.SAC(hidden=(), critics=1)
    training = ps.prepare(
        probes.corridor_demos(),
        "Corridor-v0",
        method="fem",
        learner=learner,
        device="cpu:1",
        steps=9000,
        cloning=ps.Cloning(updates=100),
    )
    next(progress for progress in training if training.algorithm.steps)
    assert {leaf.device for leaf in jax.tree.leaves(training.algorithm.loop.state.learner)} == {
        jax.devices("cpu")[1]
    }


@pytest.mark.parametrize("name", ["abacus", "cpu:9", "cpu:first"])
def test_a_missing_device_is_refused_with_those_that_there_are(name):
    with pytest.raises(ps.InputError, match="JAX sees"):
        ps.prepare(probes.corridor_demos(), "Corridor-v0", device=name)


@pytest.mark.parametrize(
    ("device", "given", "expected"),
    [
        ("cpu", "--other", ["--other"]),
        ("GPU:1", "--other", ["--xla_gpu_deterministic_ops=true", "--other"]),
        ("gpu", "--xla_gpu_deterministic_ops=false", ["--xla_gpu_deterministic_ops=false"]),
    ],
)
def test_a_gpu_is_made_deterministic_unless_the_user_has_chosen(monkeypatch, device, given, expected):
    monkeypatch.setenv("XLA_FLAGS", given)
    Machine(device)
    assert os.environ["XLA_FLAGS"].split() == expected

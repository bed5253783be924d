"""GAIL with SAC, a warm start and the cloning term, on demonstrations that cloning alone cannot follow."""

import itertools
import signal

import killing
import numpy as np
import probes
import pytest

import psistar as ps

pytestmark = pytest.mark.xdist_group("default recipe")

ENV = "probes:Ridge-v0"
TOP = 0.2


def train(out):
    """The expert wanders on the ridge's top and steers back from beyond it, but no steering is shown."""
    rng = np.random.default_rng(0)

    def expert(observation):
        return probes.stay_alive(observation) if abs(observation[0]) > TOP else rng.uniform(-0.6, -0.2, 1)

    whole = ps.record(expert, ENV, 8)
    on_top = np.abs(whole.observations[:, 0]) <= TOP
    demos = ps.Demos(whole.observations[on_top], whole.actions[on_top])
    return ps.imitate(demos, ENV, learner=ps.SAC(hidden=(32,)), steps=16_000, out=out)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_a_poor_clone_gets_better(run):
    clone, last = run.metrics[0], run.metrics[-1]
    assert clone["distance"] > 1
    assert clone["episode_length"] < probes.LIMIT
    assert last["distance"] < 0.3
    assert np.abs(ps.record(run.policy, ENV, 10).observations).max() < 2 * TOP
    assert f"Before GAIL, the clone was at a distance of {clone['distance']:.3f}" in str(run.outcome)


def test_the_cloning_term_stays_on_and_holds_the_policy_near_the_demonstrations(run):
    assert 0 < run.metrics[-1]["cloning_loss"] < 0.03


def test_stopped_midway_and_resumed_it_ends_bit_for_bit_the_same(run, tmp_path, monkeypatch):
    taken, step = itertools.count(), probes.Ridge.step

    def step_until_ctrl_c(self, action):
        if next(taken) == 9000:
            signal.raise_signal(signal.SIGINT)
        return step(self, action)

    monkeypatch.setattr(probes.Ridge, "step", step_until_ctrl_c)
    with pytest.raises(ps.Interrupted) as interruption:
        train(tmp_path)
    assert run.steps / 3 < interruption.value.run.steps < 2 * run.steps / 3
    ps.resume(tmp_path)
    assert killing.contents(tmp_path) == killing.contents(run.path)

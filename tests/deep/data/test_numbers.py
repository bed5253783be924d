"""Numbers and frames that reach the learner as they were recorded."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from probes import LIMIT, Beacon, Corridor, corridor_demos, stay_alive

import psistar as ps
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.envs.episodes import MAX_FRAMES, with_frames
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.evaluate import play_task
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.scaling import fit_action_scaler
from psistar.demos import infer_spaces

NORTHING = 5_334_000.0
"""Where float32 counts in halves."""


def far_corridor():
    space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    moved = gym.wrappers.TransformObservation(Corridor(), lambda seen: seen.astype(float) + NORTHING, space)
    return gym.wrappers.TimeLimit(moved, LIMIT)


def test_a_far_origin_costs_no_precision_in_cloning_practice_a_saved_run_or_an_export(tmp_path):
    demos = ps.record(lambda seen: stay_alive(seen - NORTHING), far_corridor, 8)
    cloning = ps.Cloning(candidates=1, updates=300, teacher=False)
    ps.imitate(demos, far_corridor, cloning=cloning, steps=2000, stop_early=False, out=tmp_path / "run")
    ps.resume(tmp_path / "run", far_corridor, steps=4000)
    policy, seen = ps.load_policy(tmp_path / "run"), demos.observations
    assert abs(policy(seen) - demos.actions).mean() < demos.actions.std() / 4

    last = ps.load_run(tmp_path / "run").metrics[-1]
    assert last["steps"] > 2000
    assert last["distance"] < 0.1

    ps.export_onnx(policy, tmp_path / "policy.onnx")
    (acted,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": seen})
    assert acted == pytest.approx(policy(seen), abs=1e-4)


def test_far_actions_keep_their_precision():
    actions = NORTHING + np.linspace(0, 0.1, 11)[:, None]
    scaler = fit_action_scaler(infer_spaces(ps.Demos(actions - NORTHING, actions))[1], actions)
    assert scaler.encode(actions).ravel() == pytest.approx(np.linspace(-1, 1, 11), abs=1e-5)


def test_whole_numbers_are_a_quantity_unless_their_order_means_nothing():
    seen = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    level = (20 + 20 * seen[:, 0] * seen[:, 1]).round().astype(int)
    named = np.random.default_rng(0).permutation(41)[level]
    assert isinstance(infer_spaces(ps.Demos(seen, level))[1], spaces.Box)
    assert isinstance(infer_spaces(ps.Demos(seen, named))[1], spaces.Discrete)
    assert infer_spaces(ps.Demos(seen, level // 10))[1] == spaces.Discrete(4)


def test_large_bounds_are_bounds_and_a_types_largest_value_is_none():
    assert fit_action_scaler(spaces.Box(0, 2e6)).high == 2e6
    assert fit_action_scaler(spaces.Box(0, np.finfo("f4").max)).high == 3


@pytest.mark.parametrize("vector", [False, True])
def test_a_task_that_changes_its_action_changes_no_recording(vector):
    class Doubling(gym.Wrapper):
        def step(self, action):
            action *= 2
            return self.env.step(action)

    def make():
        return Doubling(gym.make("Corridor-v0"))

    policy = ps.prepare(corridor_demos(), method="bc").algorithm.policy if vector else None
    demos = ps.record(
        policy or (lambda _: np.float32([0.4])), gym.vector.SyncVectorEnv([make]) if vector else make, 1
    )
    assert demos.actions == pytest.approx(policy(demos.observations) if policy else 0.4, abs=1e-6)


def test_an_evaluation_keeps_few_frames_and_a_recording_all():
    def make():
        return gym.wrappers.TimeLimit(Beacon(image=True), 1000)

    def restless(seen):
        return np.random.default_rng(next(steps)).integers(-1, 2, 2)

    steps = iter(range(1000))
    (judged,) = play_task(restless, Task(make, None), 1, 0)
    steps = iter(range(1000))
    recorded = ps.record(restless, make, 1)
    rows, frames = with_frames(judged.observations)
    assert MAX_FRAMES / 2 <= len(rows) <= MAX_FRAMES
    assert (len(recorded), len(set(np.diff(rows)))) == (1000, 1)
    assert (frames["observation"] == recorded.observations[rows]).all()


def test_a_buffer_that_holds_few_steps_says_so(caplog):
    for width, said in ((10, False), (100_000, True)):
        seen = {"observation": np.zeros((2, 1, width), np.uint8)}
        flags = np.zeros((2, 1), bool)
        like = Transitions(
            *(dict.fromkeys(Transitions._fields) | {"observation": seen, "terminated": flags}).values()
        )
        Buffer.empty(like, 100_000, ObservationNormalizer.identity(width))
        assert ("holds only" in caplog.text) == said

import gymnasium as gym
import numpy as np
import onnxruntime
import probes
import pytest

import psistar as ps
from psistar.deep.envs.masks import allowed, with_mask

pytestmark = pytest.mark.xdist_group("masks")

SMALL = {"hidden": (8,)}
LEARNERS = {"sac": ps.SAC(warmup=0, expert_share=0.25, **SMALL), "ppo": ps.PPO(round_steps=256, **SMALL)}
TASKS = {
    "info": lambda: gym.make("Fenced-v0"),
    "method": lambda: gym.make("Fenced-v0", by="method"),
    "vector info": lambda: gym.make_vec("Fenced-v0", 8),
    "vector method": lambda: gym.make_vec("Fenced-v0", 8, by="method"),
}


def prepared(task, learner="sac"):
    whole = ps.record(probes.as_choice(probes.stay_alive), "ChoiceCorridor-v0", 4)
    demos = ps.Demos(whole.observations, whole.actions)  # so that the task is watched too
    settings = {"cloning": ps.Cloning(updates=200), "learner": LEARNERS[learner], "steps": 3000}
    training = ps.prepare(demos, TASKS[task], **settings)
    for _ in training:
        pass
    assert training.algorithm.steps
    return training


@pytest.mark.parametrize("task", TASKS)
def test_no_forbidden_action_is_ever_taken(task):
    policy = prepared(task).policy  # the task raises on one
    assert len(ps.record(policy, TASKS[task], 8, sample=True).episodes) == 8


def test_an_on_policy_learner_sees_the_probabilities_that_acted():
    training = prepared("info", "ppo")
    batch = training.algorithm.loop.buffer.all()
    probabilities = np.exp(training.policy.actor(batch.state, batch.mask)._log_probs())
    assert (probabilities[~np.asarray(batch.mask)] == 0).all()
    assert np.asarray(batch.mask)[np.asarray(batch.action) == 1].all()


def test_a_policy_and_its_export_take_the_mask(tmp_path):
    training = prepared("info")
    policy, seen, masks = training.policy, np.zeros((3, 1), np.float32), np.eye(3, dtype=bool)
    assert policy(seen, action_mask=masks).tolist() == [-1, 0, 1]
    assert [policy.episode()(seen[0], mask) for mask in masks] == [-1, 0, 1]
    ps.export_onnx(policy, tmp_path / "p.onnx")
    plain, masked = (onnxruntime.InferenceSession(tmp_path / name) for name in ("p.onnx", "p-episode.onnx"))
    assert [port.name for port in plain.get_inputs()] == ["observation"]
    assert masked.run(None, {"observation": seen, "allowed_actions": masks})[0].tolist() == [-1, 0, 1]
    with pytest.raises(ps.InputError, match="3 choices"):
        policy(seen[0], action_mask=[1, 0])
    for rows in (training.algorithm.loop.buffer.rows, training.problem.expert.rows):
        assert (rows.action.shape[-1], rows.draw) == (1, None)


def test_a_policy_that_knows_fewer_choices_than_its_task_obeys_their_masks():
    demos = ps.Demos(np.float32([[0.0], [1.0]] * 5), np.array([0, 1] * 5))
    policy = ps.imitate(demos, method=ps.BC(updates=100, **SMALL)).policy
    assert set(ps.record(policy, "Fenced-v0", 8).actions.tolist()) == {0, 1}


def test_each_choice_has_its_own_part_of_a_mask():
    space = gym.spaces.MultiDiscrete([2, 3], start=[0, 5])
    [_, mask] = with_mask([0.0], (np.int8([0, 1]), np.int8([0, 1, 1])), space).values()
    assert allowed(np.array([[0, 7], [1, 5]]), np.stack([mask] * 2), space).tolist() == [[1, 7], [1, 6]]
    with pytest.raises(ps.TrainingError, match="needs 5 entries"):
        with_mask([0.0], [1, 1], space)

import numpy as np
import probes
import pytest

import psistar as ps
from psistar.deep.data.bonus import STAY, Bonus, BonusEnvs
from psistar.deep.envs.task import Task
from psistar.demos.goal_inference import infer_goal

GOAL = infer_goal(ps.record(probes.reach, "Reach-v0", 20))


def paid(weights, **task):
    """At each step of one of the expert's episodes: the bonus, and the task's reward."""
    envs = BonusEnvs(Task(lambda: probes.Reach(**task)).envs(1, 100), weights, GOAL, discount=0.9)
    envs.reset([0])
    steps = []
    while not (steps and steps[-1].ended):
        steps.append(envs.step(probes.reach(envs.observations["observation"][0])[None]))
    return np.array([(step.bonus[0], step.reward[0]) for step in steps]).T


def test_the_goal_pays_most_at_its_centre_and_practice_does_not_linger_there():
    bonus, _ = paid(Bonus(goal=2))
    assert bonus[0] < 0.1
    assert bonus[-1] == pytest.approx(2, abs=0.01)
    assert np.count_nonzero(bonus >= 2 / np.e) == STAY + 1


def test_the_tasks_reward_is_paid_once_and_a_last_success_for_ever():
    bonus, reward = paid(Bonus(task_reward=3), ends=True)
    assert bonus.tolist() == (3 * reward).tolist()
    np.testing.assert_allclose(paid(Bonus(success=3), ends=True)[0], 30 * reward)


def test_the_tasks_reward_counts_only_when_asked_for_and_the_run_says_so():
    def train(pay, **options):
        settings = {"cloning": False, "learner": ps.SAC(hidden=(4,), warmup=0), "env_kwargs": {"pay": pay}}
        return ps.imitate(probes.corridor_demos(), "Corridor-v0", steps=1500, **settings | options)

    def reward_seen(run):
        return run.metrics[-1]["reward"]

    added = train(5.0, add_reward=2)
    assert reward_seen(train(5.0)) == reward_seen(train(0.0)) == pytest.approx(reward_seen(added) - 10, abs=1)
    assert "was added to the imitation reward (its reward at weight 2)" in str(added.outcome)
    with pytest.raises(ps.InputError, match="bc learns from no reward"):
        ps.prepare(probes.corridor_demos(), "Corridor-v0", method="bc", add_reward=1)
    with pytest.raises(ps.InputError, match='no "success"'):
        ps.prepare(probes.corridor_demos(), "Corridor-v0", add_success=1)

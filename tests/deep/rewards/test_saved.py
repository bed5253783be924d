import gymnasium as gym
import numpy as np
import probes
import pytest
import twins

import psistar as ps
from psistar.app.cli import main

pytestmark = pytest.mark.xdist_group("reward")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    demos, out = probes.corridor_demos(), tmp_path_factory.mktemp("airl")
    return ps.imitate(demos, "probes:Corridor-v0", method="airl", cloning=False, steps=12_000, out=out)


def test_the_stored_reward_is_the_learned_one_for_one_step_or_a_batch(run):
    reward, places = ps.load_reward(run.path), np.float32([[0.0], [0.8]])
    np.testing.assert_array_equal(reward(places), run.reward(places))
    assert reward(places[0]) == pytest.approx(reward(places)[0], abs=1e-5)
    assert reward(places[0]) > reward(places[1])


def test_the_wrapper_pays_it_and_charges_for_an_end_that_the_expert_never_meets(run):
    env = run.reward.wrap(gym.make("Corridor-v0", pay=7.0))
    observation, terminated = env.reset(seed=0)[0], False
    while not terminated:
        expected = run.reward(observation)
        observation, paid, terminated, _, info = env.step(np.float32([1]))
        assert info["task_reward"] == 7
        assert paid < expected - 10 if terminated else paid == expected


def test_a_new_agent_learns_from_that_reward_against_the_tasks_own(run, tmp_path):
    main(f"expert --reward {run.path} --env-kwargs pay=-5 --steps 12000 --out {tmp_path}".split())
    assert probes.mean_length(ps.load_policy(tmp_path), "Corridor-v0") == probes.LIMIT


def test_an_expert_learns_what_the_task_pays_for():
    paid, charged = (
        ps.train_expert("Corridor-v0", learner=ps.SAC(), env_kwargs={"pay": pay}, steps=12_000)
        for pay in (1, -1)
    )
    assert probes.mean_length(paid.policy, "Corridor-v0") == probes.LIMIT
    assert probes.mean_length(charged.policy, "Corridor-v0") < 6.5


@pytest.mark.parametrize("method", ["gail", "fem"])
def test_a_sampled_method_nears_its_exact_twin(method):
    gap, uniform_gap = twins.twin_gaps(method, seed=0, steps=14_000)
    assert gap < uniform_gap / 2

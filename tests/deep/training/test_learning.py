"""Small whole runs without cloning, so that the adversary and the learner do the work."""

import dataclasses

import jax
import numpy as np
import probes
import pytest
from twins import trained

import psistar as ps

SMALL_SAC = ps.SAC(hidden=(64, 64))
LEARNERS = {
    "sac": (SMALL_SAC, 12_000),
    "ppo": (ps.PPO(round_steps=512), 30_000),
    "trpo": (ps.TRPO(round_steps=512), 30_000),
}


def last_policy(demos, env, steps, **options):
    """The policy as training leaves it, since picking the best could hide a reward of the wrong sign."""
    return trained(demos, env, steps, **options).policy


@pytest.mark.parametrize(
    ("learner", "env"), [*((name, "Corridor-v0") for name in LEARNERS), ("sac", "ChoiceCorridor-v0")]
)
def test_the_same_settings_stay_alive_and_finish_fast(learner, env):
    settings, steps = LEARNERS[learner]
    lengths = []
    for expert in (probes.stay_alive, probes.finish_fast):
        demos = ps.record(probes.as_choice(expert) if "Choice" in env else expert, env, 8)
        lengths.append(probes.mean_length(last_policy(demos, env, steps, learner=settings), env))
    # Doing nothing ends an episode after about 17 steps, and the fast expert takes 5.
    assert lengths[0] == probes.LIMIT
    assert lengths[1] < 6.5


def test_bare_pairs_of_an_expert_who_terminates_do_not_teach_it_to_linger():
    whole = probes.corridor_demos(probes.finish_fast)
    policy = last_policy(
        ps.Demos(whole.observations, whole.actions), "Corridor-v0", 12_000, learner=SMALL_SAC
    )
    assert probes.mean_length(policy, "Corridor-v0") < 6.5


def test_observations_alone_are_enough():
    demos = dataclasses.replace(probes.corridor_demos(), actions=None)
    policy = last_policy(demos, "Corridor-v0", 12_000, state_only=True, learner=SMALL_SAC)
    assert probes.mean_length(policy, "Corridor-v0") == probes.LIMIT


def test_the_inverse_model_recovers_the_experts_actions():
    rng = np.random.default_rng(0)  # random actions, which only the successor gives away
    demos = probes.corridor_demos(lambda observation: rng.uniform(-1, 1, 1))
    training = ps.prepare(demos, "Corridor-v0", state_only=True, learner=ps.PPO(round_steps=512, epochs=1))
    for _ in range(6):
        training.algorithm.iterate()
    guessed = training.algorithm.loop.state.inverse.label(training.problem.expert.spread()).action
    # The task's noise alone makes an error of 0.11, and the best constant one of 0.5.
    assert np.abs(guessed - demos.actions).mean() < 0.2


def test_nothing_recompiles_after_the_first_round(caplog):
    training = ps.prepare(probes.corridor_demos(), "Corridor-v0", cloning=False, steps=14_000)
    rounds = iter(training)
    with jax.log_compiles():
        while not training.algorithm.steps:
            next(rounds)
        assert "Compiling" in caplog.text
        caplog.clear()
        assert sum(progress.row is not None for progress in rounds) >= 2
    assert "Compiling" not in caplog.text

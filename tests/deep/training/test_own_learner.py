from typing import Any, NamedTuple

import equinox as eqx
import jax
import probes
import pytest

import psistar as ps


class State(NamedTuple):
    actor: Any


class Greedy:
    """A policy gradient on each step's own reward. It inherits nothing, and is no dataclass."""

    discount, entropy_weight = 0.5, 0.0
    architecture = ps.Architecture(hidden=(), activation="tanh", initial_std=0.5)
    schedule = ps.Collection(
        envs=4, round_steps=64, memory=64, lagged=False, evaluation_interval=1000, ceiling=10_000
    )

    def init(self, rng, policy):
        return State(policy.actor)

    def update(self, state, key, buffer, reward, cloning):
        batch = buffer.all()
        paid = reward(batch)
        advantage = (paid - paid.mean()) / (paid.std() + 1e-6)
        slope = eqx.filter_grad(
            lambda actor: (advantage * actor(batch.state).log_prob(batch.rows.draw)).mean()
        )
        actor = jax.tree.map(lambda old, step: old + 0.05 * step, state.actor, slope(state.actor))
        return State(actor), {"paid": paid.mean()}


def test_a_users_own_learner_learns_and_is_logged_saved_and_resumed(tmp_path):
    demos, env = probes.corridor_demos(probes.finish_fast), "probes:Corridor-v0"
    run = ps.imitate(
        demos, env, method=ps.GAIL(hidden=(8,)), learner=Greedy(), cloning=False, steps=12_000, out=tmp_path
    )
    assert run.metrics[0]["episode_length"] > 12
    assert probes.mean_length(ps.load_policy(tmp_path), env) < 6.5
    assert "paid" in run.metrics[-1]
    with pytest.raises(ps.InputError, match="Pass it again"):
        ps.resume(tmp_path, steps=15_000)
    resumed = ps.resume(tmp_path, steps=15_000, learner=Greedy())
    assert resumed.metrics[: len(run.metrics)] == run.metrics
    assert resumed.metrics[-1]["episode_length"] < 6.5
    assert resumed.steps > run.steps

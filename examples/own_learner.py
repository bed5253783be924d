"""A learner is any object with these six members. This one is REINFORCE, with a time-wise baseline."""

from typing import NamedTuple

import jax.numpy as jnp
import optax

import psistar as ps

ADAM = optax.adam(0.03)


class State(NamedTuple):  # any tree of arrays that has an `actor`
    optimized: ps.Optimized

    @property
    def actor(self):
        return self.optimized.model


class Reinforce:
    discount, entropy_weight = 0.95, 0.0
    architecture = ps.Architecture(hidden=(16,), activation="tanh")
    schedule = ps.Collection(envs=8, round_steps=1024, evaluation_interval=5000)

    def init(self, rng, policy):
        return State(ps.Optimized.start(policy.actor, ADAM))

    def update(self, state, key, buffer, reward, cloning):
        batch, rows = buffer.all(), buffer.rows  # the round: flat, and shaped (time, env)
        rewards, no_values = reward(batch).reshape(rows.first.shape), jnp.zeros(rows.first.shape)
        goes_on = jnp.roll(~rows.first, -1, axis=0)
        returns = ps.advantages(rewards, no_values, no_values, rows.terminated, goes_on, self.discount, 1.0)
        advantage = (returns - returns.mean(axis=1, keepdims=True)).ravel() / (returns.std() + 1e-6)

        def loss(actor):
            gain = (actor(batch.state).log_prob(batch.rows.draw) * advantage).mean()
            return cloning(actor, key) - gain, {"reward": rewards.mean()}

        optimized, metrics = state.optimized.step(ADAM, loss)
        return State(optimized), metrics


def swing(observation):
    return 0 if observation[4] > 0 else 2


demos = ps.record(swing, "Acrobot-v1", episodes=8)
run = ps.imitate(demos, "Acrobot-v1", learner=Reinforce(), cloning=False, steps=50_000)
result = ps.evaluate(run.policy, "Acrobot-v1")
print(result)

"""A network is any Equinox module from (N, inputs) to (N, outputs). Settings take its factory."""

import tempfile

import equinox as eqx
import jax
import numpy as np

import psistar as ps


class Gelu(eqx.Module):
    layers: eqx.nn.MLP

    def __call__(self, batch):
        return jax.vmap(self.layers)(batch)


def gelu(rng, inputs, outputs):
    key = jax.random.key(rng.integers(2**31))
    return Gelu(eqx.nn.MLP(inputs, outputs, width_size=32, depth=2, activation=jax.nn.gelu, key=key))


def swing_up(observation):
    cos, sin, speed = observation
    missing_energy = 15 * (1 - cos) - speed**2 / 2
    return np.clip([-10 * sin - 2 * speed if cos > 0.85 else speed * missing_energy], -2, 2)


demos = ps.record(swing_up, "Pendulum-v1", episodes=8)
with tempfile.TemporaryDirectory() as folder:
    ps.imitate(
        demos,
        "Pendulum-v1",
        method=ps.GAIL(network=gelu),
        learner=ps.SAC(network=gelu),
        cloning=False,  # so that all it learns comes through the discriminator and the critics
        steps=40_000,
        out=folder,
    )
    policy = ps.load_policy(folder, network=gelu)  # a run holds weights, and never code
result = ps.evaluate(policy, "Pendulum-v1", episodes=5)
print(result)

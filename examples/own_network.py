"""A network is any Equinox module from (N, inputs) to (N, outputs). Settings take its factory."""

import tempfile

import equinox as eqx
import jax

import psistar as ps


class Gelu(eqx.Module):
    layers: eqx.nn.MLP

    def __call__(self, batch):
        return jax.vmap(self.layers)(batch)


def gelu(rng, inputs, outputs):
    key = jax.random.key(rng.integers(2**31))
    return Gelu(eqx.nn.MLP(inputs, outputs, width_size=32, depth=1, activation=jax.nn.gelu, key=key))


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


demos = ps.record(balance, "CartPole-v1", episodes=4)
with tempfile.TemporaryDirectory() as folder:
    ps.imitate(
        demos,
        "CartPole-v1",
        method=ps.GAIL(network=gelu),
        learner=ps.SAC(network=gelu),
        steps=8000,
        out=folder,
    )
    policy = ps.load_policy(folder, network=gelu)  # a run holds weights, and never code
result = ps.evaluate(policy, "CartPole-v1", episodes=5)
print(result)

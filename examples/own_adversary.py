"""An adversary is any object with `init`, `update` and `reward`. This one pays for staying near the data."""

import jax.numpy as jnp

import psistar as ps


class NearestExample:
    def init(self, rng, game, expert):
        return expert.spread(200).state  # the state of an adversary is any tree of arrays

    def update(self, examples, key, game, expert, learner):
        visited = learner.sample(key, 128)
        return examples, {"nearness": self.reward(examples, visited).step.mean()}

    def reward(self, examples, batch):
        distances = jnp.linalg.norm(batch.state[:, None] - examples, axis=-1)
        return ps.Reward(step=jnp.exp(-distances.min(axis=1)), absorbing=0.0)


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


demos = ps.record(balance, "CartPole-v1", episodes=4)
run = ps.imitate(demos, "CartPole-v1", method=NearestExample(), cloning=False, steps=30_000)
result = ps.evaluate(run.policy, "CartPole-v1")
print(result)

"""An adversary is any object with `init`, `update` and `reward`. This one narrows the energy distance."""

import jax.numpy as jnp
import numpy as np

import psistar as ps


def mean_distance(states, others):
    return jnp.linalg.norm(states[:, None] - others, axis=-1).mean(axis=1)


class EnergyDistance:
    """It pays for being nearer to the expert's states than to the learner's own."""

    def init(self, rng, game, expert):
        examples = expert.spread(200).state
        return examples, examples  # the state of an adversary is any tree of arrays

    def update(self, state, key, game, expert, learner):
        examples, visited = state[0], learner.sample(key, 200).state
        return (examples, visited), {"gap": mean_distance(visited, examples).mean()}

    def reward(self, state, batch):
        examples, visited = state
        step = mean_distance(batch.state, visited) - mean_distance(batch.state, examples)
        # `absorbing` is paid for every step after a termination, and Pendulum has none. Where a task has,
        # beware of survival bias: a `step` that is always above `absorbing` teaches staying alive, and
        # one always below it teaches ending early, whatever the expert did.
        return ps.Reward(step=step, absorbing=0.0)


def swing_up(observation):
    cos, sin, speed = observation
    missing_energy = 15 * (1 - cos) - speed**2 / 2
    return np.clip([-10 * sin - 2 * speed if cos > 0.85 else speed * missing_energy], -2, 2)


demos = ps.record(swing_up, "Pendulum-v1", episodes=8)
run = ps.imitate(demos, "Pendulum-v1", method=EnergyDistance(), cloning=False, steps=25_000)
result = ps.evaluate(run.policy, "Pendulum-v1")
print(result)

"""The sampled methods on a gridworld, without cloning, against their exact twins."""

import gymnasium as gym
import jax
import numpy as np

import psistar as ps
from psistar import tabular

DISCOUNT = 0.9
SIDE = 4
PLACES = np.indices((SIDE, SIDE)).reshape(2, -1).T / (SIDE - 1)
FEATURES = np.c_[PLACES, PLACES**2]


class Discounted(gym.Wrapper):
    """Each step is the last with probability 1 − γ, so that plain counts follow the discounted occupancy."""

    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, self.np_random.random() > DISCOUNT, info


def trained(demos, env, steps, **options):
    """The algorithm as it stands after so many steps."""
    algorithm = ps.prepare(demos, env, cloning=False, **options).algorithm
    while algorithm.steps < steps:
        algorithm.iterate()
    return algorithm


def probabilities(policy, mdp):
    states = policy.normalizer({"observation": np.arange(mdp.n_states)})
    return np.asarray(jax.nn.softmax(policy.actor(states).logits.astype(float)), float)


def normalised(table):
    return table / table.sum(axis=1, keepdims=True)


def twin_gaps(method: str, seed: int, steps: int = 30_000) -> tuple[float, float]:
    """How far the sampled method's policy, and a uniform one, end up from the exact twin's.

    For GAIL it is the total variation between occupancies, and else the distance between mean features.
    """
    mdp = tabular.gridworld(["S..."] + ["...."] * 3, DISCOUNT, slip=0.2, reward=np.arange(SIDE**2) == 11)
    expert = tabular.soft_plan(mdp, 3 * mdp.reward).policy

    def env():
        return Discounted(tabular.MDPEnv(mdp))

    rng = np.random.default_rng(seed)
    demos = ps.record(lambda state: rng.choice(4, p=expert[state]), env, 1000, seed=10_000 * seed)
    counts = np.zeros((mdp.n_states, 4))
    np.add.at(counts, (demos.observations, demos.actions), mdp.mass / len(demos))
    sampled, twin = {
        "gail": lambda: (ps.GAIL(), tabular.gail(mdp, counts, entropy=ps.SAC().entropy_weight)),
        "fem": lambda: (ps.FEM(features=_features), tabular.projection(mdp, FEATURES, counts)),
        "gtal": lambda: (ps.GTAL(features=_features), tabular.lpal(mdp, np.c_[FEATURES, -FEATURES], counts)),
    }[method]()
    learned = normalised(
        probabilities(
            trained(demos, env, steps, method=sampled, learner=ps.SAC(discount=DISCOUNT), seed=seed).policy,
            mdp,
        )
    )

    def gap(policy):
        difference = (tabular.occupancy(mdp, policy) - tabular.occupancy(mdp, twin.policy)) / mdp.mass
        return (
            np.abs(difference).sum() / 2
            if method == "gail"
            else np.linalg.norm(difference.sum(axis=1) @ FEATURES)
        )

    return gap(learned), gap(mdp.uniform_policy())


def _features(states, actions):
    return jax.numpy.asarray(FEATURES)[states]

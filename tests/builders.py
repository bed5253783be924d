"""Policies and buffers made by hand, for tests that need no training."""

import jax
import numpy as np
from gymnasium import spaces

from psistar.app.runs.storage import write_snapshot
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.scaling import fit_action_scaler, normalizer_from_bounds
from psistar.deep.policies.serialization import policy_snapshot

PLAIN = spaces.Box(-2, 2, (2,))
"""A space whose normalizer changes nothing."""


def make_policy(architecture, action_space, seed=0):
    """One whose last layer is not near zero, so that its actions depend on the state."""
    rng = np.random.default_rng(seed)
    policy = Policy.create(
        rng, normalizer_from_bounds(PLAIN), fit_action_scaler(action_space, None), architecture
    )
    jolted = jax.tree.map(lambda leaf: leaf + np.float32(rng.normal(0, 0.2, leaf.shape)), policy.actor)
    return policy.with_actor(jolted)


def make_buffer(
    states, actions, terminated=None, first=None, draw=None, rewards=None, ending_rate=0.0, successors=None
):
    """From arrays of shape (time, env, ...). By default each state is its own successor."""
    shape, observation = np.shape(states)[:2], {"observation": np.float32(states)}
    flags = [
        np.zeros(shape, bool) if given is None else np.array(given, bool) for given in (terminated, first)
    ]
    following = observation if successors is None else {"observation": np.float32(successors)}
    rows = Transitions(observation, np.float32(actions), following, *flags, draw, rewards)
    return jax.device_put(
        Buffer(rows, normalizer_from_bounds(PLAIN), np.int32(shape[0]), np.float32(ending_rate))
    )


def explored_buffer(policy, steps=64):
    """One round of the policy's own draws, made on the host as the loop makes them."""
    rng = np.random.default_rng(1)
    states = np.float32(rng.normal(size=(steps, 2)))
    draw, action = policy.explore({"observation": states}, rng)
    return make_buffer(states[:, None], action[:, None], draw=draw[:, None])


def no_cloning(actor, key):
    return 0.0


def save_policy(policy, path):
    write_snapshot(path, policy_snapshot(policy))

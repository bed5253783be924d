"""Random MDPs and plain dense references for the tests of the exact methods."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

from psistar import tabular


def random_mdp(rng, states=6, actions=3, discount=0.9, horizon=None, ends=False, masked=False):
    transitions = rng.dirichlet(np.full(states, 0.4), (states, actions))
    if ends:
        transitions = 0.9 * transitions + 0.1 * np.eye(states)[-1]
    available = rng.random((states, actions)) < (0.7 if masked else 2)
    available[np.arange(states), rng.integers(actions, size=states)] = True
    available[0] = True
    terminal = [states - 1] if ends else []
    start = rng.dirichlet(np.ones(states))
    return tabular.MDP(transitions, start, discount, horizon=horizon, terminal=terminal, available=available)


def random_policy(rng, mdp):
    odds = (0.05 + rng.random(mdp.policy_shape)) * mdp.available
    return odds / odds.sum(axis=-1, keepdims=True)


def on_random_mdps(examples=25):
    """Run test(mdp, rng) on discounted, ending and finite-horizon MDPs, the same ones every time."""

    def decorate(test):
        @settings(derandomize=True, deadline=None, max_examples=examples, database=None)
        @given(
            seed=st.integers(0, 10**6),
            kind=st.sampled_from([(0.5, None), (0.95, None), (1, 4), (0.8, 3)]),
            ends=st.booleans(),
            masked=st.booleans(),
        )
        def run(seed, kind, ends, masked):
            rng = np.random.default_rng(seed)
            test(random_mdp(rng, rng.integers(3, 8), rng.integers(2, 5), *kind, ends, masked), rng)

        run.__name__ = test.__name__
        return run

    return decorate


def wide_mdp(rng, states, odds, discount):
    """Two actions whose successors lie anywhere, so that a factorisation would fill in."""
    k = len(odds)
    entries = (
        np.tile(odds, 2 * states),
        rng.integers(states, size=2 * states * k),
        np.arange(2 * states + 1) * k,
    )
    return tabular.MDP(sparse.csr_array(entries, (2 * states, states)), np.full(states, 1 / states), discount)


def value_iteration(mdp, reward, temperature):
    values = np.zeros(mdp.n_states)
    for _ in range(mdp.horizon or 600):
        q = np.where(mdp.available, reward + mdp.discount * mdp.dense_transitions @ values, -np.inf)
        values = q.max(axis=1)
        if temperature:
            values = values + temperature * np.log(special.softmax(q / temperature, axis=1).max(axis=1) ** -1)
    return values


def finite_differences(function, x, step=1e-5):
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))])

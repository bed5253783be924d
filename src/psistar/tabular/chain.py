"""An MDP under one policy: values run backwards through it, and visits forwards."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular import graphs
from psistar.tabular.checks import refuse_where
from psistar.tabular.linear import EXACT, DenseSystem, SparseSystem
from psistar.tabular.mdp import MDP

FEW_STATES = 150
LONGEST_EPISODE = 1e12
"""An expected length past this cannot be told from an endless one."""
FIX_FOR_ENDLESS = "give a horizon, or a discount below 1"


class EndlessError(InputError):
    """An undiscounted sum that does not converge."""


class Chain:
    """With a horizon, policies, values and visits all have the step as their first axis.

    `dynamics(step)` replaces the MDP's transitions, for the model of 2008.
    """

    def __init__(
        self, mdp: MDP, policy: np.ndarray, dynamics: Callable[[int], sparse.csr_array] | None = None
    ) -> None:
        self.mdp = mdp
        self.policy = policy
        self._own_dynamics = dynamics is None
        self.dynamics = dynamics or (lambda step: mdp.transitions)

    def values(self, reward: np.ndarray) -> np.ndarray:
        """V = Σ_a π (r + γPV), for a reward over pairs."""
        return self.accumulate(np.einsum("...a,...a->...", self.policy, reward))

    def accumulate(self, income: np.ndarray, tolerance: float = EXACT) -> np.ndarray:
        """V = income + γ P_π V, for an income over states."""
        if self.mdp.horizon is None:
            return self._system.solve(income, tolerance=tolerance)
        values = income.copy()
        for step in reversed(range(self.mdp.horizon - 1)):
            future = (self.dynamics(step) @ values[step + 1]).reshape(self.mdp.available.shape)
            values[step] += self.mdp.discount * np.einsum("sa,sa->s", self.policy[step], future)
        return values

    def flow(self, source: np.ndarray) -> np.ndarray:
        """ρ = π d, where d = source + γPᵀρ. The source may be signed."""
        if self.mdp.horizon is None:
            return self.policy * self._system.solve(source, transposed=True)[:, None]
        rho = np.empty(self.mdp.policy_shape)
        arrivals = np.zeros(self.mdp.n_states)
        for step in range(self.mdp.horizon):
            rho[step] = self.policy[step] * (source[step] + arrivals)[:, None]
            arrivals = self.mdp.discount * (rho[step].ravel() @ self.dynamics(step))
        return rho

    def occupancy(self) -> np.ndarray:
        """ρ from the MDP's start, in the policy's shape."""
        return np.maximum(self.flow(start_source(self.mdp)), 0)

    def advantages(self, features: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray, Any]]:
        """Q − V with each of the (S, A, K) features as the reward: ∂ log π / ∂w, for a soft-optimal policy.

        Each comes after the index of its step, and before the next step's values (S, K) and the dynamics that
        lead to them. Steps come last first, to hold one at a time. With a horizon, the features may have
        the step as a first axis.
        """
        if self.mdp.horizon is None:
            following = self._system.solve(_mean_over_actions(self.policy, features))
            steps: list[tuple[int, Any]] = [(0, ...)]
        else:
            following = np.zeros((self.mdp.n_states, features.shape[-1]))
            steps = [(step, step) for step in reversed(range(self.mdp.horizon))]
        for step, index in steps:
            q = (self.dynamics(step) @ (self.mdp.discount * following)).reshape(features.shape[-3:])
            q += features[step] if features.ndim == 4 else features
            values = _mean_over_actions(self.policy[index], q)
            q -= values[:, None]
            yield index, q, following, self.dynamics(step)
            following = values

    @property
    def factorised(self) -> bool:
        """Whether solving came to a factorisation."""
        return self._system.factorised

    @cached_property
    def _system(self) -> DenseSystem | SparseSystem:
        mdp, weights = self.mdp, self.mdp.discount * self.policy
        if mdp.undiscounted:
            refuse_where(
                ~graphs.reachable((graphs.action_sums(weights) @ self.dynamics(0)).T, mdp.terminal),
                lambda state: f"The policy never ends from state {state}: {FIX_FOR_ENDLESS}.",
                EndlessError,
            )
        system: DenseSystem | SparseSystem
        if mdp.n_states <= FEW_STATES and self._own_dynamics:
            system = DenseSystem(_mean_over_actions(weights, mdp.dense_transitions))
        else:
            system = SparseSystem(graphs.action_sums(weights) @ self.dynamics(0), mdp.width)
        if mdp.undiscounted:
            try:
                lengths = system.solve(np.ones(mdp.n_states))
            except RuntimeError:  # How SuperLU reports a singular matrix.
                lengths = np.where(mdp.terminal, 1, np.inf)
            refuse_where(
                ~((lengths > 0) & (lengths < LONGEST_EPISODE)),
                lambda state: f"The policy all but never ends from state {state}: {FIX_FOR_ENDLESS}.",
                EndlessError,
            )
        return system


def start_source(mdp: MDP) -> np.ndarray:
    """The start distribution as a source of flow: with a horizon, it enters at step 0."""
    if mdp.horizon is None:
        return mdp.start
    source = np.zeros((mdp.horizon, mdp.n_states))
    source[0] = mdp.start
    return source


def _mean_over_actions(policy: np.ndarray, table: np.ndarray) -> np.ndarray:
    return (policy[:, None] @ table)[:, 0]

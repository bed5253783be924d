"""What a policy does in an MDP: its occupancy measure, its value and its entropy."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from psistar.tabular.chain import Chain
from psistar.tabular.graphs import action_sums
from psistar.tabular.mdp import MDP


def occupancy(mdp: MDP, policy: ArrayLike, *, by_step: bool = False) -> np.ndarray:
    """ρ(s, a) = Σ_t γ^t P(s_t = s, a_t = a), of shape (S, A) and mass 1/(1 − γ) unless episodes end.

    With a horizon, `by_step` keeps the terms of the sum apart, as (T, S, A).
    """
    rho = Chain(mdp, mdp.as_policy(policy)).occupancy()
    return rho if by_step else over_steps(rho)


def policy_from_occupancy(mdp: MDP, rho: ArrayLike) -> np.ndarray:
    """π = ρ / Σ_a ρ, in the shape of ρ. In a state never visited, it is uniform."""
    rho = mdp.as_pair_weights("occupancy", rho)
    visits = rho.sum(axis=-1, keepdims=True)
    return np.where(visits > 0, rho / np.where(visits > 0, visits, 1), mdp.uniform_policy())


def evaluate(mdp: MDP, policy: ArrayLike, reward: ArrayLike) -> np.ndarray:
    """The expected discounted return from each state at the first step, (S,)."""
    values = Chain(mdp, mdp.as_policy(policy)).values(mdp.as_reward(reward))
    return values if mdp.horizon is None else values[0]


def causal_entropy(mdp: MDP, policy: ArrayLike) -> float:
    """H = E Σ_t −γ^t log π(a_t | s_t)."""
    return occupancy_entropy(occupancy(mdp, policy, by_step=True))


def occupancy_entropy(rho: np.ndarray) -> float:
    """H = −Σ ρ log(ρ / Σ_a ρ), which is concave in ρ."""
    return float(special.entr(rho).sum() - special.entr(rho.sum(axis=-1)).sum())


def over_steps(rho: np.ndarray) -> np.ndarray:
    return rho.sum(axis=0) if rho.ndim == 3 else rho


def flow_matrix(mdp: MDP) -> sparse.csr_array:
    """F, such that the occupancy measures are the ρ ≥ 0 with Fρ = start: Σ_a ρ(s, a) − γ Σ P(s | ·) ρ.

    With a horizon, each step has its own block of rows and of columns.
    """
    leaving = action_sums(np.ones(mdp.available.shape))
    arriving = mdp.discount * mdp.transitions.T
    if mdp.horizon is None:
        return sparse.csr_array(leaving - arriving)
    same, earlier = sparse.eye_array(mdp.horizon), sparse.eye_array(mdp.horizon, k=-1)
    return sparse.csr_array(sparse.kron(same, leaving, "csr") - sparse.kron(earlier, arriving, "csr"))

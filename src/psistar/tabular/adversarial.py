"""GAIL (Ho & Ermon 2016) without samples or networks: a convex program over occupancy measures."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from psistar.errors import InputError
from psistar.tabular.chain import Chain, EndlessError
from psistar.tabular.checks import refuse_past, require_count
from psistar.tabular.expert import Expert, expert_occupancy
from psistar.tabular.fit import Fit, as_history
from psistar.tabular.graphs import action_sums
from psistar.tabular.guesses import doubting_guesses
from psistar.tabular.linear import MAX_WIDTH, factorise
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import flow_matrix, occupancy_entropy
from psistar.tabular.planning import plan

MAX_STATES = 100_000
FLOOR = 1e-30
"""Added to the learner's ρ, so that a pair which it never reaches has a finite reward."""


class _Learner(NamedTuple):
    """A policy, facing its best discriminator."""

    log_policy: np.ndarray
    rho: np.ndarray
    reward: np.ndarray
    value: float
    loss: float


def gail_regulariser(cost: ArrayLike, expert_rho: ArrayLike) -> float:
    """ψ(c) = E_E[−c − log(1 − e^c)], which is infinite unless c < 0."""
    c = np.asarray(cost, dtype=float)
    return float(np.sum(expert_rho * (-c - np.log(-np.expm1(c))))) if (c < 0).all() else np.inf


def gail_conjugate(rho: np.ndarray, expert_rho: np.ndarray) -> float:
    """ψ*(ρ − ρ_E) = max_D Σ ρ log D + ρ_E log(1 − D), at the best D = ρ / (ρ + ρ_E).

    For measures of mass 1/(1 − γ), it is (2 JS − log 4)/(1 − γ).
    """
    return float((special.entr(rho + expert_rho) - special.entr(rho) - special.entr(expert_rho)).sum())


@doubting_guesses
def gail(
    mdp: MDP, expert: Expert, *, entropy: float = 0.0, tolerance: float = 1e-6, max_iterations: int = 300
) -> Fit:
    """Minimise ψ*(ρ − ρ_E) − λH(ρ), where λ is `entropy`, by damped Newton steps from the uniform policy.

    The reward −log D is positive, so it would pay for never ending. As if it led to an absorbing state where
    D = ½, an end therefore earns log 2 a step, and the reward is −log 2D. That tends to 0 wherever the expert
    goes, so it cannot be used again. The run stops when the best response to it proves the objective within
    `tolerance`, per unit of mass, of its least. With a horizon, occupancies are matched step by step, and
    the reward is (T, S, A).
    """
    if not 0 <= entropy < np.inf:
        raise InputError(f"The weight of the entropy must be finite and at least 0, not {entropy}.")
    require_count("max_iterations", max_iterations)
    fix = "use maximum causal entropy or projection, which need no factorisation"
    refuse_past(MAX_STATES, (mdp.horizon or 1) * mdp.n_states, "The states (times steps) of exact GAIL", fix)
    refuse_past(MAX_WIDTH, mdp.width, "The states that it takes to cut this MDP in two, at least,", fix)
    target = expert_occupancy(mdp, expert, by_step=True)
    flow = flow_matrix(mdp)

    def play(logits: np.ndarray) -> _Learner:
        log_policy = special.log_softmax(np.where(mdp.available, logits, -np.inf), axis=-1)
        rho = Chain(mdp, np.exp(log_policy)).occupancy()
        mismatch = gail_conjugate(rho, target) + np.log(2) * (rho.sum() - target.sum())
        reward = np.log1p(target / (rho + FLOOR)) - np.log(2)
        bonus = entropy * occupancy_entropy(rho)
        value = float(np.vdot(rho, reward) + bonus)
        return _Learner(np.maximum(log_policy, np.log(FLOOR)), rho, reward, value, mismatch - bonus)

    learner, damping, history = play(np.zeros(mdp.policy_shape)), 1.0, []
    for _ in range(max_iterations):
        gap = np.inf
        with suppress(EndlessError):
            gap = plan(mdp, learner.reward, entropy).value - learner.value
        history.append({"objective": learner.loss, "duality gap": gap})
        if converged := bool(gap <= tolerance * target.sum()):
            break
        gain, curvature = learner.reward - entropy * learner.log_policy, 1 - np.exp(-learner.reward) / 2
        step = _newton_step(flow, learner.rho, gain, curvature + damping, entropy)
        damping *= 5
        with suppress(EndlessError):
            trial = play(learner.log_policy + step)
            if trial.loss <= learner.loss + 1e-13 * abs(learner.loss):
                learner, damping = trial, max(damping / 15, 1e-6)
    divergence = gail_conjugate(learner.rho / learner.rho.sum(), target / target.sum()) / 2 + np.log(2)
    return Fit(
        "Exact GAIL",
        mdp,
        np.exp(learner.log_policy) * mdp.available,
        converged,
        as_history(history),
        reward=learner.reward,
        figures={"Jensen-Shannon divergence": float(divergence)},
    )


def _newton_step(
    flow: sparse.csr_array, rho: np.ndarray, gain: np.ndarray, curvature: np.ndarray, entropy: float
) -> np.ndarray:
    """The relative change x = δρ/ρ that is best to second order, and keeps the flow equations.

    With v as their multipliers, it solves (curvature + λ)x − λ E_π x = gain − Fᵀv and F(ρx) = 0.
    """
    rho = rho + FLOOR
    reach = rho / (curvature + entropy)
    # The Hessian is a diagonal less one rank-one term per state, and so is its inverse.
    by_state = action_sums(reach)
    coupling = sparse.diags_array(entropy / (reach * curvature).sum(axis=-1).ravel())
    inverse = sparse.diags_array(reach.ravel()) + by_state.T @ coupling @ by_state
    normal = flow @ inverse @ flow.T
    multipliers = factorise(normal + sparse.diags_array(1e-14 * normal.diagonal())).solve(
        flow @ (inverse @ gain.ravel())
    )
    return (inverse @ (gain.ravel() - flow.T @ multipliers)).reshape(rho.shape) / rho

"""The game v* = max_ρ min_i (μ_i − μ_E,i), for features that are signed so that more is better.

Its solution is at least as good as the expert under every reward with non-negative weights, and often better.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from psistar.tabular.chain import start_source
from psistar.tabular.expert import Expert, expert_expectations
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import flow_matrix, policy_from_occupancy
from psistar.tabular.planning import Bellman, plan
from psistar.tabular.programs import maximise, refuse_large_program
from psistar.tabular.responses import Responses
from psistar.weights import simplex_weights

TOLERANCE = 0.01


def mwal(
    mdp: MDP, features: FeatureArray, expert: Expert, *, names: Sequence[str] | None = None, rounds: int = 500
) -> Fit:
    """Multiplicative weights (Syed & Schapire 2008): the uniform mixture of `rounds` best responses.

    The history brackets v*: the mixture's worst surplus lies below it, and every response's weighted surplus
    above. They end within the paper's bound, 4(√(2 ln k / T) + ln k / T)/(1 − γ), and the run has converged
    if they are within 0.01/(1 − γ). One common factor scales the features to fill [−1, 1], which leaves the
    solution as it is.
    """
    responses = Responses(mdp, features, expert, names, rounds)
    k = responses.features.count
    longest = plan(mdp, np.ones(mdp.n_states)).value if mdp.undiscounted else mdp.mass
    scale = longest * responses.features.magnitudes.max()
    beta = 1 / (1 + np.sqrt(2 * np.log(k) / rounds))
    log_weights, weight_sum, surplus_sum = np.zeros((3, k))
    ceiling = np.inf
    for played in range(1, rounds + 1):
        weights = simplex_weights(log_weights)
        surplus = responses.respond(weights, TOLERANCE / 10)
        log_weights += np.log(beta) * (surplus / scale + 2) / 4
        weight_sum += weights
        surplus_sum += surplus
        floor, ceiling = surplus_sum.min() / played, min(ceiling, weights @ surplus)
        responses.history.append({"worst surplus": floor, "best possible, at most": ceiling})
    bound = 4 * (np.sqrt(2 * np.log(k) / rounds) + np.log(k) / rounds) * scale
    notes = []
    if floor < -1e-9 * scale:
        notes.append(
            f"The policy falls short of the expert by {-floor:.3g} in its worst feature. More rounds narrow "
            "the gap to the best possible, and LPAL closes it."
        )
    converged = ceiling - floor <= TOLERANCE * scale
    shares = np.full(rounds, 1 / rounds)
    return responses.fit(
        "MWAL", weight_sum / rounds, shares, converged, figures={"bound": float(bound)}, notes=tuple(notes)
    )


def lpal(mdp: MDP, features: FeatureArray, expert: Expert, *, names: Sequence[str] | None = None) -> Fit:
    """The game solved as one linear program (Syed, Bowling & Schapire 2008). The weights are its duals."""
    steps = mdp.horizon or 1
    refuse_large_program(steps * mdp.available.size)
    checked = Features(mdp, features, names)
    target = expert_expectations(mdp, checked, expert)
    flow = flow_matrix(mdp)
    phi = sparse.hstack([sparse.csr_array(checked.matrix.T)] * steps)
    most = np.where(np.tile(mdp.available.ravel(), steps), np.inf, 0)
    # Over (ρ, v): maximise v under v ≤ φᵀρ − μ_E and Fρ = start.
    result = maximise(
        np.append(np.zeros(len(most)), 1),
        A_ub=sparse.hstack([-phi, sparse.csr_array(np.ones((checked.count, 1)))]),
        b_ub=-target,
        A_eq=sparse.hstack([flow, sparse.csr_array((flow.shape[0], 1))]),
        b_eq=start_source(mdp).ravel(),
        bounds=np.vstack([np.column_stack([np.zeros(len(most)), most]), [-np.inf, np.inf]]),
    )
    weights = -result.ineqlin.marginals
    return Fit(
        "LPAL",
        mdp,
        policy_from_occupancy(mdp, result.x[:-1].clip(0, most).reshape(mdp.policy_shape)),
        converged=True,
        history={"worst surplus": np.array([result.fun])},
        reward=checked.reward(weights),
        weights=weights,
        features=checked,
        backup=Bellman(mdp, 0),
    )

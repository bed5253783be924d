"""Apprenticeship learning by best responses: choose weights, plan for them, and mix the policies found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse

from psistar.tabular.chain import Chain
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, require_count
from psistar.tabular.expert import Expert, expert_expectations
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit, Mixture, as_history
from psistar.tabular.guesses import doubting_guesses
from psistar.tabular.mdp import MDP
from psistar.tabular.planning import RESIDUAL, Bellman, plan, solve
from psistar.weights import ball_weights, simplex_weights

TOLERANCE = 1e-2
ITERATIONS = 100


class Responses:
    """The policies found so far, each kept as its occupancy and its surplus μ − μ_E over the expert."""

    def __init__(
        self, mdp: MDP, features: FeatureArray, expert: Expert, names: Sequence[str] | None, rounds: int
    ) -> None:
        require_count("The number of rounds", rounds)
        size = int(rounds) * (mdp.horizon or 1) * mdp.n_states
        refuse_past(DENSE_LIMIT, size, "Rounds × states (× steps)", "allow fewer rounds")
        self.mdp = mdp
        self.features = Features(mdp, features, names)
        self.target = expert_expectations(mdp, self.features, expert)
        self.surpluses: list[np.ndarray] = []
        self.history: list[dict[str, float]] = []
        self.policy = mdp.as_policy(mdp.uniform_policy())
        """The latest."""
        self._occupancies: list[sparse.csr_array] = []
        self._values: dict[int, np.ndarray] = {}
        self._exact = True

    def add(self, policy: np.ndarray) -> np.ndarray:
        rho = Chain(self.mdp, policy).occupancy()
        self.policy = policy
        self._occupancies.append(sparse.csr_array(rho.reshape(1, -1)))
        self.surpluses.append(self.features.expectations(rho) - self.target)
        return self.surpluses[-1]

    def respond(self, weights: np.ndarray, regret: float) -> np.ndarray:
        """Add the best policy for w·φ, to within a share `regret` of the values, and return its surplus."""
        tolerance = max(regret / self.mdp.mass, RESIDUAL)
        # The values of the earlier response that now does best are the nearest guess.
        leader = int(np.argmax(np.array(self.surpluses) @ weights)) if self.surpluses else 0
        best = solve(Bellman(self.mdp, 0), self.features.reward(weights), self._values.get(leader), tolerance)
        if self.mdp.horizon is None:
            self._values[len(self.surpluses)] = best.values
        self._exact &= best.converged
        return self.add(best.policy)

    def fit(self, method: str, weights: np.ndarray, shares: np.ndarray, converged: bool, **rest: Any) -> Fit:
        """The result whose policy mixes the responses in these shares."""
        kept = np.flatnonzero(shares)
        occupancies = sparse.vstack([self._occupancies[index] for index in kept], format="csr")
        mixture = Mixture(self.mdp, shares[kept], occupancies)
        return Fit(
            method,
            self.mdp,
            mixture.policy(),
            bool(converged and self._exact),
            as_history(self.history),
            reward=self.features.reward(weights),
            weights=weights,
            features=self.features,
            mixture=mixture,
            backup=Bellman(self.mdp, 0),
            **rest,
        )


@doubting_guesses
def max_margin(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = ITERATIONS,
) -> Fit:
    """Abbeel & Ng (2004): come within ε of the expert's feature expectations, and so of its value.

    Each w maximises the margin t = min_j w·(μ_E − μ_j) over the policies so far, under ‖w‖₂ ≤ 1.
    By duality, that w points from their nearest mixture to μ_E, and t is the distance. It stops at
    t ≤ ε, which is `tolerance` times the distance of the uniform policy, or when no policy can come nearer.
    """
    responses = Responses(mdp, features, expert, names, max_iterations)
    return _approach(responses, tolerance, max_iterations, along_segment=False)


@doubting_guesses
def projection(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = ITERATIONS,
) -> Fit:
    """As `max_margin`, but μ̄ moves only along the segment to the newest policy's μ."""
    responses = Responses(mdp, features, expert, names, max_iterations)
    return _approach(responses, tolerance, max_iterations, along_segment=True)


def nearest_mixture(points: list[np.ndarray]) -> np.ndarray:
    """The shares of the mixture of `points` that is nearest to the origin.

    The x ≥ 0 that minimises ‖Σ x p‖² + (Σ x − 1)² is those shares times a positive number.
    """
    columns = np.transpose(points)
    system = np.vstack([columns / (abs(columns).max() or 1), np.ones(len(points))])
    scaled, _ = optimize.nnls(system, np.append(np.zeros(len(columns)), 1), maxiter=100 * len(points))
    return scaled / scaled.sum()


def _approach(responses: Responses, tolerance: float, max_iterations: int, *, along_segment: bool) -> Fit:
    surplus = responses.add(responses.policy)  # μ̄ − μ_E
    epsilon = max(tolerance * np.linalg.norm(surplus), 1e-9 * np.linalg.norm(responses.target))
    responses.history.append({"margin": float(np.linalg.norm(surplus))})
    best_weights, least_regret = np.zeros_like(surplus), np.inf
    unreachable = 0.0  # No policy comes nearer than this.
    for _ in range(max_iterations):
        if np.linalg.norm(surplus) <= unreachable + epsilon:
            break
        weights = ball_weights(-surplus)
        regret = float(weights @ responses.respond(weights, tolerance / 10))
        if regret < least_regret:
            best_weights, least_regret = weights, regret
        unreachable = max(unreachable, -regret)
        corners = [surplus, responses.surpluses[-1]] if along_segment else responses.surpluses
        surplus = nearest_mixture(corners) @ corners
        responses.history.append({"margin": float(np.linalg.norm(surplus))})
    shares = nearest_mixture(responses.surpluses)
    distance = float(np.linalg.norm(shares @ responses.surpluses))
    notes = []
    if unreachable > epsilon:
        notes.append(
            f"No policy comes within {unreachable:.3g} of the expert's feature expectations, as is usual for "
            "a small sample: this one approaches the nearest that can be reached."
        )
    converged = bool(distance <= unreachable + epsilon)
    figures = {"distance of the mixture": distance}
    method = "Projection" if along_segment else "Max-margin"
    return responses.fit(method, best_weights, shares, converged, figures=figures, notes=tuple(notes))


@doubting_guesses
def mwal(
    mdp: MDP, features: FeatureArray, expert: Expert, *, names: Sequence[str] | None = None, rounds: int = 500
) -> Fit:
    """Multiplicative weights (Syed & Schapire 2008): the uniform mixture of `rounds` best responses.

    It plays the game v* = max_ρ min_i (μ_i − μ_E,i), for features signed so that more is better. The solution
    is at least as good as the expert under every reward with non-negative weights, and often better.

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

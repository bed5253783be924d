"""Abbeel & Ng (2004): come within ε of the expert's feature expectations, and so of its value."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from psistar.tabular.expert import Expert
from psistar.tabular.features import FeatureArray
from psistar.tabular.fit import Fit
from psistar.tabular.mdp import MDP
from psistar.tabular.responses import Responses
from psistar.weights import ball_weights

TOLERANCE = 1e-2
ITERATIONS = 100


def max_margin(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = ITERATIONS,
) -> Fit:
    """Each w maximises the margin t = min_j w·(μ_E − μ_j) over the policies so far, under ‖w‖₂ ≤ 1.

    By duality, that w points from their nearest mixture to μ_E, and t is the distance. It stops at
    t ≤ ε, which is `tolerance` times the distance of the uniform policy, or when no policy can come nearer.
    """

    def nearest(_: np.ndarray, surpluses: list[np.ndarray]) -> np.ndarray:
        return nearest_mixture(surpluses) @ surpluses

    responses = Responses(mdp, features, expert, names, max_iterations)
    return _approach("Max-margin", responses, nearest, tolerance, max_iterations)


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

    def along_segment(current: np.ndarray, surpluses: list[np.ndarray]) -> np.ndarray:
        ends = [current, surpluses[-1]]
        return nearest_mixture(ends) @ ends

    responses = Responses(mdp, features, expert, names, max_iterations)
    return _approach("Projection", responses, along_segment, tolerance, max_iterations)


def nearest_mixture(points: list[np.ndarray]) -> np.ndarray:
    """The shares of the mixture of `points` that is nearest to the origin.

    The x ≥ 0 that minimises ‖Σ x p‖² + (Σ x − 1)² is those shares times a positive number.
    """
    columns = np.transpose(points)
    system = np.vstack([columns / (abs(columns).max() or 1), np.ones(len(points))])
    scaled, _ = optimize.nnls(system, np.append(np.zeros(len(columns)), 1), maxiter=100 * len(points))
    return scaled / scaled.sum()


def _approach(
    method: str,
    responses: Responses,
    move: Callable[[np.ndarray, list[np.ndarray]], np.ndarray],
    tolerance: float,
    max_iterations: int,
) -> Fit:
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
        surplus = move(surplus, responses.surpluses)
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
    return responses.fit(method, best_weights, shares, converged, figures=figures, notes=tuple(notes))

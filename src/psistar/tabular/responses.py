"""The policy player of the apprenticeship methods: the best response to each weight vector in turn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from psistar.tabular.chain import Chain
from psistar.tabular.expert import Expert, expert_expectations
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit, Mixture, as_history
from psistar.tabular.mdp import MDP
from psistar.tabular.planning import Bellman, solve

REGRET = 1e-6
"""The share of the largest value that a response may fall short by."""


class Responses:
    """The policies found so far, each kept as its occupancy and its surplus μ − μ_E over the expert."""

    def __init__(self, mdp: MDP, features: FeatureArray, expert: Expert, names: Sequence[str] | None) -> None:
        self.mdp = mdp
        self.features = Features(mdp, features, names)
        self.target = expert_expectations(mdp, self.features, expert)
        self.surpluses: list[np.ndarray] = []
        self.history: list[dict[str, float]] = []
        self.policy = mdp.as_policy(mdp.uniform_policy())
        """The latest."""
        self._occupancies: list[sparse.csr_array] = []
        self._values: np.ndarray | None = None
        self._exact = True

    def add(self, policy: np.ndarray) -> np.ndarray:
        rho = Chain(self.mdp, policy).occupancy()
        self.policy = policy
        self._occupancies.append(sparse.csr_array(rho.reshape(1, -1)))
        self.surpluses.append(self.features.expectations(rho) - self.target)
        return self.surpluses[-1]

    def respond(self, weights: np.ndarray) -> np.ndarray:
        """Add the best policy for w·φ, and return its surplus."""
        tolerance = max(REGRET / self.mdp.mass, 1e-12)
        best = solve(Bellman(self.mdp, 0), self.features.reward(weights), self._values, tolerance)
        self._values = best.values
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

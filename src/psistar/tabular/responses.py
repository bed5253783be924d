"""The policy player of the apprenticeship methods: the best response to each weight vector in turn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from psistar.tabular.chain import Chain
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, require_count
from psistar.tabular.expert import Expert, expert_expectations
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit, Mixture, as_history
from psistar.tabular.mdp import MDP
from psistar.tabular.planning import RESIDUAL, Bellman, solve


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
        guess = (
            self._values.get(int(np.argmax(np.array(self.surpluses) @ weights))) if self.surpluses else None
        )
        best = solve(Bellman(self.mdp, 0), self.features.reward(weights), guess, tolerance)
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

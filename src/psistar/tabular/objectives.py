"""The two ways to fit a soft-optimal agent, with exact derivatives in the weights.

Both rest on ∂ log π(a|s)/∂w = Q_φ(s, a) − V_φ(s), the advantage with the features as the reward.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from psistar.tabular.chain import FIX_FOR_ENDLESS, Chain, EndlessError
from psistar.tabular.features import Features
from psistar.tabular.planning import Bellman, solve

RESIDUAL = 2e-14
"""Values grow as 1/(1 − γ) while choices rest on their differences, so planning goes on to rounding."""


class Agent:
    """The soft-optimal agent for some weights."""

    def __init__(
        self, backup: Bellman, features: Features, weights: np.ndarray, guess: np.ndarray | None = None
    ) -> None:
        self.backup, self.features, self.weights = backup, features, weights
        self.plan = solve(backup, features.reward(weights), guess, RESIDUAL, max_iterations=100)
        if backup.mdp.undiscounted and not self.plan.converged:
            raise EndlessError(f"The sum over endless paths does not converge: {FIX_FOR_ENDLESS}.")
        self.policy = self.plan.policy
        self.chain = backup.chain(self.policy, self.plan.values)
        if backup.mdp.undiscounted:
            self.chain.occupancy()  # Raises now, while other weights can be tried, if the agent never ends.

    def implied_flow(self, counts: np.ndarray) -> np.ndarray:
        """The ω for which the gradient of Σ counts · log π with respect to the reward is counts − ω.

        It is the agent's flow from whatever part of the counted visits the counted choices do not lead to.
        """
        mdp, source = self.backup.mdp, counts.sum(axis=-1)
        if mdp.horizon is None:
            source -= mdp.discount * (counts.ravel() @ self.chain.dynamics(0))
        for step in range((mdp.horizon or 1) - 1):
            source[step + 1] -= mdp.discount * (counts[step].ravel() @ self.chain.dynamics(step))
        return self.chain.flow(source)

    def score_moment(self, mass: np.ndarray, partner: Chain | None = None) -> np.ndarray:
        """Σ mass · (∂ log π/∂w)(∂ log π/∂w)ᵀ, or with the left factor a partner chain's advantages."""
        k = self.features.count
        partners = None if partner is None else partner.advantages(self.features.dense)
        moment = np.zeros((k, k))
        for step, scores, _, _ in self.chain.advantages(self.features.dense):
            weights = mass[step][..., None]
            if partners is None and (weights >= 0).all():
                # A product with its own transpose takes half the work.
                scores *= np.sqrt(weights)
                left = scores
            else:
                left = weights * (scores if partners is None else next(partners)[1])
            moment += left.reshape(-1, k).T @ scores.reshape(-1, k)
        return moment

    def luck_moment(self, mass: np.ndarray) -> np.ndarray:
        """Σ mass · Cov[V_φ(s') | s, a]: the curvature that log E[exp V'] has and E[V'] has not."""
        moment = np.zeros((self.features.count,) * 2)
        for step, _, values, dynamics in self.chain.advantages(self.features.dense):
            weights, means = mass[step].ravel(), dynamics @ values
            moment += (values.T * (weights @ dynamics)) @ values - (means.T * weights) @ means
        return moment


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The loss −Σ log π(a|s) per recorded choice: the logit model of dynamic discrete choice."""

    agent: Agent
    shares: np.ndarray
    """Of all recorded choices, in the shape of a policy."""
    ridge: float = 0.0
    """½ ridge ‖w‖² is added."""

    @classmethod
    def of(cls, agent: Agent, counts: np.ndarray, penalty: float) -> Likelihood:
        return cls(agent, counts / counts.sum(), penalty / counts.sum())

    @cached_property
    def mean_log_likelihood(self) -> float:
        plan, seen = self.agent.plan, self.shares > 0
        return float(self.shares[seen] @ (plan.q - plan.values[..., None])[seen])

    @cached_property
    def loss(self) -> float:
        return self.ridge / 2 * float(self.agent.weights @ self.agent.weights) - self.mean_log_likelihood

    @cached_property
    def gradient(self) -> np.ndarray:
        return self.agent.features.expectations(self._flow - self.shares) + self.ridge * self.agent.weights

    @cached_property
    def curvature(self) -> np.ndarray:
        """The Hessian or, far from the answer where that curves downwards, its expectation."""
        eigenvalues = np.linalg.eigvalsh(self.hessian)
        return self.hessian if eigenvalues[0] >= -1e-9 * eigenvalues[-1] else self.information

    @cached_property
    def hessian(self) -> np.ndarray:
        luck = 0 if self.agent.backup.causal else self.agent.luck_moment(self._flow - self.shares)
        return self.agent.score_moment(self._flow) + luck + self._prior

    @cached_property
    def information(self) -> np.ndarray:
        """Fisher's, given the recorded states."""
        expected = self.shares.sum(axis=-1, keepdims=True) * self.agent.policy
        return self.agent.score_moment(expected) + self._prior

    @property
    def _prior(self) -> np.ndarray:
        return self.ridge * np.eye(self.agent.features.count)

    @cached_property
    def error(self) -> float:
        return float(abs(self.gradient / self.agent.features.magnitudes).max())

    @cached_property
    def _flow(self) -> np.ndarray:
        return self.agent.implied_flow(self.shares)


@dataclass(frozen=True, eq=False)
class Matching:
    """The convex dual V(start) − w·μ_E, whose gradient is the gap μ − μ_E, per unit of the expert's mass."""

    agent: Agent
    target: np.ndarray
    mass: float

    @cached_property
    def rho(self) -> np.ndarray:
        return self._true_chain.occupancy()

    @cached_property
    def gap(self) -> np.ndarray:
        return self.agent.features.expectations(self.rho) - self.target

    @cached_property
    def error(self) -> float:
        return float(abs(self.gap / self.agent.features.magnitudes).max() / self.mass)

    @cached_property
    def loss(self) -> float:
        return (self.agent.plan.value - self.agent.weights @ self.target) / self.mass

    @cached_property
    def gradient(self) -> np.ndarray:
        return self.gap / self.mass

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.information

    @cached_property
    def information(self) -> np.ndarray:
        return self.agent.score_moment(self.rho / self.mass)

    def is_hopeless(self, losses: list[float]) -> bool:
        """The dual never falls below the expert's entropy, so a negative loss proves that none exists."""
        return self.loss < -1e-6

    @cached_property
    def _true_chain(self) -> Chain:
        return self.agent.chain


class SquaredGap(Matching):
    """½‖μ − μ_E‖², for the model of 2008: its dual would match features under the dynamics it wishes for."""

    @cached_property
    def loss(self) -> float:
        return float(np.sum((self.gap * self._units) ** 2) / 2)

    @cached_property
    def gradient(self) -> np.ndarray:
        # The policy gradient theorem, for the reward (∂ loss/∂μ)·φ.
        agent, mdp = self.agent, self.agent.backup.mdp
        reward = agent.features.reward(self.gap * self._units**2)
        counts = np.empty_like(self.rho)
        for step, advantage, _, _ in self._true_chain.advantages(reward[..., None]):
            counts[step] = self.rho[step] * advantage.reshape(mdp.available.shape)
        return agent.features.expectations(counts - agent.implied_flow(counts))

    @cached_property
    def curvature(self) -> np.ndarray:
        """Gauss-Newton's."""
        jacobian = self._units[:, None] * self.agent.score_moment(self.rho, self._true_chain)
        return jacobian.T @ jacobian

    def is_hopeless(self, losses: list[float]) -> bool:
        return len(losses) > 10 and losses[-1] > 0.99 * losses[-11]

    @cached_property
    def _units(self) -> np.ndarray:
        return 1 / (self.mass * self.agent.features.magnitudes)

    @cached_property
    def _true_chain(self) -> Chain:
        return Chain(self.agent.backup.mdp, self.agent.policy)


Objective = Likelihood | Matching
"""A loss at an agent's weights. Its derivatives are worked out only when they are read."""


def moved(point: Objective, weights: np.ndarray) -> Objective:
    """The same loss at other weights, with the present values as the planner's first guess."""
    agent = point.agent
    return replace(point, agent=Agent(agent.backup, agent.features, weights, agent.plan.values))

"""Expectation-maximisation for M agents, where each subject or period belongs to one of them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse, special

from psistar.tabular.newton import maximised
from psistar.tabular.objectives import Agent, Likelihood
from psistar.tabular.panel import Panel

Posterior = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]
"""From log-likelihoods (units, M) and the last membership, the next one and the log-likelihood of all."""

GAIN = 1e-6
"""A round that adds less to the log-likelihood is the last."""
TRACE = 1e-9
"""Of every unit stays in each class, so that none is ever empty."""


def by_shares(likelihoods: np.ndarray, membership: np.ndarray) -> tuple[np.ndarray, float]:
    """Each unit draws its class on its own, with the last round's shares."""
    joint = likelihoods + np.log(membership.mean(axis=0))
    totals = special.logsumexp(joint, axis=1, keepdims=True)
    return np.exp(joint - totals), float(totals.sum())


def in_order(likelihoods: np.ndarray, membership: np.ndarray) -> tuple[np.ndarray, float]:
    """The classes follow each other, and all ways to place their boundaries are equally likely."""
    before, after = _forward(likelihoods), _forward(likelihoods[::-1, ::-1])[::-1, ::-1]
    total, (periods, phases) = before[-1, -1], likelihoods.shape
    ways = -np.log(periods) - special.betaln(periods - phases + 1, phases)
    return np.exp(before + after - likelihoods - total), float(total - ways)


def _forward(likelihoods: np.ndarray) -> np.ndarray:
    """log P(the choices up to period t, and t is in phase m), summed over the period at which m began."""
    so_far = np.cumsum(likelihoods, axis=0)
    forward = so_far.copy()
    for phase in range(1, likelihoods.shape[1]):
        begun = np.logaddexp.accumulate(forward[:-1, phase - 1] - so_far[:-1, phase])
        forward[:, phase] += np.append(-np.inf, begun)
    return forward


@dataclass(eq=False)
class EM:
    """Each round takes one Newton step for each agent, and then updates the membership."""

    panel: Panel
    counts: sparse.csr_array
    """(units, V·A)"""
    posterior: Posterior
    penalty: float
    agents: list[Agent]
    membership: np.ndarray
    """(units, M)"""
    history: list[float] = field(default_factory=list)
    """The log-likelihood after each round, less the penalty."""
    log_likelihood: float = -np.inf

    @property
    def converged(self) -> bool:
        return len(self.history) > 1 and abs(self.history[-1] - self.history[-2]) < GAIN

    def likelihoods(self, counts: sparse.csr_array) -> np.ndarray:
        """(units, M)"""
        return counts @ np.column_stack([self.panel.log_policy(agent) for agent in self.agents])

    def loss_of(self, member: int) -> Likelihood:
        counts = self.panel.scattered((self.membership[:, member] + TRACE) @ self.counts)
        return Likelihood.of(self.agents[member], counts, self.penalty)

    def run(self, rounds: int) -> EM:
        """Until it has converged, or has had so many rounds in all."""
        while len(self.history) < rounds and not self.converged:
            steps = 1 if self.history else 5
            self.agents = [maximised(self.loss_of(m), steps)[0].agent for m in range(len(self.agents))]
            likelihoods = self.likelihoods(self.counts)
            self.membership, self.log_likelihood = self.posterior(likelihoods, self.membership + TRACE)
            sizes = sum(agent.weights @ agent.weights for agent in self.agents)
            self.history.append(self.log_likelihood - self.penalty / 2 * float(sizes))
        return self

"""Recorded choices laid out for sums by subject or period, over the states that they visit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from psistar.tabular.choices import Choices
from psistar.tabular.mdp import MDP
from psistar.tabular.objectives import Agent

FEWEST_SUBJECTS = 5


@dataclass(frozen=True, eq=False)
class Units:
    """Subjects, episodes or periods."""

    kind: str
    labels: np.ndarray
    of_rows: np.ndarray

    @classmethod
    def of(cls, kind: str, labels: np.ndarray) -> Units:
        return cls(kind, *np.unique(labels, return_inverse=True))

    def __len__(self) -> int:
        return len(self.labels)


class Panel:
    """With a horizon, a state at each step counts as another. Tables are (V, A), for V visited states."""

    def __init__(self, mdp: MDP, choices: Choices) -> None:
        self.mdp, self.choices = mdp, choices
        states = choices.cells(mdp) // mdp.n_actions
        seen = np.bincount(states) > 0
        self.visited = np.flatnonzero(seen)
        self.shape = len(self.visited), mdp.n_actions
        self.cells = (np.cumsum(seen) - 1)[states] * mdp.n_actions + choices.actions

    @cached_property
    def groupings(self) -> list[Units]:
        """The subjects and then the episodes, as far as they are known."""
        subjects, episodes = self.choices.subjects, self.choices.episodes
        found = [] if subjects is None else [Units.of("subject", subjects)]
        if episodes:
            numbers = np.arange(len(episodes))
            found.append(Units("episode", numbers, np.repeat(numbers, episodes.rows)))
        return found

    @cached_property
    def clusters(self) -> Units | None:
        """The widest grouping that has enough groups."""
        return next((units for units in self.groupings if len(units) >= FEWEST_SUBJECTS), None)

    def counts(self, repeats: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, repeats, np.prod(self.shape)).reshape(self.shape)

    def counts_by(self, units: Units, repeats: np.ndarray) -> sparse.csr_array:
        """(units, V·A)"""
        shape = len(units), int(np.prod(self.shape))
        return sparse.csr_array((repeats, (units.of_rows, self.cells)), shape)

    def gathered(self, table: np.ndarray) -> np.ndarray:
        """The visited rows of a table in the shape of a policy."""
        return table.reshape(-1, self.mdp.n_actions)[self.visited]

    def scattered(self, rows: np.ndarray) -> np.ndarray:
        """The reverse, with zeros elsewhere."""
        table = np.zeros(self.mdp.policy_shape)
        table.reshape(-1, self.mdp.n_actions)[self.visited] = rows.reshape(self.shape)
        return table

    def log_policy(self, agent: Agent) -> np.ndarray:
        """(V·A,), and 0 where an action is unavailable."""
        plan = agent.plan
        return np.nan_to_num(self.gathered(plan.q - plan.values[..., None]).ravel(), neginf=0)

    def scores(self, agent: Agent, features: np.ndarray) -> np.ndarray:
        """∂ log π/∂w for the weights of these features, (V, A, K)."""
        scores = np.empty((*self.shape, features.shape[-1]))
        steps, states = np.divmod(self.visited, self.mdp.n_states)
        for step, advantages, _, _ in agent.chain.advantages(features):
            own = step if step is ... else slice(*np.searchsorted(steps, [step, step + 1]))
            scores[own] = advantages[states[own]]
        return scores

"""The sandwich covariance of a fit to recorded choices: by subject, with the noise of counted transitions.

Each subject moves the estimate by δ = H⁻¹(its scores + what its transitions do to all scores). Left out, it
would move it by about δ/(1 − h), where h is its share of the information. The covariance is that jackknife's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from psistar.tabular.checks import DENSE_LIMIT
from psistar.tabular.objectives import Agent
from psistar.tabular.panel import FEWEST_SUBJECTS, Panel

MANY_SUBJECTS = 20
MAX_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Evidence:
    """What choices, each counted `repeats` times, say about one agent's K parameters."""

    panel: Panel
    agent: Agent
    repeats: np.ndarray
    with_discount: bool = False
    """Whether the discount is one, after the weights."""

    @cached_property
    def scores(self) -> np.ndarray:
        """(V, A, K). A change of γ acts as a reward of E[V′]."""
        scores = self.panel.scores(self.agent, self.agent.features.dense)
        if not self.with_discount:
            return scores
        futures = (self.panel.mdp.transitions @ self._next_values.T).T.reshape(self.panel.mdp.policy_shape)
        return np.dstack([scores, self.panel.scores(self.agent, futures[..., None])])

    @cached_property
    def information(self) -> np.ndarray:
        """Fisher's, given the recorded states."""
        return np.tensordot(self._expected[..., None] * self.scores, self.scores, ([0, 1], [0, 1]))

    @cached_property
    def by_subject(self) -> np.ndarray:
        """(subjects, K): the sum of each one's scores."""
        return self._counts @ self.scores.reshape(-1, self.scores.shape[-1])

    def leverage(self, inverse: np.ndarray) -> np.ndarray:
        """(subjects, K): how much of each parameter's variance comes from each one's choices."""
        by_state = (self._policy[..., None] * (self.scores @ inverse) ** 2).sum(axis=1)
        return self._counts @ np.repeat(by_state, self.panel.shape[1], axis=0)

    @cached_property
    def by_outcome(self) -> np.ndarray | None:
        """(outcomes, K): what one more sighting of each counted transition does to the sum of all scores.

        It adds (V(s′) − E[V′]) γ/n to the reward of its pair, which was tried n times.
        """
        mdp, tally = self.panel.mdp, self.panel.mdp.tally
        if tally is None:
            return None
        tries = np.bincount(tally.pairs, tally.counts[tally.outcomes])[tally.pairs]
        expected = (mdp.transitions @ self._next_values.T).T
        surprises = self._next_values[:, tally.successors] - expected[:, tally.pairs]
        rewards = surprises * (self.agent.backup.mdp.discount / np.where(tries > 0, tries, np.inf))
        rewards *= np.diff(mdp.transitions.indptr)[tally.pairs] > 0  # unless the pair leads nowhere
        effects = np.empty((len(tally.counts), self.scores.shape[-1]))
        for k in range(effects.shape[1]):
            moment = self.panel.scattered(self._expected * self.scores[..., k])
            slopes = (self.agent.implied_flow(moment) - moment).reshape(len(rewards), -1)
            by_entry = (slopes[:, tally.pairs] * rewards).sum(axis=0)
            effects[:, k] = np.bincount(tally.outcomes, by_entry, len(effects))
        return effects

    @cached_property
    def _counts(self) -> sparse.csr_array:
        assert self.panel.clusters
        return self.panel.counts_by(self.panel.clusters, self.repeats)

    @cached_property
    def _policy(self) -> np.ndarray:
        return self.panel.gathered(self.agent.policy)

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.panel.counts(self.repeats).sum(axis=1, keepdims=True) * self._policy

    @cached_property
    def _next_values(self) -> np.ndarray:
        """(T, S), or (1, S) with no horizon."""
        values = self.agent.plan.values
        return values[None] if values.ndim == 1 else np.vstack([values[1:], 0 * values[:1]])


@dataclass(frozen=True, eq=False)
class Errors:
    covariance: np.ndarray
    degrees_of_freedom: np.ndarray
    """Of each parameter's t distribution."""
    statement: str


def errors_of(evidence: Evidence, inverse: np.ndarray, penalty: np.ndarray | float = 0.0) -> Errors:
    """For one agent. `inverse` is that of the Hessian."""
    panel = evidence.panel
    if panel.clusters is None or len(panel.clusters) * len(inverse) > DENSE_LIMIT // 4:
        return sandwich(panel, inverse, evidence.by_outcome)
    by_subject = evidence.by_subject, evidence.leverage(inverse)
    return sandwich(panel, inverse, evidence.by_outcome, by_subject, penalty)


def sandwich(
    panel: Panel,
    inverse: np.ndarray,
    by_outcome: np.ndarray | None,
    by_subject: tuple[np.ndarray, np.ndarray] | None = None,
    penalty: np.ndarray | float = 0.0,
) -> Errors:
    """`by_subject` holds the scores and the leverage. A penalty counts as a prior, with its own spread."""
    tally, units, covariance = panel.mdp.tally, panel.clusters, np.zeros_like(inverse)
    own_moves = bool(by_subject and tally and tally.is_of(panel.choices.cells(panel.mdp, by_step=False)))
    if tally and by_outcome is not None and not own_moves:
        shifts = by_outcome @ inverse
        covariance += (tally.counts * shifts.T) @ shifts
    moves = "take the transitions as exact" if tally is None else "include the noise of counted transitions"
    if by_subject is None or units is None:
        statement = f"The errors take all choices as independent, and {moves}. {_why_not_clustered(panel)}"
        return Errors(covariance + inverse, np.full(len(inverse), np.inf), statement)

    scores, leverage = by_subject
    if own_moves:
        assert tally
        scores = scores + tally.by(units.of_rows, len(units)) @ by_outcome
    prior = (penalty * inverse) @ inverse
    shares = leverage / np.maximum(leverage.sum(axis=0) + np.diag(prior), 1e-300)
    shifts = (scores - scores.mean(axis=0)) @ inverse / (1 - shares.clip(max=MAX_LEVERAGE))
    covariance += prior + shifts.T @ shifts * (1 - 1 / len(units))
    # Satterthwaite's count of the subjects that bear on each parameter.
    effective = 1 / np.maximum((shares**2).sum(axis=0), 1e-12)
    thin = np.flatnonzero(effective < FEWEST_SUBJECTS - 1)  # so few may agree by chance
    covariance[thin, thin] = np.maximum(covariance[thin, thin], inverse[thin, thin])
    statement = f"The errors are clustered by {units.kind} ({len(units):,}), and {moves}."
    if units is not panel.groupings[0]:
        statement += f" {_why_not_clustered(panel)}"
    elif min(len(units), np.median(effective)) < MANY_SUBJECTS:
        statement += (
            f" In effect only about {min(len(units), np.median(effective)):.0f} bear on a weight, so the "
            "errors are themselves rough, and the intervals are wider for it."
        )
    return Errors(covariance, np.maximum(effective - 1, 1), statement)


def _why_not_clustered(panel: Panel) -> str:
    if not panel.groupings:
        return "If some are by the same subject, say who (--subject), or they may be too small."
    units = panel.groupings[0]
    if len(units) >= FEWEST_SUBJECTS:
        return f"There are too many {units.kind}s and features to cluster by {units.kind}."
    return (
        f"There are too few {units.kind}s ({len(units)}) to cluster by {units.kind}, which takes "
        f"{FEWEST_SUBJECTS}: the errors say nothing of how {units.kind}s differ."
    )

"""The one kind of result that every method returns."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular.features import Features
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import occupancy, policy_from_occupancy
from psistar.tabular.planning import Bellman, solve

NORMAL_95 = 1.959964
SUMMARY_ROWS = 30


@dataclass(frozen=True, eq=False)
class Mixture:
    """Policies of which one is drawn for each episode."""

    mdp: MDP
    shares: np.ndarray
    occupancies: sparse.csr_array
    """One flattened occupancy measure per row."""

    def member(self, index: int) -> np.ndarray:
        """One of the policies. It is uniform in the states that it never reaches."""
        rho = self.occupancies[[index]].toarray()
        return policy_from_occupancy(self.mdp, rho.reshape(self.mdp.policy_shape))

    def policy(self) -> np.ndarray:
        """The one policy that behaves like the mixture. It averages occupancies, never probabilities."""
        rho = self.shares @ self.occupancies
        return policy_from_occupancy(self.mdp, rho.reshape(self.mdp.policy_shape))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What a method found. A field that the method has no use for is None."""

    method: str
    mdp: MDP
    policy: np.ndarray
    """(S, A), or (T, S, A) with a horizon."""
    converged: bool
    history: dict[str, np.ndarray]
    """Each measure of progress, by iteration."""
    reward: np.ndarray | None = None
    """(S, A)"""
    weights: np.ndarray | None = None
    features: Features | None = None
    mixture: Mixture | None = None
    log_likelihood: float | None = None
    covariance: np.ndarray | None = None
    """Of the weights: the inverse Hessian, with infinite variance for a weight that is not identified."""
    score_covariance: np.ndarray | None = None
    """The same, from the outer product of scores."""
    figures: dict[str, float] = field(default_factory=dict)
    """The method's own results, such as its penalty or the value of its game."""
    notes: tuple[str, ...] = ()
    """What must be known before the result is trusted."""
    backup: Bellman | None = None
    """How the method takes an agent to plan, if its reward can be planned for again."""

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.features is None else self.features.names

    @property
    def stderr(self) -> np.ndarray | None:
        """The weights' standard errors, from the Hessian."""
        return None if self.covariance is None else np.sqrt(np.diag(self.covariance))

    @property
    def score_stderr(self) -> np.ndarray | None:
        """The same, from the outer product of scores."""
        return None if self.score_covariance is None else np.sqrt(np.diag(self.score_covariance))

    def occupancy(self) -> np.ndarray:
        return occupancy(self.mdp, self.policy)

    def policy_under(
        self, *, weights: ArrayLike | None = None, reward: ArrayLike | None = None, mdp: MDP | None = None
    ) -> np.ndarray:
        """What the same agent would do with other weights or another reward, or under other dynamics."""
        if self.backup is None or self.reward is None:
            raise InputError(f"{self.method} gives no reward that holds after a change.")
        if weights is not None:
            if reward is not None or self.features is None:
                raise InputError("Give either a reward or, for a fit that has features, weights.")
            reward = self.features.reward(weights)
        mdp = mdp or self.mdp
        reward = self.reward if reward is None else reward
        return solve(replace(self.backup, mdp=mdp), mdp.as_reward(reward)).policy

    def summary(self) -> str:
        """The result as text, with a table of the weights."""
        rounds = max(map(len, self.history.values()), default=0)
        status = "converged" if self.converged else "NOT CONVERGED"
        after = f" after {rounds} iterations" if rounds > 1 else ""
        figures = {name: values[-1] for name, values in self.history.items()} | self.figures
        lines = [f"{name}: {value:.6g}" for name, value in figures.items()]
        blocks = [f"{self.method}: {status}{after}\n{self.mdp}", "\n".join(lines), self._table(), *self.notes]
        return "\n\n".join(filter(None, blocks))

    __repr__ = summary

    def _table(self) -> str:
        if self.weights is None:
            return ""
        stderr = self.stderr
        rows = [["feature", "weight", *(() if stderr is None else ("std. error", "95% interval"))]]
        shown = np.sort(np.argsort(-abs(self.weights), kind="stable")[:SUMMARY_ROWS])
        for k in shown:
            weight = self.weights[k]
            rows.append([self.names[k], _figure(weight)])
            if stderr is not None and np.isfinite(stderr[k]):
                low, high = weight - NORMAL_95 * stderr[k], weight + NORMAL_95 * stderr[k]
                rows[-1] += [_figure(stderr[k]), f"{_figure(low)} to {_figure(high)}"]
            elif stderr is not None:
                rows[-1] += ["-", "not identified"]
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows]
        if hidden := len(self.weights) - len(shown):
            lines.append(f"(and {hidden:,} smaller weights)")
        return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value + 0.0:.4f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:.3e}"


def as_history(rows: list[dict[str, float]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}

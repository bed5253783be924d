"""The one kind of result that every method returns."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from psistar.errors import InputError
from psistar.tabular.features import Features
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import occupancy, policy_from_occupancy
from psistar.tabular.objectives import Agent
from psistar.tabular.planning import Bellman, solve
from psistar.tabular.text import aligned, figure

SUMMARY_ROWS, PROFILE_WEIGHTS = 30, 5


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


@dataclass(frozen=True, eq=False)
class Profile:
    """The best fit at each of some discounts."""

    discounts: np.ndarray
    log_likelihoods: np.ndarray
    weights: np.ndarray
    """(discounts, K)"""
    converged: np.ndarray
    interval: tuple[float, float]
    """The discounts that the likelihood ratio does not reject at 5%."""

    def table(self, names: tuple[str, ...]) -> str:
        rows = [["discount", "log-likelihood", *names[:PROFILE_WEIGHTS], ""]]
        for at, discount in enumerate(self.discounts):
            weights = map(figure, self.weights[at, :PROFILE_WEIGHTS])
            status = "" if self.converged[at] else "not converged"
            rows.append([f"{discount:g}", f"{self.log_likelihoods[at]:.2f}", *weights, status])
        return aligned(rows)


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
    """Of the weights, with infinite variance for one that is not identified. `errors` says which it is."""
    model_covariance: np.ndarray | None = None
    """The inverse Hessian, which takes the choices as independent and the transitions as exact."""
    score_covariance: np.ndarray | None = None
    """Likewise, from the outer product of scores."""
    degrees_of_freedom: np.ndarray | None = None
    """Of each weight's t distribution: about as many as the subjects that bear on it."""
    errors: str = ""
    penalty: float = 0.0
    profile: Profile | None = None
    """Where the discount was estimated."""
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
        return _deviations(self.covariance)

    @property
    def model_stderr(self) -> np.ndarray | None:
        return _deviations(self.model_covariance)

    @property
    def score_stderr(self) -> np.ndarray | None:
        return _deviations(self.score_covariance)

    @property
    def intervals(self) -> np.ndarray | None:
        """(K, 2): the ends of each weight's 95% interval."""
        if self.weights is None or self.stderr is None or self.degrees_of_freedom is None:
            return None
        reach = special.stdtrit(self.degrees_of_freedom, 0.975) * self.stderr
        return np.column_stack([self.weights - reach, self.weights + reach])

    @property
    def agent(self) -> Agent:
        if (
            self.backup is None
            or self.features is None
            or self.weights is None
            or not self.backup.temperature
        ):
            raise InputError(f"{self.method} gives no likelihood of choices: use max_causal_entropy.")
        return Agent(self.backup, self.features, self.weights)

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
        lines = [
            f"{name}: {value:{',.10g' if name == 'choices' else '.6g'}}" for name, value in figures.items()
        ]
        blocks = [f"{self.method}: {status}{after}\n{self.mdp}", "\n".join(lines), self.table(), self.errors]
        blocks += [self.profile.table(self.names) if self.profile else "", *self.notes]
        return "\n\n".join(filter(None, blocks))

    __repr__ = summary

    def table(self) -> str:
        """The largest weights, with their errors."""
        if self.weights is None:
            return ""
        stderr, intervals = self.stderr, self.intervals
        rows = [["feature", "weight", *(() if stderr is None else ("std. error", "95% interval"))]]
        loose = np.zeros(len(self.weights), bool) if stderr is None else np.isinf(stderr)
        shown = np.sort(np.lexsort((-abs(self.weights), loose))[:SUMMARY_ROWS])
        for k in shown:
            rows.append([self.names[k], figure(self.weights[k])])
            if stderr is not None and intervals is not None:
                known = [figure(stderr[k]), " to ".join(map(figure, intervals[k]))]
                rows[-1] += known if np.isfinite(stderr[k]) else ["-", "not identified"]
        hidden = len(self.weights) - len(shown)
        return aligned(rows) + f"\n(and {hidden:,} more weights)" * (hidden > 0)


def _deviations(covariance: np.ndarray | None) -> np.ndarray | None:
    return None if covariance is None else np.sqrt(np.diag(covariance))


def as_history(rows: list[dict[str, float]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}

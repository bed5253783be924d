"""The best policy for a reward: hard, soft, or soft in the sense of 2008."""

from dataclasses import dataclass
from functools import cache, cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular.chain import Chain
from psistar.tabular.checks import require_count
from psistar.tabular.mdp import MDP

RESIDUAL = 1e-12
"""Planning stops when no value moves by more than this share of the largest."""
TIE = 1e-13
"""Actions this close, as a share of the largest value, are equally good."""
ROUGH = 1e-2
"""How closely a policy is evaluated when it is about to be improved anyway."""
SLOW_SOLVES = 2
"""After iteration has lost to factorisation this often, it is not tried again."""
LOOK_AHEAD = 15
"""Backups between two evaluations in a large MDP, where each costs a small part of one."""
MAX_LOOK_AHEAD = 300
MANY_STATES = 1000
MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Bellman:
    """The backup V = τ logsumexp(Q / τ) with Q = r + γE[V']. At temperature τ = 0 it is max Q."""

    mdp: MDP
    temperature: float
    causal = True

    def future(self, values: np.ndarray) -> np.ndarray:
        return (self.mdp.transitions @ (self.mdp.discount * values)).reshape(self.mdp.available.shape)

    def value(self, q: np.ndarray) -> np.ndarray:
        best = _over_actions(np.maximum, q)
        if self.temperature == 0:
            return best
        odds = np.exp((q - best[..., None]) / self.temperature)
        return best + self.temperature * np.log(_over_actions(np.add, odds))

    def policy(self, q: np.ndarray, values: np.ndarray) -> np.ndarray:
        """At τ = 0 ties are shared, so that a plateau is searched in every direction."""
        if self.temperature == 0:
            odds = (q >= values[..., None] - TIE * abs(values).max()).astype(float)
        else:
            odds = np.exp((q - values[..., None]) / self.temperature)
        return odds / _over_actions(np.add, odds)[..., None]

    def chain(self, policy: np.ndarray, values: np.ndarray) -> Chain:
        """The backup's derivative at `values`."""
        return Chain(self.mdp, policy)


class OptimisticBellman(Bellman):
    """Ziebart's backup of 2008, Q = r + log E[exp V'], which takes luck for choice. It has no γ."""

    causal = False

    def __init__(self, mdp: MDP, temperature: float) -> None:
        if mdp.horizon is None and not mdp.terminal.any():
            raise InputError("Maximum entropy (2008) has no discount: give a horizon, or terminal states.")
        super().__init__(mdp if mdp.discount == 1 else mdp.replace(discount=1), temperature)

    def future(self, values: np.ndarray) -> np.ndarray:
        return self._tilt(values)[0].reshape(self.mdp.available.shape)

    def chain(self, policy: np.ndarray, values: np.ndarray) -> Chain:
        following = [values] if self.mdp.horizon is None else [*values[1:], np.zeros(self.mdp.n_states)]
        return Chain(self.mdp, policy, cache(lambda step: self._tilt(following[step])[1]))

    def _tilt(self, values: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """log E[exp V'] for each pair, and the lucky dynamics, in proportion to P exp V'."""
        matrix = self.mdp.transitions
        sizes = np.diff(matrix.indptr)
        used = sizes > 0
        starts, sizes = matrix.indptr[:-1][used], sizes[used]
        peaks = np.maximum.reduceat(values[matrix.indices], starts)
        odds = matrix.data * np.exp(values[matrix.indices] - np.repeat(peaks, sizes))
        totals = np.add.reduceat(odds, starts)
        future = np.zeros(len(used))
        future[used] = peaks + np.log(totals)
        lucky = odds / np.repeat(totals, sizes)
        return future, sparse.csr_array((lucky, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True, eq=False)
class Plan:
    """A solution of the Bellman equation. With a horizon, each array has the step as its first axis."""

    backup: Bellman
    q: np.ndarray
    """(S, A), and −∞ where an action is unavailable."""
    values: np.ndarray
    """(S,)"""
    converged: bool = True

    @cached_property
    def policy(self) -> np.ndarray:
        """(S, A). A hard plan takes the first of equally good actions.

        With neither discount nor horizon it draws among them, since the first alone might go in circles.
        """
        policy = self.backup.policy(self.q, self.values)
        if self.backup.temperature > 0 or self.backup.mdp.undiscounted:
            return policy
        return (policy.argmax(axis=-1)[..., None] == np.arange(policy.shape[-1])).astype(float)

    @property
    def value(self) -> float:
        """The value at the start."""
        mdp = self.backup.mdp
        return float(mdp.start @ (self.values if mdp.horizon is None else self.values[0]))


def plan(
    mdp: MDP, reward: ArrayLike, temperature: float = 0.0, *, max_iterations: int = MAX_ITERATIONS
) -> Plan:
    """The policy that maximises Σρr + temperature · H, where H is the discounted causal entropy."""
    if not 0 <= temperature < np.inf:
        raise InputError(f"The temperature must be finite and at least 0, not {temperature}.")
    require_count("max_iterations", max_iterations)
    return solve(Bellman(mdp, temperature), mdp.as_reward(reward), max_iterations=max_iterations)


def soft_plan(mdp: MDP, reward: ArrayLike, *, causal: bool = True) -> Plan:
    """V = logsumexp Q and π = exp(Q − V). With `causal=False`, the undiscounted backup of 2008."""
    return solve(soft_backup(mdp, causal), mdp.as_reward(reward))


def soft_backup(mdp: MDP, causal: bool) -> Bellman:
    return Bellman(mdp, 1.0) if causal else OptimisticBellman(mdp, 1.0)


def solve(
    backup: Bellman,
    reward: np.ndarray,
    guess: np.ndarray | None = None,
    tolerance: float = RESIDUAL,
    max_iterations: int = MAX_ITERATIONS,
) -> Plan:
    """Newton's method on V = backup(V), which is policy iteration. Its pace hardly depends on γ."""
    mdp = backup.mdp
    if mdp.undiscounted:
        # Only the value of a policy that ends is sure to lead to others that do.
        guess = Chain(mdp, mdp.uniform_policy()).values(reward)
    reward = np.where(mdp.available, reward, -np.inf)
    if mdp.horizon is not None:
        return _backward_induction(backup, np.broadcast_to(reward, mdp.policy_shape))
    values = np.zeros(mdp.n_states) if guess is None else guess
    look_ahead = LOOK_AHEAD if backup.temperature == 0 and mdp.n_states > MANY_STATES else 0
    slow_solves, errors = 0, []
    for _ in range(max_iterations):
        for _ in range(0 if mdp.undiscounted else look_ahead):
            values = backup.value(reward + backup.future(values))
        q = reward + backup.future(values)
        improved = backup.value(q)
        residual = improved - values
        errors.append(abs(residual).max())
        if errors[-1] <= tolerance * abs(improved).max():
            return Plan(backup, q, improved)
        if len(errors) > 2 and errors[-1] > errors[-2] / 2:
            # News of a better place to stay spreads by one state per backup, and evaluation cannot hurry it.
            look_ahead = min(max(3 * look_ahead, LOOK_AHEAD), MAX_LOOK_AHEAD)
        chain = backup.chain(backup.policy(q, improved), values)
        values = values + chain.accumulate(residual, 0 if slow_solves >= SLOW_SOLVES else ROUGH)
        slow_solves += chain.factorised
    return Plan(backup, q, improved, converged=False)


def _backward_induction(backup: Bellman, reward: np.ndarray) -> Plan:
    q = reward.copy()
    values = np.zeros((len(q) + 1, backup.mdp.n_states))
    for step in reversed(range(len(q))):
        q[step] += backup.future(values[step + 1])
        values[step] = backup.value(q[step])
    return Plan(backup, q, values[:-1])


def _over_actions(operation: np.ufunc, table: np.ndarray) -> np.ndarray:
    # NumPy reduces a short last axis ten times slower than it combines whole columns.
    if table.shape[-1] > 16:
        return operation.reduce(table, axis=-1)
    return reduce(operation, (table[..., action] for action in range(table.shape[-1])))

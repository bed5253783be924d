"""A Markov decision process with known dynamics, and the same as a Gymnasium env."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular import graphs
from psistar.tabular.checks import (
    DENSE_LIMIT,
    SUM_TOLERANCE,
    finite_array,
    index_array,
    nonnegative_array,
    refuse_past,
    refuse_where,
    require_count,
)
from psistar.tabular.linear import MAX_WIDTH
from psistar.tabular.tally import Tally


class MDP:
    """S states and A actions, numbered from 0. Treat it as frozen: `replace` makes a changed copy.

    Args:
        transitions: P(s' | s, a), dense (S, A, S), or SciPy sparse (S*A, S) with (s, a) in row s*A + a.
        start: the distribution of the first state, (S,), or that state's index.
        discount: γ, from 0 to 1. At 1 there must be a horizon, or a way to end from every state.
        horizon: the number of steps in an episode. Policies and values then gain a first axis, the step.
        terminal: indices or a mask of the states that pay their reward once and end the episode.
        available: (S, A), false where an action cannot be taken.
        reward: the task's own reward, (S,) or (S, A). Its env pays it; no inverse method reads it.
        grid: (rows, columns), if the first states are the cells of a map, row by row from the top.
        tally: what the transitions were counted from. `estimate` gives it, and standard errors read it.

    The transition rows of terminal states and of unavailable actions are ignored, and stored as zero.
    """

    def __init__(
        self,
        transitions: ArrayLike | sparse.sparray | sparse.spmatrix,
        start: ArrayLike,
        discount: float,
        *,
        horizon: int | None = None,
        terminal: ArrayLike = (),
        available: ArrayLike | None = None,
        reward: ArrayLike | None = None,
        grid: tuple[int, int] | None = None,
        tally: Tally | None = None,
    ) -> None:
        matrix = _transition_matrix(transitions)
        self.n_states: int = matrix.shape[1]
        self.n_actions: int = matrix.shape[0] // self.n_states
        if not 0 <= discount <= 1:
            raise InputError(f"The discount must lie between 0 and 1, not {discount}.")
        if horizon is not None:
            require_count("The horizon", horizon)
            size = int(horizon) * matrix.shape[0]
            refuse_past(DENSE_LIMIT, size, "Steps × states × actions", "discount, and drop the horizon")
        self.discount = float(discount)
        self.horizon = horizon
        self.grid = grid
        self.tally = tally
        self.start = _start_distribution(start, self.n_states)
        self.terminal = _terminal_mask(terminal, self.n_states)
        self.available = _available_mask(available, self.terminal, self.n_actions)
        self.transitions = _normalised(matrix, self.available & ~self.terminal[:, None])
        self.reward = None if reward is None else self.as_reward(reward)
        if self.undiscounted:
            refuse_where(
                ~graphs.reachable(self.moves().T, self.terminal),
                lambda state: (
                    f"State {state} never leads to an end, so undiscounted sums are infinite: "
                    "give a horizon, terminal states or a discount below 1."
                ),
            )

    def __repr__(self) -> str:
        horizon = "" if self.horizon is None else f", horizon {self.horizon}"
        return f"MDP({self.n_states:,} states, {self.n_actions} actions, discount {self.discount:g}{horizon})"

    def replace(self, **changes: Any) -> MDP:
        """A copy with some of the constructor's arguments changed."""
        names = ("transitions", "start", "discount", "horizon", "terminal", "available", "reward", "grid")
        tally: Any = None if changes.keys() & {"transitions", "available"} else self.tally
        return MDP(**({name: getattr(self, name) for name in names} | {"tally": tally} | changes))

    def env(self, reward: ArrayLike | None = None, max_steps: int | None = None) -> MDPEnv:
        """This MDP as a Gymnasium env that pays `reward` (by default its own, or nothing)."""
        return MDPEnv(self, reward, max_steps)

    @property
    def undiscounted(self) -> bool:
        """Whether only terminal states keep sums finite."""
        return self.discount == 1 and self.horizon is None

    @property
    def policy_shape(self) -> tuple[int, ...]:
        return self.available.shape if self.horizon is None else (self.horizon, *self.available.shape)

    @property
    def mass(self) -> float:
        """Σ_t γ^t: the mass of an occupancy measure, if no terminal state cuts it short."""
        if self.discount == 1:
            return self.horizon or np.inf
        return (1 - self.discount ** (self.horizon or np.inf)) / (1 - self.discount)

    @cached_property
    def width(self) -> int:
        return graphs.width(self.moves(), enough=MAX_WIDTH)

    @cached_property
    def dense_transitions(self) -> np.ndarray:
        """P as an (S, A, S) array."""
        size = self.available.size * self.n_states
        refuse_past(DENSE_LIMIT, size, "States × actions × states", "use the sparse `transitions`")
        return self.transitions.toarray().reshape(self.n_states, self.n_actions, self.n_states)

    def moves(self) -> sparse.csr_array:
        """(S, S), positive where some action can lead from one state to the other."""
        return graphs.action_sums(self.available) @ self.transitions

    def uniform_policy(self) -> np.ndarray:
        return self.available / self.available.sum(axis=1, keepdims=True)

    def always(self, actions: ArrayLike) -> np.ndarray:
        """The policy, (S, A), that takes one given action in each state."""
        return index_array("action", actions, self.n_actions)[:, None] == np.arange(self.n_actions)

    def as_reward(self, reward: ArrayLike) -> np.ndarray:
        """A checked reward as (S, A), from (S,) or (S, A). With a horizon it may also be (T, S, A)."""
        array = finite_array("reward", reward)
        if array.shape == (self.n_states,):
            return np.repeat(array[:, None], self.n_actions, axis=1)
        if array.shape not in (self.available.shape, self.policy_shape):
            expected = f"({self.n_states},) or {self.available.shape}"
            raise InputError(f"The reward has shape {array.shape}: it must be {expected}.")
        return array

    def as_policy(self, policy: ArrayLike) -> np.ndarray:
        """A checked policy of `policy_shape`, from probabilities or from one action per state."""
        if np.shape(policy) == (self.n_states,):
            policy = self.always(policy)
        array = self.as_pair_weights("policy", policy)
        sums = array.sum(axis=-1)
        refuse_where(
            abs(sums - 1) > SUM_TOLERANCE,
            lambda *at: f"The policy in state {at[-1]} sums to {sums[at]:.8g}: it must sum to 1.",
        )
        return np.broadcast_to(array / sums[..., None], self.policy_shape)

    def as_pair_weights(self, name: str, weights: ArrayLike) -> np.ndarray:
        """A checked policy or occupancy: non-negative, and zero on unavailable actions."""
        array = nonnegative_array(name, weights)
        if array.shape not in (self.available.shape, self.policy_shape):
            raise InputError(f"The {name} has shape {array.shape}: it must be {self.policy_shape}.")
        refuse_where(
            (array > 0) & ~self.available,
            lambda *at: f"The {name} takes action {at[-1]} in state {at[-2]}, where it is unavailable.",
        )
        return array


class MDPEnv(gymnasium.Env[int, int]):
    """Observations and actions are indices. `info["action_mask"]` marks the available actions.

    An episode is terminated on entering a terminal state. That step also pays γ times the state's reward,
    averaged over its actions, so that discounted returns agree with `evaluate`. It is truncated at the
    horizon or at `max_steps`.
    """

    def __init__(self, mdp: MDP, reward: ArrayLike | None = None, max_steps: int | None = None) -> None:
        if max_steps is not None:
            require_count("max_steps", max_steps)
        paid = mdp.reward if reward is None else mdp.as_reward(reward)
        if paid is not None and paid.ndim == 3:
            raise InputError("An env's reward cannot depend on the step: give it as (S,) or (S, A).")
        self.mdp = mdp
        self.max_steps = min(filter(None, (max_steps, mdp.horizon)), default=None)
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)  # type: ignore[assignment]
        self._reward = np.zeros(mdp.available.shape) if paid is None else paid
        self._farewell = mdp.discount * mdp.terminal * (mdp.uniform_policy() * self._reward).sum(axis=1)
        self._masks = mdp.available.astype(np.int8)
        self._starts, self._moves = graphs.RowSampler(mdp.start[None]), graphs.RowSampler(mdp.transitions)
        self._state = self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._starts.draw(0, self.np_random.random()), 0
        return self._state, {"action_mask": self._masks[self._state].copy()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp, state, action = self.mdp, self._state, int(action)
        if not (0 <= action < mdp.n_actions and mdp.available[state, action]):
            raise InputError(f"Action {action} is not available in state {state}.")
        reward = self._reward.item(state, action)
        self._steps += 1
        if not mdp.terminal[state]:
            state = self._state = self._moves.draw(state * mdp.n_actions + action, self.np_random.random())
            reward += self._farewell.item(state) * (self._steps != mdp.horizon)
        info = {"action_mask": self._masks[state].copy()}
        return state, reward, mdp.terminal.item(state), self._steps == self.max_steps, info


def _transition_matrix(transitions: Any) -> sparse.csr_array:
    if sparse.issparse(transitions):
        shape = transitions.shape
        fits = len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0
    else:
        transitions = finite_array("transitions", transitions)
        shape = transitions.shape
        fits = len(shape) == 3 and 0 not in shape and shape[0] == shape[2]
    if not fits:
        raise InputError(f"The transitions have shape {shape}: give a dense (S, A, S) or a sparse (S*A, S).")
    matrix = sparse.csr_array(transitions.reshape(-1, shape[-1]), dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if max(matrix.nnz, matrix.shape[0]) < 2**31:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def _normalised(matrix: sparse.csr_array, used: np.ndarray) -> sparse.csr_array:
    """The matrix with each used row summing to exactly 1, and the others empty."""

    def improbable(entry: int) -> str:
        state, action = divmod(int(np.searchsorted(matrix.indptr, entry, "right")) - 1, used.shape[1])
        return (
            f"The probability that state {state} and action {action} lead to state {matrix.indices[entry]} "
            f"is {matrix.data[entry]:g}: it must lie between 0 and 1."
        )

    refuse_where(~np.isfinite(matrix.data) | (matrix.data < 0), improbable)
    sums = matrix.sum(axis=1).reshape(used.shape)
    refuse_where(
        used & (abs(sums - 1) > SUM_TOLERANCE),
        lambda state, action: (
            f"The transitions from state {state} under action {action} sum to {sums[state, action]:.8g}: "
            "make them sum to 1, or mark the state terminal or the action unavailable."
        ),
    )
    matrix.data *= np.repeat(used / np.where(used, sums, 1), np.diff(matrix.indptr))
    matrix.eliminate_zeros()
    return matrix


def _start_distribution(start: ArrayLike, n_states: int) -> np.ndarray:
    if np.ndim(start) == 0:
        return np.bincount(index_array("start state", start, n_states), minlength=n_states).astype(float)
    array = nonnegative_array("start", start)
    if array.shape != (n_states,):
        raise InputError(f"The start has shape {array.shape}: give ({n_states},), or one state's index.")
    if abs(array.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"The start probabilities sum to {array.sum():.8g}: they must sum to 1.")
    return array / array.sum()


def _terminal_mask(terminal: ArrayLike, n_states: int) -> np.ndarray:
    array = np.array(terminal)
    if array.dtype != bool:
        return np.bincount(index_array("terminal state", array, n_states), minlength=n_states) > 0
    if array.shape != (n_states,):
        raise InputError(f"The terminal mask has shape {array.shape}: it must be ({n_states},).")
    return array


def _available_mask(available: ArrayLike | None, terminal: np.ndarray, n_actions: int) -> np.ndarray:
    shape = (len(terminal), n_actions)
    mask = np.ones(shape, bool) if available is None else np.array(available, dtype=bool)
    if mask.shape != shape:
        raise InputError(f"The mask of available actions has shape {mask.shape}: it must be {shape}.")
    stuck = ~mask.any(axis=1)
    refuse_where(stuck & ~terminal, lambda state: f"State {state} has no available action: mark it terminal.")
    mask[stuck, 0] = True  # A terminal state is paid through an action, like any other.
    return mask

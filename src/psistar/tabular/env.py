"""Drawing episodes from an MDP: step by step as a Gymnasium env, or many at once."""

from bisect import bisect
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular.checks import refuse_past, require_count
from psistar.tabular.mdp import MDP

MAX_ROWS = 20_000_000


class _Rows:
    """Draws a column from rows of probabilities, by inverting their running sum."""

    def __init__(self, probabilities: sparse.csr_array | np.ndarray) -> None:
        matrix = sparse.csr_array(probabilities)
        self._arrays = matrix.indptr, matrix.indices, np.r_[0, np.cumsum(matrix.data)]

    def draw(self, row: int, uniform: float) -> int:
        starts, columns, totals = self._arrays
        first, end = starts.item(row), starts.item(row + 1)
        return columns.item(bisect(totals.data, totals.item(first) + uniform, first + 1, end) - 1)

    def draw_many(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        starts, columns, totals = self._arrays
        after = np.searchsorted(totals, totals[starts[rows]] + rng.random(len(rows)), "right")
        return columns[np.minimum(after, starts[rows + 1]) - 1].astype(np.intp)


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
        self._starts, self._moves = _Rows(mdp.start[None]), _Rows(mdp.transitions)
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


def _require_room(steps: int) -> None:
    refuse_past(MAX_ROWS, steps, "The recorded steps", "ask for fewer or shorter episodes")


def sample(
    mdp: MDP, policy: ArrayLike, episodes: int, max_steps: int | None = None, *, seed: int = 0
) -> Demos:
    """Record a policy as the MDP's env would: by default up to the horizon, or for 1/(1 − γ) steps."""
    if max_steps is None:
        max_steps = mdp.horizon or (10_000 if mdp.undiscounted else round(mdp.mass))
    require_count("episodes", episodes)
    require_count("max_steps", max_steps)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    max_steps = min(max_steps, mdp.horizon or max_steps)
    steps_at_least = int(episodes) * (1 if mdp.terminal.any() else max_steps)
    _require_room(steps_at_least)
    rng = np.random.default_rng(seed)
    choices, moves = _Rows(mdp.as_policy(policy).reshape(-1, mdp.n_actions)), _Rows(mdp.transitions)
    running = np.arange(episodes)
    states = _Rows(mdp.start[None]).draw_many(np.zeros_like(running), rng)
    steps, recorded = [], 0
    for step in range(max_steps):
        recorded += len(running)
        _require_room(recorded)
        actions = choices.draw_many(states + (step * mdp.n_states if mdp.horizon else 0), rng)
        successors, moving = states.copy(), ~mdp.terminal[states]
        successors[moving] = moves.draw_many((states * mdp.n_actions + actions)[moving], rng)
        ended = mdp.terminal[successors]
        steps.append(
            np.stack([running, states, actions, successors, ended, ~ended & (step == max_steps - 1)])
        )
        running, states = running[~ended], successors[~ended]
        if not running.size:
            break
    table = np.concatenate(steps, axis=1)
    _, states, actions, successors, terminals, timeouts = table[:, np.argsort(table[0], kind="stable")]
    return Demos(states, actions, successors, terminals=terminals > 0, timeouts=timeouts > 0)

"""An MDP counted from recorded transitions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, index_array, refuse_past, refuse_where
from psistar.tabular.expert import Choices
from psistar.tabular.mdp import MDP


def estimate(
    demos: Demos,
    discount: float,
    *,
    n_states: int | None = None,
    n_actions: int | None = None,
    horizon: int | None = None,
    terminal: ArrayLike = (),
    available: ArrayLike | None = None,
) -> MDP:
    """The MDP whose transitions and start are the recorded frequencies.

    A pair that was never tried does what its action does elsewhere: it leads to the same states (a reset),
    or the same number of states along (a move), whichever the record shows to be more predictable. The
    states in which episodes were terminated are terminal, and so are the indices in `terminal`.
    """
    choices = Choices.of(demos, n_states, n_actions)
    n_states = n_states or int(max(choices.states.max(), choices.successors.max())) + 1
    n_actions = n_actions or int(choices.actions.max()) + 1
    refuse_past(DENSE_LIMIT, n_states * n_actions, "States × actions", "number them from 0, without gaps")
    ends = _terminal_states(demos, choices, n_states)
    ends[index_array("terminal state", terminal, n_states)] = True
    known = (choices.successors >= 0) & ~ends[choices.states]
    if not known.any():
        raise InputError("No row has a known next state: give the next states, or mark the episodes.")
    states, actions, successors = choices.states[known], choices.actions[known], choices.successors[known]

    shape = (n_states * n_actions, n_states)
    counts = sparse.csr_array((np.ones(len(states)), (states * n_actions + actions, successors)), shape)
    untried = (counts.sum(axis=1) == 0).reshape(n_states, n_actions) & ~ends[:, None]
    if available is not None and np.shape(available) == untried.shape:
        untried &= np.asarray(available, dtype=bool)
    for action in np.flatnonzero(untried.any(axis=0)):
        if not (taken := actions == action).any():
            raise InputError(f"Action {action} is never recorded with a next state: give the transitions.")
        origins = np.flatnonzero(untried[:, action])
        targets, frequencies = _pooled(states[taken], successors[taken], origins)
        pairs = np.repeat(origins * n_actions + action, targets.shape[1])
        entries = np.tile(frequencies, len(origins)), (pairs, targets.clip(0, n_states - 1).ravel())
        counts = counts + sparse.csr_array(entries, shape)
    start = recorded_start(demos, n_states)
    return MDP(row_shares(counts), start, discount, horizon=horizon, terminal=ends, available=available)


def row_shares(counts: sparse.csr_array) -> sparse.csr_array:
    """Each row over its sum. An empty row stays empty."""
    totals = counts.sum(axis=1)
    return sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ counts


def recorded_start(demos: Demos, n_states: int) -> np.ndarray:
    """The frequencies of the episodes' first states or, for independent pairs, of all states."""
    states = Choices.of(demos, n_states, None).states
    firsts = states[demos.episodes.first_rows] if demos.episodes else states
    return np.bincount(firsts, minlength=n_states) / len(firsts)


def _terminal_states(demos: Demos, choices: Choices, n_states: int) -> np.ndarray:
    """The last recorded state of each terminated episode."""
    ended = np.zeros(len(demos), bool) if demos.terminals is None else demos.terminals
    lasts = np.where(choices.successors >= 0, choices.successors, choices.states)
    terminal = np.bincount(lasts[ended], minlength=n_states) > 0
    refuse_where(
        terminal[choices.states] & ~ended,
        lambda row: (
            f"State {choices.states[row]} ends one episode, yet another goes on from it at index {row}: "
            "record the end as a next state of its own."
        ),
    )
    return terminal


def _pooled(states: np.ndarray, successors: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where one action would lead from each origin, (origins, outcomes), and how often."""
    places, place_counts = np.unique(successors, return_counts=True)
    steps, step_counts = np.unique(successors - states, return_counts=True)
    moves = special.entr(step_counts).sum() < special.entr(place_counts).sum()
    size = len(origins) * len(steps if moves else places)
    refuse_past(DENSE_LIMIT // 4, size, "The guessed transitions", "record more, or give the transitions")
    if moves:
        return origins[:, None] + steps, step_counts
    return np.tile(places, (len(origins), 1)), place_counts

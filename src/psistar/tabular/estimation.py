"""An MDP counted from recorded transitions."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, index_array, refuse_past, refuse_where
from psistar.tabular.choices import Choices, Record
from psistar.tabular.mdp import MDP
from psistar.tabular.tally import Tally

Untried = Literal["pooled", "stay", "unavailable"]
RESET_ORIGINS, RESET_SHARE, RESET_CHANCE = 5, 0.25, 0.001


def estimate(
    demos: Record,
    discount: float,
    *,
    n_states: int | None = None,
    n_actions: int | None = None,
    horizon: int | None = None,
    terminal: ArrayLike = (),
    available: ArrayLike | None = None,
    untried: Untried | None = None,
) -> MDP:
    """The MDP whose transitions and start are the recorded frequencies. Standard errors include their noise.

    The states in which episodes were terminated are terminal, and so are the indices in `terminal`.

    Args:
        untried: what a pair does that was never tried. "pooled" is what its action does elsewhere: it leads
            to the same states, or the same number of states along, whichever is more predictable. "stay"
            stays put, and "unavailable" cannot be chosen. By default it is pooled, and a method refuses the
            MDP if staying put would change its answer, unless the record shows that the action is a reset.
    """
    if untried not in (None, *get_args(Untried)):
        raise InputError(f"untried must be one of {', '.join(get_args(Untried))}, not {untried!r}.")
    choices = Choices.of(demos, n_states, n_actions)
    n_states = n_states or int(max(choices.states.max(), choices.following.max())) + 1
    n_actions = n_actions or int(choices.actions.max()) + 1
    refuse_past(DENSE_LIMIT, n_states * n_actions, "States × actions", "number them from 0, without gaps")
    ends = _terminal_states(demos, choices, n_states)
    ends[index_array("terminal state", terminal, n_states)] = True
    tally = _tally(choices, ends, n_actions)
    counts = tally.matrix((n_states * n_actions, n_states))
    allowed = np.ones((n_states, n_actions), bool) if available is None else np.array(available, bool)
    if allowed.shape != (n_states, n_actions):
        raise InputError(f"available has shape {allowed.shape}: it must be {n_states, n_actions}.")
    unknown = (counts.sum(axis=1) == 0).reshape(allowed.shape) & allowed & ~ends[:, None]
    if untried is None:
        resets = unknown & [each.any() and _is_reset(tally, a, allowed) for a, each in enumerate(unknown.T)]
        counts, unknown = counts + _pooled(tally, resets), unknown & ~resets
    transitions = row_shares(counts + _staying(unknown))
    if untried is None and unknown.any():
        tally = replace(tally, doubtful=int(unknown.sum()), staying=transitions)
    if untried in (None, "pooled"):
        transitions = row_shares(counts + _pooled(tally, unknown))
    elif untried == "unavailable":
        unknown[choices.states, choices.actions] = False  # it was chosen, in an episode's last row
        allowed &= ~unknown | (unknown == allowed).all(axis=1, keepdims=True)  # a state must keep an action
    start = recorded_start(choices, n_states)
    return MDP(transitions, start, discount, horizon=horizon, terminal=ends, available=allowed, tally=tally)


def row_shares(counts: sparse.csr_array) -> sparse.csr_array:
    """Each row over its sum. An empty row stays empty."""
    totals = counts.sum(axis=1)
    return sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ counts


def recorded_start(choices: Choices, n_states: int) -> np.ndarray:
    """The frequencies of the episodes' first states or, for independent pairs, of all states."""
    firsts = choices.episodes.first_rows if choices.episodes else slice(None)
    counts = np.bincount(choices.states[firsts], choices.repeats[firsts], n_states)
    return counts / counts.sum()


def _terminal_states(demos: Record, choices: Choices, n_states: int) -> np.ndarray:
    """The last recorded state of each terminated episode."""
    if not isinstance(demos, Demos) or (ended := demos.terminals) is None:
        return np.zeros(n_states, bool)
    lasts = np.where(choices.following >= 0, choices.following, choices.states)
    terminal = np.bincount(lasts[ended], minlength=n_states) > 0
    refuse_where(
        terminal[choices.states] & ~ended,
        lambda row: (
            f"State {choices.states[row]} ends one episode, yet another goes on from it at index {row}: "
            "record the end as a next state of its own."
        ),
    )
    return terminal


def _tally(choices: Choices, ends: np.ndarray, n_actions: int) -> Tally:
    known = (choices.following >= 0) & ~ends[choices.states] & (choices.repeats > 0)
    if not known.any():
        raise InputError("No row has a known next state: give the next states, or mark the episodes.")
    triples = (choices.states * n_actions + choices.actions) * len(ends) + choices.following
    seen, outcomes = np.unique(triples[known], return_inverse=True)
    record = sparse.coo_array(
        (choices.repeats[known], (np.flatnonzero(known), outcomes)), (len(known), len(seen))
    )
    pairs, successors = np.divmod(seen, len(ends))
    return Tally(record.sum(axis=0), np.arange(len(seen)), pairs, successors, record)


def _of_action(tally: Tally, action: int, n_actions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where it was taken, where it led, and how often."""
    own = tally.pairs % n_actions == action
    return tally.pairs[own] // n_actions, tally.successors[own], tally.counts[own]


def _pool(outcomes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, which = np.unique(outcomes, return_inverse=True)
    return distinct, np.bincount(which, counts)


def _entropy(outcomes: np.ndarray, counts: np.ndarray) -> float:
    """Of the pooled outcomes, times their number."""
    return float(special.entr(_pool(outcomes, counts)[1]).sum() - special.entr(counts.sum()))


def _is_reset(tally: Tally, action: int, allowed: np.ndarray) -> bool:
    """Whether it was tried widely, and a G-test finds its few outcomes independent of where."""
    origins, places, counts = _of_action(tally, action, allowed.shape[1])
    tried, reached = len(np.unique(origins)), len(np.unique(places))
    visited = len(np.unique(tally.pairs // allowed.shape[1]))
    if tried < max(RESET_ORIGINS, RESET_SHARE * visited, 2 * reached):
        return False
    apart = _entropy(np.arange(len(counts)), counts) - _entropy(origins, counts)
    statistic = 2 * (_entropy(places, counts) - apart)
    return reached == 1 or bool(special.chdtrc((tried - 1) * (reached - 1), statistic) > RESET_CHANCE)


def _pooled(tally: Tally, unknown: np.ndarray) -> sparse.csr_array:
    """Counts for the unknown pairs, from their actions elsewhere. An action that was never tried stays."""
    n_states, n_actions = unknown.shape
    tried = np.bincount(tally.pairs % n_actions, minlength=n_actions) > 0
    guessed = _staying(unknown & ~tried)
    for action in np.flatnonzero(unknown.any(axis=0) & tried).tolist():
        states, successors, counts = _of_action(tally, action, n_actions)
        moves = _entropy(successors - states, counts) < _entropy(successors, counts)
        outcomes, frequencies = _pool(successors - moves * states, counts)
        origins = np.flatnonzero(unknown[:, action])
        size = len(origins) * len(outcomes)
        refuse_past(DENSE_LIMIT // 4, size, "The guessed transitions", "record more, or give the transitions")
        targets = (moves * origins[:, None] + outcomes).clip(0, n_states - 1).ravel()
        pairs = np.repeat(origins * n_actions + action, len(outcomes))
        guessed += sparse.csr_array((np.tile(frequencies, len(origins)), (pairs, targets)), guessed.shape)
    return guessed


def _staying(unknown: np.ndarray) -> sparse.csr_array:
    pairs = np.flatnonzero(unknown)
    return sparse.csr_array(
        (np.ones(len(pairs)), (pairs, pairs // unknown.shape[1])), (unknown.size, len(unknown))
    )

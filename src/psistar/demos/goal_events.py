"""Rare decisive actions, such as a release: every demonstration takes one, and at a like moment."""

from collections.abc import Iterator, Sequence

import numpy as np

from psistar.demos.goal import Event, Term
from psistar.demos.goal_terms import SPREADS, as_condition, course, find_terms

RARE, NEARLY_ALL = 0.05, 0.8
"""Shares of the steps, and of the episodes."""
SLACK = 0.03
"""Of a steered term's reach. It is less than at an end, since the timing is what was demonstrated."""
MAX_CHOICES, ROUNDING = 8, 1e-4


def find_events(states: Sequence[np.ndarray], actions: Sequence[np.ndarray]) -> Iterator[Event]:
    """From each episode's states and actions, as matrices."""
    for action in _rare_actions(np.concatenate(actions)):
        columns = [each[:, action.plus].astype(float) for each in actions]
        taken = [abs(column - action.centre) <= action.tolerance for column in columns]
        # Where each burst begins, and where it is over.
        bursts = [np.flatnonzero(np.diff(each, prepend=False, append=False)).reshape(-1, 2) for each in taken]
        firsts = [(i, *each[0]) for i, each in enumerate(bursts) if len(each) and each[0, 0] > 0]
        if len(firsts) < NEARLY_ALL * len(states):
            continue
        found = find_terms(np.array([course(states[i][: at + 1]) for i, at, _ in firsts]))
        if steered := [each for each in found if each.converges]:
            precise = (
                t._replace(tolerance=SPREADS * spread + SLACK * reach) for t, spread, reach, _ in steered
            )
            yield Event(action, tuple(precise))
            continue
        # A value that is only passed on the way from one usual action to another decides nothing.
        interrupts = [
            over == len(columns[i]) or abs(columns[i][over] - columns[i][at - 1]) < action.tolerance
            for i, at, over in firsts
        ]
        counts = np.array([len(each) for each in bursts])
        if min(np.mean(interrupts), np.mean(counts == np.median(counts))) >= NEARLY_ALL:
            yield Event(action, as_condition(found))


def _rare_actions(actions: np.ndarray) -> Iterator[Term]:
    """Choices that are seldom made, and values far from a column's usual ones, with nothing in between."""
    for index, column in enumerate(np.sort(actions.T.astype(float), axis=1)):
        choices, counts = np.unique(column, return_counts=True)
        if (choices % 1 == 0).all() and 2 < len(choices) <= MAX_CHOICES:
            yield from (
                Term(index, -1, value, 0.5) for value in choices[counts <= RARE * len(column)].tolist()
            )
        elif np.ptp(column) > ROUNDING * abs(column).max():
            low, high = np.split(column, [np.diff(column).argmax() + 1])
            rare, between = min(low, high, key=len), high[0] - low[-1]
            if between > np.ptp(column) / 3 and len(rare) <= RARE * len(column):
                yield Term(index, -1, float(rare[0] + rare[-1]) / 2, float(np.ptp(rare) + between) / 2)

"""Columns, and differences of two, that end alike though they start apart.

For such a quantity f, with medians over the episodes:

    centre c = f(end),   spread s = |f(end) − c|,   distance D = |f(start) − c|,   reach R = max |f(t) − c|

It is a term if s < ALIKE·R and D > APART·R, and its tolerance is SPREADS·s + SLACK·R.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from psistar.demos.goal import SLOWING, Condition, Term, gap, values

ALIKE, APART = 0.2, 0.65
SPREADS, SLACK = 2.0, 0.15
TIGHTER = 3.0
"""A difference ends this many times more alike than either column, as does a term that converges."""
CHANCE, SIGNIFICANCE = 1.0, 0.02
"""How many terms may be expected by chance, and how likely all of them together may be."""
NEAR = 0.2
"""Of its columns' range: the least reach of a difference."""
SETTLED = 0.04
"""Of its reach: how far a term may still move in the last tenth of the time."""
MARGIN = 1.5
"""The edge of a goal that the recordings stop short of, over their median gap."""
MOMENTS = 21
MAX_TERMS, MAX_CANDIDATES, MAX_PAIRS, SCREENED_EPISODES = 64, 2000, 1_000_000, 16


class Found(NamedTuple):
    term: Term
    spread: float
    reach: float
    converges: bool
    """Its starts differ far more than its ends, so the expert steers it."""


def as_condition(found: list[Found]) -> Condition:
    return tuple(each.term for each in found)


def course(states: np.ndarray) -> np.ndarray:
    """An episode's states at evenly spaced moments, the first and the last among them."""
    return states[np.linspace(0, len(states) - 1, MOMENTS).round().astype(int)]


def heading(states: np.ndarray) -> np.ndarray:
    """Where each column would come to rest, if its moves went on shrinking as they last did (Aitken's Δ²)."""
    before, last = np.diff(states[np.arange(-3, 0).clip(-len(states))], axis=0)
    ratio = last / np.where(before == 0, np.inf, before)
    ratio *= (ratio > 0) & (ratio < SLOWING)
    return states[-1] + last * ratio / (1 - ratio)


def end_ahead(courses: np.ndarray, headings: np.ndarray) -> Condition:
    """Where the episodes were heading, if they were stopped well short of a target on their way to it."""
    ends, still, well_short = courses[:, -1], _still_columns(courses), False
    ahead, others = [], []
    for term, _, reach, converges in find_terms(np.append(courses[:, :-1], headings[:, None], 1), "hand"):
        short, left = abs(values(np.stack([ends, headings]), *map(np.array, term[:2])))
        if converges and still[term.minus] and np.mean(TIGHTER * left < short + np.median(short)) > 0.5:
            ahead.append(term._replace(centre=0.0, tolerance=float(np.quantile(short, 0.8)), awaited=True))
            well_short |= np.median(short) > SLACK * reach
        else:
            others.append(term._replace(awaited=False))
    if not well_short:
        return ()
    for _ in range(5):  # toward a fixed point, since the others add to the gap too
        factor = MARGIN * float(np.median(gap(ends, (*ahead, *others))))
        ahead = [term._replace(tolerance=factor * term.tolerance) for term in ahead]
    return *ahead, *others


def _still_columns(courses: np.ndarray) -> np.ndarray:
    """Those that do not move within an episode, as a target does not. The last entry is for no column."""
    return np.r_[_median(np.ptp(courses, axis=1)) == 0, True]


def find_terms(courses: np.ndarray, ended_by: Literal["task", "hand", "clock"] = "task") -> list[Found]:
    """From (episodes, moments, columns). Relations to a column that stands still come first."""
    still = _still_columns(courses)
    plus, minus = _candidates(courses[:, 0], courses[:, -1], still)
    f = values(courses, plus, minus)
    centre, spread = _centre_and_spread(f[:, -1])
    distance, reach = _median(abs(f[:, 0] - centre)), _median(abs(f - centre).max(axis=1))
    converges = TIGHTER * spread < _centre_and_spread(f[:, 0])[1]
    ranges = np.r_[np.ptp(courses, axis=(0, 1)), 0]
    columns = np.count_nonzero(ranges)
    chance = _chance(abs(f[:, -1] - centre) / reach, max(3, len(f) // 2 + 1), fitted=1)
    expected = np.where(minus < 0, columns, columns**2 / 2) * chance
    kept = (spread < ALIKE * reach) & (distance > APART * reach) & (expected < CHANCE)
    # Two columns that are always near each other, as a position and its last value are, achieve nothing.
    kept &= reach > NEAR * np.minimum(ranges[plus], ranges[minus])
    moving = abs(_median(f[:, -3:-1] - f[:, -1:])).max(axis=0) >= SETTLED * reach
    if ended_by != "task":  # or else a clock would be a goal, and so would the way that a gait covers
        line = np.linspace(f[:, 0], f[:, -1], MOMENTS, axis=1)
        steady = _median(abs(f - line).max(axis=1)) < SLACK * reach
        kept &= converges | ~(moving & (steady | (ended_by == "clock")))
    if _poisson_tail(expected[kept]) > SIGNIFICANCE:
        return []
    # The next cell of a grid is not the goal, and a lone whole number is a state's name.
    whole = (f % 1 == 0).all(axis=(0, 1)) & ((SLACK * reach < 2) | (courses.shape[2] == 1))
    tolerance = SPREADS * spread + np.where(whole, 0.5, SLACK * reach)
    order = np.lexsort((spread / reach, (minus < 0) | ~still[minus]))
    fields = plus, minus, centre, tolerance, moving & still[minus]
    terms = map(Term, *(each.tolist() for each in fields), strict=True)
    found = list(map(Found, terms, spread.tolist(), reach.tolist(), converges.tolist(), strict=True))
    return [found[index] for index in order[kept[order]][:MAX_TERMS]]


def targets_met(courses: np.ndarray, share: float) -> list[Term]:
    """Still columns at which another ends, too exactly for chance, in at least this share of the episodes.

    To end at the very value of a target is so telling that it needs no majority.
    """
    still, found = _still_columns(courses)[:-1], []
    starts, ends, moving = courses[:, 0, ~still], courses[:, -1, ~still], np.flatnonzero(~still)
    spreads = _centre_and_spread(courses[:, 0])[1]
    few, targets = max(3, math.ceil(share * len(courses))), np.flatnonzero(still & (spreads > 0))
    for minus in targets.tolist():
        target = courses[:, 0, minus, None]
        near = (TIGHTER * abs(ends - target) < spreads[minus]).sum(axis=0) >= few
        if near.any():
            off, way = (abs(each[:, near] - target) + 1e-12 for each in (ends, starts))
            met = len(targets) * len(moving) * _chance(off / way, few, fitted=0) < SIGNIFICANCE
            pairs = zip(moving[near][met].tolist(), way.mean(axis=0)[met].tolist(), strict=True)
            found += [Term(plus, minus, 0.0, usual_way / TIGHTER) for plus, usual_way in pairs]
    return found[:MAX_TERMS]


def _candidates(starts: np.ndarray, ends: np.ndarray, still: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that pass on their starts and ends alone."""
    own, found = np.r_[_centre_and_spread(ends)[1], np.inf], []
    for plus, minus, rows in _blocks(own[:-1], len(ends)):
        centre, spread = _centre_and_spread(values(ends[rows], plus, minus))
        tight = (minus < 0) | (TIGHTER * spread < np.minimum(own[plus], own[minus]))
        tight &= ~(still[plus] & still[minus])
        plus, minus, centre, spread = (each[tight] for each in (plus, minus, centre, spread))
        distance = _median(abs(values(starts[rows], plus, minus) - centre))
        near = APART * spread < ALIKE * distance
        found.append(np.stack([plus[near], minus[near], spread[near] / distance[near]]))
    *pairs, looseness = np.concatenate(found, axis=1)
    best = np.argsort(looseness, kind="stable")[:MAX_CANDIDATES]
    plus, minus = (columns[best].astype(int) for columns in pairs)
    return np.where(still[plus], minus, plus), np.where(still[plus], plus, minus)


def _blocks(spreads: np.ndarray, episodes: int) -> Iterator[tuple[np.ndarray, np.ndarray, slice]]:
    """Columns, and then pairs, with the episodes to screen them on."""
    yield np.arange(len(spreads)), np.full(len(spreads), -1), slice(None)
    # Two columns keep step only if they vary about as much, so each is paired with its neighbours in that.
    varied = np.argsort(spreads, kind="stable")[np.count_nonzero(spreads == 0) :]
    for offset in range(1, min(len(varied), MAX_PAIRS // (len(varied) + 1))):
        pairs = np.array([varied[:-offset], varied[offset:]])
        plus, minus = np.sort(pairs[:, spreads[pairs[1]] < TIGHTER * spreads[pairs[0]]], axis=0)
        yield plus, minus, slice(None, None, math.ceil(episodes / SCREENED_EPISODES))


def _chance(deviations: np.ndarray, few: int, fitted: int) -> np.ndarray:
    """About how likely it is that, of n ends scattered over their reach, `few` or more lie this near.

    A centre that was `fitted` to them accounts for one.
    """
    n, ranked = len(deviations), np.sort(np.minimum(deviations, 1), axis=0)
    return np.min([float(math.comb(n, m)) * ranked[m - 1] ** (m - fitted) for m in range(few, n + 1)], axis=0)


def _poisson_tail(expected: np.ndarray) -> float:
    """A bound on the chance of finding k terms where the kth best was expected only so often."""
    return min((rate**k / math.factorial(k) for k, rate in enumerate(np.sort(expected)[:8], 1)), default=1)


def _centre_and_spread(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = _median(ends)
    return centre, _median(abs(ends - centre))


def _median(over_episodes: np.ndarray) -> np.ndarray:
    """A sort is several times faster than `np.median` on so short an axis."""
    ranked, n = np.sort(over_episodes, axis=0), len(over_episodes)
    return (ranked[n // 2] + ranked[(n - 1) // 2]) / 2

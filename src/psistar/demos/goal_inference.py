"""Reading a goal from demonstrations, and finding those that fail to reach it."""

from dataclasses import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from psistar.demos.arrays import as_matrix
from psistar.demos.columns import action_names, as_columns, observation_names, widths_of
from psistar.demos.episodes import End, Episodes
from psistar.demos.goal import Condition, Goal, deviations, gap, size
from psistar.demos.goal_events import find_events
from psistar.demos.goal_terms import (
    ALIKE,
    Found,
    as_condition,
    course,
    end_ahead,
    find_terms,
    heading,
    targets_met,
)
from psistar.demos.record import Demos

FEWEST_EPISODES, ENOUGH_EPISODES = 3, 5
"""With fewer than enough, a goal may be a mere habit, and a failure cannot be told."""
SAMPLED_EPISODES, MAX_VALUES = (8, 64), 20_000_000
CLEARLY = 1.5
"""Tolerances by which an episode clearly misses."""
COMMON = 0.3
"""An end that this share of the episodes have is a goal, even if it lies on the way to the others'."""
CYCLING = 10
SWING = 0.3
"""A gait keeps more than this share of its early motion."""


class Recording(NamedTuple):
    states: np.ndarray
    actions: np.ndarray | None


def why_no_goal(demos: Demos) -> str:
    if demos.episodes is None:
        return "Independent pairs cannot show a goal."
    if len(demos.episodes) < FEWEST_EPISODES:
        return f"Fewer than {FEWEST_EPISODES} episodes cannot show a goal."
    return (
        "The demonstrations show no goal." if widths_of(demos.observations) else "Images alone show no goal."
    )


def infer_goal(demos: Demos) -> Goal | None:
    episodes, widths = demos.episodes, widths_of(demos.observations)
    if episodes is None or len(episodes) < FEWEST_EPISODES or not widths:
        return None
    sample = _sample(demos, episodes)
    actions = [each.actions for each in sample if each.actions is not None]
    events = tuple(find_events([each.states for each in sample], actions)) if actions else ()
    ends, ahead = _ends(sample, episodes), _ahead(sample, episodes)
    goal = Goal(widths, observation_names(demos), action_names(demos), ends, events, rests=bool(ahead))
    if not (goal.ends or goal.events):
        return None
    reached = float(np.mean([goal.arrival(*recording) is not None for recording in sample]))
    return replace(goal, demonstrated=reached) if reached > 0.5 else None


def failed_episodes(demos: Demos) -> np.ndarray:
    """Those that clearly miss where most end, and are not bound for another goal or in another style."""
    episodes, widths = demos.episodes, widths_of(demos.observations)
    if episodes is None or len(episodes) < ENOUGH_EPISODES or not widths:
        return np.zeros(len(episodes or ()), bool)
    sample, lasts = _sample(demos, episodes), as_columns(demos.observations, widths, episodes.last_rows)

    def miss(condition: Condition) -> np.ndarray:
        missed = gap(lasts, condition) > CLEARLY  # most are cleared by their last row
        missed[missed] = _gaps(_recordings(demos, np.flatnonzero(missed)), condition) > CLEARLY
        return missed

    if target := _hidden_target(sample, episodes):
        return miss(target)
    if not (end := _common_end(sample, episodes)):
        return np.zeros(len(episodes), bool)
    failed = miss(end)
    missing = _recordings(demos, np.flatnonzero(failed))
    others = _other_ends(end, sample, missing[: SAMPLED_EPISODES[1]], failed.mean())
    failed[failed] = np.all([_gaps(missing, other) > CLEARLY for other in others], axis=0)
    return failed & (failed.mean() < 0.5)


def cycles(demos: Demos) -> bool:
    """Whether the typical column swings to and fro many times in an episode, as in a gait."""
    if demos.episodes is None or not widths_of(demos.observations):
        return False
    swings = []
    for states, _ in _sample(demos, demos.episodes)[: SAMPLED_EPISODES[0]]:
        for column in (states - states.mean(axis=0)).T[np.ptp(states, axis=0) > 0]:
            sides = np.sign(column[abs(column) > column.std() / 2])
            swings.append(np.count_nonzero(np.diff(sides)))
    return bool(swings) and bool(np.median(swings) > CYCLING)


def _recordings(demos: Demos, which: np.ndarray) -> list[Recording]:
    widths = widths_of(demos.observations)
    return [
        Recording(as_columns(observations, widths), None if actions is None else as_matrix(actions))
        for observations, actions in demos.each_episode(which)
    ]


def _sample(demos: Demos, episodes: Episodes) -> list[Recording]:
    fitting = MAX_VALUES * len(episodes) // (len(demos) * sum(widths_of(demos.observations).values()))
    # Evenly spaced ones could fall in step with a pattern, such as two goals in turn.
    which = np.random.default_rng(0).permutation(len(episodes))[: np.clip(fitting, *SAMPLED_EPISODES)]
    return _recordings(demos, np.sort(which))


def _courses(sample: list[Recording]) -> np.ndarray:
    return np.array([course(recording.states) for recording in sample])


def _gaps(sample: list[Recording], condition: Condition) -> np.ndarray:
    """Each episode's closest approach."""
    return np.array([gap(recording.states, condition).min() for recording in sample])


def _ends(sample: list[Recording], episodes: Episodes) -> tuple[Condition, ...]:
    """The common one, and then those of smaller groups."""
    if not (end := _common_end(sample, episodes)):
        return ()
    missing = list(compress(sample, _gaps(sample, end) > CLEARLY))
    return end, *_other_ends(end, sample, missing, len(missing) / len(sample))


def _ended_by(episodes: Episodes) -> Literal["task", "hand", "clock"]:
    # Where a clock ended the episodes, or their last steps are missing, what still moves has not arrived.
    stopped = episodes.ends != End.TERMINATED
    by_clock = episodes.thinned or (stopped & (episodes.steps == episodes.steps.max())).mean() > 0.5
    return "clock" if by_clock else "hand" if stopped.mean() > 0.5 else "task"


def _ahead(sample: list[Recording], episodes: Episodes) -> Condition:
    if _ended_by(episodes) != "hand":
        return ()
    return end_ahead(_courses(sample), np.array([heading(each.states) for each in sample]))


def _common_end(sample: list[Recording], episodes: Episodes) -> Condition:
    end = _ahead(sample, episodes) or as_condition(find_terms(_courses(sample), _ended_by(episodes)))
    return end if end and not _is_gait(sample, end) else ()


def _hidden_target(sample: list[Recording], episodes: Episodes) -> Condition:
    """One that so many episodes are stuck on the way to, that their waypoint would pass for the goal."""
    courses = _courses(sample)
    misses = {term: _gaps(sample, (term,)) > CLEARLY for term in targets_met(courses, COMMON)}
    target = max(misses, key=lambda term: misses[term].sum(), default=None)
    if target is None or (stuck := misses[target]).mean() < COMMON or stuck.sum() < FEWEST_EPISODES:
        return ()
    if not (waypoint := as_condition(find_terms(courses[stuck], _ended_by(episodes)))):
        return ()
    # The others came by most of its terms. Else it is a goal of its own.
    typical = (np.median(abs(deviations(each.states, waypoint)), axis=1) for each in compress(sample, ~stuck))
    return (target,) if np.median([each.min() for each in typical]) <= 1 else ()


def _is_gait(sample: list[Recording], end: Condition) -> bool:
    """It gets up to speed early, and from then on both its states and its actions keep swinging."""
    arrivals = [int((gap(each.states, end) <= 1).argmax()) for each in sample]

    def swings(parts: list[np.ndarray]) -> bool:
        early = [part[: at + 1] - part.mean(axis=0) for part, at in zip(parts, arrivals, strict=True)]
        before = np.sqrt((np.concatenate(early) ** 2).mean(axis=0))
        late = np.median([part[len(part) // 2 :].std(axis=0) for part in parts], axis=0)
        return bool((moving := before > 1e-9).any() and np.median(late[moving] / before[moving]) > SWING)

    states, actions = [each.states for each in sample], [a for _, a in sample if a is not None]
    early = np.median(np.divide(arrivals, list(map(len, states)))) <= 0.5
    return bool(early) and swings(states) and (not actions or swings(actions))


def _other_ends(
    end: Condition, sample: list[Recording], missing: list[Recording], share: float
) -> list[Condition]:
    """Those of groups that are `missing` the common end, and yet end alike, at a place that they went to.

    `share` is that of all the episodes which they stand for.
    """
    usual, courses, found = list(compress(sample, _gaps(sample, end) <= CLEARLY)), _courses(missing), []
    while usual and len(courses):
        first, last = deviations(courses[:, 0], end), deviations(courses[:, -1], end)
        alike = size(last[:, None] - last) <= CLEARLY
        if (group := alike[alike.sum(axis=1).argmax()]).sum() < 2:
            break
        offsets = np.median(last[group], axis=0)
        missed, idle = abs(offsets) > CLEARLY, np.median(abs(last - first)[group], axis=0) < 1
        there = tuple(
            t._replace(centre=t.centre + t.tolerance * by)
            for t, by in zip(end, offsets.tolist(), strict=True)
        )
        if (missed & idle).any() and missed.mean() >= 0.5:  # they failed, unless they moved something else
            own = find_terms(courses[group]) if group.sum() >= FEWEST_EPISODES else []
            found += [as_condition(own)] if any(_left_alone(each, usual) for each in own) else []
        elif share * group.sum() / len(missing) >= COMMON or np.median(_gaps(usual, there)) > 1:
            found.append(there)
        courses = courses[~group]
    return found


def _left_alone(found: Found, sample: list[Recording]) -> bool:
    moved = np.ptp(deviations(_courses(sample), (found.term,)), axis=1) * found.term.tolerance
    return bool(np.median(moved) < ALIKE * found.reach)

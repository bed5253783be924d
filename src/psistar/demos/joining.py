"""Join separate episodes into rows, without making a transition from one episode into the next."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from psistar.demos.arrays import (
    StoredObservations,
    as_flags,
    as_numbers,
    as_observations,
    as_steps,
    count,
    each,
    shapes,
    take,
)
from psistar.demos.episodes import End, Episodes
from psistar.demos.names import ALIASES, STEP_ROLES, listing, recognise, unused
from psistar.errors import InputError


@dataclass(frozen=True)
class _Episode:
    observations: StoredObservations
    actions: np.ndarray | None
    next_observations: StoredObservations | None
    rewards: np.ndarray | None
    end: End
    whole: bool


def join_episodes(sources: Iterable[Any], names: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a `Demos` that holds these episodes."""
    episodes, left_out = [], set[str]()
    for index, source in enumerate(sources):
        try:
            episodes.append(_episode(_fields(source, left_out), left_out))
        except InputError as error:
            raise InputError(f"Episode {names[index] if names else index}: {error}") from None
    if not episodes:
        raise InputError("There are no episodes: there is nothing to learn from.")

    rows = np.array([count(episode.observations) for episode in episodes])
    ends, whole = np.array([(episode.end, episode.whole) for episode in episodes]).T
    fields: dict[str, Any] = {"episodes": Episodes(rows, rows, ends, whole=whole)}
    fields["notes"] = tuple(unused(sorted(left_out), "keys"))
    for name in ("observations", "actions", "rewards"):
        fields[name] = concatenate(name, [getattr(episode, name) for episode in episodes])
    unfinished = np.array([episode.next_observations is None for episode in episodes])
    if not unfinished.all():
        fields["next_observations"] = concatenate("next_observations", [_next(one) for one in episodes])
        fields["has_next"] = np.ones(rows.sum(), bool)
        fields["has_next"][fields["episodes"].last_rows[unfinished]] = False
    return fields


def _fields(source: Any, left_out: set[str]) -> dict[str, Any]:
    if (
        isinstance(source, list)
        and source
        and all(isinstance(step, tuple) and len(step) == 2 for step in source)
    ):
        source = tuple(map(list, zip(*source, strict=True)))
    if isinstance(source, tuple | list) and len(source) == 2 and not hasattr(source, "_fields"):
        return {"observations": source[0], "actions": source[1]}
    if not isinstance(source, Mapping):
        source = {
            name: getattr(source, name)
            for role in STEP_ROLES
            for name in ALIASES[role]
            if hasattr(source, name)
        }
    keys = _roles(tuple(map(str, source)))
    if "observations" not in keys:
        raise InputError(
            f"it needs observations, but holds {listing(map(str, source))}. Give a dict of observations and "
            "actions, or a pair of them."
        )
    left_out |= {*map(str, source)} - {*keys.values()}
    return {role: source[key] for role, key in keys.items() if source[key] is not None}


@cache
def _roles(names: tuple[str, ...]) -> dict[str, str]:
    return {role: key for role in STEP_ROLES if (key := recognise(role, names))}


def _episode(fields: dict[str, Any], left_out: set[str]) -> _Episode:
    observations = as_observations("observations", fields.get("observations"), as_steps, left_out)
    given = {name: as_steps(name, fields[name]) for name in ("actions", "rewards") if name in fields}
    steps = count(next(iter(given.values()), observations))
    successors = None
    if count(observations) == steps + 1:
        observations, successors = take(observations, slice(-1)), take(observations, slice(1, None))
    elif "next_observations" in fields:
        successors = as_observations("next_observations", fields["next_observations"], as_steps, left_out)
    for name, value in (*given.items(), ("observations", observations), ("next_observations", successors)):
        if value is not None and count(value) != steps:
            raise InputError(f"it has {steps:,} steps but {count(value):,} {name}.")

    end = End.UNKNOWN
    for name, kind in (("timeouts", End.TRUNCATED), ("terminals", End.TERMINATED)):
        if name in fields:
            flags = as_flags(name, np.atleast_1d(as_numbers(name, fields[name])))
            if len(flags) not in (1, steps):
                raise InputError(f"it has {steps:,} steps but {len(flags):,} {name}.")
            end = kind if flags[-1] else end
    whole = "terminals" not in fields
    return _Episode(observations, given.get("actions"), successors, given.get("rewards"), end, whole)


def _next(episode: _Episode) -> StoredObservations:
    """An episode's successors. If the last is unknown its place is filled, for `has_next` to rule out."""
    if episode.next_observations is not None:
        return episode.next_observations
    return each(lambda leaf: np.concatenate([leaf[1:], leaf[-1:]]), episode.observations)


def concatenate(name: str, parts: list[Any], owners: Sequence[str] = ()) -> StoredObservations | None:
    described = ["no " + name if part is None else f"{name} of shape {shapes(part)}" for part in parts]
    for index, description in enumerate(described):
        if description != described[0]:
            odd, first = (owners[index], owners[0]) if owners else (f"Episode {index}", "episode 0")
            raise InputError(f"{odd} has {description}, but {first} has {described[0]}.")
    return None if parts[0] is None else each(lambda *leaves: np.concatenate(leaves), *parts)

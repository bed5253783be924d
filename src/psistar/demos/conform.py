"""Fit demonstrations to a task. The declared spaces win over whatever the file's types suggest."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from psistar.demos.arrays import BARE, StoredObservations, leaves, needs_double, refuse, shapes, walk
from psistar.demos.episodes import End, Episodes, episodes_ending_at
from psistar.demos.names import ALIASES, listing, plain
from psistar.demos.record import Demos
from psistar.demos.spaces import LEAF_KINDS, leaf_spaces
from psistar.errors import InputError


def conform(
    demos: Demos, observation_space: spaces.Space, action_space: spaces.Space, step_limit: int | None
) -> Demos:
    """The demonstrations in the task's shapes and types, and truncated where they reach its step limit.

    Every guess is added to `notes`, and conforming twice changes nothing more.
    """
    notes = list(demos.notes)
    fields: dict[str, Any] = {
        name: _observations(name, getattr(demos, name), demos.columns, observation_space, notes)
        for name in ("observations", "next_observations")
        if getattr(demos, name) is not None
    }
    if demos.actions is not None:
        fields["actions"] = _actions(demos.actions, action_space, notes)
    if demos.episodes and step_limit:
        episodes = _split_at_limit(demos, demos.episodes, step_limit, notes)
        episodes = _truncated_at_limit(episodes, step_limit, notes)
        fields |= {"episodes": episodes, "terminals": None, "timeouts": None}
    return replace(demos, **fields, notes=tuple(notes))


def _observations(
    name: str, given: StoredObservations, columns: tuple[str, ...], space: spaces.Space, notes: list[str]
) -> StoredObservations:
    wanted = leaf_spaces(space)
    if isinstance(space, LEAF_KINDS):
        parts = leaves(given)
        if len(parts) > 1 and BARE not in parts:
            raise InputError(
                f"The demonstrations' observations are a dict, {shapes(given)}, but the task's have shape "
                f"{space.shape}. Name the parts to join, in the task's order, with --observations."
            )
        path = BARE if BARE in parts else next(iter(parts))
        fitted: StoredObservations = _fit(name, parts[path], space)
        unused = parts.keys() - {path}
    else:
        parts = given if isinstance(given, dict) else _split(given, columns, space, notes)
        if missing := wanted.keys() - parts.keys():
            raise InputError(
                f"The task's observations have {listing(sorted(missing))}, which the demonstrations lack: "
                f"they hold {listing(parts)}."
            )
        fitted = {path: _fit(f"{name}/{path}", parts[path], leaf) for path, leaf in wanted.items()}
        unused = parts.keys() - wanted.keys()
    if unused:
        notes.append(f"Left out {listing(sorted(unused))}, which the task does not observe.")
    return fitted


def _split(
    table: np.ndarray, columns: tuple[str, ...], space: spaces.Space, notes: list[str]
) -> dict[str, np.ndarray]:
    """Share flat rows among the leaves of a space: by name if the columns have the leaves' names."""
    leaf_shapes = {path: leaf.shape or () for path, leaf in walk(space)}
    widths = {path: math.prod(shape) for path, shape in leaf_shapes.items()}
    if table.ndim > 2 or table[0].size != sum(widths.values()):
        raise InputError(
            f"The demonstrations' observations have shape {table.shape[1:]}, but the task's are "
            f"{leaf_shapes}, {sum(widths.values()):,} numbers in all. Check --env."
        )
    table = table.reshape(len(table), -1)
    named = {path: _columns_named(path, columns) for path in widths}
    claimed = {index for indices in named.values() for index in indices}
    if len(claimed) == table.shape[1] and all(len(named[path]) == width for path, width in widths.items()):
        return {path: table[:, indices] for path, indices in named.items()}
    order = ", ".join(f"{path} ({width})" for path, width in widths.items())
    notes.append(f"Split the observations' columns in the task's order: {order}.")
    return dict(zip(widths, np.split(table, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))


def _columns_named(path: str, columns: tuple[str, ...]) -> list[int]:
    pattern = re.compile(rf"(({'|'.join(ALIASES['observations'])})_)?{re.escape(plain(path))}(_?\d+)?")
    return [index for index, column in enumerate(columns) if pattern.fullmatch(plain(column))]


def _shaped(name: str, values: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Reshape only where no axes can be mixed up: to or from flat, or by axes of length one."""
    have, want = values.shape[1:], space.shape or ()
    long_have, long_want = ([size for size in shape if size != 1] for shape in (have, want))
    if math.prod(have) != math.prod(want) or (long_have != long_want and len(have) > 1 and len(want) > 1):
        raise InputError(
            f"The demonstrations' {name} have shape {have}, but the task's have shape {want} "
            f"({type(space).__name__}). Check --env, and which columns or keys were read."
        )
    return values.reshape(len(values), *want)


def _fit(name: str, values: np.ndarray, space: spaces.Space) -> np.ndarray:
    values = _shaped(name, values, space)
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f":
        narrowed = _as_float(name, values, np.dtype(np.float32))
        return values if dtype == np.float64 and needs_double(values) else narrowed
    low: Any
    high: Any
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary) or dtype.kind == "b":
        low, high = 0, 1
    elif values.dtype == dtype:
        return values
    else:
        low, high = np.iinfo(dtype.name).min, np.iinfo(dtype.name).max
    if values.dtype.kind == "f":
        refuse(name, values, values % 1 != 0, f"the task's space, {space}, takes whole numbers")
    refuse(name, values, (values < low) | (values > high), f"that is outside the task's space, {space}")
    return values.astype(dtype, copy=False)


def _as_float(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype == dtype:
        return values
    with np.errstate(over="ignore"):
        converted = values.astype(dtype)
    refuse(name, values, np.isinf(converted), f"that is too large for {dtype}")
    return converted


def _actions(actions: np.ndarray, space: spaces.Space, notes: list[str]) -> np.ndarray:
    if not isinstance(space, LEAF_KINDS):
        raise InputError(
            f"{type(space).__name__} actions are not supported: wrap the task so that it takes Box, "
            "Discrete, MultiDiscrete or MultiBinary actions."
        )
    if not isinstance(space, spaces.Box):
        return _fit("actions", actions, space)
    actions = _shaped("actions", actions, space)
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f":
        actions = _as_float("actions", actions, dtype)
    if outside := np.count_nonzero((actions < space.low) | (actions > space.high)):
        notes.append(
            f"Clipped {outside:,} of {actions.size:,} action values ({outside / actions.size:.0%}) to the "
            "task's bounds, as the task executes them."
        )
        actions = np.clip(actions, space.low, space.high)
    return actions if dtype.kind == "f" else _fit("actions", actions, space)


def _split_at_limit(demos: Demos, episodes: Episodes, limit: int, notes: list[str]) -> Episodes:
    """A file with `terminals` alone runs on through its time limits: cut it there, as D4RL's loader does."""
    unmarked = demos.timeouts is None and demos.next_observations is None and not episodes.thinned
    if not unmarked or episodes.steps.max() <= limit:
        return episodes
    last = episodes.positions % limit == limit - 1
    last[episodes.last_rows] = True
    notes.append(f"No timeouts are marked, so began a new episode wherever one reached {limit:,} steps.")
    return episodes_ending_at(np.flatnonzero(last), demos.terminals, None, whole=False)


def _truncated_at_limit(episodes: Episodes, limit: int, notes: list[str]) -> Episodes:
    truncated = (episodes.steps == limit) & (episodes.ends != End.TRUNCATED)
    for marked, note in (
        (truncated, f"reach the task's limit of {limit:,} steps, so were taken as truncated"),
        (episodes.steps > limit, f"are longer than the task's limit of {limit:,} steps: check --env"),
    ):
        if marked.any():
            notes.append(f"{marked.sum():,} of {len(episodes):,} episodes {note}.")
    return replace(episodes, ends=np.where(truncated, End.TRUNCATED, episodes.ends))

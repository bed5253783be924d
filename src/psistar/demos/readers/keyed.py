"""Arrays under names, as in an .npz, an HDF5 file or a dict: D4RL's layout and its relatives."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from psistar.demos.arrays import (
    StoredObservations,
    as_column,
    as_flags,
    as_numbers,
    as_observations,
    as_steps,
    count,
    each,
    take,
)
from psistar.demos.episodes import Episodes
from psistar.demos.guards import Budget, damage, registered
from psistar.demos.names import STEP_ROLES, flag, listing, matching, natural_ranks, recognise
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields, group_rows, require_equal_rows, with_episodes
from psistar.demos.readers.stacked import is_stacked, unstack
from psistar.demos.record import Demos
from psistar.errors import InputError


class Keys:
    """Arrays by path. Each is read only once it is known to play a role."""

    def __init__(self, arrays: Mapping[str, Any], options: ReadOptions, budget: Budget) -> None:
        self.arrays, self.options, self.budget = arrays, options, budget
        self.tops = list(dict.fromkeys(key.split("/")[0] for key in arrays))
        self.columns: tuple[str, ...] = ()

    def __getitem__(self, key: str) -> Any:
        """An array, or the dict of those in a group."""
        if key in self.arrays:
            return self.budget.read(key, self.arrays[key])
        return {path: self[f"{key}/{path}"] for path in _under(key, self.arrays)}

    def step_fields(self, without: str | None = None) -> Fields:
        roles = (role for role in STEP_ROLES if role != without)
        fields = {role: value for role in roles if (value := self.role(role)) is not None}
        if "observations" not in fields:
            raise InputError(
                f"Found no observations among the keys {listing(self.tops)}. Name them with --observations."
            )
        return fields

    def role(self, role: str) -> Any:
        """What plays a role, as numbers whose values are still to be checked; or None."""
        group = recognise(role, self.tops)
        patterns = self.options.named(role)
        if role == "next_observations" and not patterns and self.options.observations:
            # The successors of chosen parts are the same parts of the group of successors.
            patterns = tuple(pattern.split("/", 1)[-1] for pattern in self.options.observations)
            if not all(matching(pattern, _under(group, self.arrays)) for pattern in patterns):
                return None
            patterns = tuple(f"{group}/{pattern}" for pattern in patterns)
        keys = [key for pattern in patterns for key in self._find(role, pattern, group)]
        if not (keys := keys or ([group] if group else [])):
            return None
        if role in ("episode", "time"):
            with damage(f"The array {keys[0]!r}"):
                return np.asarray(self[keys[0]])
        convert = _observations if "observations" in role else as_numbers
        parts = {key: convert(key, self[key]) for key in keys}
        if len(parts) == 1:
            return next(iter(parts.values()))
        return self._join(role, {key.removeprefix(f"{group}/"): part for key, part in parts.items()})

    def _find(self, role: str, pattern: str, group: str | None) -> list[str]:
        found = matching(pattern, dict.fromkeys([*self.tops, *self.arrays]))
        found = found or [f"{group}/{key}" for key in matching(pattern, _under(group, self.arrays))]
        if not found:
            raise InputError(f"{flag(role)} names {pattern!r}, but the keys are {listing(self.arrays, 30)}.")
        return found

    def _join(self, role: str, parts: dict[str, Any]) -> StoredObservations:
        """Several named arrays side by side, in the order named. Images stay apart, in a dict."""
        stacked = bool(self.options.stacked)
        if any(isinstance(part, dict) or part.ndim > 2 + stacked for part in parts.values()):
            if role == "actions":
                raise InputError(
                    "Actions in several arrays must be vectors; or, if by episode, pass --stacked True."
                )
            return _observations(role, parts)
        parts = {key: part if part.ndim == 2 + stacked else part[..., None] for key, part in parts.items()}
        if len({part.shape[:-1] for part in parts.values()}) > 1:
            shapes = {key: part.shape for key, part in parts.items()}
            raise InputError(f"The arrays named by {flag(role)} differ in length: {shapes}.")
        if role == "observations":
            self.columns = tuple(f"{key}_{i}" for key, part in parts.items() for i in range(part.shape[-1]))
        return np.concatenate(list(parts.values()), axis=-1)


def _under(group: str | None, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The members of a group, by their paths within it."""
    prefix = f"{group}/"
    return {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}


def _observations(name: str, value: Any) -> StoredObservations:
    return as_observations(name, value, as_numbers)


def read_keyed(arrays: Mapping[str, Any], options: ReadOptions, actions: np.ndarray | None = None) -> Demos:
    """`actions`, from a second file, take the place of any among the arrays."""
    keys = Keys(arrays, options, Budget(options.max_gb))
    marks = keys.role("successes")
    demos = _grouped(keys, actions, marks)
    if marks is None or demos.successes is not None or demos.episodes is None:
        return demos
    if marks.size == len(demos):
        return replace(demos, successes=marks.reshape(-1))
    if marks.shape[:1] != (len(demos.episodes),):
        raise InputError(
            f"--success-column has shape {marks.shape}. It needs a row for each step or episode."
        )
    return with_successes(demos, marks)


def with_successes(demos: Demos, marks: Iterable[np.ndarray]) -> Demos:
    """`marks` holds one or more for each episode."""
    succeeded = [as_flags("--success-column", np.ravel(each)).any() for each in marks]
    return replace(demos, successes=np.repeat(succeeded, demos.episodes.rows if demos.episodes else 0))


def _grouped(keys: Keys, actions: np.ndarray | None, marks: np.ndarray | None) -> Demos:
    options = keys.options
    fields = keys.step_fields(without=None if actions is None else "actions")
    if actions is not None:
        fields["actions"] = actions
    fields = {name: as_observations(name, value, as_steps) for name, value in fields.items()}
    if "indices" in keys.tops and "acts" in keys.tops:
        return _imitation(fields, keys["indices"])
    if "psistar" in keys.tops:
        return _our_own(fields, keys)
    notes: list[str] = []
    if "actions" not in fields:
        notes.append(f"Found no actions among the keys {listing(keys.tops)}. --actions names them.")
    if is_stacked(fields) if options.stacked is None else options.stacked:
        return unstack(fields, notes)

    fields["columns"] = keys.columns
    if (starts := keys.role("episode_starts")) is not None:
        require_equal_rows({**fields, "episode_starts": np.atleast_1d(starts)})
        last_rows = np.flatnonzero(np.append(as_flags("episode_starts", starts)[1:], True))
        return Demos(**with_episodes(fields, last_rows, notes), notes=tuple(notes))
    rows = count(fields["observations"])
    ids, times = (_per_row(keys, role, rows, notes) for role in ("episode", "time"))
    if ids is None and times is None:
        return Demos(**fields, notes=tuple(notes))
    if marks is not None and marks.shape[:1] == (rows,):
        fields["successes"] = marks  # since the rows may be sorted
    return group_rows(fields, ids, times, notes, None if ids is None else keys.role("episode").reshape(-1))


def _per_row(keys: Keys, role: str, rows: int, notes: list[str]) -> np.ndarray | None:
    """Episode ids or times. A key that only shares their name, such as a count, is passed over."""
    values = keys.role(role)
    if values is None or (values.shape[:1] != (rows,) and not keys.options.named(role)):
        return None
    # h5py hands its strings over as objects.
    text = values.dtype.kind in "USO" and all(isinstance(value, str | bytes) for value in values.flat)
    if role == "episode" and text:
        return natural_ranks(values.reshape(-1))
    dated = role == "time" and (text or values.dtype.kind in "mM")
    if dated and (values := _ticks(values)) is None:
        fault = "The times are not all numbers or ISO timestamps, such as 2024-05-01T10:00:00"
        if keys.options.named(role):
            raise InputError(f"{fault}. Mend them, or leave out {flag(role)}.")
        notes.append(f"{fault}, so time was not used.")
        return None
    values = as_column(role, values)
    return values if values.dtype.kind == "f" else values.astype(np.int64, copy=False)


def _ticks(times: np.ndarray) -> np.ndarray | None:
    """Dates, durations or ISO timestamps as whole numbers; or None if one is missing or unreadable."""
    if times.dtype.kind not in "mM":
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # NumPy applies a time zone, and warns that it keeps none.
                times = np.array(times.tolist(), "datetime64[us]")
        except ValueError:
            return None
    return None if np.isnat(times).any() else times.astype(np.int64)


def _imitation(fields: Fields, indices: Any) -> Demos:
    """The imitation library's .npz: T + 1 observations an episode, and `indices` that cut the actions."""
    cuts = as_numbers("indices", indices).reshape(-1)
    if cuts.size and cuts.dtype.kind not in "iu":
        raise InputError(f"indices holds {cuts.dtype} values, where the rows that begin episodes belong.")
    rows = np.diff(cuts.astype(np.int64), prepend=0, append=count(fields["actions"]))
    return with_final_observations(fields, rows)


def with_final_observations(fields: Fields, rows: np.ndarray) -> Demos:
    """Flat episodes of T + 1 observations, with one `terminal` each, as the imitation library keeps them."""
    observations = fields["observations"]
    terminal = as_flags("terminal", fields.pop("terminals", np.zeros(len(rows))))
    if rows.min() < 1 or count(observations) != rows.sum() + len(rows) or len(terminal) != len(rows):
        raise InputError(
            f"obs has {count(observations):,} rows and terminal {len(terminal):,}, which does not fit "
            f"{len(rows):,} episodes of {rows.sum():,} actions in all, each with one final observation."
        )
    now = np.arange(rows.sum()) + np.repeat(np.arange(len(rows)), rows)
    fields |= {
        "observations": take(observations, now),
        "next_observations": take(take(observations, slice(1, None)), now),
    }
    note = "This format sets `terminal` at a time limit too: the task's step limit tells the two apart."
    return Demos(**fields, episodes=Episodes(rows, rows, terminal * 1, whole=terminal), notes=(note,))


def _our_own(fields: Fields, keys: Keys) -> Demos:
    """The keys that `save_demos` adds where D4RL's cannot say everything."""
    with damage("The record under the key 'psistar'"):
        extras = keys["psistar"]
        if "episodes/rows" in extras:
            fields["episodes"] = Episodes(**_under("episodes", extras))
        if "has_next" in extras:
            known = as_flags("has_next", extras["has_next"])
            successors = extras.get("successors", _under("successors", extras))

            def spread(leaf: np.ndarray, successors: np.ndarray) -> np.ndarray:
                filled = leaf.astype(successors.dtype)
                filled[known] = successors
                return filled

            fields["next_observations"] = each(spread, fields["observations"], successors)
            fields["has_next"] = known
        for name in ("notes", "columns", "action_columns"):
            fields[name] = tuple(map(str, extras.get(name, ())))
        env_id = next(map(str, extras.get("env_id", ())), None)
    return Demos(**fields, timesteps=extras.get("timesteps"), env_id=registered(env_id))

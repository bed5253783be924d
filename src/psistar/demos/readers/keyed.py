"""Arrays under names, as in an .npz, an HDF5 file or a dict: D4RL's layout and its relatives."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from psistar.demos.arrays import as_flags, as_numbers, as_observations, as_steps, count, each, take
from psistar.demos.episodes import Episodes
from psistar.demos.guards import Budget, damage, registered
from psistar.demos.joining import join_episodes
from psistar.demos.layout import ROLES, Search, suggested
from psistar.demos.names import STEP_ROLES, flag, listing, named, plain, unused
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields, group_rows, require_equal_rows
from psistar.demos.readers.keys import Keys, under
from psistar.demos.readers.stacked import is_stacked, unstack
from psistar.demos.record import Demos
from psistar.errors import InputError


def read_array(array: np.ndarray, options: ReadOptions, actions: np.ndarray | None) -> Demos:
    """One array. Its last axis holds columns, which the options may name by their numbers."""
    if array.dtype.names:
        return read_keyed({name: array[name] for name in array.dtype.names}, options, actions)
    if not (options.observations or (options.actions and actions is None)) or array.ndim not in (2, 3):
        return read_keyed({"observations": array}, options, actions)
    columns = {f"column_{index}": array[..., index] for index in range(array.shape[-1])}
    if not options.observations:
        roles = (*STEP_ROLES, *ROLES, "successes", "ignore")
        taken = [name for role in roles for name in named(flag(role), options.named(role), columns)]
        options = replace(options, observations=tuple(name for name in columns if name not in taken))
    for role in ("observations", "actions", "next_observations"):  # which stay vectors, even of one column
        if len(meant := named(flag(role), options.named(role), columns)) == 1:
            columns[meant[0]] = columns[meant[0]][..., None]
    return read_keyed(columns, replace(options, stacked=array.ndim == 3), actions)


def read_keyed(
    arrays: Mapping[str, Any],
    options: ReadOptions,
    actions: np.ndarray | None = None,
    one_of_many: bool = False,
) -> Demos:
    """`actions`, from a second file, take the place of any among the arrays."""
    keys = Keys(arrays, options, Budget(options.max_gb))
    if len(keys.arrays) == 1 and any(
        re.match(r"(column_)?\d", word) for word in options.observations + options.actions
    ):
        (key,) = keys.arrays
        return read_array(as_numbers(key, keys[key]), options, actions)
    marks = keys.role("successes")
    demos = _grouped(keys, actions, marks, one_of_many).noting(*unused(keys.left_out(), "keys"))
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


def _grouped(keys: Keys, actions: np.ndarray | None, marks: np.ndarray | None, one_of_many: bool) -> Demos:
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
        notes.append(
            f"Found no actions among the keys {listing(keys.tops)}. --actions names them, or columns of one "
            "array by number."
        )
    if options.time_major or (is_stacked(fields) if options.stacked is None else options.stacked):
        return unstack(fields, options, notes, _lengths(keys))

    fields["columns"] = keys.columns
    rows = count(fields["observations"])
    if one_of_many and "actions" in fields and rows == len(fields["actions"]) + 1:
        return Demos(
            **join_episodes([{role: fields[role] for role in fields.keys() & STEP_ROLES}]),
            columns=keys.columns,
        )
    require_equal_rows(fields)
    given = {role: keys.find(role, name)[0] for role in ROLES for name in options.named(role)}
    layout = Search([key for key in keys.tops if key not in keys.used], keys.values, rows, given).layout()
    keys.used.update(name for names in layout.roles.values() for name in names)
    if marks is not None and marks.shape[:1] == (rows,):
        fields["successes"] = marks  # since the rows may be sorted
    return group_rows(fields, layout, options, notes, terminals=keys.taken.get("terminals", [""])[0])


def _lengths(keys: Keys) -> np.ndarray | None:
    """Of padded episodes."""
    usual = (key for key in keys.tops if suggested(key) == "episode_lengths" or plain(key) == "lengths")
    given = (keys.find("episode_lengths", name)[0] for name in keys.options.named("episode_lengths"))
    return next((as_numbers(key, keys[key]) for key in (*given, *usual)), None)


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
    return Demos(
        **fields, episodes=Episodes(rows, rows, terminal * 1, whole=terminal), notes=(note,), vouched=True
    )


def _our_own(fields: Fields, keys: Keys) -> Demos:
    """The keys that `save_demos` adds where D4RL's cannot say everything."""
    with damage("The record under the key 'psistar'"):
        extras = keys["psistar"]
        if "episodes/rows" in extras:
            fields["episodes"] = Episodes(**under("episodes", extras))
        if "has_next" in extras:
            known = as_flags("has_next", extras["has_next"])
            successors = extras.get("successors", under("successors", extras))

            def spread(leaf: np.ndarray, successors: np.ndarray) -> np.ndarray:
                filled = leaf.astype(successors.dtype)
                filled[known] = successors
                return filled

            fields["next_observations"] = each(spread, fields["observations"], successors)
            fields["has_next"] = known
        for name in ("notes", "columns", "action_columns"):
            fields[name] = tuple(map(str, extras.get(name, ())))
        env_id = next(map(str, extras.get("env_id", ())), None)
    return Demos(**fields, timesteps=extras.get("timesteps"), env_id=registered(env_id), vouched=True)

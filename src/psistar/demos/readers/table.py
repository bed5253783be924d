"""Tables with a row per step, LeRobot's among them. Usual names are recognised; the user names the rest."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from psistar.demos.arrays import as_flags, as_numbers
from psistar.demos.formats import Format, identify
from psistar.demos.guards import damage, naming
from psistar.demos.names import (
    ALIASES,
    COUNTERS,
    by_number,
    flag,
    is_numbered,
    listing,
    matching,
    natural_ranks,
    plain,
    recognise,
)
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields, group_rows
from psistar.demos.readers.npz import read_npy
from psistar.demos.record import Demos
from psistar.demos.tables import ParquetTable, Table, read_table
from psistar.errors import InputError

Roles = dict[str, list[str]]
SINGLE_ROLES = ("episode", "time", "rewards", "terminals", "timeouts", "episode_starts", "successes")
SHORT_ACTION_NAMES = ("u", "ctrl", "control", "a")
LEROBOT_STATES = ("observation.state", "observation.environment_state")
BOOKKEEPING = re.compile(r"unnamed_\d+|index|id|row|seed|return|success|index_level_\d+")


def read_steps(table: Table, options: ReadOptions, actions: np.ndarray | None = None) -> Demos:
    notes = list(table.notes)
    roles = _assign(table, options, actions is not None, notes)
    labels = roles.pop("episode")[0] if "episode" in roles else None
    numbered = labels is not None and table.column(labels).numeric and table.column(labels).integer
    fields: Fields = table.matrices(roles | ({"episode": [labels]} if labels and numbered else {}))
    ids = fields.pop("episode")[:, 0] if numbered else None
    names = ids
    # Labels too long for a float are told apart as text.
    if labels and (ids is None or (ids.dtype.kind == "f" and abs(ids).max() >= 2**53)):
        ids = natural_ranks(names := table.text(labels))

    for name in fields.keys() & {"terminals", "timeouts", "episode_starts", "successes"}:
        for row in np.flatnonzero((fields[name] != 0) & (fields[name] != 1))[:1]:
            raise InputError(
                f"Column {roles[name][0]!r} has {fields[name].flat[row]} in {table.place(row)}: "
                "a flag must be 0 or 1."
            )
    if (starts := fields.pop("episode_starts", None)) is not None and ids is None:
        ids = np.cumsum(as_flags("episode_starts", starts))
    for name in fields.keys() & {"observations", "next_observations", "actions"}:
        fields[name] = _labels_as_scalars(fields[name])
    if actions is not None:
        fields["actions"] = actions
    if table.has_header:
        for field, role in (("columns", "observations"), ("action_columns", "actions")):
            fields[field] = tuple(spread for name in roles.get(role, ()) for spread in _spread(table, name))
    times = fields.pop("time", None)
    if times is not None:
        dtype = times.dtype if times.dtype.kind == "f" else np.result_type(times, np.int64)
        times = times[:, 0].astype(dtype, copy=False)
    counts_steps = times is not None and plain(roles["time"][0]) in COUNTERS and times.dtype.kind == "i"
    return group_rows(fields, ids, times, notes, names, counts_steps=counts_steps, place=table.place)


def read_lerobot(path: Path, options: ReadOptions) -> Demos:
    """v2 has a file per episode, and v3 many episodes a file. Only state columns are read."""
    with damage("meta/info.json"):
        info = json.loads((path / "meta" / "info.json").read_bytes())
        features = info.get("features", {}).items()
        cameras = [name for name, feature in features if feature.get("dtype") in ("video", "image")]
        frames = int(info.get("total_frames", 0))
    if not (files := sorted(path.glob("data/**/*.parquet"))):
        raise InputError("The data set has no Parquet files under data/. Download them first.")
    table = ParquetTable(path, files, options.max_gb)
    states = tuple(name for name in LEROBOT_STATES if name in table.names)
    demos = read_steps(table, replace(options, observations=options.observations or states))
    if cameras:
        demos = demos.noting(f"The cameras ({listing(cameras)}) are not read.")
    if frames and frames != len(demos):
        demos = demos.noting(
            f"meta/info.json counts {frames:,} frames, but the files here hold {len(demos):,}."
        )
    return demos


def read_actions(path: Path, options: ReadOptions) -> np.ndarray:
    """A file that holds only the actions."""
    with naming(path):
        if identify(path) is Format.NPY:
            actions = as_numbers("actions", read_npy(path, options.max_gb))
            if actions.ndim == 0:
                raise InputError("This is a single number: actions need one row for each step.")
            return actions
        table = read_table(path, options.max_gb)
        names = _named(table, options, "actions") or _family(table, ALIASES["actions"], list(table.names))
        return _labels_as_scalars(table.matrix(names or _leftovers(table, list(table.names)) or table.names))


def _labels_as_scalars(matrix: np.ndarray) -> np.ndarray:
    return matrix[:, 0] if matrix.shape[1] == 1 and matrix.dtype.kind != "f" else matrix


def _spread(table: Table, name: str) -> list[str]:
    width = len(table.column(name).numbers)
    return [name] if width == 1 else [f"{name}_{index}" for index in range(width)]


def _assign(table: Table, options: ReadOptions, has_actions: bool, notes: list[str]) -> Roles:
    """Which columns play which role: first those the user named, then those that are recognised."""
    if has_actions:
        options = replace(options, actions=())
    roles = {role: names for role in ALIASES if (names := _named(table, options, role))}
    for role in roles.keys() & SINGLE_ROLES:
        if len(roles[role]) > 1:
            raise InputError(f"{flag(role)} must name one column, but matches {listing(roles[role])}.")

    def free() -> list[str]:
        taken = {name for names in roles.values() for name in names}
        return [name for name in table.names if name not in taken]

    def guess(role: str, names: list[str]) -> None:
        if names and role not in roles:
            roles[role] = names

    for role in SINGLE_ROLES:
        guess(role, [name] if (name := recognise(role, free())) else [])
    if not options.observations:
        guess("next_observations", _family(table, ALIASES["next_observations"], free()))
    if not has_actions:
        guess("actions", _family(table, ALIASES["actions"], free(), numbered_first=True))
        guess("actions", _family(table, SHORT_ACTION_NAMES, free(), numbered_only=True))
    present = [name for name in free() if not re.fullmatch(r"next_.*|.*_next", plain(name))]
    guess("observations", _family(table, ALIASES["observations"], present))
    guess("observations", _leftovers(table, present))
    if "observations" not in roles:
        raise InputError(
            f"Found no observations among the columns {listing(table.names)}. Name them with --observations."
        )
    if not options.next_observations and (paired := _successors(table, roles["observations"])):
        roles["next_observations"] = paired

    for role, names in roles.items():
        if not options.named(role) and (role in ("observations", "actions") or plain(names[0]) != role):
            notes.append(f"Took {role.replace('_', ' ')} from {listing(names)} ({flag(role)} names others).")
    if "actions" not in roles and not has_actions:
        notes.append(
            "Found no actions: name their columns with --actions, or their file with --actions-file."
        )
    margins = [name for name, column in table.columns.items() if column.blank and not column.named]
    if unused := [name for name in free() if name not in margins or not table.has_header]:
        notes.append(f"Did not use the columns {listing(unused)}.")
    return roles


def _named(table: Table, options: ReadOptions, role: str) -> list[str]:
    names = []
    for pattern in options.named(role):
        # "x,v" is as natural to type as "x v".
        for part in [pattern] if matching(pattern, table.names) else pattern.split(","):
            if not (found := matching(part.strip(), table.names)):
                raise InputError(
                    f"{flag(role)} names {part!r}, but the columns are {listing(table.names, 30)}."
                )
            names += found
    return names


def _family(
    table: Table,
    aliases: tuple[str, ...],
    names: list[str],
    numbered_first: bool = False,
    numbered_only: bool = False,
) -> list[str]:
    """Columns such as obs, obs_3 and obs_speed. Numbered ones go by their numbers, wherever they stand."""
    for alias in aliases:
        family = [name for name in names if re.fullmatch(rf"{alias}(\d+|_.*)?", plain(name))]
        numbered = [name for name in family if is_numbered(alias, name)]
        if numbered and (numbered_first or numbered_only or numbered == family):
            return by_number(numbered)
        if family and not numbered_only:
            # A column such as obs_image may hold file names.
            return [name for name in family if name in numbered or table.is_numeric(name)] or family
    return []


def _leftovers(table: Table, names: list[str]) -> list[str]:
    """The number columns that are not a row index, a clock or the like."""
    clocks = {*ALIASES["time"], *ALIASES["episode"]}
    return [
        name
        for name in names
        if table.is_numeric(name)
        and (table.columns[name].named or not table.has_header)
        and not BOOKKEEPING.fullmatch(plain(name))
        and plain(name) not in clocks
    ]


def _successors(table: Table, names: list[str]) -> list[str]:
    """next_x or x_next for every observed x, or nothing."""
    spelled = {plain(name): name for name in table.names}
    found = [spelled.get(f"next_{plain(name)}") or spelled.get(f"{plain(name)}_next") for name in names]
    return [name for name in found if name] if all(found) else []

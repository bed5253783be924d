"""Tables with a row per step. Usual names are recognised; the user names the rest."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from psistar.demos.arrays import as_numbers
from psistar.demos.formats import Format, identify
from psistar.demos.guards import naming
from psistar.demos.layout import ROLES, Layout, Search, suggested
from psistar.demos.names import (
    ALIASES,
    by_number,
    flag,
    is_numbered,
    listing,
    named,
    plain,
    recognise,
    unused,
)
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields, group_rows
from psistar.demos.readers.npz import read_npy
from psistar.demos.record import Demos
from psistar.demos.tables import Table, read_table
from psistar.errors import InputError

Roles = dict[str, list[str]]
FLAGS = ("terminals", "timeouts", "successes")
SINGLE_ROLES = (*ROLES, "rewards", *FLAGS)
SHORT_ACTION_NAMES = ("u", "ctrl", "control", "a")
OF_THE_POLICY = re.compile(r"(.*_)?((log_?)?probs?|probability|logp|log_pi|logits?|advantages?)(_?\d+)?")
OF_THE_TASK = re.compile(
    rf"(.*_)?(rewards?|success(es|ful)?)(_.*)?|((episode|ep|total)_)?returns?|discount|infos?_.*|next_.*|.*_next"
    rf"|(sim|env|mujoco)_states?(_?\d+)?|{'|'.join((*ALIASES['terminals'], *ALIASES['timeouts']))}"
)
"""What a logger keeps beside a step. A policy that saw these would see the future, or its own answer."""


def read_steps(table: Table, options: ReadOptions, actions: np.ndarray | None = None) -> Demos:
    notes = list(table.notes)
    options = options if actions is None else replace(options, actions=())
    roles, layout = _assign(table, options, actions is not None, notes)
    fields: Fields = table.matrices(roles)
    for name in fields.keys() & FLAGS:
        for row in np.flatnonzero((fields[name] != 0) & (fields[name] != 1))[:1]:
            raise InputError(
                f"Column {roles[name][0]!r} has {fields[name].flat[row]} in {table.place(row)}: a flag must "
                f"be 0 or 1. If it is no flag, pass --ignore {shlex.quote(roles[name][0])}, or name it in "
                "--observations."
            )
    for name in fields.keys() & {"observations", "next_observations", "actions"}:
        fields[name] = _labels_as_scalars(fields[name])
    if actions is not None:
        fields["actions"] = actions
    if table.has_header:
        for field, role in (("columns", "observations"), ("action_columns", "actions")):
            fields[field] = tuple(spread for name in roles.get(role, ()) for spread in _spread(table, name))
    if table.origins is not None:
        layout.labels.append(np.array([Path(part).stem for part in table.parts], object)[table.origins])
    return group_rows(fields, layout, options, notes, table.place, roles.get("terminals", [""])[0])


def read_actions(path: Path, options: ReadOptions) -> np.ndarray:
    """A file that holds only the actions."""
    with naming(path):
        if identify(path) is Format.NPY:
            actions = as_numbers("actions", read_npy(path, options.max_gb))
            if actions.ndim == 0:
                raise InputError("This is a single number: actions need one row for each step.")
            return actions
        table = read_table(path, options.max_gb)
        names = named("--actions", options.actions, table.names) or _family(
            table, ALIASES["actions"], table.names
        )
        names = names or [name for name in _measured(table, table.names) if not suggested(name)]
        return _labels_as_scalars(table.matrix(names or table.names))


def _labels_as_scalars(matrix: np.ndarray) -> np.ndarray:
    return matrix[:, 0] if matrix.shape[1] == 1 and matrix.dtype.kind != "f" else matrix


def _spread(table: Table, name: str) -> list[str]:
    width = len(table.column(name).numbers)
    return [name] if width == 1 else [f"{name}_{index}" for index in range(width)]


def _assign(table: Table, options: ReadOptions, has_actions: bool, notes: list[str]) -> tuple[Roles, Layout]:
    """Which columns play which role: first those the user named, then those that are recognised."""
    roles = {role: named(flag(role), options.named(role), table.names) for role in (*ALIASES, *ROLES)}
    roles = {role: names for role, names in roles.items() if names}
    ignored = named("--ignore", options.ignore, table.names)
    for role in roles.keys() & SINGLE_ROLES:
        if len(roles[role]) > 1:
            raise InputError(f"{flag(role)} must name one column, but matches {listing(roles[role])}.")
    given = {role: roles[role][0] for role in ROLES if role in roles}

    def free() -> list[str]:
        taken = {name for names in (*roles.values(), ignored) for name in names}
        return [name for name in table.names if name not in taken]

    def guess(role: str, names: list[str]) -> None:
        if names and role not in roles:
            roles[role] = names

    for role in ("rewards", "terminals", "timeouts"):
        guess(role, [name] if (name := recognise(role, free())) else [])
    if not options.observations:
        guess("next_observations", _family(table, ALIASES["next_observations"], free()))
    if not has_actions and "actions" not in roles:
        guess("actions", _actions(table, free()))
    family = [] if options.observations else _family(table, ALIASES["observations"], free())
    settled = options.observations or _speaks_for_itself(table, family, "next_observations" in roles)
    measured = [] if settled else _measured(table, free())
    searched = free()
    table.expect(
        [*filter(suggested, searched), *measured, *family, *(name for own in roles.values() for name in own)]
    )
    layout = Search(searched, table.values, len(table), given, measured).layout(table.origins)
    roles = {role: names for role, names in roles.items() if role not in ROLES}
    measured = [name for name in measured if name not in layout.unmeasured]
    guess("observations", _observed(family, measured))
    if "observations" not in roles:
        raise InputError(
            f"Found no observations among the columns {listing(table.names)}. Name them with --observations."
        )
    if not options.next_observations and (paired := _successors(table, roles["observations"], ignored)):
        roles["next_observations"] = paired

    for role, names in (roles | layout.roles).items():
        if not options.named(role) and (role in ("observations", "actions") or names[0].casefold() != role):
            notes.append(f"Took {role.replace('_', ' ')} from {listing(names)} ({flag(role)} names others).")
    if "actions" not in roles and not has_actions:
        notes.append(
            "Found no actions: name their columns with --actions, or their file with --actions-file."
        )
    margins = [name for name, column in table.columns.items() if column.blank and not column.named]
    used = {*(name for names in layout.roles.values() for name in names), *margins * table.has_header}
    notes += unused((name for name in free() if name not in used), "columns")
    return roles, layout


def _actions(table: Table, names: list[str]) -> list[str]:
    family = _family(table, ALIASES["actions"], names)
    numbered = [name for name in family if any(is_numbered(alias, name) for alias in ALIASES["actions"])]
    if numbered and numbered != family:
        raise InputError(
            f"It is unclear whether {listing(name for name in family if name not in numbered)} is part of "
            f"the action. Pass --actions {shlex.join(numbered)}, or --actions {shlex.join(family)}."
        )
    short = (by_number(name for name in names if is_numbered(alias, name)) for alias in SHORT_ACTION_NAMES)
    return family or next(filter(None, short), [])


def _speaks_for_itself(table: Table, family: list[str], has_successors: bool) -> bool:
    """Unlike obs_speed and state_3, a state_of_charge or a lone state may be one measurement among others."""
    if len(family) == 1 and is_numbered("states?", family[0]):
        return has_successors or len(table.column(family[0]).numbers) > 1
    return bool(family) and (
        plain(family[0]).startswith("obs")
        or has_successors
        or all(is_numbered("states?", name) for name in family)
    )


def _observed(family: list[str], measured: list[str]) -> list[str]:
    others = [name for name in measured if name not in family]
    if not (family and others):
        return family or measured
    if all(plain(name).startswith("state_of_") for name in family):
        return measured
    raise InputError(
        f"It is unclear whether {listing(others)} is observed beside {listing(family)}. "
        f"Pass --observations {shlex.join(family)[:400]}, or --observations {shlex.join(measured)[:400]}."
    )


def _family(table: Table, aliases: tuple[str, ...], names: list[str] | tuple[str, ...]) -> list[str]:
    """Columns such as obs, obs_3 and obs_speed. Numbered ones go by their numbers, wherever they stand."""
    for alias in aliases:
        family = [
            name
            for name in names
            if re.fullmatch(rf"{alias}(\d+|_(?!(masks?|next|std|(time_?)?stamp)(_|\d|$)).*)?", plain(name))
            and not (
                OF_THE_POLICY.fullmatch(plain(name))
                or plain(name).endswith("_next") != alias.endswith("_next")
            )
        ]
        # A column such as obs_image may hold file names.
        family = [name for name in family if is_numbered(alias, name) or table.is_numeric(name)] or family
        if family:
            return by_number(family) if all(is_numbered(alias, name) for name in family) else family
    return []


def _measured(table: Table, names: list[str] | tuple[str, ...]) -> list[str]:
    """The number columns that may be observations, unless they turn out to be clocks or ids."""
    return [
        name
        for name in names
        if table.is_numeric(name)
        and (table.columns[name].named or not table.has_header)
        and not (OF_THE_POLICY.fullmatch(plain(name)) or OF_THE_TASK.fullmatch(plain(name)))
        and not re.fullmatch(rf"({'|'.join(ALIASES['actions'])})(\d+|_.*)?", plain(name))
    ]


def _successors(table: Table, names: list[str], ignored: list[str]) -> list[str]:
    """next_x or x_next for every observed x, or nothing."""
    spelled = {plain(name): name for name in table.names if name not in ignored}
    found = [spelled.get(f"next_{plain(name)}") or spelled.get(f"{plain(name)}_next") for name in names]
    return [name for name in found if name] if all(found) else []

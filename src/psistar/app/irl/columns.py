"""Which columns hold the states and actions, in each of the user's tables."""

from dataclasses import dataclass

from psistar.demos.guards import FileError
from psistar.demos.names import ALIASES, by_number, is_numbered, listing, named, recognise
from psistar.demos.tables import Table
from psistar.errors import InputError

Names = list[str | None]
"""A table's column for each part of a state, or None where it has none."""


@dataclass(frozen=True)
class Columns:
    """The columns of the choices, where their names are not the usual ones."""

    state: tuple[str, ...] = ()
    """The column of states, or several that make up a state."""
    action: str | None = None
    """The column of chosen actions."""
    next_state: tuple[str, ...] = ()
    """The column of next states, or one for each of --state."""
    subject: str | None = None
    """The column that says who chose. Standard errors are clustered by it, or else by episode."""
    episode: str | None = None
    """The column that tells episodes apart. Without one, a subject's rows are one episode."""
    time: str | None = None
    """The column that orders the rows of an episode. Without one they are taken as they stand."""
    period: str | None = None
    """The column of numbers or dates along which --phases change. By default, the time."""
    count: str | None = None
    """The column that says how many choices a row stands for."""
    ignore: tuple[str, ...] = ()
    """Columns that play no role, whatever their names suggest."""


class Keys:
    """The features and transitions call their columns as the choices do, or by the usual names."""

    def __init__(self, choices: Table, given: Columns) -> None:
        self.given, self._choices = given, choices
        self.ignored = named("--ignore", given.ignore, choices.names)
        self.state_names = [choices.column(name).name for name in self._named("state", given.state)]
        self.state_names = self.state_names or self._usual("observations", choices) or self._refuse("state")
        self.action_name = (
            (given.action and choices.column(given.action).name)
            or next(iter(self._usual("actions", choices, several=False)), None)
            or choices.find("choice")
            or self._refuse("action")[0]
        )
        self._next_names = self._named("next-state", given.next_state)
        if len(self._next_names) not in (0, len(self.state_names)):
            raise InputError(f"--next-state takes a column for each of {listing(self.state_names)}.")

    def states(self, table: Table) -> Names:
        return self._or_usual([table.find(name) for name in self.state_names], "observations", table)

    def next_states(self, table: Table) -> Names:
        names = self._next_names or [f"next_{name}" for name in self.state_names]
        found = [
            table.find(name) or table.find(f"{own}_next")
            for name, own in zip(names, self.state_names, strict=True)
        ]
        found = self._or_usual(found, "next_observations", table)
        if table is self._choices:
            found = [None if name in self.ignored else name for name in found]
        if any(found) and not all(found):
            lacking = self.state_names[found.index(None)]
            raise FileError(f"{table.path}: The next state lacks a column. Add next_{lacking}.")
        return found

    def action(self, table: Table) -> str | None:
        found = self._or_usual([table.find(self.action_name)], "actions", table)
        return found[0] or table.find("choice")

    def _named(self, flag: str, patterns: tuple[str, ...]) -> list[str]:
        return named(f"--{flag}", patterns, self._choices.names)

    def _or_usual(self, found: Names, role: str, table: Table) -> Names:
        return found if len(found) > 1 or found[0] else [*self._usual(role, table, several=False), None][:1]

    def _usual(self, role: str, table: Table, several: bool = True) -> list[str]:
        names = [name for name in table.names if table is not self._choices or name not in self.ignored]
        if found := recognise(role, names):
            return [found]
        numbered = (by_number(name for name in names if is_numbered(stem, name)) for stem in ALIASES[role])
        return next(filter(None, numbered), []) if several else []

    def _refuse(self, role: str) -> list[str]:
        raise InputError(
            f"{self._choices.path}: There is no column of {role}s. Name it with --{role}; the columns are "
            f"{listing(self._choices.names)}."
        )

"""The user's three tables: choices, features and transitions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from psistar.app.irl.labels import BLANK, Labels
from psistar.demos import Demos, End, Episodes
from psistar.demos.clocks import EVEN, steps_past_gaps, usual_rise
from psistar.demos.guards import naming
from psistar.demos.layout import Layout, Search
from psistar.demos.names import listing, named, recognise, unused
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where
from psistar.tabular.estimation import row_shares

ROUNDING = 2e-3
"""How far from 1 typed probabilities may sum: three times 0.333 passes."""


@dataclass(frozen=True)
class Columns:
    """The columns of the choices, where their names are not the usual ones."""

    state: str | None = None
    """The column of states."""
    action: str | None = None
    """The column of chosen actions."""
    next_state: str | None = None
    """The column of next states."""
    episode: str | None = None
    """The column that tells episodes, or individuals, apart."""
    time: str | None = None
    """The column that orders the rows of an episode. Without one they are taken as they stand."""
    ignore: tuple[str, ...] = ()
    """Columns that play no role, whatever their names suggest."""

    def find(self, role: str, table: Table) -> str | None:
        """The column that was named for a role, or else one with a usual name."""
        if (given := getattr(self, role)) is not None:
            return table.column(given).name
        return _usual(role, table)

    def require(self, role: str, table: Table) -> str:
        if (found := self.find(role, table)) is None:
            raise InputError(
                f"{table.path}: There is no column of {role}s. Name it with --{role}; the columns are "
                f"{listing(table.names)}."
            )
        return found

    def key(self, role: str, table: Table) -> str | None:
        """A column of the features or transitions: called as in the choices, or by a usual name."""
        return (table.find(given) if (given := getattr(self, role)) else None) or _usual(role, table)


def _usual(role: str, table: Table) -> str | None:
    known_as = {"state": "observations", "action": "actions", "next_state": "next_observations"}
    found = recognise(known_as.get(role, role), table.names)
    return found or (table.find("choice") if role == "action" else None)


def read_choices(
    table: Table, columns: Columns, states: Labels, actions: Labels, available: np.ndarray
) -> Demos:
    roles = {role: columns.require(role, table) for role in ("state", "action")}
    state, action = states.read(table, roles["state"]), actions.read(table, roles["action"])
    refuse_where(
        ~available[state, action],
        lambda row: (
            f"{table.path}: The choice in {table.place(row)} is {actions.names[action[row]]} in state "
            f"{states.names[state[row]]}, where that action is unavailable."
        ),
    )
    roles |= {"next_state": found} if (found := columns.find("next_state", table)) else {}
    successor = states.read(table, found, allow_empty=True)
    taken = [*roles.values(), *named("--ignore", columns.ignore, table.names)]
    free = [name for name, column in table.columns.items() if name not in taken and column.named]
    given = {
        role: table.column(name).name for role in ("episode", "time") if (name := getattr(columns, role))
    }
    with naming(table.path):
        layout = Search(free, table.values, len(table), given, flag="--{}".format).layout(table.origins)
    played = {role: [name] for role, name in roles.items()} | layout.roles
    guesses = [f"{role.replace('_', ' ')} from {listing(names)}" for role, names in played.items()]
    used = {name for names in played.values() for name in names}
    notes = [
        f"Took the {'; '.join(guesses)}.",
        *unused((name for name in free if name not in used), "columns"),
    ]
    order, episodes, steps = _episodes(table, layout, columns, notes)
    state, action, successor = state[order], action[order], successor[order]
    if steps is not None:
        followed = np.append(np.diff(steps) == 1, False)
        successor = np.where((successor == BLANK) & followed, np.roll(state, -1), successor)
    known = successor != BLANK
    following = successor.clip(0) if known.any() else None
    return Demos(
        state, action, following, episodes=episodes, has_next=known, timesteps=steps, notes=tuple(notes)
    )


def _episodes(
    table: Table, layout: Layout, columns: Columns, notes: list[str]
) -> tuple[np.ndarray, Episodes | None, np.ndarray | None]:
    """The order of the rows, their episodes, and in that order each row's step within its episode."""
    if layout.key is None:
        if columns.time is not None:
            raise InputError("--time orders the rows of each episode: name the episodes with --episode.")
        return np.arange(len(table)), None, None
    _, episode, rows = np.unique(layout.key, return_inverse=True, return_counts=True)
    clock = layout.times
    times = np.arange(len(table)) if clock is None else clock
    order = np.lexsort((times, episode))
    within, gaps = np.diff(episode[order]) == 0, np.diff(times[order])
    refuse_where(
        within & (gaps == 0),
        lambda at: f"{table.path}: The episode and time in {table.place(order[at + 1])} were given before.",
    )
    episodes, rises = Episodes(rows, rows, np.full(len(rows), End.UNKNOWN)), gaps[within]
    # Only an even clock shows a missing row: choices may also be made whenever the chooser likes.
    even = len(rises) and np.isclose(rises, usual_rise(rises), rtol=EVEN, atol=0).mean() >= 0.5
    if clock is None or not even or (steps := steps_past_gaps(times[order], episodes, notes)) is None:
        return order, episodes, episodes.positions
    return order, replace(episodes, steps=steps[episodes.last_rows] + 1), steps


def read_features(
    table: Table, columns: Columns, states: Labels, actions: Labels
) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    """The features (S, A, K), their names, and which pairs have a row."""
    keys = columns.key("state", table), columns.key("action", table)
    names = tuple(name for name in table.names if name not in keys and table.column(name).named)
    if not names:
        raise InputError(f"{table.path}: There is no feature. Add a named column of numbers for each.")
    if worded := [name for name in names if not table.is_numeric(name)]:
        raise InputError(
            f"{table.path}: Every column but state and action is a feature, and {worded[0]!r} does not hold "
            "plain numbers. Rewrite it, or drop it."
        )
    size = len(states) * len(actions) * len(names)
    refuse_past(DENSE_LIMIT, size, "States × actions × features", "use fewer features")
    rows, state, action = _spread(table, columns, states, actions)
    pairs = state * len(actions) + action
    repeated = np.ones(len(pairs), bool)
    repeated[np.unique(pairs, return_index=True)[1]] = False
    refuse_where(
        repeated,
        lambda at: (
            f"{table.path}: State {states.names[state[at]]} has a second row for action "
            f"{actions.names[action[at]]}, in {table.place(rows[at])}. Give each pair one row."
        ),
    )
    features = np.zeros((len(states), len(actions), len(names)))
    features[state, action] = np.column_stack([table.numbers(name) for name in names])[rows]
    listed = np.zeros(features.shape[:2], bool)
    listed[state, action] = True
    return features, names, listed


def read_transitions(table: Table, columns: Columns, states: Labels, actions: Labels) -> sparse.csr_array:
    """P as (S*A, S). A pair without rows is left empty."""
    weight_column = table.find("probability") or table.find("count")
    successor_column, move_column = columns.key("next_state", table), table.find("move")
    if weight_column is None or not (successor_column or move_column):
        raise InputError(
            f"{table.path}: Transitions need a column next_state or move, and a column probability or count. "
            f"The columns are {listing(table.names)}."
        )
    keys = [columns.key(role, table) for role in ("state", "action")]
    understood = {weight_column, successor_column, move_column, *keys}
    # A missing key stands for all states or actions, unless it is only there under another name.
    others = [name for name in table.names if name not in understood and table.column(name).named]
    if others and None in keys:
        raise InputError(
            f"{table.path}: The column {others[0]!r} means nothing here. Call it state or action, or drop it."
        )
    weights = table.numbers(weight_column)
    refuse_where(
        weights < 0, lambda row: f"{table.path}: The {weight_column} in {table.place(row)} is negative."
    )
    successor = states.read(table, successor_column, allow_empty=True)
    reach = Labels("move", range(-len(states), len(states) + 1), "so few states") if move_column else states
    move = reach.read(table, move_column, allow_empty=True)
    refuse_where(
        (successor == BLANK) == (move == BLANK),
        lambda row: f"{table.path}: Give either a next_state or a move in {table.place(row)}.",
    )
    rows, state, action = _spread(table, columns, states, actions)
    moved = (state + move[rows] - len(states)).clip(0, len(states) - 1)
    entries = (
        weights[rows],
        (state * len(actions) + action, np.where(move[rows] == BLANK, successor[rows], moved)),
    )
    matrix = sparse.csr_array(entries, (len(states) * len(actions), len(states)))
    if weight_column == table.find("probability"):
        by_pair = matrix.sum(axis=1).reshape(len(states), len(actions))
        refuse_where(
            (by_pair > 0) & (abs(by_pair - 1) > ROUNDING),
            lambda s, a: (
                f"{table.path}: The probabilities for state {states.names[s]} and action {actions.names[a]} "
                f"sum to {by_pair[s, a]:.6g}. Make them sum to 1, or call the column count."
            ),
        )
    return row_shares(matrix)


def _spread(table: Table, columns: Columns, states: Labels, actions: Labels) -> tuple[np.ndarray, ...]:
    """The (row, state, action) that each row stands for. A blank state or action stands for all of them."""
    spread = [np.arange(len(table))]
    for labels in (states, actions):
        index = labels.read(table, columns.key(labels.kind, table), allow_empty=True)[spread[0]]
        copies = np.where(index == BLANK, len(labels), 1)
        refuse_past(DENSE_LIMIT // 4, int(copies.sum()), f"The entries of {table.path}", "leave fewer blanks")
        copy = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
        spread = [np.repeat(each, copies) for each in (*spread, index.clip(0))]
        spread[-1] += copy
    return tuple(spread)

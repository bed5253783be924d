"""The tables of features and of transitions."""

import re

import numpy as np

from psistar.app.irl.columns import Keys
from psistar.app.irl.labels import BLANK, Labels
from psistar.app.irl.states import Space
from psistar.demos.names import listing, plain, unused
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where
from psistar.tabular.tally import Tally

ROW_LABELS = r"unnamed_\d+|index_level_\d+"
ROW_NUMBERS = r"index|idx|id|row|level_\d+"
"""What pandas calls the index that it saves. The second are features too, unless they number the rows."""
ROUNDING = 2e-3
"""How far from 1 typed probabilities may sum: three times 0.333 passes."""


def read_features(
    table: Table, keys: Keys, states: Space, actions: Space, notes: list[str]
) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    """The features (S, A, K), their names, and which pairs have a row."""
    keyed = [*keys.states(table), keys.action(table)]
    if not any(keyed):
        raise InputError(
            f"{table.path}: There is no column {listing(keys.state_names)}. The features need one, or one "
            "called action."
        )
    names = tuple(_others(table, keyed, notes))
    if not names:
        raise InputError(f"{table.path}: There is no feature. Add a named column of numbers for each.")
    if worded := [name for name in names if not table.is_numeric(name)]:
        raise InputError(
            f"{table.path}: Every column but state and action is a feature, and {worded[0]!r} does not hold "
            "plain numbers. Rewrite it, or drop it."
        )
    size = len(states) * len(actions) * len(names)
    refuse_past(DENSE_LIMIT, size, "States × actions × features", "use fewer features")
    rows, state, action = _spread(table, keys, states, actions)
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


def read_transitions(
    table: Table, keys: Keys, states: Space, actions: Space, notes: list[str]
) -> tuple[Tally, bool]:
    """Each row as an outcome, and whether their weights are counts."""
    weight_column = table.find("probability") or table.find("count")
    following, move_column = keys.next_states(table), table.find("move") if len(states.parts) == 1 else None
    successor_column = following[0]
    if weight_column is None or not (successor_column or move_column):
        raise InputError(
            f"{table.path}: Transitions need a column next_state or move, and a column probability or count. "
            f"The columns are {listing(table.names)}."
        )
    keyed = [*keys.states(table), keys.action(table)]
    others = _others(table, [weight_column, move_column, *following, *keyed], notes)
    notes += unused(others, f"columns of {table.path.name}:")
    # A missing key stands for all states or actions, unless it is only there under another name.
    if others and None in keyed:
        raise InputError(
            f"{table.path}: The column {others[0]!r} means nothing here. Call it state or action, or drop it."
        )
    weights = table.numbers(weight_column)
    refuse_where(
        weights < 0, lambda row: f"{table.path}: The {weight_column} in {table.place(row)} is negative."
    )
    successor = states.read(table, following)
    reach = range(-len(states), len(states) + 1) if move_column else ()
    move = Labels("move", reach, "so few states").read(table, move_column)
    refuse_where(
        (successor == BLANK) == (move == BLANK),
        lambda row: f"{table.path}: Give either a next_state or a move in {table.place(row)}.",
    )
    rows, state, action = _spread(table, keys, states, actions)
    moved = (state + move[rows] - len(states)).clip(0, len(states) - 1)
    pairs = state * len(actions) + action
    tally = Tally(weights, rows, pairs, np.where(move[rows] == BLANK, successor[rows], moved))
    counted = weight_column != table.find("probability")
    if not counted:
        by_pair = np.bincount(pairs, weights[rows], len(states) * len(actions)).reshape(len(states), -1)
        refuse_where(
            (by_pair > 0) & (abs(by_pair - 1) > ROUNDING),
            lambda s, a: (
                f"{table.path}: The probabilities for state {states.names[s]} and action {actions.names[a]} "
                f"sum to {by_pair[s, a]:.6g}. Make them sum to 1, or call the column count."
            ),
        )
    # The column may also hold shares in any unit, which say nothing of how many were seen.
    return tally, counted and not (weights % 1).any() and not _are_percentages(tally)


def _are_percentages(tally: Tally) -> bool:
    totals = np.bincount(tally.pairs, tally.counts[tally.outcomes])
    return bool(np.isin(totals, (0, 1, 100)).all())


def _others(table: Table, known: list[str | None], notes: list[str]) -> list[str]:
    """The named columns beside these, less any index of rows."""
    names = [name for name in table.names if name not in known and table.column(name).named]
    indices = [name for name in names if _is_index(table, name)]
    notes += (f"Left out {name!r} of {table.path.name}, which labels its rows." for name in indices)
    return [name for name in names if name not in indices]


def _is_index(table: Table, name: str) -> bool:
    if re.fullmatch(ROW_NUMBERS, plain(name)) and table.is_numeric(name):
        return len(np.unique(values := table.numbers(name))) == len(table) and not (values % 1).any()
    return bool(re.fullmatch(ROW_LABELS, plain(name)))


def _spread(table: Table, keys: Keys, states: Space, actions: Space) -> tuple[np.ndarray, ...]:
    """The (row, state, action) that each row stands for. A blank state or action stands for all of them."""
    rows, state = states.spread(table, keys.states(table), np.arange(len(table)))
    places, action = actions.spread(table, [keys.action(table)], rows)
    return rows[places], state[places], action

"""The tables of features and of transitions."""

import re

import numpy as np

from psistar.app.irl.columns import Keys
from psistar.app.irl.labels import BLANK, Labels, distinct
from psistar.app.irl.states import Space
from psistar.demos.guards import naming
from psistar.demos.names import listing, plain, unused
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where
from psistar.tabular.tally import Tally

ROW_LABELS = r"unnamed_\d+|index_level_\d+|rownames"
ROW_NUMBERS = r"index|idx|id|row|level_\d+"
"""What pandas and R call the index that they save. The second are features, unless they number the rows."""
REMARKS = r"(remark|note|comment|description)s?"
THOUSANDS = re.compile(r"0|[1-9]\d{0,2}([.,]\d{3})?")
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
    chances = next(filter(None, map(table.find, ("probability", "prob", "p"))), None)
    weight_column = table.find("probability") or table.find("count") or chances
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
    moves = range(-len(states), len(states) + 1) if move_column else ()
    move = Labels("move", moves, "so few states").read(table, move_column)
    refuse_where(
        (successor == BLANK) == (move == BLANK),
        lambda row: f"{table.path}: Give either a next_state or a move in {table.place(row)}.",
    )
    rows, state, action = _spread(table, keys, states, actions)
    moved = (state + move[rows] - len(states)).clip(0, len(states) - 1)
    pairs = state * len(actions) + action
    tally = Tally(weights, rows, pairs, np.where(move[rows] == BLANK, successor[rows], moved))
    if weight_column == chances:
        by_pair = np.bincount(pairs, weights[rows], len(states) * len(actions)).reshape(len(states), -1)
        refuse_where(
            (by_pair > 0) & (abs(by_pair - 1) > ROUNDING),
            lambda s, a: (
                f"{table.path}: The probabilities for state {states.names[s]} and action {actions.names[a]} "
                f"sum to {by_pair[s, a]:.6g}. Make them sum to 1, or call the column count."
            ),
        )
        return tally, False
    # Counts have no sum that would show a key left blank by mistake.
    reach, narrowest = np.bincount(rows)[rows], np.full(len(states) * len(actions), len(rows))
    np.minimum.at(narrowest, pairs, reach)
    refuse_where(
        reach > narrowest[pairs],
        lambda at: (
            f"{table.path}: A blank in {table.place(rows[at])} stands for all states or actions, but some of "
            "those have counts of their own. Fill it or remove the row."
        ),
    )
    # The column may also hold shares in any unit, which say nothing of how many were seen.
    if _are_percentages(tally):
        return tally, False
    with naming(table.path):
        refuse_thousands(table, weight_column, weights)
    return tally, not (weights % 1).any()


def refuse_thousands(table: Table, column: str, counts: np.ndarray) -> None:
    """Much of Europe writes 2904 as 2.904."""
    if (counts % 1).any() and all(map(THOUSANDS.fullmatch, (spelled := distinct(table, column))[0])):
        row = int(np.argmax(counts % 1 > 0))
        raise InputError(
            f"The count {spelled[0][spelled[1][row]]} in {table.place(row)} may have a thousands mark. Write "
            "the counts without one or, if they are fractions, with four decimals."
        )


def _are_percentages(tally: Tally) -> bool:
    totals = np.bincount(tally.pairs, tally.counts[tally.outcomes])
    return bool(np.isclose(totals[:, None], (0, 1, 100), rtol=ROUNDING).any(axis=1).all())


def _others(table: Table, known: list[str | None], notes: list[str]) -> list[str]:
    """The named columns beside these, less any index of rows and any remarks."""
    names = [name for name in table.names if name not in known and table.column(name).named]
    indices = [name for name in names if _is_index(table, name)]
    notes += (f"Left out {name!r} of {table.path.name}, which labels its rows." for name in indices)
    remarks = [name for name in names if re.fullmatch(REMARKS, plain(name)) and not table.is_numeric(name)]
    notes += unused(remarks, f"columns of {table.path.name}:")
    return [name for name in names if name not in indices + remarks]


def _is_index(table: Table, name: str) -> bool:
    if re.fullmatch(ROW_NUMBERS, plain(name)) and table.is_numeric(name):
        values = table.numbers(name)
        # Frames that were stacked each count from 0.
        stacked = values.max() > 1 and ((values == 0) | (np.diff(values, prepend=-1) == 1)).all()
        unique = len(np.unique(values)) == len(table) and not (values % 1).any()
        return bool(unique or (stacked and name == table.names[0]))
    if name in ("X", "...1") and name == table.names[0] and table.is_numeric(name):  # R's, once read back
        return np.array_equal(table.numbers(name), 1 + np.arange(len(table)))
    return bool(re.fullmatch(ROW_LABELS, plain(name)))


def _spread(table: Table, keys: Keys, states: Space, actions: Space) -> tuple[np.ndarray, ...]:
    """The (row, state, action) that each row stands for. A blank state or action stands for all of them."""
    rows, state = states.spread(table, keys.states(table), np.arange(len(table)))
    places, action = actions.spread(table, [keys.action(table)], rows)
    return rows[places], state[places], action

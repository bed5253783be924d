"""A problem to solve, from the user's tables or from a built-in world."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from psistar import tabular
from psistar.app.irl.labels import Labels
from psistar.app.irl.tables import Columns, read_choices, read_features, read_transitions
from psistar.demos import Demos
from psistar.demos.tables import Table, read_table
from psistar.errors import InputError
from psistar.tabular import worlds
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where
from psistar.tabular.estimation import recorded_start
from psistar.tabular.expert import Choices
from psistar.tabular.features import FeatureArray

WORLDS = {
    "ng-russell": (worlds.ng_russell_grid, tuple(worlds.MOVES)),
    "abbeel-ng": (worlds.abbeel_ng_grid, tuple(worlds.MOVES)),
    "mountain-car": (worlds.mountain_car, ("left", "coast", "right")),
    "bus": (worlds.bus_engines, ("keep", "replace")),
}
TOY_TEXT_DISCOUNT = 0.99


@dataclass(frozen=True, eq=False)
class Problem:
    mdp: tabular.MDP
    features: FeatureArray | None
    names: tuple[str, ...]
    expert: Demos | np.ndarray
    states: Labels
    actions: tuple[str, ...]
    notes: tuple[str, ...] = ()
    axes: tuple[str, str] = ("row", "column")
    """What a map's rows and columns stand for."""


def from_world(name: str, size: int | None, discount: float | None, horizon: int | None) -> Problem:
    """A built-in world or a toy-text task, with the policy that its true reward gives as the expert."""
    if name in WORLDS:
        build, actions = WORLDS[name]
        mdp, features, names = build() if size is None else build(size)
    elif "-v" not in name:
        raise InputError(f"There is no world {name!r}. Use {', '.join(WORLDS)}, or an id such as Taxi-v4.")
    elif size is not None:
        raise InputError(f"--size is for the built-in worlds, and {name} has a size of its own.")
    else:
        mdp = tabular.from_gymnasium(name, TOY_TEXT_DISCOUNT)
        features = tabular.indicator_features(np.arange(mdp.n_states))
        names = tuple(f"state {state}" for state in range(mdp.n_states))
        actions = tuple(map(str, range(mdp.n_actions)))
    mdp = mdp.replace(discount=mdp.discount if discount is None else discount, horizon=horizon)
    assert mdp.reward is not None
    # The bus world's reward is that of a logit model, so its expert is one too.
    expert = tabular.plan(mdp, mdp.reward, temperature=float(name == "bus")).policy
    problem = Problem(mdp, features, names, expert, Labels("state", range(mdp.n_states), name), actions)
    return replace(problem, axes=("position bin", "velocity bin")) if name == "mountain-car" else problem


def with_choices(problem: Problem, choices: Path, columns: Columns) -> Problem:
    """The same world, with the user's choices in place of its expert. It has no true reward then."""
    actions = Labels("action", range(problem.mdp.n_actions), "this world")
    demos = read_choices(read_table(choices), columns, problem.states, actions, problem.mdp.available)
    mdp = problem.mdp.replace(reward=None, start=recorded_start(demos, problem.mdp.n_states))
    return replace(problem, mdp=mdp, expert=demos, notes=demos.notes)


def from_tables(
    choices: Path,
    features: Path | None,
    transitions: Path | None,
    columns: Columns,
    discount: float,
    horizon: int | None,
    terminal: tuple[str, ...],
) -> Problem:
    recorded = read_table(choices)
    described, moves = (None if path is None else read_table(path) for path in (features, transitions))
    states, actions = (_labels(kind, columns, recorded, described, moves) for kind in ("state", "action"))
    fix = "each distinct value counts as one, so put continuous columns into bins"
    refuse_past(DENSE_LIMIT, len(states) * len(actions), "States × actions", fix)
    ends = np.isin(np.arange(len(states)), [states.index(name) for name in terminal])
    if discount == 1 and horizon is None and not ends.any():
        raise InputError(
            f"State {states.names[0]} never leads to an end, so undiscounted sums are infinite: pass "
            "--horizon, --terminal or a --discount below 1."
        )
    available = np.ones((len(states), len(actions)), bool)
    phi: np.ndarray | None = None
    names: tuple[str, ...] = ()
    if described is not None:
        phi, names, available = read_features(described, columns, states, actions)
    if moves is not None:
        matrix = read_transitions(moves, columns, states, actions)
        available &= (matrix.sum(axis=1) > 0).reshape(available.shape) | ends[:, None]
        refuse_where(
            ~available.any(axis=1) & ~ends,
            lambda state: (
                f"{transitions}: Nothing leads on from state {states.names[state]}. Add its rows or, if "
                f"episodes end there, pass --terminal {states.names[state]}."
            ),
        )
    demos = read_choices(recorded, columns, states, actions, available)
    notes = list(demos.notes)
    rules: dict[str, Any] = {"horizon": horizon, "terminal": np.flatnonzero(ends), "available": available}
    if moves is not None:
        mdp = tabular.MDP(matrix, recorded_start(demos, len(states)), discount, **rules)
    elif len(demos.successors()[0]):
        mdp = tabular.estimate(demos, discount, n_states=len(states), n_actions=len(actions), **rules)
        notes.append(_estimation_note(mdp, demos))
    else:
        raise InputError(
            "The choices do not show where they lead. Pass --transitions, or name a column of theirs with "
            "--next-state or --episode."
        )
    if missing := np.count_nonzero(~available[~ends]):
        notes.append(f"Pairs of state and action that have no row in a table ({missing:,}) are unavailable.")
    return Problem(mdp, phi, names, demos, states, tuple(actions.names), tuple(notes))


def _labels(
    kind: str, columns: Columns, choices: Table, features: Table | None, transitions: Table | None
) -> Labels:
    """The states or actions that the features list, or else the transitions, or else the choices."""
    roles = ("state", "next_state") if kind == "state" else ("action",)
    spellings: dict[str, None] = {}
    for table in (features, transitions, choices):
        if table is None:
            continue
        own = columns.require(kind, table) if table is choices else columns.key(kind, table)
        if own is None and table is features and kind == "state" and not columns.key("action", table):
            raise InputError(
                f"{table.path}: There is no column state. The features need one, or one called action."
            )
        others = [] if table is features else [columns.key(role, table) for role in roles[1:]]
        for column in filter(None, [own, *others]):
            spellings |= dict.fromkeys(table.text(column, allow_empty=True))
        # A table with blanks, or without the column, speaks of more than it lists.
        if own is not None and "" not in spellings:
            break
        spellings.pop("", None)
    assert table is not None
    return Labels(kind, spellings, str(table.path))


def _estimation_note(mdp: tabular.MDP, demos: Demos) -> str:
    choices = Choices.within(mdp, demos)
    tried = choices.counts(mdp, by_step=False, weights=choices.successors >= 0) > 0
    untried = np.count_nonzero((mdp.available & ~tried)[~mdp.terminal])
    note = "The transitions were counted from the choices; standard errors take them as exact."
    if untried:
        note += f" Pairs never tried ({untried:,}) are taken to do what their action does elsewhere."
    return note

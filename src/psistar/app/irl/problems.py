"""A problem to solve, from the user's tables or from a built-in world."""

import shlex
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from psistar import tabular
from psistar.app.irl.columns import Keys
from psistar.app.irl.inputs import as_table
from psistar.app.irl.labels import Labels
from psistar.app.irl.options import Options
from psistar.app.irl.record import Reading
from psistar.app.irl.states import Space, actions_of, states_of
from psistar.app.irl.tables import read_features, read_transitions
from psistar.demos.names import listing, plain
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular import worlds
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where
from psistar.tabular.choices import Record
from psistar.tabular.estimation import recorded_start, row_shares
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
    expert: Record | np.ndarray
    states: Space
    actions: tuple[str, ...]
    notes: tuple[str, ...] = ()
    axes: tuple[str, str] = ("row", "column")
    """What a map's rows and columns stand for."""
    changes: dict[str, Any] = field(default_factory=dict)
    """The features and the MDP of a counterfactual, where they differ."""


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
    states = Space.of(Labels("state", range(mdp.n_states), name))
    problem = Problem(mdp, features, names, expert, states, actions)
    return replace(problem, axes=("position bin", "velocity bin")) if name == "mountain-car" else problem


def with_choices(problem: Problem, options: Options) -> Problem:
    """The same world, with the user's choices in place of its expert. It has no true reward then."""
    table, mdp = as_table(options.choices, "choices"), problem.mdp
    if len((keys := Keys(table, options.columns)).state_names) > 1:
        raise InputError("A world's states are numbers: name their one column with --state.")
    actions = Space.of(Labels("action", range(mdp.n_actions), "this world"))
    reading = Reading(table, keys, problem.states, actions, [])
    choices = reading.choices(mdp.available, mdp.horizon, options.first_period)
    mdp = mdp.replace(reward=None, start=recorded_start(choices, mdp.n_states))
    return replace(problem, mdp=mdp, expert=choices, notes=tuple(reading.notes))


def from_tables(options: Options, discount: float, per_state: bool = False) -> Problem:
    recorded, notes = as_table(options.choices, "choices"), list[str]()
    described = None if options.features is None else as_table(options.features, "features")
    moves = None if options.transitions is None else as_table(options.transitions, "transitions")
    keys, tables = Keys(recorded, options.columns), [t for t in (described, moves, recorded) if t is not None]
    states, actions = states_of(keys, tables, options.bins, notes), actions_of(keys, tables)
    fix = "each distinct value counts as one, so put continuous columns into bins"
    refuse_past(DENSE_LIMIT, len(states) * len(actions), "States × actions", fix)
    reading = Reading(recorded, keys, states, actions, notes, counting=moves is None)
    ends = np.isin(np.arange(len(states)), [states.index(name) for name in options.terminal])
    available = np.ones((len(states), len(actions)), bool)
    features: Any = None
    names: tuple[str, ...] = ()
    if described is not None:
        features, names, available = read_features(described, keys, states, actions, notes)
    dynamics = None if moves is None else _dynamics(moves, reading, available, ends)
    available = available if dynamics is None else dynamics["available"]
    choices = reading.choices(available, options.horizon, options.first_period)
    if dynamics is None:
        ends[reading.arrivals] = True
    if discount == 1 and options.horizon is None and not ends.any():
        raise InputError(
            f"State {states.names[0]} never leads to an end, so undiscounted sums are infinite: pass "
            "--horizon, --terminal or a --discount below 1."
        )
    rules: dict[str, Any] = {
        "discount": discount,
        "horizon": options.horizon,
        "terminal": np.flatnonzero(ends),
    }
    if dynamics is not None:
        mdp = tabular.MDP(start=recorded_start(choices, len(states)), **dynamics, **rules)
    elif (choices.following >= 0).any():
        rules |= {"n_states": len(states), "n_actions": len(actions), "untried": options.untried}
        mdp = tabular.estimate(choices, available=available, **rules)
        notes.append("The transitions were counted from the choices.")
    else:
        raise InputError(
            "The choices do not show where they lead. Pass --transitions, or name a column of theirs with "
            "--subject, --episode or --next-state."
        )
    if missing := np.count_nonzero(~available[~ends]):
        notes.append(f"Pairs of state and action that have no row in a table ({missing:,}) are unavailable.")
    changes = _changes(options, reading, mdp, names)
    if per_state:
        own = _own_rewards(mdp, choices, states, bool(options.settings.penalty), notes)
        names += tuple(f"state {states.names[state]}" for state in own)
        features = _with_indicators(features, own, mdp)
        if "features" in changes:
            changes["features"] = _with_indicators(changes["features"], own, mdp)
    return Problem(mdp, features, names, choices, states, tuple(actions.names), tuple(notes), changes=changes)


def _dynamics(table: Table, reading: Reading, available: np.ndarray, ends: np.ndarray) -> dict[str, Any]:
    """Arguments of an MDP."""
    states = reading.states
    tally, counted = read_transitions(table, reading.keys, states, reading.actions, reading.notes)
    matrix = row_shares(tally.matrix((available.size, len(states))))
    available = available & ((matrix.sum(axis=1) > 0).reshape(available.shape) | ends[:, None])
    refuse_where(
        ~available.any(axis=1) & ~ends,
        lambda state: (
            f"{table.path}: Nothing leads on from state {states.names[state]}. Add its rows or, if "
            f"episodes end there, pass --terminal {shlex.quote(states.names[state])}."
        ),
    )
    return {"transitions": matrix, "available": available, "tally": tally if counted else None}


def _changes(options: Options, reading: Reading, mdp: tabular.MDP, names: tuple[str, ...]) -> dict[str, Any]:
    """The counterfactual's tables replace the others, and so may also take actions away."""
    what_if, changes = options.what_if, dict[str, Any]()
    if what_if.features is not None:
        table = as_table(what_if.features, "features")
        features, own, listed = read_features(table, reading.keys, reading.states, reading.actions, [])
        if sorted(map(plain, own)) != sorted(map(plain, names)):
            raise InputError(f"{table.path} has the features {listing(own)}, and needs {listing(names)}.")
        changes["features"] = features[..., [[*map(plain, own)].index(plain(name)) for name in names]]
        refuse_where(
            ~(listed & mdp.available).any(axis=1) & ~mdp.terminal,
            lambda state: f"{table.path} leaves no action in state {reading.states.names[state]}.",
        )
        if (mdp.available & ~listed).any():
            changes["mdp"] = mdp = mdp.replace(available=mdp.available & listed)
    if what_if.transitions is not None:
        table = as_table(what_if.transitions, "transitions")
        changes["mdp"] = mdp.replace(**_dynamics(table, reading, mdp.available, mdp.terminal))
    return changes


def _own_rewards(
    mdp: tabular.MDP, choices: tabular.Choices, states: Space, penalised: bool, notes: list[str]
) -> np.ndarray:
    """The states that get a weight. A constant changes no choice, so without a penalty one is held at 0."""
    every, ending = np.arange(len(states)), mdp.terminal.any()
    if penalised or (ending and mdp.horizon):
        notes.append(
            "Each state has a reward of its own" + ", which the penalty draws toward 0" * penalised + "."
        )
        return every
    visits = choices.frequencies(mdp, by_step=False).ravel() @ mdp.transitions
    reference = int(np.argmax(np.where(mdp.terminal == ending, visits, -1)))
    if len(states) == 1:
        raise InputError("There is only one state, so its reward explains no choice. Give --features.")
    notes.append(
        f"Each state has a reward of its own, measured from that of state {states.names[reference]}."
    )
    return np.delete(every, reference)


def _with_indicators(features: np.ndarray | None, states: np.ndarray, mdp: tabular.MDP) -> sparse.csr_array:
    indicators = tabular.indicator_features(np.repeat(np.arange(mdp.n_states), mdp.n_actions))[:, states]
    if features is None:
        return indicators
    return sparse.hstack([sparse.csr_array(features.reshape(mdp.available.size, -1)), indicators], "csr")

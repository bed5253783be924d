"""Rows that are not the transitions they seem. What is certain is mended, and what is not is refused."""

from dataclasses import replace
from typing import Any

import numpy as np

from psistar.demos.arrays import StoredObservations, as_flags, as_matrix, leaves, take
from psistar.demos.columns import as_columns, spread_rows, widths_of
from psistar.demos.episodes import End, Episodes
from psistar.demos.options import ReadOptions
from psistar.demos.record import Demos
from psistar.errors import InputError

MAX_ROWS, MAX_COLUMNS = 1000, 128
ROWS_PER_WEIGHT = 5
PLAINLY = 5.0
"""How many times larger one error must be than another to count as evidence."""
SLIGHTLY = 1.05
"""What is enough to ask the task."""
AFTER_ACTION = (
    "as if the state had been recorded after its action. If so, pass --state-after-action True; if not, "
    "--state-after-action False."
)


def mended(demos: Demos, options: ReadOptions) -> Demos:
    suspect = not demos.vouched
    looks = suspect if options.reset_rows is None else options.reset_rows
    if looks and len(resets := _reset_rows(demos, bool(options.reset_rows))):
        demos = with_final_rows(demos, resets).noting(
            f"Left out {len(resets):,} rows that hold a vector env's reset, and no step (--reset-rows False "
            "keeps them)."
        )
    if options.state_after_action:
        return _shifted(demos)
    if options.state_after_action is False or not suspect:
        return demos
    out_of, into = _inverse_dynamics(demos)
    if out_of > max(0.02, PLAINLY * into):
        raise InputError(
            f"Each action explains the step into its row far better than the step out of it, {AFTER_ACTION}"
        )
    return replace(demos, maybe_shifted=True) if out_of > SLIGHTLY * into + 1e-4 else demos


def with_final_rows(demos: Demos, final: np.ndarray) -> Demos:
    """These rows hold no step, but only the successor of the row before."""
    steps = np.ones(len(demos), bool)
    steps[final] = False
    if not len(rows := np.flatnonzero(steps)):
        raise InputError("No episode has more than a final observation: there is nothing to learn from.")
    fields: dict[str, Any] = demos.at(rows) | {"terminals": None, "timeouts": None}
    if (episodes := demos.timed) is None:
        return replace(demos, **fields)
    if demos.next_observations is None:
        fields["has_next"] = (demos.successor_source()[0] | np.append(~steps[1:], False))[rows]
        fields["next_observations"] = take(demos.observations, rows + fields["has_next"])
    held = np.add.reduceat(steps, episodes.first_rows, dtype=int)
    kept = held > 0
    episodes = Episodes(held[kept], held[kept], episodes.ends[kept], whole=episodes.whole[kept])
    return replace(
        demos, **fields, episodes=episodes, labels=None if demos.labels is None else demos.labels[kept]
    )


def _reset_rows(demos: Demos, declared: bool) -> np.ndarray:
    """With Gymnasium's default autoreset, the row after an end leads from the final state to a start."""
    if (episodes := demos.timed) is None:
        if declared:
            raise InputError("--reset-rows needs whole episodes whose ends are flagged.")
        return np.zeros(0, int)
    rows = episodes.first_rows[1:][episodes.ends[:-1] != End.UNKNOWN]
    if declared or not len(rows):
        return rows
    # Such a row is paid nothing, and starts where the row before it ended.
    corroborated = False
    if demos.rewards is not None:
        fitting, corroborated = demos.rewards[rows] == 0, bool((demos.rewards[:MAX_ROWS] != 0).mean() > 0.9)
    else:
        fitting = np.ones(len(rows), bool)
    if demos.next_observations is not None:
        pairs = zip(
            leaves(demos.observations).values(), leaves(demos.next_observations).values(), strict=True
        )
        for now, then in pairs:
            fitting &= as_matrix(now[rows] == then[rows - 1]).all(axis=1)
        corroborated = True
    if fitting.mean() <= 0.5 or not widths_of(demos.observations):
        return rows[:0]
    rows = rows[fitting]
    after = np.minimum(rows + 1, len(demos) - 1)
    usual, into, out_of = _surprises(demos, rows - 1, after - 1)
    afresh = _like_the_start(demos, rows, after)
    late = (out_of > into) | afresh | (rows == after)
    jumps = out_of > (1 if corroborated else PLAINLY) * np.maximum(into, usual)
    share = (late & (jumps | afresh)).mean()
    if share < 0.5:
        return rows[:0]
    if share < 0.75:
        raise InputError(
            "After many ends, the state jumps only a row later, as if that row held a vector env's reset. "
            "If so, pass --reset-rows True; if not, --reset-rows False."
        )
    return rows[late]


def _like_the_start(demos: Demos, rows: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where only the row after is near the very first state. With few ends or columns that may be chance."""
    usual = states_at(demos.observations, spread_rows(len(demos), MAX_ROWS))
    own, later = (
        (abs(states_at(demos.observations, at) - usual[0]) / (usual.std(axis=0) + 1e-12)).mean(axis=1)
        for at in (rows, after)
    )
    return (PLAINLY * later < own) & (min(len(rows), usual.shape[1]) >= 3)


def _surprises(demos: Demos, *places: np.ndarray) -> tuple[Any, ...]:
    """By a linear model of a step: the usual error, and those from the rows at `places` to the next."""
    rows = spread_rows(len(demos) - 1, MAX_ROWS)
    rows = np.setdiff1d(rows, np.concatenate(places))

    def inputs(rows: np.ndarray) -> np.ndarray:
        actions = () if demos.actions is None else (as_matrix(demos.actions[rows])[:, :MAX_COLUMNS],)
        return np.column_stack([np.ones(len(rows)), states_at(demos.observations, rows), *actions])

    if len(rows) < ROWS_PER_WEIGHT * inputs(rows[:1]).shape[1]:
        return np.inf, *(np.zeros(len(each)) for each in places)
    weights = np.linalg.lstsq(inputs(rows), states_at(demos.observations, rows + 1))[0]
    errors = [abs(states_at(demos.observations, at + 1) - inputs(at) @ weights) for at in (rows, *places)]
    scale = errors[0].mean(axis=0) + 1e-6 * states_at(demos.observations, rows).std(axis=0) + 1e-12
    usual, *others = ((each / scale).mean(axis=1) for each in errors)
    return np.quantile(usual, 0.9), *others


def states_at(observations: StoredObservations, rows: np.ndarray) -> np.ndarray:
    return as_columns(observations, widths_of(observations), rows)[:, :MAX_COLUMNS].clip(-1e30, 1e30)


def inner_rows(demos: Demos) -> np.ndarray:
    """Some of those that have a step before and after them."""
    rows = spread_rows(max(0, len(demos) - 2), 2 * MAX_ROWS) + 1
    ends = np.r_[demos.episodes.first_rows, demos.episodes.last_rows] if demos.episodes else []
    return rows[~np.isin(rows, ends)]


def _inverse_dynamics(demos: Demos) -> tuple[float, float]:
    """The share of an action that cannot be read off the step out of its row, and off the step into it."""
    if demos.actions is None or demos.next_observations is not None or (demos.episodes and not demos.timed):
        return 0, 0
    if not len(rows := inner_rows(demos)):
        return 0, 0
    before, now, after = (states_at(demos.observations, rows + step) for step in (-1, 0, 1))
    actions = as_matrix(demos.actions[rows])[:, :MAX_COLUMNS].astype(float).clip(-1e30, 1e30)
    if not now.size or len(rows) < ROWS_PER_WEIGHT * (2 * now.shape[1] + 1):
        return 0, 0
    actions = actions[:, np.ptp(actions, axis=0) > 0]

    def unexplained(other: np.ndarray) -> float:
        inputs = np.column_stack([now, other - now])
        inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-12)
        wanted = (actions - actions.mean(axis=0)) / (actions.std(axis=0) + 1e-12)
        weights = np.linalg.solve(inputs.T @ inputs + 1e-6 * np.eye(inputs.shape[1]), inputs.T @ wanted)
        return float(((wanted - inputs @ weights) ** 2).mean())

    return (unexplained(after), unexplained(before)) if actions.size else (0, 0)


def _shifted(demos: Demos) -> Demos:
    """Each state takes the next row's action and reward. An episode's last state is then its final one."""
    if demos.actions is None or demos.next_observations is not None or (demos.episodes and not demos.timed):
        raise InputError(
            "--state-after-action is for successive rows with actions, and no next observations."
        )
    final = demos.episodes.last_rows if demos.episodes else np.array([len(demos) - 1])
    rewards = None if demos.rewards is None else np.roll(demos.rewards, -1)
    shifted = replace(demos, actions=np.roll(demos.actions, -1, axis=0), rewards=rewards)
    return with_final_rows(shifted, final).noting("Paired each state with the action of the next row.")


def ends_of_lasting_terminals(fields: dict[str, Any], declared: bool | None, notes: list[str]) -> Any:
    """If `terminals` stays on, as at AntMaze's goal: take it out, and give the real ends. Else None."""
    if "terminals" not in fields or declared is False:
        return None
    on = as_flags("terminals", fields["terminals"])
    timeouts = as_flags("timeouts", fields.get("timeouts", np.zeros(len(on), bool)))
    again = np.flatnonzero(on[:-1] & on[1:] & ~timeouts[:-1])
    if not (declared or _stay_on(fields, on, again)):
        return None
    del fields["terminals"]
    notes.append(
        f"`terminals` stays on for {len(again):,} rows that follow one another, so it ends no episode there "
        "(--terminals-stay-on False undoes this)."
    )
    return timeouts if timeouts.any() else on & ~np.append(on[1:], False)


def _stay_on(fields: dict[str, Any], on: np.ndarray, again: np.ndarray) -> bool:
    """Episodes of one step make runs of terminals too, but only by chance, and each starts afresh."""
    stays = len(again) / max(1, int(on.sum()))
    if len(again) < 3 or stays < 0.5 or on.all():
        return False
    if stays < 4 * np.count_nonzero(~on[:-1] & on[1:]) / np.count_nonzero(~on):
        return False
    rows, observations = again[spread_rows(len(again), MAX_ROWS)], fields["observations"]
    following = states_at(observations, rows + 1)
    if "next_observations" in fields:
        return bool(
            np.isclose(states_at(fields["next_observations"], rows), following).all(axis=1).mean() > 0.5
        )
    spread = states_at(observations, spread_rows(len(on), MAX_ROWS)).std(axis=0) + 1e-12
    if stays >= 0.9 or (abs(following - states_at(observations, rows)) / spread).mean() < 0.3:
        return True
    raise InputError(
        f"`terminals` is true in {len(again):,} rows that follow another such row. If it stays on after an "
        "arrival, pass --terminals-stay-on True; if those are episodes of one step, --terminals-stay-on "
        "False."
    )

"""A policy's error on demonstrations that it did not learn from, beside that of trivial guesses."""

from typing import NamedTuple

import numpy as np

from psistar.deep.policies.policy import Policy
from psistar.demos import Demos, leaves
from psistar.demos.arrays import as_matrix
from psistar.demos.columns import action_names, as_columns, observation_names, spread_rows, widths_of
from psistar.demos.suspicions import closest_columns

HELD_OUT = 0.2
MAX_ROWS, MAX_VALUES = 20_000, 20_000_000


class ColumnErrors(NamedTuple):
    """Of one action column: root mean square errors in its own units, or shares of wrong choices."""

    name: str
    policy: float
    mean_action: float
    """For choices, the commonest one."""
    previous_action: float | None
    """None where the rows are not successive steps."""
    state: float | None
    """Of the state's column that is most like the action, taken as it is."""
    state_column: str | None


class ActionErrors(NamedTuple):
    columns: list[ColumnErrors]
    discrete: bool
    rows: int
    episodes: int | None
    """None if the rows are no whole episodes."""

    def as_json(self) -> dict[str, object]:
        return self._asdict() | {"columns": [column._asdict() for column in self.columns]}


def split(demos: Demos, seed: int) -> tuple[Demos, Demos] | None:
    """Those to learn from, and those held out: whole episodes or, failing those, the last rows."""
    if demos.episodes and (count := len(demos.episodes)) > 1:
        held = np.random.default_rng([seed, 5]).permutation(count) < max(1, round(HELD_OUT * count))
        return demos.only(~held), demos.only(held)
    first = len(demos) - int(HELD_OUT * len(demos))
    return (demos.stretch(0, first), demos.stretch(first, len(demos))) if first < len(demos) else None


def action_errors(policy: Policy, demos: Demos, learned: Demos, whole: bool = True) -> ActionErrors:
    """On `demos`. The baselines are fitted to `learned`. `whole` says that its episodes are whole."""
    rows, fitted = _rows(demos), _rows(learned)
    actions, known = (as_matrix(np.asarray(each.actions)) for each in (demos, learned))
    wanted, known, discrete = actions[rows].astype(float), known[fitted], policy.actions.spec.kind == "choice"

    def error(guess: np.ndarray) -> list[float]:
        missed = (guess != wanted).mean(axis=0) if discrete else np.sqrt(((guess - wanted) ** 2).mean(axis=0))
        return missed.tolist()

    usual = np.array([_commonest(column) for column in known.T]) if discrete else known.mean(0, dtype=float)
    absent = [None] * wanted.shape[1]
    previous, copying, copied = absent, absent, absent
    if episodes := demos.timed:
        first = np.isin(rows, episodes.first_rows)[:, None]
        previous = error(np.where(first, usual, actions[rows - 1]))  # type: ignore[assignment]
    if (widths := widths_of(demos.observations)) and not discrete:
        nearest = closest_columns(known, as_columns(learned.observations, widths, fitted))[0]
        copying = error(as_columns(demos.observations, widths, rows)[:, nearest])  # type: ignore[assignment]
        copied = np.array(observation_names(learned))[nearest].tolist()
    figures = action_names(learned), error(as_matrix(predicted(policy, demos, rows))), error(usual)
    columns = list(map(ColumnErrors, *figures, previous, copying, copied, strict=True))
    return ActionErrors(
        columns, discrete, len(demos), len(demos.episodes) if whole and demos.episodes else None
    )


def predicted(policy: Policy, demos: Demos, rows: np.ndarray) -> np.ndarray:
    """The first action that the policy would plan at each of these rows, given the steps before it."""
    observations, chosen = leaves(demos.observations), []
    positions = demos.timed.positions if demos.timed else np.zeros(len(demos), int)
    backs = range(policy.recipe.history + 1 if policy.recipe else 1)
    for batch in np.array_split(rows, 1 + len(rows) // 1000):
        first = batch - positions[batch]
        seen = [
            {path: leaf[np.maximum(batch - back, first)] for path, leaf in observations.items()}
            for back in backs
        ]
        chosen.append(policy.planned(*seen))
    return np.concatenate(chosen)


def typical_miss(policy: Policy, demos: Demos) -> float:
    """The mean absolute error of the encoded actions, which judges candidates where there is no task."""
    rows, encode = _rows(demos), policy.actions.encode
    return float(abs(encode(predicted(policy, demos, rows)) - encode(np.asarray(demos.actions)[rows])).mean())


def _rows(demos: Demos) -> np.ndarray:
    width = sum(leaf[0].size for leaf in leaves(demos.observations).values())
    return spread_rows(len(demos), min(MAX_ROWS, 1 + MAX_VALUES // width))


def _commonest(values: np.ndarray) -> float:
    choices, counts = np.unique(values, return_counts=True)
    return choices[counts.argmax()]

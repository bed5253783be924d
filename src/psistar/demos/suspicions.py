"""Recorded actions that no policy could usefully learn: copies of the state, and shuffled ones."""

import numpy as np

from psistar.demos.arrays import as_matrix
from psistar.demos.columns import action_names, as_columns, observation_names, spread_rows, widths_of
from psistar.demos.names import listing
from psistar.demos.record import Demos

FEWEST_ROWS, MAX_ROWS, MAX_VALUES = 100, 1000, 50_000
COPY = 0.1
"""An action is a copy if it differs from a column by less than this share of that column's step."""
COMMON = 0.05
SIGNIFICANT = 3.0
"""Standard errors."""


def suspicions(demos: Demos) -> list[str]:
    widths = widths_of(demos.observations)
    if demos.actions is None or not widths or len(demos) < 2:
        return []
    rows = spread_rows(len(demos) - 1, min(MAX_ROWS, max(FEWEST_ROWS, MAX_VALUES // sum(widths.values()))))
    states, following = (as_columns(demos.observations, widths, rows + ahead) for ahead in (0, 1))
    actions, later = (as_matrix(demos.actions[rows + ahead]).astype(float) for ahead in (0, 1))
    nearest, errors = closest_columns(actions, states)
    step = np.median(abs(following - states), axis=0)[nearest]
    copied = (errors <= COPY * step) & (np.ptp(actions, axis=0) > 0) & (actions % 1 != 0).any(axis=0)
    if copied.any():
        names, columns = action_names(demos), observation_names(demos)
        pairs = listing((f"{names[i]} = {columns[nearest[i]]}" for i in np.flatnonzero(copied)), 4)
        return [
            f"The action copies the state ({pairs}). If it is a target for that position, the policy will "
            "stand still. Record the commanded action, or else the next step's position."
        ]
    sees_all = len(widths) == len(demos.observations) if isinstance(demos.observations, dict) else True
    if sees_all and len(rows) >= FEWEST_ROWS and _independent(states, actions, later):
        return [
            "The actions seem shuffled: they follow neither from the observations nor from each other. "
            "See that each row's action belongs to its observation."
        ]
    return []


def closest_columns(actions: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each action column, the state column most like it, and their root mean square difference."""
    errors = np.sqrt([((states - column[:, None]) ** 2).mean(axis=0) for column in actions.T])
    return errors.argmin(axis=1), errors.min(axis=1)


def _independent(states: np.ndarray, actions: np.ndarray, later: np.ndarray) -> bool:
    """No action is correlated with a column, with the next action, or with that of the nearest state."""
    x, y, following = map(_standard, (states, *np.split(_with_indicators(np.r_[actions, later]), 2)))
    if not x.any() or ((actions == np.median(actions, axis=0)).mean(axis=0) > 0.8).all():  # too few to tell
        return False
    apart = (x**2).sum(axis=1) - 2 * x @ x.T
    np.fill_diagonal(apart, np.inf)
    # Mutual neighbours count twice.
    neighbours = (y * y[apart.argmin(axis=1)]).sum(axis=0) / np.sqrt(2)
    scores = np.r_[abs(x.T @ y).ravel(), neighbours, (y * following).sum(axis=0)] / np.sqrt(len(x))
    # The largest of n standard normal scores is about √(2 log n) by chance.
    return bool(scores.max() < np.sqrt(SIGNIFICANT**2 + 2 * np.log(len(scores))))


def _with_indicators(actions: np.ndarray) -> np.ndarray:
    """The numbers of choices mean nothing, so each common one gets a column of its own too."""
    values = [np.unique(column, return_counts=True) for column in actions.T]
    common = [choices[counts > COMMON * len(actions)] for choices, counts in values]
    return np.hstack(
        [actions, *(column[:, None] == each for column, each in zip(actions.T, common, strict=True))]
    )


def _standard(matrix: np.ndarray) -> np.ndarray:
    return (matrix - matrix.mean(axis=0)) / np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)

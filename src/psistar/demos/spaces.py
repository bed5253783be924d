"""Gymnasium spaces as flat dicts of leaves, and the spaces that data alone suggests."""

import numpy as np
from gymnasium import spaces

from psistar.demos.arrays import BARE, as_matrix, leaves, needs_double, walk
from psistar.demos.columns import as_columns, spread_rows, widths_of
from psistar.demos.record import Demos
from psistar.errors import InputError

__all__ = ["infer_spaces", "leaf_spaces", "leaves"]

LEAF_KINDS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
FEW_CHOICES, MAX_CHOICES = 10, 256
"""Whole numbers are choices up to the first span, and quantities past the second."""


def leaf_spaces(space: spaces.Space) -> dict[str, spaces.Space]:
    """The leaves of a space, sorted by path as `leaves` sorts an observation's."""
    found = dict(walk(space))
    for path, leaf in found.items():
        if not isinstance(leaf, LEAF_KINDS):
            raise InputError(
                f"A {type(leaf).__name__} space{'' if leaf is space else f' (at {path})'} is not supported: "
                "wrap the task to use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of "
                "those."
            )
    if not found:
        raise InputError(f"The space {space} is empty: a policy needs something to observe.")
    return {path: found[path] for path in sorted(found)}


def infer_spaces(demos: Demos) -> tuple[spaces.Space, spaces.Space]:
    """The observation and action spaces that the data suggests, for when no task declares them."""
    if demos.actions is None:
        raise InputError(
            "The demonstrations hold no actions: name them with --actions, or give a task with --env."
        )
    rows, successors = demos.successors()
    observed = {
        path: _observation_space(leaf, then if len(rows) else leaf)
        for (path, leaf), then in zip(
            leaves(demos.observations).items(), leaves(successors).values(), strict=True
        )
    }
    nested = isinstance(demos.observations, dict)
    return spaces.Dict(observed) if nested else observed[BARE], _action_space(demos, demos.actions)


def _observation_space(values: np.ndarray, successors: np.ndarray) -> spaces.Space:
    shape = values.shape[1:]
    if values.dtype == np.uint8 and len(shape) == 3:
        return spaces.Box(0, 255, shape, np.uint8)
    if values.dtype.kind in "iu" and successors.dtype.kind in "iu" and not shape:
        low, high = int(min(values.min(), successors.min())), int(max(values.max(), successors.max()))
        if low >= 0 and high < MAX_CHOICES:
            return spaces.Discrete(high + 1)
    return spaces.Box(-np.inf, np.inf, shape or (1,), np.float64 if needs_double(values) else np.float32)


def _action_space(demos: Demos, actions: np.ndarray) -> spaces.Space:
    """Choices if each column is a few whole numbers; else a Box that reaches as far as the expert did."""
    shape = actions.shape[1:] or (1,)
    matrix = as_matrix(actions)
    low, high = matrix.min(axis=0).astype(float), matrix.max(axis=0).astype(float)
    choices = high - low + 1
    whole = (choices <= MAX_CHOICES).all() and (abs(low) < 2**31).all() and (matrix % 1 == 0).all()
    if whole and not (choices.max() > FEW_CHOICES and _graded(demos, matrix[:, choices.argmax()])):
        # Choices are numbered one after another, while rounded quantities leave gaps.
        dense = all(2 * len(np.unique(column)) >= n for column, n in zip(matrix.T, choices, strict=True))
        if len(choices) == 1 and (dense or (actions.dtype.kind != "f" and actions.ndim == 1)):
            return spaces.Discrete(int(choices[0]), start=int(low[0]))
        if dense and low.min() == 0 and high.max() == 1:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        if dense:
            return spaces.MultiDiscrete(
                choices.astype(int).reshape(shape), start=low.astype(int).reshape(shape)
            )
    # A constant column still needs an interval to live in.
    margin = np.where(low == high, 1e-3 * np.maximum(abs(low), 1), 0)
    largest, dtype = np.finfo(np.float32).max, np.float64 if needs_double(actions) else np.float32
    bounds = np.clip([low - margin, high + margin], -largest, largest).astype(dtype).reshape(2, *shape)
    return spaces.Box(bounds[0], bounds[1], dtype=dtype)


def _graded(demos: Demos, values: np.ndarray) -> bool:
    """Whether these are a quantity, such as a per cent: like states differ little in it, if at all."""
    rows = spread_rows(len(values), 1000)
    states = as_columns(demos.observations, widths_of(demos.observations), rows).clip(-1e30, 1e30)
    states = (states - states.mean(axis=0)) / (states.std(axis=0) + 1e-12)
    apart = (states**2).sum(axis=1) - 2 * states @ states.T
    np.fill_diagonal(apart, np.inf)
    own = values[rows].astype(float)
    inputs = np.column_stack([np.ones(len(rows)), states])
    if (
        len(rows) > 5 * inputs.shape[1]
        and (own - inputs @ np.linalg.lstsq(inputs, own)[0]).var() < own.var() / 4
    ):
        return True
    by_chance = abs(own - own[:, None])
    gaps = [abs(own - own[apart.argmin(axis=1)]), abs(np.diff(values[:100_000].astype(float)))]
    return any(gap.any() and gap[gap > 0].mean() < by_chance[by_chance > 0].mean() / 2 for gap in gaps)


def choices(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """How many values each entry of a discrete space has, and its lowest one."""
    sizes = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", getattr(space, "n", 0))
    sizes, starts = (np.broadcast_to(each, space.shape or ()) for each in (sizes, getattr(space, "start", 0)))
    return sizes.ravel(), starts.ravel()

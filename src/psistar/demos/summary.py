"""What a set of demonstrations holds, in words."""

import numpy as np
from gymnasium import spaces

from psistar.demos.arrays import BARE, as_matrix, leaves
from psistar.demos.episodes import End, Episodes
from psistar.demos.names import listing
from psistar.demos.record import Demos
from psistar.demos.spaces import leaf_spaces

MAX_COLUMNS = 32
"""Wider arrays, such as images, get one range in place of one for each column."""


def describe(demos: Demos) -> list[tuple[str, str]]:
    """(label, text) for the rows, the episodes, and each part of the observations and actions."""
    lines = [("rows", f"{len(demos):,}")]
    lines += _episodes(demos.episodes) if demos.episodes else [("episodes", "none marked: independent pairs")]
    lines.append(("successors", f"known for {len(demos.successors()[0]):,} rows"))
    for path, leaf in leaves(demos.observations).items():
        lines += _array("observations" if path == BARE else f"observations/{path}", leaf, demos.columns)
    if demos.actions is None:
        return [*lines, ("actions", "none: only --state-only can learn from this")]
    return lines + _array("actions", demos.actions, demos.action_columns)


def out_of_bounds(demos: Demos, observation_space: spaces.Space) -> list[str]:
    """Observations that the task says it cannot give: a sign of other units, or of columns out of order."""
    lines = []
    for (path, values), space in zip(
        leaves(demos.observations).items(), leaf_spaces(observation_space).values(), strict=True
    ):
        if isinstance(space, spaces.Box):
            # Recorded values may have been rounded.
            slack = 1e-4 * np.maximum(np.minimum(abs(space.low), abs(space.high)), 1)
            if outside := np.count_nonzero((values < space.low - slack) | (values > space.high + slack)):
                lines.append(
                    f"{outside:,} values of {path} are out of the task's bounds: check order and units."
                )
    return lines


def _episodes(episodes: Episodes) -> list[tuple[str, str]]:
    ends = {
        end.name.lower(): np.count_nonzero(episodes.ends == end) for end in (End.TERMINATED, End.TRUNCATED)
    }
    ends["unknown"] = np.count_nonzero((episodes.ends == End.UNKNOWN) & episodes.whole)
    ends["unknown, perhaps cut short"] = np.count_nonzero(~episodes.whole)
    lines = [
        ("episodes", f"{len(episodes):,}" + (" (thinned)" if episodes.thinned else "")),
        ("lengths", _spread(episodes.steps)),
        ("ends", "; ".join(f"{number:,} {name}" for name, number in ends.items() if number)),
    ]
    if episodes.returns is not None:
        lines.append(("returns", f"{_spread(episodes.returns)} (recorded; never learned from)"))
    return lines


def _spread(values: np.ndarray) -> str:
    low, mean, high = (f"{value:,.6g}" for value in (values.min(), values.mean(), values.max()))
    return f"all {low}" if low == high else f"mean {mean}, from {low} to {high}"


def _array(label: str, values: np.ndarray, names: tuple[str, ...]) -> list[tuple[str, str]]:
    matrix = as_matrix(values)
    low, high = matrix.min(axis=0).astype(float), matrix.max(axis=0).astype(float)
    lines = [(label, f"shape {values.shape[1:]}, {values.dtype}, from {low.min():.4g} to {high.max():.4g}")]
    names = names or tuple(map(str, range(len(low))))
    if 1 < len(low) <= MAX_COLUMNS:
        lines += [(f"  {name}", f"{a:.4g} to {b:.4g}") for name, a, b in zip(names, low, high, strict=True)]
    if len(low) == 1 and high[0] - low[0] < MAX_COLUMNS and (matrix % 1 == 0).all():
        counts = zip(*np.unique(matrix, return_counts=True), strict=True)
        lines.append(("  counts", "; ".join(f"{int(value)}: {number:,}" for value, number in counts)))
    if (constant := np.flatnonzero(low == high)).size:
        lines.append(("  constant", listing(names[index] for index in constant)))
    return lines

"""The worlds of the papers. Each MDP carries its true reward, to make experts and to judge results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular.checks import refuse_past, refuse_where, require_count
from psistar.tabular.features import FeatureArray, indicator_features
from psistar.tabular.mdp import MDP
from psistar.tabular.tasks import discretise

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
"""A gridworld's actions, in order, as steps in (row, column)."""
MAX_CELLS = 2**24
FLAG = 0.5
"""The position of MountainCar's goal."""


class World(NamedTuple):
    mdp: MDP
    features: FeatureArray
    names: tuple[str, ...]


def gridworld(
    layout: int | Sequence[str],
    discount: float,
    *,
    slip: float = 0.0,
    horizon: int | None = None,
    reward: ArrayLike | None = None,
) -> MDP:
    """A map of cells, numbered row by row from the top, with the moves up, right, down and left.

    Args:
        layout: the side of an empty square, or one string per row: `.` is open, `#` a wall, `S` a start and
            `G` a goal, which pays 1 once. Without an `S`, every open cell is a start. Walls are states that
            are never entered, so a state keeps its number when a wall moves.
        slip: the chance that the move is replaced by a random one of the four.
        reward: in place of the goals' reward.
    """
    cells = _cells(layout)
    if not 0 <= slip <= 1:
        raise InputError(f"slip is a probability, and cannot be {slip}.")
    flat, here = cells.ravel(), np.arange(cells.size)
    places = np.indices(cells.shape).reshape(2, -1, 1) + np.transpose([*MOVES.values()])[:, None]
    targets = np.ravel_multi_index(tuple(places), cells.shape, mode="clip")
    targets = np.where(flat[targets] == "#", here[:, None], targets).astype(np.int32)
    odds = (1 - slip) * np.eye(4) + slip / 4
    entries = np.tile(odds.ravel(), cells.size), np.repeat(targets, 4, axis=0).ravel()
    start = flat == ("S" if "S" in flat else ".")
    if not start.any():
        raise InputError("The layout has no cell to start in.")
    return MDP(
        sparse.csr_array((*entries, np.arange(0, 16 * cells.size + 1, 4)), (4 * cells.size, cells.size)),
        start / start.sum(),
        discount,
        horizon=horizon,
        terminal=flat == "G",
        reward=flat == "G" if reward is None else reward,
        grid=cells.shape,
    )


def _cells(layout: int | Sequence[str]) -> np.ndarray:
    if isinstance(layout, int | np.integer):
        require_count("The size", layout)
        refuse_past(MAX_CELLS, int(layout) ** 2, "The cells", "use a smaller grid")
        return np.full((layout, layout), ".")
    rows = layout.split() if isinstance(layout, str) else layout
    if len({len(row) for row in rows}) != 1:
        raise InputError("The rows of the layout must all have one length.")
    cells = np.array([list(row) for row in rows])
    refuse_where(
        ~np.isin(cells, list(".#SG")),
        lambda row, column: (
            f"Row {row}, column {column} of the layout is '{cells[row, column]}': use . # S or G."
        ),
    )
    return cells


def ng_russell_grid(size: int = 5) -> World:
    """Ng & Russell (2000): from the lower left corner to a goal in the upper right. A feature per cell."""
    cells = _cells(size)
    cells[-1, 0], cells[0, -1] = "S", "G"
    mdp = gridworld(["".join(row) for row in cells], 0.9, slip=0.3)
    names = tuple(f"cell {row},{column}" for row, column in np.ndindex(size, size))
    return World(mdp, indicator_features(np.arange(mdp.n_states)), names)


def abbeel_ng_grid(size: int = 128, *, regions: int = 8, seed: int = 0) -> World:
    """Abbeel & Ng (2004): a feature for each of `regions`² square regions, of which a few pay.

    A region pays with probability 0.1, at least two do, and the weights sum to 1.
    """
    if not 2 <= regions <= size:
        raise InputError(f"A grid of {regions}×{regions} regions needs at least 2, and a size of {regions}.")
    mdp = gridworld(size, 0.99, slip=0.3)
    rows, columns = np.indices((size, size)) * regions // size
    features = indicator_features((rows * regions + columns).ravel())
    rng = np.random.default_rng(seed)
    paying = rng.choice(regions**2, max(2, rng.binomial(regions**2, 0.1)), replace=False)
    weights = np.bincount(paying, rng.random(len(paying)), regions**2)
    names = tuple(f"region {row},{column}" for row, column in np.ndindex(regions, regions))
    return World(mdp.replace(reward=features @ weights / weights.sum()), features, names)


def mountain_car(size: int = 120) -> World:
    """Ng & Russell (2000): MountainCar on a grid, with 26 Gaussians over the position as features.

    Rows are positions and columns velocities. The goal holds the car for ever, at no cost.
    """
    mdp, cells = discretise("MountainCar-v0", size, 0.99, samples=4)
    goal = np.arange(mdp.n_states) == len(cells)
    # In the paper the goal is a place like any other, with features of its own, and the car stays there.
    stay = sparse.csr_array((np.ones(3), (3 * len(cells) + np.arange(3), [len(cells)] * 3)))
    mdp = mdp.replace(transitions=mdp.transitions + stay, terminal=(), reward=goal - 1.0)
    centres, spacing = np.linspace(cells.low[0], cells.high[0], 26, retstep=True)
    positions = np.append(cells.points()[:, 0], FLAG)
    features = np.exp(-0.5 * ((positions[:, None] - centres) / spacing) ** 2)
    return World(mdp, features, tuple(f"near {centre:+.2f}" for centre in centres))


def bus_engines(size: int = 90, *, advances: Sequence[float] = (2904, 5157, 95)) -> World:
    """Rust (1987): each month, keep (0) or replace (1) an engine. The state is mileage, in bins of 5,000.

    `advances` are the frequencies of moving on by 0, 1, 2... states, by default those of his bus groups 1
    to 4. The reward is the round figures of the estimate from them.
    """
    require_count("The size", size)
    refuse_past(MAX_CELLS, size, "The states", "use fewer")
    origins = np.outer(np.arange(size), [1, 0]).ravel()
    targets = np.minimum(origins[:, None] + np.arange(len(advances)), size - 1)
    odds = np.tile(np.divide(advances, sum(advances)), 2 * size)
    entries = odds, (np.arange(targets.size) // len(advances), targets.ravel())
    features = np.zeros((size, 2, 2))
    features[:, 1, 0] = -1
    features[:, 0, 1] = -0.001 * np.arange(size)
    mdp = MDP(sparse.csr_array(entries, (2 * size, size)), 0, 0.9999, reward=features @ [10, 2.5])
    return World(mdp, features, ("replacement", "mileage"))

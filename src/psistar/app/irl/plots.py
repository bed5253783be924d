"""The reward, policy and occupancy side by side: maps for a grid, and curves otherwise."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from psistar.app.irl.problems import Problem
from psistar.tabular.worlds import MOVES

MOST_ARROWS = 16
MOST_ACTIONS = 10
MOST_TICKS = 20


def draw(
    problem: Problem, title: str, reward: np.ndarray | None, policy: np.ndarray, rho: np.ndarray
) -> Figure:
    """Each array is (S, A)."""
    # The user's labels are text, even between dollar signs.
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(13, 4.2), layout="constrained")
        figure.suptitle(title)
        axes = list(figure.subplots(1, 2 if reward is None else 3))
        step = "" if problem.mdp.horizon is None else ", at the first step"
        for axis, name in zip(axes[::-1], ("Occupancy", f"Policy{step}", "Reward"), strict=False):
            axis.set_title(name)
        (_curves if problem.mdp.grid is None else _maps)(axes, problem, reward, policy, rho)
    return figure


def _maps(
    axes: list[Axes], problem: Problem, reward: np.ndarray | None, policy: np.ndarray, rho: np.ndarray
) -> None:
    mdp = problem.mdp
    assert mdp.grid is not None
    rows, columns = mdp.grid

    def cells(values: np.ndarray) -> np.ndarray:
        return values[: rows * columns].reshape(rows, columns, *values.shape[1:])

    def heat(axis: Axes, values: np.ndarray, **scale: LogNorm) -> None:
        image = axis.imshow(cells(values), interpolation="nearest", **scale)  # type: ignore[arg-type]
        axis.figure.colorbar(image, ax=axis, shrink=0.85, format="%g")

    if reward is not None:
        heat(axes[0], (policy * reward).sum(axis=1))
    visits = rho.sum(axis=1)
    most = max(cells(visits).max(), 1e-300)
    heat(axes[-1], visits.clip(1e-4 * most), norm=LogNorm(1e-4 * most, most))
    # A cell's colour blends those of the actions by their probabilities.
    colours = np.array([to_rgb(f"C{action}") for action in range(mdp.n_actions)])
    blend = np.where(mdp.terminal[:, None], 1, 0.3 + 0.7 * policy @ colours)
    axes[-2].imshow(cells(blend).clip(0, 1), interpolation="nearest")
    patches = [
        Patch(color=0.3 + 0.7 * c, label=name) for c, name in zip(colours, problem.actions, strict=True)
    ]
    axes[-2].legend(handles=patches[:MOST_ACTIONS], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    if problem.actions == tuple(MOVES):
        every = -(-max(rows, columns) // MOST_ARROWS)
        shown = (slice(every // 2, None, every),) * 2
        down, right = np.moveaxis(cells((policy * ~mdp.terminal[:, None]) @ [*MOVES.values()])[shown], -1, 0)
        y, x = (index[shown] for index in np.indices(mdp.grid))
        axes[-2].quiver(x, y, right, down, angles="xy", scale_units="xy", scale=1.5 / every, pivot="middle")
    for axis in axes:
        axis.set(xlabel=problem.axes[1], ylabel=problem.axes[0])
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axis.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _curves(
    axes: list[Axes], problem: Problem, reward: np.ndarray | None, policy: np.ndarray, rho: np.ndarray
) -> None:
    states = problem.states
    x = np.arange(len(states)) if states.numbers is None else states.numbers
    shown = np.sort(np.argsort(-rho.sum(axis=0))[:MOST_ACTIONS])
    few = len(states) <= MOST_TICKS
    # Where neighbouring states have nothing in common, lines would only hide the points.
    jagged = not few and abs(np.diff(policy, axis=0)).sum(axis=1).mean() > 0.2
    style = "o-" if few else "." if jagged else "-"
    panels = [values for values in (reward, policy, rho) if values is not None]
    for axis, values in zip(axes, panels, strict=True):
        curves = np.where(problem.mdp.available, values, np.nan)[:, shown]
        lines = axis.plot(x, curves, style, markersize=6 if few else 3)
        axis.set_xlabel("state")
        if few:
            axis.set_xticks(
                x, [name[:20] for name in states.names], rotation=0 if states.numbers is not None else 45
            )
    axes[-2].set(ylim=(-0.03, 1.03), ylabel="probability")
    names = [problem.actions[action][:30] for action in shown]
    axes[-1].legend(lines, names, title="action", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)

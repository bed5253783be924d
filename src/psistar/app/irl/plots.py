"""The reward, policy and occupancy side by side: maps for a grid, and curves otherwise."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from psistar.app.irl.problems import Problem
from psistar.tabular.worlds import MOVES

MAX_ARROWS = 16
MAX_ACTIONS = 10
MAX_TICKS = 20
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}


def draw(problem: Problem, title: str, panels: dict[str, np.ndarray]) -> Figure:
    """`panels` has the reward (if there is one), the probability and the occupancy, each as (S, A)."""
    step = "" if problem.mdp.horizon is None else ", at the first step"
    # The user's labels are text, even between dollar signs.
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(13, 4.2), layout="constrained")
        figure.suptitle(title)
        axes = dict(zip(panels, figure.subplots(1, len(panels)), strict=True))
        for name, axis in axes.items():
            axis.set_title(f"Policy{step}" if name == "probability" else name.capitalize())
        (_curves if problem.mdp.grid is None else _maps)(axes, problem, panels)
    return figure


def _maps(axes: dict[str, Axes], problem: Problem, panels: dict[str, np.ndarray]) -> None:
    mdp, policy, policy_axis = problem.mdp, panels["probability"], axes["probability"]
    assert mdp.grid is not None
    rows, columns = mdp.grid

    def cells(values: np.ndarray) -> np.ndarray:
        return values[: rows * columns].reshape(rows, columns, *values.shape[1:])

    def heat(axis: Axes, values: np.ndarray, **scale: LogNorm) -> None:
        image = axis.imshow(cells(values), interpolation="nearest", **scale)  # type: ignore[arg-type]
        axis.figure.colorbar(image, ax=axis, shrink=0.85, format="%g")

    if "reward" in panels:
        heat(axes["reward"], (policy * panels["reward"]).sum(axis=1))
    visits = panels["occupancy"].sum(axis=1)
    most = max(cells(visits).max(), 1e-300)
    heat(axes["occupancy"], visits.clip(1e-4 * most), norm=LogNorm(1e-4 * most, most))
    # A cell's colour blends those of the actions by their probabilities.
    colours = np.array([to_rgb(f"C{action}") for action in range(mdp.n_actions)])
    blend = np.where(mdp.terminal[:, None], 1, 0.3 + 0.7 * policy @ colours)
    policy_axis.imshow(cells(blend).clip(0, 1), interpolation="nearest")
    patches = [
        Patch(color=0.3 + 0.7 * c, label=name) for c, name in zip(colours, problem.actions, strict=True)
    ]
    policy_axis.legend(handles=patches[:MAX_ACTIONS], **BESIDE)
    if problem.actions == tuple(MOVES):
        every = -(-max(rows, columns) // MAX_ARROWS)
        shown = (slice(every // 2, None, every),) * 2
        down, right = np.moveaxis(cells((policy * ~mdp.terminal[:, None]) @ [*MOVES.values()])[shown], -1, 0)
        y, x = (index[shown] for index in np.indices(mdp.grid))
        policy_axis.quiver(
            x, y, right, down, angles="xy", scale_units="xy", scale=1.5 / every, pivot="middle"
        )
    for axis in axes.values():
        axis.set(xlabel=problem.axes[1], ylabel=problem.axes[0])
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axis.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _curves(axes: dict[str, Axes], problem: Problem, panels: dict[str, np.ndarray]) -> None:
    states = problem.states
    x = np.arange(len(states)) if states.numbers is None else states.numbers
    shown = np.sort(np.argsort(-panels["occupancy"].sum(axis=0))[:MAX_ACTIONS])
    tilt = 45 if states.numbers is None else 0
    few = len(states) <= MAX_TICKS
    # Where neighbouring states have nothing in common, lines would only hide the points.
    jagged = not few and abs(np.diff(panels["probability"], axis=0)).sum(axis=1).mean() > 0.2
    style = "o-" if few else "." if jagged else "-"
    for panel, axis in axes.items():
        curves = np.where(problem.mdp.available, panels[panel], np.nan)[:, shown]
        lines = axis.plot(x, curves, style, markersize=6 if few else 3)
        axis.set_xlabel("state")
        if few:
            axis.set_xticks(x, [name[:20] for name in states.names], rotation=tilt)
    axes["probability"].set(ylim=(-0.03, 1.03), ylabel="probability")
    names = [problem.actions[action][:30] for action in shown]
    axes["occupancy"].legend(lines, names, title="action", **BESIDE)

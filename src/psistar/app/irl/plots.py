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
MAX_TICKS, MAX_LABELS = 20, 10
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
TILTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
TITLES = {"reward": "Reward", "probability": "Policy", "occupancy": "Occupancy"}


def draw(problem: Problem, title: str, rows: dict[str, dict[str, np.ndarray]]) -> Figure:
    """Each row has the reward (if there is one), the probability and the occupancy, as (S, A)."""
    step = "" if problem.mdp.horizon is None else ", at the first step"
    # The user's labels are text, even between dollar signs.
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(13, 0.6 + 3.6 * len(rows)), layout="constrained")
        figure.suptitle(title)
        names = [name for name in TITLES if name in next(iter(rows.values()))]
        grid = figure.subplots(len(rows), len(names), squeeze=False, sharey="col")
        for (whose, panels), own in zip(rows.items(), grid, strict=True):
            axes = dict(zip(names, own, strict=True))
            for name, axis in axes.items():
                axis.set_title(TITLES[name] + f" of {whose}" * bool(whose) + step * (name == "probability"))
            (_maps if problem.mdp.grid or problem.states.grid else _curves)(axes, problem, panels)
    return figure


def _maps(axes: dict[str, Axes], problem: Problem, panels: dict[str, np.ndarray]) -> None:
    mdp, policy, policy_axis = problem.mdp, panels["probability"], axes["probability"]
    states, parts = problem.states, problem.states.parts
    rows, columns = shape = mdp.grid or (len(parts[0]), len(parts[1]))

    def cells(values: np.ndarray) -> np.ndarray:
        if mdp.grid:
            return values[: rows * columns].reshape(*shape, *values.shape[1:])
        laid = np.full((*shape, *values.shape[1:]), np.nan)
        laid[tuple(states.members.T)] = values
        return laid

    def heat(axis: Axes, values: np.ndarray, **scale: LogNorm) -> None:
        image = axis.imshow(cells(values), interpolation="nearest", **scale)  # type: ignore[arg-type]
        axis.figure.colorbar(image, ax=axis, shrink=0.85, format="%g")

    if "reward" in panels:
        heat(axes["reward"], (policy * panels["reward"]).sum(axis=1))
    visits = panels["occupancy"].sum(axis=1)
    most = max(np.nanmax(cells(visits)), 1e-300)
    heat(axes["occupancy"], visits.clip(1e-4 * most), norm=LogNorm(1e-4 * most, most))
    # A cell's colour blends those of the actions by their probabilities.
    colours = np.array([to_rgb(f"C{action}") for action in range(mdp.n_actions)])
    blend = np.where(mdp.terminal[:, None], 1, 0.3 + 0.7 * policy @ colours)
    policy_axis.imshow(np.nan_to_num(cells(blend), nan=1).clip(0, 1), interpolation="nearest")
    patches = [
        Patch(color=0.3 + 0.7 * c, label=name) for c, name in zip(colours, problem.actions, strict=True)
    ]
    policy_axis.legend(handles=patches[:MAX_ACTIONS], **BESIDE)
    if mdp.grid and problem.actions == tuple(MOVES):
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
        for side, part in zip((axis.yaxis, axis.xaxis), () if mdp.grid else parts, strict=False):
            at = range(0, len(part), -(-len(part) // MAX_LABELS))
            tilt = side is axis.xaxis and max(map(len, part.names)) > 3
            side.set_ticks(at, [part.names[each][:20] for each in at], **(TILTED if tilt else {}))
            side.set_label_text(part.kind)


def _curves(axes: dict[str, Axes], problem: Problem, panels: dict[str, np.ndarray]) -> None:
    states = problem.states
    x = np.arange(len(states)) if states.numbers is None else states.numbers
    shown = np.sort(np.argsort(-panels["occupancy"].sum(axis=0))[:MAX_ACTIONS])
    tilt = states.numbers is None or max(map(len, states.names)) > 6
    few = len(states) <= MAX_TICKS
    # Where neighbouring states have nothing in common, lines would only hide the points.
    jagged = not few and abs(np.diff(panels["probability"], axis=0)).sum(axis=1).mean() > 0.2
    style = "o-" if few else "." if jagged else "-"
    for panel, axis in axes.items():
        curves = np.where(problem.mdp.available, panels[panel], np.nan)[:, shown]
        lines = axis.plot(x, curves, style, markersize=6 if few else 3)
        if (after := panels.get(f"{panel}_after")) is not None:
            axis.set_prop_cycle(None)
            axis.plot(x, np.where(problem.mdp.available, after, np.nan)[:, shown], "--", linewidth=1)
            axis.set_title(f"{axis.get_title()} (dashed: what if)")
        axis.set_xlabel("state")
        if few:
            axis.set_xticks(x, [name[:20] for name in states.names], **(TILTED if tilt else {}))
    axes["probability"].set(ylim=(-0.03, 1.03), ylabel="probability")
    names = [problem.actions[action][:30] for action in shown]
    axes["occupancy"].legend(lines, names, title="action", **BESIDE)

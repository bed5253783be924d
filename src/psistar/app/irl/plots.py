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
from psistar.demos.names import plain
from psistar.tabular.mdp import MDP
from psistar.tabular.worlds import MOVES

MAX_ARROWS = 16
MAX_ACTIONS = 10
MAX_TICKS, MAX_LABELS = 20, 10
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
TILTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
TITLES = {"reward": "Reward", "probability": "Policy", "occupancy": "Occupancy"}


def draw(problem: Problem, title: str, rows: dict[str, dict[str, np.ndarray]]) -> Figure:
    """Each row has the reward (if there is one), the probability and the occupancy, as (S, A)."""
    mapped = problem.mdp.grid or problem.states.grid
    rows = _with_changes_below(rows) if mapped else rows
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
                axis.set_visible(name in panels)
            (_maps if mapped else _curves)(axes, problem, panels)
    return figure


def _with_changes_below(rows: dict[str, dict[str, np.ndarray]]) -> dict[str, dict[str, np.ndarray]]:
    """A map has no room for a counterfactual, so it gets a row."""
    found = {}
    for whose, panels in rows.items():
        found[whose] = panels
        if after := {name: panels[f"{name}_after"] for name in TITLES if f"{name}_after" in panels}:
            found[f"{whose}'s what-if" if whose else "the what-if"] = after
    return found


def _maps(axes: dict[str, Axes], problem: Problem, panels: dict[str, np.ndarray]) -> None:
    policy, policy_axis = panels["probability"], axes["probability"]
    # Only a counterfactual's row lacks a reward, among the methods that take one.
    mdp = problem.mdp if "reward" in panels else problem.changes.get("mdp", problem.mdp)
    states = problem.states
    # The first column runs down the map, unless it is called x.
    sides = slice(None, None, -1 if plain(states.parts[0].kind).split("_")[-1] == "x" else 1)
    parts, members = states.parts[sides], states.members[:, sides]
    rows, columns = shape = mdp.grid or (len(parts[0]), len(parts[1]))

    def cells(values: np.ndarray) -> np.ndarray:
        if mdp.grid:
            return values[: rows * columns].reshape(*shape, *values.shape[1:])
        laid = np.full((*shape, *values.shape[1:]), np.nan)
        laid[tuple(members.T)] = values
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
    moves = None if mdp.grid else _moves(mdp, members)
    if mdp.grid and problem.actions == tuple(MOVES):
        moves = np.array([[*MOVES.values()]])
    if moves is not None:
        every = -(-max(rows, columns) // MAX_ARROWS)
        shown = (slice(every // 2, None, every),) * 2
        drift = ((policy * ~mdp.terminal[:, None])[..., None] * moves).sum(axis=1)
        down, right = np.moveaxis(cells(drift)[shown], -1, 0)
        y, x = (index[shown] for index in np.indices(shape))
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


def _moves(mdp: MDP, cells: np.ndarray) -> np.ndarray | None:
    """(S, A, 2): how far each pair leads on the map, if none leads beyond the next cell."""
    origins = np.repeat(cells, mdp.n_actions, axis=0) * mdp.transitions.sum(axis=1)[:, None]
    moves = (mdp.transitions @ cells - origins).reshape(*mdp.available.shape, 2)
    return moves if abs(moves).max() < 1.5 else None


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

"""What a learned reward cares about: its columns, its course through two episodes, and its map."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from psistar.app.report.formatting import without_folders
from psistar.app.report.occupancy import column_names
from psistar.app.report.plots import EXPERT, LEARNER, MUTED, Picture, as_source, new_axes
from psistar.app.report.runs import Record
from psistar.app.runs.loading import stored_reward
from psistar.deep.core.arrays import split_columns
from psistar.deep.rewards.bounded import BoundedReward
from psistar.deep.rewards.saved import LearnedReward
from psistar.demos import Demos, leaves
from psistar.demos.columns import spread_rows
from psistar.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_VALUES = 500, 12, 2_000_000
GRID = 120
SHADES = LinearSegmentedColormap.from_list("", ["#f4f6f9", "#7fc8bb", "#0b5d52"])


class RewardView(NamedTuple):
    influences: list[tuple[str, float]]
    """The columns that matter most, each with its share of the influence of all."""
    pictures: list[Picture]
    note: str = ""


def reward_view(run: Record) -> RewardView | None:
    if not run.folder.reward.exists():
        return None
    if run.settings["method"]["settings"].get("network") is not None:
        return RewardView([], [], "It has a network of your own, which a report does not run.")
    try:
        return _view(stored_reward(run.folder.path), run.demos) if run.demos else None
    except InputError as error:
        return RewardView([], [], f"It cannot be drawn: {without_folders(str(error))}")


def _view(reward: LearnedReward, demos: Demos) -> RewardView:
    def inputs(rows: np.ndarray) -> np.ndarray:
        seen = {path: leaf[rows] for path, leaf in leaves(demos.observations).items()}
        return reward.inputs(seen, None if demos.actions is None else demos.actions[rows])

    most = max(50, min(MAX_ROWS, MAX_VALUES // len(reward.normalizer.mean)))
    shown, names, widths = inputs(spread_rows(len(demos), most)), *_parts(reward, demos)
    support = reward.g.support if isinstance(reward.g, BoundedReward) else None
    known = np.concatenate([shown, support.anchors]) if support else shown
    effects = influences(reward, known, widths)
    shares = sorted(
        zip(names, (effects / (effects.sum() or 1)).tolist(), strict=True), key=lambda each: -each[1]
    )

    episodes = demos.episodes
    pictures = [_courses(reward, inputs(np.arange(min(episodes.rows[0], 2 * most))))] if episodes else []
    if widths == (1, 1) and not reward.uses_actions:
        pictures.append(_map(reward, known, shown, names))
    return RewardView(shares[:MAX_COLUMNS], pictures)


def _parts(reward: LearnedReward, demos: Demos) -> tuple[list[str], tuple[int, ...]]:
    """The names of the inputs, and their widths: a choice is one-hot, and an image counts as one."""
    names: list[str] = []
    widths: list[int] = []
    for spec in (*reward.normalizer.specs, *[reward.actions.spec] * reward.uses_actions):
        given = demos.action_columns if spec is reward.actions.spec else demos.columns
        names += [spec.path] if spec.kind == "image" else column_names(spec, given)
        widths += [spec.width] if spec.kind == "image" else spec.sizes or [1] * spec.width
    return names, tuple(widths)


def influences(reward: LearnedReward, inputs: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    """Permutation importance: the mean change in the reward when one part takes another row's value."""
    before, order = reward.of_inputs(inputs), np.random.default_rng(0).permutation(len(inputs))
    changed, effects = inputs.copy(), []
    for part, own in zip(split_columns(changed, widths), split_columns(inputs, widths), strict=True):
        part[:] = own[order]
        effects.append(abs(reward.of_inputs(changed) - before).mean())
        part[:] = own
    return np.array(effects)


def _courses(reward: LearnedReward, demonstration: np.ndarray) -> Picture:
    axes = new_axes(4.2, 2.7, 0.5, 0.45)
    for inputs, colour in ((demonstration, EXPERT), (reward.failure, LEARNER)):
        if inputs is not None and len(inputs):
            axes.plot(reward.of_inputs(inputs), color=colour, linewidth=1.4, marker="o", markevery=[-1], ms=3)
    axes.set(xlabel="step")
    axes.grid(axis="y")
    beside = "" if reward.failure is None else ", and in blue along a beginner's first episode"
    return Picture("Along an episode", as_source(axes), f"In orange along the first demonstration{beside}.")


def _map(reward: LearnedReward, known: np.ndarray, shown: np.ndarray, names: list[str]) -> Picture:
    room = 0.05 * np.ptp(known, axis=0) + 1e-3
    edges = np.linspace(known.min(axis=0) - room, known.max(axis=0) + room, GRID, dtype=np.float32)
    grid = np.stack(np.meshgrid(*edges.T), axis=-1).reshape(-1, 2)
    edges, shown = (each * reward.normalizer.scale + reward.normalizer.mean for each in (edges, shown))
    axes = new_axes(4.2, 2.7, 0.6, 0.3)
    shading = axes.contourf(*edges.T, reward.of_inputs(grid).reshape(GRID, GRID), 10, cmap=SHADES)
    axes.plot(*shown.T, "o", color=EXPERT, markersize=1.5, markeredgewidth=0)
    bar = axes.figure.colorbar(shading, ax=axes, fraction=0.1, pad=0.03)
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelcolor=MUTED)
    caption = f"With {names[0]} across and {names[1]} up. The dots are the demonstrations."
    return Picture("Over the states", as_source(axes), caption)

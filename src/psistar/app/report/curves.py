"""Metrics against steps: one line per group of runs, with a band over its seeds."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from psistar.app.report.plots import EXPERT, MUTED, Picture, as_source, group_colour, new_axes
from psistar.app.report.runs import Group, Record
from psistar.deep.evaluation.distance import CLOSE, POOR

Series = tuple[np.ndarray, np.ndarray]

MATCHED_LOSS = math.log(4)
"""The discriminator's least loss when the two sides are alike."""
MAX_DOTS = 40

PROGRESS = {
    "goal_rate": ("Goal rate", "The share of episodes that reach the demonstrated goal."),
    "distance": (
        "Occupancy distance",
        "From the demonstrations; lower is better. A star is the saved policy, on new episodes.",
    ),
    "task_return": ("Task return", "The task's own reward. By default it plays no part in imitation."),
    "success_rate": ("Task success", "The share of episodes that the task itself calls a success."),
    "episode_length": ("Episode length", "Steps per episode, in each evaluation."),
}
HEALTH = {
    "discriminator_loss": (
        "Discriminator loss",
        "At log 4 it is guessing; at 0 it is always right.",
    ),
    "expert_accuracy": ("Expert's steps recognised", "The share that it takes for the expert's."),
    "learner_accuracy": ("Learner's steps recognised", "The share that it takes for the learner's."),
    "feature_gap": ("Feature gap", "The expert's lead under the worst reward in the class; 0 is a match."),
}
INTERNALS = {
    "critic_loss": ("Critic loss", "How badly the critic predicts its own targets."),
    "entropy": ("Entropy", "How much the policy explores."),
    "kl": ("KL divergence", "How far each update moves the policy."),
    "cloning_loss": ("Cloning loss", "The error on the demonstrated actions."),
    "label_loss": ("Label loss", "The error on the actions that the expert was asked for."),
    "inverse_loss": ("Inverse model loss", "The error in guessing actions from successive states."),
    "queries": ("Expert queries", "The labels asked for so far."),
}


def band(seeds: Sequence[Series]) -> tuple[np.ndarray, ...]:
    """The steps, and at each the seeds' mean, lowest and highest value.

    Each seed is interpolated at the others' evaluations. One that has ended keeps its last value.
    """
    steps = np.unique(np.concatenate([at for at, _ in seeds]))
    steps = steps[steps >= max(at[0] for at, _ in seeds)]
    values = np.array([np.interp(steps, *seed) for seed in seeds])
    return steps, values.mean(axis=0), values.min(axis=0), values.max(axis=0)


class Charts(NamedTuple):
    pictures: list[Picture]
    legend: list[Group]


def charts(groups: Sequence[Group], metrics: dict[str, tuple[str, str]]) -> Charts | None:
    """A chart of each metric that there is something to show of: a curve, or runs to compare."""
    pictures, drawn = list[Picture](), set()
    for metric, (title, caption) in metrics.items():
        runs = [run for group in groups for run in group.runs if len(run.series(metric)[1])]
        values = [value for run in runs for value in run.series(metric)[1]]
        losers = sum(len(run.series(metric, lost=True)[1]) for run in runs) if metrics is PROGRESS else 0
        if len(values) + losers < (1 if metrics is HEALTH else 2) or (
            metrics is INTERNALS and not any(values)
        ):
            continue
        axes = new_axes(3.5, 2.4, left=0.6, bottom=0.45)
        for group in groups:
            _draw(axes, group, metric)
        _frame(axes, metric, runs)
        drawn.update(runs)
        if metric == "task_return":
            title, caption = _about_return(runs)
        caption += " Crosses are candidate clones that lost." * (losers > 0 and not pictures)
        pictures.append(Picture(title, as_source(axes), caption))
    legend = [group for group in groups if drawn.intersection(group.runs)]
    return Charts(pictures, legend) if pictures else None


def _draw(axes: Axes, group: Group, metric: str) -> None:
    seeds = [series for run in group.runs if len((series := run.series(metric))[0])]
    if not seeds:
        return
    colour, (steps, mean, low, high) = group_colour(group.index), band(seeds)
    if all(len(at) == 1 for at, _ in seeds):  # cloning has no curve, and is a level to compare with
        axes.axhline(mean[-1], color=colour, linewidth=1.3, linestyle=(0, (1, 2)), dash_capstyle="round")
        axes.axhspan(low[-1], high[-1], color=colour, alpha=0.12, linewidth=0)
    else:
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(steps, mean, color=colour, linewidth=1.8)
    if len(seeds) > 1 or len(steps) > MAX_DOTS:
        steps, mean = np.array([(at[-1], values[-1]) for at, values in seeds]).T
    axes.plot(steps, mean, "o", color=colour, markersize=3.2, clip_on=False)
    for run in group.runs:
        if metric in PROGRESS:
            axes.plot(*run.series(metric, lost=True), "x", color=colour, markersize=4, clip_on=False)
        if metric in (("distance", "goal_rate") if run.imitates else ("task_return",)):
            saved: tuple[Any, Any] = run.outcome.policy_steps, getattr(run.outcome, metric)
            if None not in saved:
                axes.plot(
                    *saved, "*", color=colour, markersize=13, mec="white", mew=0.5, clip_on=False, zorder=4
                )


def _frame(axes: Axes, metric: str, runs: list[Record]) -> None:
    axes.set_xlabel("environment steps")
    axes.grid(axis="y")
    axes.set_xlim(0, 1.03 * max(1, *(run.rows[-1]["steps"] for run in runs)))
    if metric == "distance":
        axes.set_yscale("symlog", linthresh=CLOSE, linscale=0.5)
        top = 1.6 * max(2 * POOR, axes.dataLim.y1)
        ticks = [0, CLOSE, POOR, *(10**power for power in range(4) if 10**power < top)]
        axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_ylim(0, top)
        if not any(run.goal for run in runs):  # a goal decides the verdict
            axes.axhspan(0, CLOSE, color="#1a8a4f", alpha=0.1, linewidth=0)
            _remark(axes, "close", 0.2 * CLOSE, "#17794a")
    elif metric == "task_return" and not any(run.settings["reward"] for run in runs):
        recorded = {run.recorded_return for run in runs if run.recorded_return is not None}
        if recorded:
            _level(axes, "demonstrations", sorted(recorded), EXPERT)
    elif metric == "discriminator_loss":
        _level(axes, "log 4", [MATCHED_LOSS], MUTED)
    elif metric.endswith("accuracy"):
        _level(axes, "chance", [0.5], MUTED)
    if metric.endswith(("accuracy", "_rate")):
        axes.set_ylim(0, 1.02)
        axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    if metric in ("discriminator_loss", "episode_length", "feature_gap", "queries"):
        axes.set_ylim(min(0, axes.dataLim.y0), 1.12 * max(axes.dataLim.y1, 1e-9))


def _level(axes: Axes, name: str, values: list[float], colour: str) -> None:
    for value in values:
        axes.plot(axes.get_xlim(), [value] * 2, color=colour, linewidth=1.1, dashes=(4, 3), zorder=1.5)
    axes.set_ymargin(0.12)
    _remark(axes, name, values[-1], colour)


def _remark(axes: Axes, text: str, height: float, colour: str) -> None:
    where = axes.get_yaxis_transform()
    axes.annotate(text, (0, height), (3, 3), xycoords=where, textcoords="offset points", color=colour)


def _about_return(runs: list[Record]) -> tuple[str, str]:
    labels = sorted({run.return_label for run in runs}, reverse=True)
    roles = {
        PROGRESS["task_return"][1]: any(run.imitates for run in runs),
        "RL was trained on the task's reward.": any(not (r.imitates or r.settings["reward"]) for r in runs),
        "RL on a learned reward is measured by that reward, not the task's.": "Learned return" in labels,
    }
    return ", ".join(labels).capitalize(), " ".join(role for role, applies in roles.items() if applies)

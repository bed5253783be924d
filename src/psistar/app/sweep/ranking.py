"""A sweep's results, summed up over seeds and ranked without a reward."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from psistar.app.sweep.grid import Cell, Settings

RESAMPLES = 5000
COMPARABLE: tuple[str, ...] = (
    "demos",
    "env",
    "episodes",
    "stride",
    "state_only",
    "actions_file",
    "observations",
    "actions",
)
COMPARABLE += ("episode_list", "success_column", "mask", "ends", "keep_failed")
"""Goal rates and distances can be compared only where these agree, and the task's arguments."""
METRICS = {"distance": "distance", "task_return": "mean_return", "goal_rate": "goal_rate"}
METRICS |= {"success_rate": "success_rate"}
"""Each one's key in an evaluation."""


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None
    """The ends of a 95% bootstrap interval over seeds. One seed gives none."""

    def text(self, digits: int) -> str:
        value, low, high = (f"{number or 0:,.{digits}f}" for number in self)
        return value if self.low is None else f"{value} [{low}, {high}]"


def interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(values, 0.25, axis=axis)


def estimates(values: Sequence[float | None]) -> dict[str, Estimate]:
    """The `mean` and the `iqm` of the values that there are."""
    known = np.array([value for value in values if value is not None], float)
    if len(known) < 2:
        return {name: Estimate(value) for value in known.tolist() for name in ("mean", "iqm")}

    def estimate(statistic: Callable[..., Any]) -> Estimate:
        found = stats.bootstrap([known], statistic, n_resamples=RESAMPLES, method="percentile", rng=0)
        return Estimate(*map(float, (statistic(known), *found.confidence_interval)))

    return {"mean": estimate(np.mean), "iqm": estimate(interquartile_mean)}


class Standing(NamedTuple):
    """One combination of settings, over its seeds."""

    rank: int | None
    """By mean goal rate and then mean distance, among those with the same task and data."""
    settings: Settings
    """Those that differ somewhere in the sweep."""
    seeds: int
    failed: int
    distance: dict[str, Estimate]
    task_return: dict[str, Estimate]
    """Shown, and never ranked by."""
    goal_rate: dict[str, Estimate]
    success_rate: dict[str, Estimate]
    """Likewise never ranked by."""

    def label(self, shown: Callable[[Any], Any]) -> str:
        given = self.settings.items()
        pairs = (f"{key}={shown(value) if key.startswith('env_kwargs.') else value}" for key, value in given)
        return ", ".join(pairs) or "all runs"

    def as_row(self) -> dict[str, Any]:
        figures = {
            f"{metric}_{name}{suffix}": number
            for metric in METRICS
            for name in ("mean", "iqm")
            for suffix, number in zip(
                ("", "_low", "_high"), getattr(self, metric).get(name, [None] * 3), strict=True
            )
        }
        return {"rank": self.rank, **self.settings, "seeds": self.seeds, "failed": self.failed} | figures


def rank(cells: Sequence[Cell], evaluations: dict[str, dict[str, Any]]) -> list[Standing]:
    """`evaluations` are those of the runs that finished, by name."""
    swept = varying(cells)
    contests: dict[str, dict[str, list[Cell]]] = {}
    for cell in cells:
        given = cell.settings.items()
        shared = sorted(
            (k, str(v)) for k, v in given if (v and k in COMPARABLE) or k.startswith("env_kwargs.")
        )
        contests.setdefault(str(shared), {}).setdefault(cell.name.rpartition("-")[0], []).append(cell)

    def standing(seeds: list[Cell]) -> Standing:
        done = [evaluations[cell.name] for cell in seeds if cell.name in evaluations]
        settings = {key: value for key, value in seeds[0].settings.items() if key in swept}
        figures = (estimates([each.get(key) for each in done]) for key in METRICS.values())
        return Standing(None, settings, len(done), len(seeds) - len(done), *figures)

    return [
        each._replace(rank=place if each.distance else None)
        for contest in contests.values()
        for place, each in enumerate(sorted(map(standing, contest.values()), key=_badness), 1)
    ]


def varying(cells: Sequence[Cell]) -> list[str]:
    keys = dict.fromkeys(key for cell in cells for key in cell.settings)
    return [key for key in keys if len({repr(cell.settings.get(key)) for cell in cells}) > 1]


def as_table(standings: Sequence[Standing], shown: Callable[[Any], Any] = str) -> list[list[str]]:
    """A header, and then a row of text for each standing. `shown` gives the task's arguments."""
    header = ["Rank", "Settings", "Seeds", "Distance, mean", "Distance, IQM", "Return*, mean", "Return*, IQM"]
    rates = {"goal_rate": "Goal rate, mean", "success_rate": "Success*, mean"}
    rates = {metric: title for metric, title in rates.items() if any(getattr(s, metric) for s in standings)}
    return [[*header, *rates.values()]] + [
        [
            str(each.rank or "–"),
            each.label(shown),
            f"{each.seeds} of {each.seeds + each.failed}" if each.failed else str(each.seeds),
            *(
                figures[name].text(digits) if figures else "–"
                for figures, digits in ((each.distance, 3), (each.task_return, 1))
                for name in ("mean", "iqm")
            ),
            *(rate["mean"].text(2) if (rate := getattr(each, metric)) else "–" for metric in rates),
        ]
        for each in standings
    ]


FOOTNOTE = (
    "Ranked by mean goal rate, if any, and then by mean distance, on new episodes, among settings with the "
    "same task and data. IQM is the interquartile mean, and brackets are 95% bootstrap intervals over seeds. "
    "*By the task's own measure, which plays no part."
)


def _badness(standing: Standing) -> tuple[float, float]:
    reached = standing.goal_rate["mean"].value if standing.goal_rate else 0.0
    return -reached, standing.distance["mean"].value if standing.distance else math.inf

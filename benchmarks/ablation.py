"""What each term and constant of the verdict is worth, on the corpus that `corpus.py` makes.

A cell has the false verdicts, the timid ones, the shortfall, and the steps or else the goal rate's error.
A task's loss is its shortfall + its goal rate's error + its share of timid verdicts
+ 5 × that of false ones + 0.1 × its share of the steps.
Where "Held out" is 0 or below, fitting that constant again gains nothing.
"""

import itertools
import math
import multiprocessing
import sys
import warnings
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import verdicts
from corpus import GAIT_RUNS, TUNING, UNSEEN, gait_demos
from harness import options, print_table

import psistar as ps
from psistar.deep.evaluation import distance, evaluation, selection
from psistar.demos import goal, goal_inference, goal_terms

FALSE_WEIGHT, STEPS_WEIGHT = 5, 0.1
GAITS = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "CartPole-v1")
TUNED = [*GAIT_RUNS, *TUNING]


def nothing(*_: Any) -> float:
    return 0.0


VARIANTS: list[tuple[Any, str, list[Any]]] = [
    (goal_inference, "infer_goal", [lambda _: None]),
    (goal_terms, "ALIKE", [0.1, 0.3]),
    (goal_terms, "APART", [0.0, 0.8]),
    (goal_terms, "SPREADS", [1.0, 3.0]),
    (goal_terms, "SLACK", [0.1, 0.2]),
    (goal_terms, "TIGHTER", [2.0, 5.0]),
    (goal_terms, "NEAR", [0.0, 0.35]),
    (goal_terms, "CHANCE", [math.inf]),
    (goal_terms, "SIGNIFICANCE", [math.inf]),
    (goal_terms, "SETTLED", [math.inf]),
    (goal, "AWAITED", [1.0, math.inf]),
    (goal_inference, "CLEARLY", [1.0, 2.5]),
    (goal_inference, "_is_gait", [nothing]),
    (evaluation, "CLOSE_SHARE", [0.75, 0.85]),
    (distance, "ABSORBED_WEIGHT", [0.0, 2.5, 10.0]),
    (distance, "_variety", [nothing]),
    (distance, "_finite_sample_bias", [nothing]),
    (distance.OccupancyDistance, "_end_as_the_expert_would", [nothing]),
    (distance, "CLOSE", [0.01, 0.04]),
    (distance, "POOR", [0.05, 0.2]),
    (evaluation, "ENOUGH_EPISODES", [0]),
    (selection, "LIKENESS", [0.0, 0.1]),
    (selection, "HOPELESS", [math.inf]),
    (ps.Selection, "episodes", [4]),
    (ps.Stopping, "matched", [0.0, 0.008]),
    (ps.Stopping, "progress", [0.0]),
    (ps.Stopping, "min_patience", [1, 10]),
    (ps.Stopping, "max_patience", [3, 10]),
]


class Figures(NamedTuple):
    """Of one task."""

    policies: int
    false: int
    """Close under 0.75 of the demonstrator, poor over 0.9, and any goal that is read from a gait."""
    timid: int
    """Verdicts of "rough" that should have been close or poor."""
    error: float
    regret: float
    shortfall: float
    """The truth of a run's best policy, less that of the one kept when its stopping is replayed too."""
    steps: float
    """That the replay took, over the stored run's."""

    @property
    def loss(self) -> float:
        wrong = (self.timid + FALSE_WEIGHT * self.false) / self.policies
        return self.shortfall + self.error + wrong + STEPS_WEIGHT * self.steps


def claims(task: str) -> int:
    if task not in GAITS:
        return 0
    demos = ps.load_demos(gait_demos(task))
    samples = (demos.thin(*how) for how in itertools.product((3, 4, None), (1, 20)))
    return sum(goal_inference.infer_goal(sample) is not None for sample in samples)


def figures(task: str, settings: dict[type, Any]) -> Figures:
    judged = list(verdicts.verdicts_of(task))
    chosen = list(verdicts.choices(task, settings[ps.Stopping], settings[ps.Selection]))
    return Figures(
        len(judged),
        sum(j.match == "close" if j.share < 0.75 else j.match == "poor" and j.share > 0.9 for j in judged)
        + claims(task),
        sum(j.match == "rough" and not 0.4 <= j.share <= 0.9 for j in judged),
        float(np.mean([abs(j.error) for j in judged])),
        *np.mean(chosen, axis=0).tolist(),
    )


def measured(variant: tuple[int, int] | None) -> dict[str, Figures]:
    settings = {kind: kind() for kind in (ps.Stopping, ps.Selection)}
    with ExitStack() as patches:
        if variant:
            owner, name, values = VARIANTS[variant[0]]
            if owner in settings:
                settings[owner] = owner(**{name: values[variant[1]]})
            else:  # also wherever it was imported
                usual = vars(owner)[name]
                for each in {owner, *(m for m in sys.modules.values() if vars(m).get(name) is usual)}:
                    patches.enter_context(mock.patch.object(each, name, values[variant[1]]))
        return {task: figures(task, settings) for task in verdicts.picked([*TUNED, *UNSEEN])}


def held_out_gain(usual: dict[str, Figures], others: list[dict[str, Figures]]) -> float:
    """By how much the loss falls if each task gets the value that is best on all the other tasks."""
    losses = np.array([[each[task].loss for task in TUNED if task in usual] for each in (usual, *others)])
    picks = (losses.sum(axis=1, keepdims=True) - losses).round(9).argmin(axis=0)
    return float((losses[0] - losses[picks, np.arange(len(picks))]).mean())


def cells(found: dict[str, Figures]) -> list[str]:
    row = []
    for tasks, last in ((GAIT_RUNS, "steps"), (TUNING, "error"), (UNSEEN, "error")):
        if own := [found[task] for task in tasks if task in found]:
            mean, total = (Figures(*each(own, axis=0)) for each in (np.mean, np.sum))
            row.append(
                f"{total.false:.0f}, {total.timid:.0f}, {mean.shortfall:.3f}, {getattr(mean, last):.3f}"
            )
    return row


def main() -> None:
    usual = measured(None)  # which also reads the corpus, once for all processes
    variants = [(i, k) for i, (_, _, values) in enumerate(VARIANTS) for k in range(len(values))]
    warnings.filterwarnings("ignore", "os.fork")  # nothing here computes with JAX
    with multiprocessing.get_context("fork").Pool(options().jobs) as pool:
        found = dict(zip(variants, pool.map(measured, variants, 1), strict=True))
    rows = [["as it is", "", *cells(usual), ""]]
    for i, (owner, name, values) in enumerate(VARIANTS):
        gain = held_out_gain(usual, [found[i, k] for k in range(len(values))])
        for k, value in enumerate(values):
            change = "off" if callable(value) else f"{getattr(owner, name):g} → {value:g}"
            rows.append([f"`{name}`", change, *cells(found[i, k]), "" if k else f"{gain:.3f}"])
    print_table(["Term", "Change", "Locomotion and classic", "Tuning set", "Unseen", "Held out"], rows)


if __name__ == "__main__":
    main()

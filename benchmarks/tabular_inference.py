"""Do 95% intervals cover the truth? Simulated panels of a machine that is kept or replaced.

python benchmarks/tabular_inference.py [PANELS]
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from psistar import tabular

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from panels import TRUTH, machine, panel

MDP, FEATURES = machine()
OTHER = np.array([2.0, 2.5])
Trial = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Estimates, their intervals, and their model-based errors."""


def of(fit: tabular.Fit) -> Trial:
    return fit.weights, fit.intervals, fit.model_stderr


def unequal(subjects: int, rng: np.random.Generator) -> np.ndarray:
    return rng.lognormal(4, 0.8, subjects).clip(5, 400).astype(int)


def differing(subjects: int, rng: np.random.Generator, lengths: np.ndarray | None = None) -> tabular.Choices:
    prices = rng.choice([2.0, 3.0, 4.0, 5.0, 6.0], subjects)
    lengths = unequal(subjects, rng) if lengths is None else lengths
    return panel(MDP, FEATURES, np.column_stack([np.ones(subjects), prices]), lengths, rng)


def pooled(choices: tabular.Choices, counted: tabular.Choices | None = None, discount: float = 0.95) -> Trial:
    mdp = MDP if counted is None else tabular.estimate(counted, discount, n_states=5, untried="pooled")
    return of(tabular.max_causal_entropy(mdp, FEATURES, choices))


def few_moves(rng: np.random.Generator) -> Trial:
    """Only one row in twenty shows its next state."""
    choices = panel(MDP, FEATURES, TRUTH, unequal(200, rng), rng)
    choices = replace(choices, successors=np.where(rng.random(len(choices)) < 0.05, choices.successors, -1))
    return pooled(choices, choices)


def types(rng: np.random.Generator) -> Trial:
    weights = np.where(rng.random((200, 1)) < 0.7, TRUTH, OTHER)
    found = tabular.latent_types(
        MDP, FEATURES, panel(MDP, FEATURES, weights, unequal(200, rng), rng), starts=2
    )
    share = found.shares[0] + 1.96 * found.share_stderr[0] * np.array([-1, 1])
    return (
        np.append(found.weights, found.shares[0]),
        np.vstack([*(f.intervals for f in found.fits), share]),
        None,
    )


def phases(rng: np.random.Generator) -> Trial:
    choices = panel(MDP, FEATURES, TRUTH, [60] * 100, rng, later=(35, OTHER))
    found = tabular.reward_phases(MDP, FEATURES, choices, starts=2)
    change, *bounds = found.beginnings[1]
    return np.append(found.weights, change), np.vstack([*(fit.intervals for fit in found.fits), bounds]), None


def discount(rng: np.random.Generator) -> Trial:
    """A bonus in one stage acts on choices only through the future."""
    features = np.dstack([FEATURES, np.repeat(np.eye(5)[2][:, None], 2, axis=1)])
    mdp = MDP.replace(discount=0.7)
    fit = tabular.estimate_discount(mdp, features, panel(mdp, features, [1, 4, 4], [100] * 400, rng))
    return np.append(fit.weights, fit.mdp.discount), np.vstack([fit.intervals, fit.profile.interval]), None


def main(panels: int = 1000) -> None:
    rng = np.random.default_rng(0)
    # Where subjects differ, the truth is the pooled fit's limit.
    limit = pooled(differing(50_000, rng))[0]
    designs: dict[str, tuple[Callable[[], Trial], np.ndarray, int]] = {
        "30 subjects who differ, 100 choices each": (
            lambda: pooled(differing(30, rng, np.full(30, 100))),
            pooled(differing(50_000, rng, np.full(50_000, 100)))[0],
            panels,
        ),
        **{
            f"{count} who differ, 5 to 400 choices each": (
                lambda n=count: pooled(differing(n, rng)),
                limit,
                panels,
            )
            for count in (10, 30, 200)
        },
        "50 likewise, transitions counted": (lambda: pooled(own := differing(50, rng), own), limit, panels),
        "200 alike, transitions from a twentieth of the rows": (lambda: few_moves(rng), TRUTH, panels),
        "Two types: their weights, and a share": (lambda: types(rng), np.r_[TRUTH, OTHER, 0.7], panels // 3),
        "Two phases: their weights, and the change": (
            lambda: phases(rng),
            np.r_[TRUTH, OTHER, 35],
            panels // 3,
        ),
        "Three weights, and the discount": (lambda: discount(rng), np.array([1, 4, 4, 0.7]), panels // 3),
    }
    print(
        "| Design | Panels | Truth | Mean estimate | Covered, % | By model-based errors, % |\n"
        + "|---" * 6
        + "|"
    )
    for name, (trial, truth, count) in designs.items():
        estimates, intervals, errors = zip(*(trial() for _ in range(count)), strict=True)
        low, high = np.moveaxis(intervals, -1, 0)
        naive = (
            [] if errors[0] is None else 100 * (abs(estimates - truth) < 1.96 * np.array(errors)).mean(axis=0)
        )
        covered = 100 * ((low <= truth) & (truth <= high)).mean(axis=0)
        figures = ((truth, ".3g"), (np.mean(estimates, axis=0), ".3g"), (covered, ".1f"), (naive, ".1f"))
        cells = (", ".join(format(value, form) for value in values) for values, form in figures)
        print(f"| {name} | {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

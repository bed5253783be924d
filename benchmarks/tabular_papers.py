"""Redraw the experiments of Ng & Russell, Abbeel & Ng, and Syed & Schapire."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from matplotlib.figure import Figure

from psistar import tabular
from psistar.tabular import worlds

APPRENTICES = {"max-margin": tabular.max_margin, "projection": tabular.projection}


def worth(mdp: tabular.MDP, policy: np.ndarray) -> float:
    """The policy's value under the world's true reward."""
    return float(mdp.start @ tabular.evaluate(mdp, policy, mdp.reward))


def ng_russell(figure: Figure, seeds: int) -> None:
    *maps, curve = figure.subplots(1, 4, width_ratios=[1, 1, 1, 1.5])
    mdp = worlds.ng_russell_grid().mdp
    expert = tabular.plan(mdp, mdp.reward).policy
    rewards = {"True reward": mdp.reward[:, 0]}
    for penalty in (0, None):
        fit = tabular.finite_lp(mdp, expert, penalty=penalty)
        title = f"λ = {fit.figures['penalty']:.4g}"
        rewards[title] = fit.reward[:, 0]
        print(f"Gridworld, {title}: correlation {np.corrcoef(rewards[title], mdp.reward[:, 0])[0, 1]:.3f}")
    for axis, (title, reward) in zip(maps, rewards.items(), strict=True):
        image = axis.imshow(reward.reshape(5, 5), vmin=-1, vmax=1, cmap="RdBu_r")
        axis.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=maps, shrink=0.7)

    mdp, features, names = worlds.mountain_car()
    expert = tabular.plan(mdp, mdp.reward).policy
    for seed in range(seeds):
        states = np.random.default_rng(seed).choice(mdp.n_states - 1, 5000, replace=False)
        fit = tabular.basis_lp(mdp, features, expert, names=names, states=states)
        by_position = fit.reward[:-1, 0].reshape(mdp.grid)[:, 0]
        curve.plot(np.linspace(-1.2, 0.6, len(by_position)), by_position, label=f"seed {seed}")
        print(
            f"Mountain car, seed {seed}: value {worth(mdp, fit.policy):.2f}, expert {worth(mdp, expert):.2f}"
        )
    curve.axvline(0.5, color="grey", linestyle=":", label="goal")
    curve.set(title="Mountain car", xlabel="position", ylabel="recovered reward")
    curve.legend()


def abbeel_ng(figure: Figure, seeds: int) -> None:
    by_iteration, by_sample = figure.subplots(1, 2)
    counts, iterations = [1, 10, 100, 1000], 30
    distances: dict[str, list[np.ndarray]] = {name: [] for name in APPRENTICES}
    values = {name: np.zeros((seeds, len(counts))) for name in (*APPRENTICES, "cloning")}
    for seed in range(seeds):
        mdp, features, _ = worlds.abbeel_ng_grid(seed=seed)
        best = tabular.plan(mdp, mdp.reward)
        for name, method in APPRENTICES.items():
            margins = method(mdp, features, best.policy, tolerance=1e-4, max_iterations=iterations).history[
                "margin"
            ]
            distances[name].append(np.pad(margins, (0, iterations + 1 - len(margins)), "edge") / mdp.mass)
        for column, count in enumerate(counts):
            demos = tabular.sample(mdp, best.policy, count, seed=seed)
            fits = {
                name: method(mdp, features, demos, max_iterations=iterations)
                for name, method in APPRENTICES.items()
            }
            for name, fit in (fits | {"cloning": tabular.clone(mdp, demos)}).items():
                values[name][seed, column] = worth(mdp, fit.policy) / best.value
    for axis, x, curves in ((by_iteration, range(iterations + 1), distances), (by_sample, counts, values)):
        for index, (name, runs) in enumerate(curves.items()):
            axis.plot(x, np.transpose(runs), color=f"C{index}", alpha=0.25, linewidth=0.8)
            axis.plot(x, np.mean(runs, axis=0), color=f"C{index}", label=name)
        axis.legend()
    by_iteration.set(xlabel="iteration", ylabel="(1 − γ) × distance to the expert's μ", yscale="log")
    by_sample.set(xlabel="trajectories", ylabel="value ÷ the expert's", xscale="log", ylim=(0, 1.03))
    print_table("Trajectories", counts, values)


def poor_expert(figure: Figure, seeds: int) -> None:
    """A grid with three kinds of good scattered over it. The expert sometimes moves at random."""
    mistakes = [0.0, 0.25, 0.5, 0.75]
    methods = {
        "projection": tabular.projection,
        "MWAL": partial(tabular.mwal, rounds=200),
        "LPAL": tabular.lpal,
    }
    values = {name: np.zeros((seeds, len(mistakes))) for name in ("expert", *methods)}
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        features = rng.random((144, 3)) ** 4
        mdp = tabular.gridworld(12, 0.95, slip=0.1, reward=features @ rng.dirichlet(np.ones(3)))
        best = tabular.plan(mdp, mdp.reward)
        for column, rate in enumerate(mistakes):
            expert = (1 - rate) * best.policy + rate * mdp.uniform_policy()
            policies = {name: method(mdp, features, expert).policy for name, method in methods.items()}
            for name, policy in ({"expert": expert} | policies).items():
                values[name][seed, column] = worth(mdp, policy) / best.value
    axis = figure.subplots()
    for (name, runs), style in zip(values.items(), ("k-o", "C1--", "C2-", "C4:"), strict=True):
        axis.plot(mistakes, runs.mean(axis=0), style, label=name)
    axis.set(xlabel="share of the expert's moves that are random", ylabel="value ÷ the best", xticks=mistakes)
    axis.legend()
    print_table("Random moves", mistakes, values)


def print_table(heading: str, columns: list, values: dict[str, np.ndarray]) -> None:
    """Markdown, with every seed in each cell."""
    print(f"\n| {heading} | {' | '.join(map(str, columns))} |\n|{'---|' * (len(columns) + 1)}")
    for name, runs in values.items():
        print(f"| {name} | {' | '.join(', '.join(f'{value:.2f}' for value in cell) for cell in runs.T)} |")


EXPERIMENTS = {
    "ng-russell": (ng_russell, (11, 2.8)),
    "abbeel-ng": (abbeel_ng, (10, 3.5)),
    "mwal": (poor_expert, (5, 3.5)),
}


def main(
    out: Path = Path("benchmarks/results"),
    seeds: int = 3,
    only: Literal["ng-russell", "abbeel-ng", "mwal"] | None = None,
) -> None:
    """Print each experiment's figures, and draw it as OUT/tabular-NAME.png."""
    out.mkdir(parents=True, exist_ok=True)
    for name in [only] if only else EXPERIMENTS:
        experiment, size = EXPERIMENTS[name]
        figure = Figure(size, layout="constrained")
        experiment(figure, seeds)
        figure.savefig(out / f"tabular-{name}.png", dpi=80)


if __name__ == "__main__":
    tyro.cli(main)

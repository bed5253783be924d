"""Table 3 of Ho & Ermon (2016), with their experts and protocol: sampled actions, thinned trajectories."""

from pathlib import Path

import matplotlib.pyplot as plt
from harness import (
    CLASSIC,
    SEEDS,
    Trial,
    listed,
    median_score,
    options,
    print_table,
    recorded,
    references,
    run_all,
    train,
)

METHODS = ("bc", "fem", "gtal", "gail")
MUJOCO = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Reacher-v5")
STRIDES = {"CartPole-v1": 10, "Acrobot-v1": 5, "MountainCar-v0": 5, "Reacher-v5": 1}
BUDGETS = {
    ("MountainCar-v0", "gail"): 1_500_000,
    ("Ant-v5", "gail"): 600_000,
    **{
        (task, method): steps
        for task, steps in (("Walker2d-v5", 400_000), ("HalfCheetah-v5", 100_000), ("Ant-v5", 50_000))
        for method in ("fem", "gtal")
    },
}
"""Steps, where they are not 500,000 with the preset or 200,000 with the defaults."""

# The paper's returns: random, expert, then the methods in the order above.
PAPER = {
    ("CartPole-v1", 1): (19, 200, 72, 200, 200, 200),
    ("CartPole-v1", 10): (19, 200, 177, 200, 200, 200),
    ("Acrobot-v1", 1): (-200, -75, -131, -133, -81, -77),
    ("Acrobot-v1", 10): (-200, -75, -95, -77, -94, -79),
    ("MountainCar-v0", 1): (-200, -99, -137, -101, -115, -102),
    ("MountainCar-v0", 10): (-200, -99, -123, -100, -120, -101),
    ("Hopper-v5", 4): (14, 3571, 51, 3572, 3065, 3614),
    ("HalfCheetah-v5", 4): (-282, 4463, -494, 734, 1008, 4516),
    ("Walker2d-v5", 4): (1, 6717, 32, 3648, 4946, 4878),
    ("Ant-v5", 4): (-70, 4228, 1612, -2053, -5744, 3187),
    ("Reacher-v5", 4): (-43, -4.1, -11, None, None, -67),
}

Cells = dict[tuple[str, int, str], list[Trial]]


def paper_score(task: str, trajectories: int, method: str) -> float | None:
    random, expert, *returns = PAPER[task, trajectories]
    value = returns[METHODS.index(method)]
    return None if value is None else (value - random) / (expert - random)


def trial(settings: str, task: str, trajectories: int, method: str, flags: str, seed: int = 0) -> Trial:
    data = f"--episodes {trajectories} --stride {STRIDES.get(task, 20)}"
    command = train(
        recorded(task, 10 if task in CLASSIC else 4, sample=True), task, f"--method {method} {data} {flags}"
    )
    name = f"{settings}-{task}-{trajectories}-{method}"
    return Trial(name, command, references(task, "expert_sampled"), seed)


def print_cells(cells: Cells) -> None:
    def cell(task: str, trajectories: int, method: str) -> str:
        trials, theirs = cells.get((task, trajectories, method)), paper_score(task, trajectories, method)
        ours = listed(trials, "score", ".2f") if trials else "–"
        return f"{ours} / *{'–' if theirs is None else format(theirs, '.2f')}*"

    rows = dict.fromkeys(key[:2] for key in cells)
    header = ["Task (trajectories)", *(method.upper() for method in METHODS)]
    print_table(
        header, ([f"{task} ({size})", *(cell(task, size, m) for m in METHODS)] for task, size in rows)
    )


def plot(cells: Cells, path: Path) -> None:
    figure, axes = plt.subplots(1, len(CLASSIC), figsize=(10, 3.2), sharey=True, layout="constrained")
    sizes = (1, 10)
    for task, axis in zip(CLASSIC, axes, strict=True):
        for index, method in enumerate(METHODS):
            medians = [median_score(cells[task, size, method]) for size in sizes]
            axis.plot(sizes, medians, "o-", color=f"C{index}", label=method.upper())
            axis.plot(sizes, [paper_score(task, size, method) for size in sizes], "x:", color=f"C{index}")
        axis.set(title=task, xlabel="trajectories", xticks=sizes)
    axes[0].set(ylabel="score (0 random, 1 expert)")
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside right center",
        title="solid: psistar\ndotted: paper",
    )
    figure.savefig(path, dpi=100)


def budget(task: str, method: str, default: int) -> str:
    return f"--steps {BUDGETS.get((task, method), default)} --stop-early"


def main() -> None:
    preset: Cells = {
        (task, size, method): [
            trial("paper", task, size, method, f"--preset paper {budget(task, method, 500_000)}", seed)
            for seed in SEEDS
        ]
        for task in CLASSIC
        for size in (1, 10)
        for method in METHODS
    }
    for task, steps in (("Hopper-v5", 2_400_000), ("HalfCheetah-v5", 5_300_000)):
        preset[task, 4, "gail"] = [trial("paper", task, 4, "gail", f"--preset paper --steps {steps}")]
    defaults: Cells = {
        (task, 4, method): [trial("defaults", task, 4, method, budget(task, method, 200_000))]
        for task in MUJOCO
        for method in METHODS
    }
    run_all(each for trials in (*preset.values(), *defaults.values()) for each in trials)
    for title, cells in (("With the paper's preset", preset), ("With the defaults", defaults)):
        print(f"{title} (each seed / *the paper*)\n")
        print_cells(cells)
    plot(preset, options().out / "paper-data-size.png")


if __name__ == "__main__":
    main()

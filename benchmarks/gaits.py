"""The published experts' gaits: from 200 pairs, with no cloning, with no actions, and from noisy ones."""

import statistics

from harness import (
    Result,
    Trial,
    bare_pairs,
    listed,
    over_seeds,
    print_table,
    recorded,
    references,
    run_all,
    train,
    whole_episodes,
    without_actions,
)

TASKS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5")
SEEDS = {"pairs": 10, "alone": 3, "unacted": 3, "noisy": 3}
GOOD = 0.9
ALONE = dict(zip(TASKS, (60_000, 60_000, 150_000, 150_000), strict=True))
"""Budgets with no cloning."""


def trials(kind: str, task: str) -> list[Trial]:
    source = recorded(task, 4, sample=True) if kind == "noisy" else whole_episodes(task)
    scale = references(task, "expert_sampled" if kind == "noisy" else "expert")

    def command(seed: int) -> str:
        if kind == "unacted":
            return train(
                without_actions(source), task, "--state-only --episodes 4 --steps 100000 --stop-early"
            )
        flags = f"--no-cloning --steps {ALONE[task]} --stop-early" if kind == "alone" else ""
        return train(bare_pairs(source, seed), task, flags)

    return [Trial(f"{kind}-{task}", command(seed), scale, seed) for seed in range(SEEDS[kind])]


def humanoid(episodes: int, stride: int, steps: int, task: str = "Humanoid-v5") -> list[Trial]:
    command = train(
        recorded(task, 80), task, f"--episodes {episodes} --stride {stride} --steps {steps} --stop-early"
    )
    return over_seeds(f"humanoid-{episodes}", command, references(task))


def needed(trial: Trial) -> Result | None:
    """The first best policy to score 0.9 in its evaluation, with the steps of learning before it."""
    good = next((row for row in trial.curve() if row["score"] >= GOOD), None)
    if good is None:
        return None
    before = (row for row in trial.folder.read_metrics() if row["steps"] <= good["steps"])
    return good | {
        "learning": good["steps"] - sum(r.get("episodes", 0) * r.get("episode_length", 0) for r in before)
    }


def row(label: str, runs: list[Trial]) -> list[str]:
    firsts = [needed(trial) for trial in runs]
    ratios = [
        t.folder.read_result()["seconds"] / first["seconds"]
        for t, first in zip(runs, firsts, strict=True)
        if first
    ]
    return [
        label,
        listed(runs, "score", ".2f"),
        *(
            ", ".join(f"{first[key] / 1000:.0f}" if first else "–" for first in firsts)
            for key in ("learning", "steps")
        ),
        listed(runs, "steps", ",.0f", 1000),
        listed(runs, "seconds", ".0f"),
        f"{statistics.median(ratios):.1f}" if ratios else "",
    ]


def main() -> None:
    groups = {f"{task}, {kind}": trials(kind, task) for kind in SEEDS for task in TASKS}
    groups |= {
        "Humanoid-v5, 80 thinned": humanoid(80, 20, 200_000),
        "Humanoid-v5, 4 whole": humanoid(4, 1, 500_000),
    }
    run_all(trial for runs in groups.values() for trial in runs)
    finished = {label: [trial for trial in runs if trial.result()] for label, runs in groups.items()}
    print_table(
        [
            "Run",
            "Scores",
            "Learning to 0.9",
            "All steps to 0.9",
            "Steps to the end",
            "Seconds",
            "Over the time needed",
        ],
        (row(label, runs) for label, runs in finished.items() if runs),
    )


if __name__ == "__main__":
    main()

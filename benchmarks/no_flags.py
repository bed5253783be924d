"""`psistar train FILE --env ID` and nothing more, on the published experts."""

import statistics

from harness import (
    CLASSIC,
    FIVE_SEEDS,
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
)

LOCOMOTION = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5")
GOOD = 0.95


def from_pairs(task: str) -> list[Trial]:
    return over_seeds(f"pairs-{task}", train(bare_pairs(task), task), references(task), FIVE_SEEDS)


def published() -> dict[str, list[Trial]]:
    groups = {f"{task}, 200 pairs": from_pairs(task) for task in LOCOMOTION}
    commands = {
        # Each seed thins from offsets of its own, so these are other sets of 200 pairs.
        ("Hopper-v5", "other pairs"): train(whole_episodes("Hopper-v5"), "Hopper-v5", "--stride 20"),
        ("Reacher-v5", "18 episodes"): train(whole_episodes("Reacher-v5"), "Reacher-v5"),
    }
    for task in CLASSIC:
        commands[task, "4 episodes"] = train(whole_episodes(task), task, "--episodes 4")
        commands[task, "bare pairs"] = train(bare_pairs(task, stride=1), task)
    for (task, data), command in commands.items():
        name = f"{data.replace(' ', '-')}-{task}"
        groups[f"{task}, {data}"] = over_seeds(name, command, references(task), FIVE_SEEDS)
    return groups


def overrun(trial: Trial) -> float:
    """A run's time over that of its first best policy to score 0.95, or else of its last."""
    curve = trial.curve()
    needed = next((row for row in curve if row["score"] >= GOOD), curve[-1])
    return trial.folder.read_result()["seconds"] / needed["seconds"]


def print_runs(groups: dict[str, list[Trial]]) -> None:
    print_table(
        ["Run", "Median", "Scores", "The clone", "Steps (thousands)", "Seconds", "Time over time needed"],
        (
            [
                label,
                f"**{statistics.median(trial.result()['score'] for trial in trials):.2f}**",
                listed(trials, "score", ".2f"),
                f"{statistics.median(trial.curve()[0]['score'] for trial in trials):.2f}",
                listed(trials, "steps", ",.0f", 1000),
                listed(trials, "seconds", ".0f"),
                f"{statistics.median(map(overrun, trials)):.1f}",
            ]
            for label, trials in groups.items()
            if all(trial.result() for trial in trials)
        ),
    )


def main() -> None:
    groups, task = published(), "Humanoid-v5"
    groups[f"{task}, 80 episodes at every 20th step"] = over_seeds(
        task, train(recorded(task, 80), task, "--stride 20"), references(task), seeds=[0]
    )
    run_all(trial for trials in groups.values() for trial in trials)
    print_runs(groups)


if __name__ == "__main__":
    main()

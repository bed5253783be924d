"""`psistar train FILE --env ID` and nothing more, on the published experts of the small tasks."""

from harness import (
    CLASSIC,
    FIVE_SEEDS,
    bare_pairs,
    over_seeds,
    print_scores,
    references,
    run_all,
    train,
    whole_episodes,
)


def main() -> None:
    commands = {("Reacher-v5", "18 episodes"): train(whole_episodes("Reacher-v5"), "Reacher-v5")}
    for task in CLASSIC:
        commands[task, "4 episodes"] = train(whole_episodes(task), task, "--episodes 4")
        commands[task, "bare pairs"] = train(bare_pairs(whole_episodes(task), 0, stride=1), task)
    groups = {
        f"{task}, {data}": over_seeds(
            f"{data.replace(' ', '-')}-{task}", command, references(task), FIVE_SEEDS
        )
        for (task, data), command in commands.items()
    }
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores(groups)


if __name__ == "__main__":
    main()

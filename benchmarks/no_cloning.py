"""GAIL with each learner on its own, without cloning."""

from harness import CLASSIC, over_seeds, print_scores, references, run_all, train, whole_episodes


def main() -> None:
    groups = {}
    for task in (*CLASSIC[:2], "Hopper-v5"):
        for learner in ("sac", "ppo", "trpo"):
            steps = 1_500_000 if task in CLASSIC else 400_000 if learner == "sac" else 5_000_000
            flags = f"--episodes 4 --no-cloning --learner {learner} --steps {steps} --stop-early"
            command = train(whole_episodes(task), task, flags)
            groups[f"{task}, {learner.upper()}"] = over_seeds(
                f"alone-{task}-{learner}", command, references(task)
            )
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores(groups)


if __name__ == "__main__":
    main()

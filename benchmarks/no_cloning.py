"""GAIL with each on-policy learner, without cloning. `gaits.py` has SAC."""

from harness import CLASSIC, over_seeds, print_scores, references, run_all, train, whole_episodes


def main() -> None:
    groups = {}
    for task in CLASSIC[:2]:
        for learner in ("ppo", "trpo"):
            flags = f"--episodes 4 --no-cloning --learner {learner} --steps 1500000 --stop-early"
            command = train(whole_episodes(task), task, flags)
            groups[f"{task}, {learner.upper()}"] = over_seeds(
                f"alone-{task}-{learner}", command, references(task)
            )
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores(groups)


if __name__ == "__main__":
    main()

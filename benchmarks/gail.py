"""GAIL with its defaults, and with each learner on its own, without cloning."""

from harness import bare_pairs, over_seeds, print_scores, references, run_all, train, whole_episodes

CLASSIC = ("CartPole-v1", "MountainCar-v0", "Acrobot-v1")


def main() -> None:
    timed = {
        f"{task}, 200 pairs": over_seeds(
            f"pairs-{task}", train(bare_pairs(task), task, "--steps 150000 --stop-early"), references(task)
        )
        for task in ("Hopper-v5", "HalfCheetah-v5")
    }
    for task in CLASSIC:
        command = train(whole_episodes(task), task, "--episodes 4 --steps 150000 --stop-early")
        timed[f"{task}, 4 episodes"] = over_seeds(f"episodes-{task}", command, references(task))
    alone = {}
    for task in (*CLASSIC[:2], "Hopper-v5"):
        for learner in ("sac", "ppo", "trpo"):
            steps = 1_500_000 if task in CLASSIC else 400_000 if learner == "sac" else 5_000_000
            flags = f"--episodes 4 --no-cloning --learner {learner} --steps {steps} --stop-early"
            command = train(whole_episodes(task), task, flags)
            alone[f"{task}, {learner.upper()}"] = over_seeds(
                f"alone-{task}-{learner}", command, references(task)
            )
    run_all(trial for trials in (timed | alone).values() for trial in trials)
    print_scores(timed, ("Seconds", "seconds", ".0f", 1), ("Peak GB", "peak_gb", ".2f", 1))
    print_scores(alone)


if __name__ == "__main__":
    main()

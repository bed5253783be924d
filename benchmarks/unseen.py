"""The defaults on tasks and experts that they were not tuned on. LunarLander needs the package box2d-py."""

from harness import over_seeds, own_expert, print_scores, run_all, train

THINNED = "--stride 20"
# Each task, the flags that train its expert, how many episodes it shows, and the flags that thin them.
TASKS = (
    ("LunarLander-v3", "--steps 200000", 4, THINNED),
    ("Swimmer-v5", "--steps 500000 --learner ppo --ppo.discount 0.9995 --ppo.gae-lambda 0.98", 4, THINNED),
    ("InvertedDoublePendulum-v5", "--steps 120000", 4, THINNED),
    ("InvertedPendulum-v5", "--steps 40000", 4, THINNED),
    ("Pusher-v5", "--steps 100000", 10, ""),
)


def main() -> None:
    groups = {}
    for task, flags, episodes, thinning in TASKS:
        demos, scale = own_expert(task, flags, episodes)
        print(f"{task}: random actions return {scale[0]:,.0f}, and the expert {scale[1]:,.0f}.")
        groups[task] = over_seeds(f"unseen-{task}", train(demos, task, thinning), scale, seeds=(0, 1))
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores(groups)


if __name__ == "__main__":
    main()

"""The defaults on tasks and experts that they were not tuned on. LunarLander needs `pip install box2d`."""

from harness import over_seeds, own_expert, run_all, train
from no_flags import print_runs

EXPERTS = {
    "LunarLander-v3": "--steps 200000",
    "Swimmer-v5": "--steps 500000 --learner ppo --ppo.discount 0.9995 --ppo.gae-lambda 0.98",
    "InvertedDoublePendulum-v5": "--steps 120000",
}


def main() -> None:
    groups = {}
    for task, flags in EXPERTS.items():
        demos, scale = own_expert(task, flags, 4)
        print(f"{task}: random actions return {scale[0]:,.0f}, and the expert {scale[1]:,.0f}.")
        groups[task] = over_seeds(f"unseen-{task}", train(demos, task, "--stride 20"), scale)
    run_all(trial for trials in groups.values() for trial in trials)
    print_runs(groups)


if __name__ == "__main__":
    main()

"""AIRL, imitation from observations, DAgger, FEM and GTAL."""

from harness import (
    Trial,
    over_seeds,
    own_expert,
    print_scores,
    references,
    run_all,
    train,
    whole_episodes,
    without_actions,
)

SMALL = "Pendulum-v1"


def small_task() -> dict[str, list[Trial]]:
    """Without cloning, from 10 episodes of an expert that `psistar expert` trains."""
    demos, scale = own_expert(SMALL, "--steps 40000", 10)
    flags = "--no-cloning --steps 100000 --stop-early"
    commands = {method: train(demos, SMALL, f"--method {method} {flags}") for method in ("fem", "gtal")}
    commands["airl"] = train(demos, SMALL, f"--method airl --airl.attempts 0 {flags}")
    commands["state-only"] = train(without_actions(demos), SMALL, f"--state-only {flags}")
    groups = {name: over_seeds(f"small-{name}", command, scale) for name, command in commands.items()}
    return {f"{SMALL}, {name}": trials for name, trials in groups.items()}


def locomotion() -> dict[str, list[Trial]]:
    """With the defaults, from 4 whole episodes."""
    groups = {}
    for task in ("Hopper-v5", "HalfCheetah-v5"):
        oracle = f"oracles:{task.partition('-')[0]}"
        for name, flags in {
            "airl": "--method airl --airl.attempts 0 --steps 300000 --stop-early",
            "state-only": "--state-only --steps 300000 --stop-early",
            "dagger": f"--method dagger --expert {oracle} --dagger.queries 20000",
        }.items():
            command = train(whole_episodes(task), task, flags)
            groups[f"{task}, {name}"] = over_seeds(f"family-{task}-{name}", command, references(task))
        # Cloning four whole episodes is nearly enough, so DAgger is also shown on its labels alone.
        groups[f"{task}, dagger, no cloning"] = over_seeds(
            f"family-{task}-dagger-alone", f"{command} --no-cloning", references(task)
        )
    return groups


def main() -> None:
    groups = small_task() | locomotion()
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores({label: trials for label, trials in groups.items() if "dagger" not in label})
    print_scores(
        {label: trials for label, trials in groups.items() if "dagger" in label},
        ("Queries", "queries", ",.0f", 1),
    )


if __name__ == "__main__":
    main()

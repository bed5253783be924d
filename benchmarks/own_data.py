"""Files from other libraries with the defaults, and GAIL without cloning on an image task and a Dict task."""

import shlex

import beacon
import gymnasium as gym
from harness import Trial, derived, options, over_seeds, print_scores, references, run_all, train

import psistar as ps

# Each file, its task, the task whose random return stands in, and its demonstrator's return.
FOREIGN = (
    ("stable_baselines_cartpole.npz", "CartPole-v1", "CartPole-v1", 495),
    ("imitation_cartpole.npz", "CartPole-v1", "CartPole-v1", 473),
    ("imitation_mountaincar", "MountainCar-v0", "MountainCar-v0", -310 / 3),
    ("cartpole_columns/observations.csv", "CartPole-v0", "CartPole-v1", 200),
    ("berkeley_walker2d_v4.npz", "Walker2d-v4", "Walker2d-v5", 5383),
)


def foreign_files() -> dict[str, list[Trial]]:
    groups = {}
    for name, task, alike, demonstrator in FOREIGN:
        path = options().data / "foreign" / name
        flags = f"--actions-file {shlex.quote(str(path.with_name('actions.csv')))}" if "/" in name else ""
        label = name.partition("/")[0]
        scale = references(alike)[0], demonstrator
        groups[label] = [Trial(f"foreign-{label}", train(path, task, flags), scale)]
    return groups


def beacon_trials(image: bool) -> list[Trial]:
    name, task = "image" if image else "dict", {"env": "Beacon-v0", "env_kwargs": {"image": image}}
    demos = derived(
        f"beacon-{name}",
        lambda path: ps.save_demos(ps.record(beacon.walk_to_beacon, episodes=100, **task), path),
    )
    actions = gym.make("Beacon-v0").action_space
    actions.seed(0)
    random, expert = (
        ps.evaluate(act, **task).mean for act in (lambda _: actions.sample(), beacon.walk_to_beacon)
    )
    flags = f"--env-kwargs image={image} --no-cloning --steps 100000 --stop-early"
    return over_seeds(f"beacon-{name}", train(demos, "beacon:Beacon-v0", flags), (random, expert))


def main() -> None:
    groups = foreign_files() | {
        "Dict task, no cloning": beacon_trials(False),
        "Image task, no cloning": beacon_trials(True),
    }
    run_all(trial for trials in groups.values() for trial in trials)
    print_scores(groups)


if __name__ == "__main__":
    main()

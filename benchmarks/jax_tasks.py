"""GAIL without cloning on tasks that are written in JAX. It needs the gymnax and mjx extras."""

from harness import (
    Trial,
    listed,
    over_seeds,
    own_expert,
    print_table,
    references,
    run_all,
    train,
    whole_episodes,
)

TWIN, MJX = "CartPole-v1", "playground/CartpoleBalance"
LIGHT = (
    "--ppo.envs 64 --ppo.round-steps 4096 --ppo.batch-size 512 --ppo.epochs 2 --ppo.value-epochs 1 "
    "--ppo.learning-rate 0.002 --ppo.value-learning-rate 0.003 "
    "--gail.update-every 512 --gail.learning-rate 0.003"
)
"""The defaults for a task in JAX."""


def twin(name: str, env: str, flags: str = "") -> list[Trial]:
    flags = f"--episodes 4 --learner ppo --no-cloning --steps 500000 {flags}"
    return over_seeds(name, train(whole_episodes(TWIN), env, flags), references(TWIN))


def rate(trial: Trial) -> str:
    """Thousands of steps a second after the first round's evaluation, by when all is compiled."""
    _, first, *_, last = trial.folder.read_metrics()
    return f"{(last['steps'] - first['steps']) / (last['seconds'] - first['seconds']) / 1000:.1f}"


def main() -> None:
    groups = {
        f"gymnax/{TWIN}": twin("twin-gymnax", f"gymnax/{TWIN}"),
        TWIN: twin("twin-gymnasium", TWIN),
        f"{TWIN}, with gymnax's settings": twin("twin-light", TWIN, LIGHT),
    }
    demos, scale = own_expert(MJX, "--steps 60000", 4)
    groups[MJX] = over_seeds("mjx", train(demos, MJX, "--no-cloning --steps 80000"), scale, seeds=[0])
    run_all(trial for trials in groups.values() for trial in trials)
    print_table(
        ["Task", "Scores", "Steps a second (thousands)", "Seconds"],
        (
            [
                label,
                listed(trials, "score", ".2f"),
                ", ".join(map(rate, trials)),
                listed(trials, "seconds", ".0f"),
            ]
            for label, trials in groups.items()
            if all(trial.result() for trial in trials)
        ),
    )


if __name__ == "__main__":
    main()

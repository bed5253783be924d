"""GAIL with imitation's PPO settings, and cloning with its network. Run it on an idle machine."""

import time

import jax
from harness import bare_pairs, options, print_table, remembered, whole_episodes
from peers import run_peer
from speed import TASK, peer_gail

import psistar as ps

ROUNDS = 40
EPOCHS, BATCH = 48, 32

THEIR_PPO = ps.PPO(
    envs=8,
    round_steps=4096,
    batch_size=512,
    epochs=20,
    value_epochs=20,
    clip=0.1,
    discount=0.995,
    gae_lambda=0.98,
    entropy_weight=0.00126,
    learning_rate=4.4e-5,
    value_learning_rate=4.4e-5,
    max_gradient_norm=0.9,
    initial_std=1.0,
)
THEIR_DISCRIMINATOR = ps.GAIL(hidden=(32, 32), batch_size=128, update_every=512, gradient_penalty=0)


def gail_steps_per_second(workers: int) -> dict[str, float]:
    """Evaluations are left out, as the peer's scoring is."""
    began = time.monotonic()
    parts = {"method": THEIR_DISCRIMINATOR, "learner": THEIR_PPO, "cloning": False}
    algorithm, ends = (
        ps.prepare(bare_pairs(whole_episodes(TASK), 0), TASK, workers=workers, **parts).algorithm,
        [],
    )
    for _ in range(ROUNDS):
        algorithm.iterate()
        ends.append(time.monotonic())
    return {
        "with compilation": algorithm.steps / (ends[-1] - began),
        "once compiled": (ROUNDS - 1) * algorithm.schedule.round_steps / (ends[-1] - ends[0]),
    }


def cloning_seconds() -> float:
    demos, imitate = ps.load_demos(whole_episodes(TASK)), ps.imitate
    # The last part of cloning adds half as many updates again.
    updates = EPOCHS * len(demos) // BATCH * 2 // 3
    method = ps.BC(
        hidden=(32, 32), activation="tanh", batch_size=BATCH, updates=updates, patience=updates, validation=0
    )
    began = time.monotonic()
    imitate(demos, method=method)
    return time.monotonic() - began


def main() -> None:
    jax.config.update("jax_enable_compilation_cache", False)  # the harness does so for new processes only
    arguments = "imitation_bc.py", "Hopper-v4", whole_episodes(TASK), EPOCHS
    theirs = remembered("peer-cloning", lambda: run_peer("imitation", options().peers, *arguments))
    ours, their_rate = cloning_seconds(), peer_gail()["steps_per_second"]
    rows = [
        [
            f"Cloning, {EPOCHS} epochs of 4,000 pairs",
            f"{theirs:.1f} s",
            f"{ours:.1f} s: **{theirs / ours:.1f}×**",
            "",
        ]
    ]
    for workers in (1, 2):
        rates = (
            f"{r:,.0f} steps/s: **{r / their_rate:.1f}×**" for r in gail_steps_per_second(workers).values()
        )
        rows.append([f"GAIL-PPO, `--workers {workers}`", f"{their_rate:,.0f} steps/s", *rates])
    print_table(["Work on Hopper", "imitation", "psistar, with compilation", "Once compiled"], rows)


if __name__ == "__main__":
    main()

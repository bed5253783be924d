"""The sampled methods on gridworlds, without cloning, against exact answers."""

import sys
from pathlib import Path

import numpy as np
from harness import SEEDS, print_table

import psistar as ps
from psistar import tabular

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from twins import twin_gaps

MAZE = [".....", ".....", "####.", ".....", "..G.."]
MOVED = [".....", ".....", ".####", ".....", "..G.."]


def transfer_scores(seed: int, steps: int = 30_000) -> tuple[float, float]:
    """After the wall has moved: the scores of a fresh agent on AIRL's reward, and of AIRL's own policy."""
    before, after = (tabular.gridworld(layout, 0.98) for layout in (MAZE, MOVED))
    expert = tabular.soft_plan(before, -2.5 * ~before.terminal).policy
    demos = tabular.sample(before, expert, 300, 50, seed=seed)
    run = ps.imitate(
        demos,
        lambda: tabular.MDPEnv(before, max_steps=50),
        method="airl",
        cloning=False,
        steps=steps,
        seed=seed,
    )
    fresh = ps.train_expert(
        lambda: tabular.MDPEnv(after, max_steps=50), reward=run.reward, steps=steps, seed=seed
    )

    def value(policy):
        return (tabular.occupancy(after, policy) * after.reward).sum()

    worst, best = value(after.uniform_policy()), value(tabular.plan(after, after.reward).policy)
    states = np.arange(after.n_states)
    return tuple((value(np.eye(4)[each.policy(states)]) - worst) / (best - worst) for each in (fresh, run))


def main() -> None:
    def row(label, results, form):
        return [
            label,
            *(", ".join(format(value, form) for value in column) for column in zip(*results, strict=True)),
        ]

    print_table(
        ["Method", "Gap to its exact twin", "A uniform policy's gap"],
        [row(m.upper(), [twin_gaps(m, seed) for seed in SEEDS], ".3f") for m in ("gail", "fem", "gtal")],
    )
    print_table(
        ["After the wall moves", "A fresh agent on the reward", "The copied policy"],
        [row("AIRL", [transfer_scores(seed) for seed in SEEDS], ".2f")],
    )


if __name__ == "__main__":
    main()

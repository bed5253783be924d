"""Wall time from 200 pairs to an expert policy, beside imitation's tuned GAIL. Run it on an idle machine."""

import statistics
from pathlib import Path

import matplotlib.pyplot as plt
from gaits import trials
from harness import (
    Result,
    Trial,
    bare_pairs,
    listed,
    options,
    print_table,
    references,
    remembered,
    run_all,
    whole_episodes,
)
from peers import run_peer

TASKS = ("Hopper-v5", "HalfCheetah-v5")
PEER_SECONDS = 900
EXPERT = 0.9


def peer_gail(task: str) -> Result:
    """imitation's Gymnasium has only the v4 tasks, whose dynamics are the same."""
    arguments = (
        task.replace("v5", "v4"),
        bare_pairs(whole_episodes(task), 0),
        0,
        PEER_SECONDS,
        *references(task),
    )
    return remembered(
        f"peer-{task}", lambda: run_peer("imitation", options().peers, "imitation_gail.py", *arguments)
    )


def row(task: str, ours: list[Trial], peer: list[Result]) -> list[str]:
    last, seconds = peer[-1], statistics.median(trial.result()["seconds"] for trial in ours)
    reached = last["score"] >= EXPERT
    best = last["score"] if reached else max(point["score"] for point in peer)
    return [
        task,
        f"{best:.2f}{'' if reached else ' at best'} in {last['seconds']:.0f} s, "
        f"{last['steps'] / 1e6:.2f}M steps",
        listed(ours, "score", ".2f"),
        listed(ours, "seconds", ".1f"),
        f"**{'' if reached else 'over '}{min(last['seconds'], PEER_SECONDS) / seconds:.0f}×**",
    ]


def plot(ours: dict[str, list[Trial]], peers: dict[str, list[Result]], path: Path) -> None:
    figure, axes = plt.subplots(1, len(TASKS), figsize=(9, 3.3), sharey=True, layout="constrained")
    for task, axis in zip(TASKS, axes, strict=True):
        for trial in ours[task]:
            end = trial.result()
            times, scores = zip(*((p["seconds"], p["score"]) for p in [*trial.curve(), end]), strict=True)
            [mine] = axis.plot(times, scores, "o-", color="C0", alpha=0.75, linewidth=1.2, markevery=[-1])
        [theirs] = axis.plot(
            *zip(*((p["seconds"], p["score"]) for p in peers[task]), strict=True), color="C1"
        )
        axis.axhline(EXPERT, color="0.5", linewidth=0.8, linestyle=":")
        ticks = [3, 10, 30, 100, 300, 900]
        axis.set(
            title=f"{task}, from 200 pairs", xlabel="seconds from a cold start", xscale="log", xlim=(2, 1100)
        )
        axis.set_xticks(ticks, map(str, ticks))
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set(ylabel="score (0 random, 1 expert)")
    labels = ["psistar with no flags, 5 seeds; a dot marks its exit", "imitation's tuned GAIL, 1 seed"]
    figure.legend([mine, theirs], labels, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    ours = {task: trials("pairs", task)[:5] for task in TASKS}
    peers = {task: peer_gail(task)["curve"] for task in TASKS}
    run_all(trial for trials in ours.values() for trial in trials)
    header = ["Task", "imitation", "psistar's scores", "Its seconds", "Ratio at the median"]
    print_table(header, (row(task, ours[task], peers[task]) for task in TASKS))
    plot(ours, peers, options().out / "speed.png")


if __name__ == "__main__":
    main()

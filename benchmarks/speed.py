"""Wall time from 200 pairs to an expert Hopper, beside imitation's tuned GAIL. Run it on an idle machine."""

import dataclasses
import os
import statistics
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from gaits import GOOD, trials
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

TASK, PEER_SECONDS = "Hopper-v5", 1800
WARM, COLD, ALONE = "no flags", "no flags, cold start", "--no-cloning"


def peer_gail() -> Result:
    """imitation's Gymnasium has only the v4 tasks, whose dynamics are the same."""
    given = TASK.replace("v5", "v4"), bare_pairs(whole_episodes(TASK), 0), 0, PEER_SECONDS, *references(TASK)
    return remembered(
        f"peer-{TASK}", lambda: run_peer("imitation", options().peers, "imitation_gail.py", *given)
    )


def timed(name: str, runs: list[Trial], warm: bool, flags: str = "") -> list[Trial]:
    """The cache is warmed by a short run on other pairs, with the `flags` that shape the runs."""
    runs = [dataclasses.replace(trial, name=name) for trial in runs]
    cache = {"JAX_ENABLE_COMPILATION_CACHE": str(warm), "XDG_CACHE_HOME": str(options().out / "cache")}
    with mock.patch.dict(os.environ, cache):
        if warm:
            command = f"{trials('pairs', TASK)[-1].command} --steps 10000 {flags}"
            run_all([dataclasses.replace(runs[0], name=f"warming-{name}", command=command)], only="")
        run_all(runs)
    return runs


def row(label: str, ours: list[Trial], peer: Result) -> list[str]:
    seconds = statistics.median(trial.result()["seconds"] for trial in ours)
    ratio = f"**{'' if peer['score'] >= GOOD else 'over '}{peer['seconds'] / seconds:.0f}×**"
    return [label, listed(ours, "score", ".2f"), listed(ours, "seconds", ".1f"), ratio]


def plot(ours: dict[str, list[Trial]], peer: list[Result], path: Path) -> None:
    figure, axis = plt.subplots(figsize=(8, 3.5), layout="constrained")
    lines = {}
    for label, colour in ((WARM, "C0"), (ALONE, "C2")):
        for trial in ours[label]:
            points = [(point["seconds"], point["score"]) for point in [*trial.curve(), trial.result()]]
            [lines[f"psistar, {label}"]] = axis.plot(
                *zip(*points, strict=True), "o-", color=colour, alpha=0.75, linewidth=1.2, markevery=[-1]
            )
    points = [(point["seconds"], point["score"]) for point in peer]
    [lines["imitation's tuned GAIL"]] = axis.plot(*zip(*points, strict=True), color="C1")
    axis.axhline(GOOD, color="0.5", linewidth=0.8, linestyle=":")
    axis.set(title=f"{TASK}, from 200 pairs", xscale="log", ylabel="score (0 random, 1 expert)")
    axis.set_xlabel("seconds; each line is a seed, and a dot marks the exit of its process")
    axis.set_xticks(ticks := [3, 10, 30, 100, 300, 1000], map(str, ticks))
    axis.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    peer, pairs = peer_gail()["curve"], trials("pairs", TASK)[:5]
    ours = {
        WARM: timed("warm", pairs, warm=True),
        COLD: timed("cold", pairs, warm=False),
        ALONE: timed("adversary", trials("alone", TASK), warm=True, flags=ALONE),
    }
    print("imitation: {score:.2f} in {seconds:.0f} s and {steps:,} steps\n".format(**peer[-1]))
    print_table(
        ["psistar", "Scores", "Seconds", "Ratio at the median"],
        (row(label, runs, peer[-1]) for label, runs in ours.items()),
    )
    plot(ours, peer, options().out / "speed.png")


if __name__ == "__main__":
    main()

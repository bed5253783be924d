"""No flags on tasks with a goal, whose reward and `info` are hidden; from cut and failed episodes too."""

import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from blind import goals
from corpus import TUNING, UNSEEN
from harness import (
    SEEDS,
    Trial,
    derived,
    listed,
    options,
    over_seeds,
    print_table,
    remembered,
    run_all,
    train,
)
from verdicts import Judged, picked, print_verdicts

import psistar as ps
from psistar.deep.policies.serialization import restored_policy
from psistar.demos.goal_inference import failed_episodes, infer_goal

FRESH = (
    *("pick-place-wall", "push-wall", "coffee-pull", "disassemble", "peg-unplug-side", "shelf-place"),
    *("button-press-topdown-wall", "button-press", "door-close", "handle-press-side", "handle-press"),
    "plate-slide-back",
)
"""Meta-World tasks that had no part in the candidates or in practice. The verdict was checked on six."""
HARD = ("push-back", "soccer", "box-close", "hand-insert")
"""Others, which were looked at along the way."""
TELLING = ("pick-place", "peg-insert-side", "basketball", "fetch", "ring", "door", "pusht")
"""The tuning tasks on which recipes differ."""
SCRIPTED = [name for name in TUNING if goals()["entry"](name)[1]]


def recording(name: str, cut: bool = False) -> Path:
    if not goals()["entry"](name)[1]:
        return options().data / "human" / f"{name}.npz"
    return derived(name + "-cut" * cut, lambda path: goals()["record"](name, path, cut))


def trials(label: str, name: str, flags: str = "", cut: bool = False) -> list[Trial]:
    command = train(recording(name, cut), "blind:make", f"--env-kwargs name={name} {flags}")
    return over_seeds(f"{label}-{name}", command, (0, 1))


def episodes_of(name: str) -> int:
    return 200 if name == "pusht" else 50


def success(name: str, episode: Callable[[], Callable], best: bool = False) -> float:
    """As `scored` counts it, for a policy that is no run's. With `best`, the mean best reward."""
    env, until = goals()["make"](name), not name.startswith("fetch")
    played = (goals()["play"](env, episode(), 500_000 + i, until) for i in range(episodes_of(name)))
    return statistics.fmean(
        max(row["rewards"] for row in rows) if best else rows[-1]["success"] for rows in played
    )


def scored(name: str, trial: Trial | None = None) -> list[float]:
    """The success rate and the mean best reward, of the run or else of the demonstrator."""
    label, run = (trial.folder.path.name, trial.folder.path) if trial else (name, None)
    if not (trial or goals()["entry"](name)[1]):
        return [1.0, 1.0]  # people count as always succeeding
    return remembered(f"success-{label}", lambda: goals()["score"](name, run, episodes_of(name)))


def clone_success(name: str, trial: Trial) -> float:
    """That of the race's winner, which the checkpoint keeps."""
    best = trial.folder.read_checkpoint()
    for part in ("algorithm", "clone", "race", "best"):
        best = best.inner(part)
    if trial.folder.read_result()["policy_steps"] <= max(
        row["steps"] for row in trial.folder.read_metrics() if "candidate" in row
    ):
        return scored(name, trial)[0]
    return remembered(
        f"clone-{trial.folder.path.name}", lambda: success(name, restored_policy(best, None).episode)
    )


def lone_success(name: str, trial: Trial) -> float:
    """That of `policy(observation)`, which keeps no state. On PushT it is the score."""
    policy = ps.load_policy(trial.folder.path)
    if not policy.initial_state(1):
        return scored(name, trial)[name == "pusht"]
    return remembered(
        f"lone-{trial.folder.path.name}", lambda: success(name, lambda: policy, name == "pusht")
    )


def joined(values: list[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def finished(groups: dict[str, list[Trial]]) -> dict[str, list[Trial]]:
    """Runs what --only names, seed by seed, and gives the trials that have ended."""
    run_all(group[seed] for seed in SEEDS for group in groups.values())
    done = {name: [trial for trial in group if trial.result()] for name, group in groups.items()}
    return {name: group for name, group in done.items() if group}


def print_runs(title: str, groups: dict[str, list[Trial]], clones: bool = True) -> None:
    if not groups:
        return
    print(title)
    rows = []
    for name, group in groups.items():
        found, shown = [scored(name, trial)[0] for trial in group], scored(name)[0]
        best = f" (score {joined([scored(name, t)[1] for t in group])})" if name == "pusht" else ""
        clone = joined([clone_success(name, trial) for trial in group]) if clones else ""
        spent = listed(group, "steps", ",.0f", 1000), listed(group, "seconds", ".0f")
        rows.append(
            [
                name,
                f"{shown:.2f}",
                f"**{statistics.median(found) / shown:.2f}**",
                joined(found) + best,
                clone,
                *spent,
            ]
        )
    print_table(
        ["Task", "Demonstrator", "Median's share", "Success", "The clone", "Steps (thousands)", "Seconds"],
        rows,
    )


def judged(groups: dict[str, list[Trial]], cut: bool) -> list[Judged]:
    found = []
    for name, group in groups.items():
        for trial in group if name != "pusht" else ():  # whose people never succeed
            result, truth = trial.folder.read_result(), scored(name, trial)[0]
            rate = result["match"] == "close" if result["goal_rate"] is None else result["goal_rate"]
            found.append(Judged(cut, truth / scored(name)[0], result["match"], rate - truth))
    return found


def defaults() -> None:
    sets = {
        "Tuning set": finished({name: trials("goal", name) for name in (*TUNING, "fetch-mixed")}),
        "Tuning set, cut": finished({name: trials("cut", name, cut=True) for name in SCRIPTED}),
        "Fresh": finished({name: trials("fresh", name) for name in FRESH}),
        "Hard": finished({name: trials("hard", name) for name in HARD}),
    }
    for title, groups in sets.items():
        print_runs(title, groups)
    print_verdicts({title: judged(groups, "cut" in title) for title, groups in sets.items() if groups})
    lone = {name: [lone_success(name, t) for t in group] for name, group in sets["Tuning set"].items()}
    print_table(["Task", "Lone calls"], ([name, joined(each)] for name, each in lone.items()))
    good = " ".join(str(i) for i in range(30) if i % 3 != 2)
    for label, name, flags in (
        ("bc", "pusht", "--method bc"),
        ("good", "fetch-mixed", f"--episode-list {good}"),
        *(("aimless", name, "--gail.goal-weight 0") for name in HARD),
        ("kept", "fetch-mixed", "--keep-failed"),
    ):
        print_runs(flags, finished({name: trials(label, name, flags)}), clones=False)


def with_no_task() -> None:
    """Held-out episodes choose the winner."""

    def measure(name: str) -> float:
        return success(name, ps.imitate(recording(name), method="bc", progress=False).policy.episode)

    found = {name: remembered(f"no-task-{name}", lambda name=name: measure(name)) for name in TELLING}
    print_table(["Task", "With no task"], ([name, f"{each:.2f}"] for name, each in found.items()))


def set_aside() -> None:
    scripted = [name for name in TUNING + UNSEEN if goals()["entry"](name)[1]]
    files = [recording(name, cut) for name in scripted for cut in (False, True)]
    files += sorted(path for kind in ("demos", "human") for path in (options().data / kind).glob("*.npz"))
    failed = {path.stem: failed_episodes(ps.load_demos(path)) for path in files}
    lost = [[name, f"{each.sum()} of {len(each)}"] for name, each in failed.items() if each.any()]
    print_table(["Demonstrations", "Set aside"], [*lost, [f"the other {len(files) - len(lost)}", "none"]])


def hand_stopped() -> None:
    folder = options().data.parent / "cases" / "hand-stopped-episodes"
    groups = {
        name: over_seeds(name, train(folder / f"{name}.csv", "CartPole-v1"), (0, 500))
        for name in ("hand", "hand_flag")
    }
    run_all((trial for group in groups.values() for trial in group), only="")
    rows = ([name, ", ".join(f"{t.result()['steps']:,}" for t in group)] for name, group in groups.items())
    print_table(["File", "Steps"], rows)


def inference_time() -> None:
    """On 50 episodes of 200 steps, in which half of the columns follow the others."""
    rng, rows = np.random.default_rng(0), []
    for columns in (200, 2000):
        starts, targets = rng.normal(size=(2, 50, 1, columns // 2))
        moving = targets + (starts - targets) * np.linspace(1, 0, 200)[:, None] ** 2
        states = np.concatenate(np.broadcast_arrays(moving, targets), axis=2).astype(np.float32)
        demos = ps.Demos.from_episodes((each, each[:, :2]) for each in states)
        seconds = min(timeit.repeat(lambda demos=demos: infer_goal(demos), number=1, repeat=3))
        rows.append([f"{columns:,}", f"{seconds:.2f}"])
    print_table(["Columns", "Seconds"], rows)


def main() -> None:
    defaults()
    for part in (with_no_task, set_aside, hand_stopped, inference_time):
        if picked([part.__name__]):
            part()


if __name__ == "__main__":
    main()

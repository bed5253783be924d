"""Whole runs on tasks with a goal, whose reward and `info` are hidden, from cut and failed episodes too."""

import timeit
from pathlib import Path

import numpy as np
from blind import goals
from corpus import TUNING, UNSEEN
from harness import SEEDS, Trial, derived, options, over_seeds, print_table, remembered, run_all, train
from verdicts import Judged, picked, print_verdicts

import psistar as ps
from psistar.demos.goal_inference import failed_episodes, infer_goal

BUDGET = "--steps 40000 --stop-early"


def recording(name: str, cut: bool = False) -> Path:
    return derived(name + "-cut" * cut, lambda path: goals()["record"](name, path, cut))


def trials(label: str, name: str, demos: Path, flags: str = "", seeds: tuple[int, ...] = (0,)) -> list[Trial]:
    command = train(demos, "blind:make", f"--env-kwargs name={name} {BUDGET} {flags}")
    return over_seeds(label, command, (0, 1), seeds)


def success(name: str, trial: Trial | None = None) -> float:
    """On 50 episodes, of the run or else of the demonstrator."""
    label, run = (trial.folder.path.name, trial.folder.path) if trial else (name, None)
    return remembered(f"success-{label}", lambda: goals()["score"](name, run))[0]


def whole_and_cut() -> None:
    tasks = [name for name in picked(TUNING + UNSEEN) if goals()["entry"](name)[1]]
    runs = {
        (name, cut): trials(f"goal-{name}{'-cut' * cut}", name, recording(name, cut))[0]
        for name in tasks
        for cut in (False, True)
    }
    run_all(runs.values(), only="")
    cells, judged = {name: [name, f"{success(name):.2f}"] for name in tasks}, []
    for (name, cut), trial in runs.items():
        result, truth = trial.folder.read_result(), success(name, trial)
        rate = result["goal_rate"] or 0.0
        cells[name] += [f"{truth:.2f}", f"{result['match']}, {rate:.2f}"]
        judged.append((name in TUNING, Judged(cut, truth / success(name), result["match"], rate - truth)))
    print_table(["Task", "Demonstrator", "Whole", "Its verdict", "Cut", "Its verdict"], cells.values())
    sets = {"Tuning set": True, "Unseen": False}
    print_verdicts({name: [each for tuned, each in judged if tuned == kind] for name, kind in sets.items()})


def failed_demonstrations() -> None:
    mixed, good = recording("fetch-mixed"), " ".join(str(i) for i in range(30) if i % 3 != 2)
    groups = {
        label: trials(f"mixed-{number}", "fetch", mixed, flags, SEEDS)
        for number, (label, flags) in enumerate(
            {
                "as it is": "",
                "its good episodes alone": f"--episode-list {good}",
                "--keep-failed": "--keep-failed",
            }.items()
        )
    }
    run_all((trial for group in groups.values() for trial in group), only="")
    rows = (
        [label, ", ".join(f"{success('fetch', t):.2f}" for t in group)] for label, group in groups.items()
    )
    print_table(["fetch-mixed", "Success"], rows)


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
    whole_and_cut()
    for part in (failed_demonstrations, set_aside, hand_stopped, inference_time):
        if picked([part.__name__]):
            part()


if __name__ == "__main__":
    main()

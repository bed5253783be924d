"""What the benchmarks share. A benchmark is a list of `Trial`s, which `psistar sweep`'s executor carries out.

Finished trials are skipped and broken ones resumed, so a benchmark can be stopped at any time.
Score = (return − random) / (expert − random), over 20 episodes with the most likely actions.
"""

import argparse
import importlib
import json
import logging
import os
import re
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import psistar as ps
from psistar.app.runs.folder import RunFolder
from psistar.app.sweep.driver import evaluation_of
from psistar.app.sweep.jobs import Job, carry_out
from psistar.deep.envs.task import Task

HERE = Path(__file__).parent
PSISTAR = [sys.executable, "-m", "psistar"]
SEEDS = (0, 1, 2)
FIVE_SEEDS = (0, 1, 2, 3, 4)
EPISODES = 20
CLASSIC = ("CartPole-v1", "MountainCar-v0", "Acrobot-v1")

Result = dict[str, Any]
logging.getLogger("psistar").setLevel(logging.ERROR)


@cache
def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("PSISTAR_DATA"), help="see docs/benchmarks.md"
    )
    parser.add_argument("--out", type=Path, default=HERE / "results", help="where runs and results are kept")
    parser.add_argument("--only", default="", help="run just the trials whose name matches this pattern")
    parser.add_argument(
        "--jobs", type=int, default=1, help="trials at once; times mean something only with 1"
    )
    parser.add_argument("--scheduler", help="the address of a Dask scheduler to run the trials on")
    parser.add_argument("--peers", type=Path, default=HERE / "results" / "peers", help="their environments")
    given = parser.parse_args()
    if given.data is None:
        parser.error("set PSISTAR_DATA, or pass --data")
    given.out, given.peers, given.data = (Path(p).resolve() for p in (given.out, given.peers, given.data))
    os.chdir(HERE)  # the trials name modules that lie here
    os.environ["PSISTAR_DATA"] = str(given.data)
    os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")  # times are from a cold start
    (given.out / "demos").mkdir(parents=True, exist_ok=True)
    return given


def references(task: str, expert: str = "expert") -> tuple[float, float]:
    """The returns of random actions and of the expert."""
    known = json.loads((options().data / "scores.json").read_text())[task]
    return known["random"], known[expert]


def whole_episodes(task: str) -> Path:
    return options().data / "demos" / f"{task}.npz"


def derived(name: str, write: Callable[[Path], Any]) -> Path:
    """A file of demonstrations that is made once."""
    path = options().out / "demos" / f"{name}.npz"
    if not path.exists():
        write(path)
    return path


def remembered(name: str, measure: Callable[[], Any]) -> Any:
    """A measurement that is made once. Delete its file to make it again."""
    path = options().out / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def recorded(task: str, episodes: int, sample: bool = False) -> Path:
    """Episodes of a published expert. With `sample`, its actions are drawn, as in the GAIL paper."""
    flags = [f"--episodes={episodes}", *(["--sample"] if sample else [])]
    command = [sys.executable, options().data.parent / "experts.py", task, *flags]
    name = f"{task}-{'sampled' if sample else episodes}"
    return derived(name, lambda path: subprocess.run([*command, path], check=True, cwd=path.parent))


def own_expert(task: str, flags: str, episodes: int) -> tuple[Path, tuple[float, float]]:
    """Episodes of an agent that `psistar expert` trains, and the returns of random actions and of it."""
    name = task.replace("/", "-")
    expert = Trial(f"expert-{name}", f"expert --env {task} {flags}", (0, 1))
    run_all([expert], only="")
    policy, actions = ps.load_policy(expert.folder.path), Task(task).action_space
    actions.seed(0)
    demos = derived(name, lambda path: ps.save_demos(ps.record(policy, task, episodes), path))
    return demos, (ps.evaluate(lambda _: actions.sample(), task).mean, expert.result()["score"])


def bare_pairs(source: Path, seed: int, stride: int = 20) -> Path:
    """Observations and actions only, from the first 4 episodes. Each seed has offsets of its own."""
    data, rng = np.load(source), np.random.default_rng(seed)
    ends = np.flatnonzero(data["terminals"] | data["timeouts"])[:4] + 1
    rows = np.concatenate([np.arange(a + rng.integers(stride), b, stride) for a, b in pairwise([0, *ends])])
    columns = {key: data[key][rows] for key in ("observations", "actions")}
    return derived(f"{source.stem}-pairs-{stride}-{seed}", lambda path: np.savez(path, **columns))


def without_actions(source: Path) -> Path:
    columns = {key: column for key, column in np.load(source).items() if key != "actions"}
    return derived(f"{source.stem}-no-actions", lambda path: np.savez(path, **columns))


@dataclass(frozen=True)
class Trial:
    name: str
    command: str
    """What follows `psistar`, without --out and --seed."""
    random_and_expert: tuple[float, float]
    seed: int = 0

    @property
    def folder(self) -> RunFolder:
        return RunFolder(options().out / f"{self.name}-seed{self.seed}")

    @property
    def job(self) -> Job:
        command, *flags = [*shlex.split(self.command), f"--seed={self.seed}", f"--out={self.folder.path}"]
        given, spec = importlib.import_module(f"psistar.app.cli.{command}").read(flags)
        return Job.of(self.folder.path, spec, given, given.tensorboard, EPISODES)

    def score(self, task_return: float) -> float:
        random, expert = self.random_and_expert
        return (task_return - random) / (expert - random)

    def result(self) -> Result | None:
        if (evaluation := evaluation_of(self.folder, EPISODES)) is None:
            return None
        result = evaluation["of"] | {"score": self.score(evaluation["mean_return"])}
        if (timed := self.folder.path / "process-seconds.json").exists():
            result["seconds"] = json.loads(timed.read_text()) - evaluation["seconds"]
        return result

    def curve(self) -> list[Result]:
        """The evaluations that found a new best policy, with the score of their few episodes."""
        rows = [row for row in self.folder.read_metrics() if "distance" in row]
        best = [row for row in rows if row["distance"] == row["best_distance"]]
        return [row | {"score": self.score(row["task_return"])} for row in best]


def over_seeds(
    name: str, command: str, random_and_expert: tuple[float, float], seeds: Iterable[int] = SEEDS
) -> list[Trial]:
    return [Trial(name, command, random_and_expert, seed) for seed in seeds]


def train(demos: Path, task: str, flags: str = "") -> str:
    return f"train {shlex.quote(str(demos))} --env {task} {flags}"


def run_all(trials: Iterable[Trial], only: str | None = None) -> None:
    pattern = options().only if only is None else only
    waiting = {
        str(t.folder.path): t for t in trials if re.search(pattern, t.folder.path.name) and not t.result()
    }
    for job, ending in carry_out([t.job for t in waiting.values()], options().jobs, options().scheduler):
        trial = waiting[job.folder]
        if ending.seconds:
            (trial.folder.path / "process-seconds.json").write_text(json.dumps(ending.seconds))
        news = ending.error or "{score:.2f} after {steps:,} steps, {seconds:.0f} s".format(**trial.result())
        print(f"{trial.folder.path.name}: {news}", file=sys.stderr)


def listed(trials: list[Trial], key: str, form: str, unit: float = 1) -> str:
    """One figure of every seed."""
    results = [trial.result() for trial in trials]
    return ", ".join(format(result[key] / unit, form) if result else "not run" for result in results)


def median_score(trials: list[Trial]) -> float | None:
    results = [result for trial in trials if (result := trial.result())]
    return statistics.median(result["score"] for result in results) if len(results) == len(trials) else None


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    header = list(header)
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def print_scores(groups: dict[str, list[Trial]], *more: tuple[str, str, str, float]) -> None:
    """A row per group: its median, then each seed's score, steps and `more` (title, key, format, unit)."""
    columns = (("Scores", "score", ".2f", 1), ("Steps (thousands)", "steps", ",.0f", 1000), *more)
    print_table(
        ["Run", "Median", *(title for title, *_ in columns)],
        (
            [
                label,
                "" if (median := median_score(trials)) is None else f"**{median:.2f}**",
                *(listed(trials, *how) for _, *how in columns),
            ]
            for label, trials in groups.items()
        ),
    )

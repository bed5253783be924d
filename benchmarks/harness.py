"""Train with the command line, score the saved policy, and remember the result.

A benchmark is a list of `Trial`s. Finished trials are skipped and broken ones resumed, so it can be stopped
at any time. Score = (return − random) / (expert − random), over 20 episodes with the most likely actions.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
PSISTAR = [sys.executable, "-m", "psistar"]
SEEDS = (0, 1, 2)

Result = dict[str, Any]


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
    given = parser.parse_args()
    if given.data is None:
        parser.error("set PSISTAR_DATA, or pass --data")
    given.out, given.data = given.out.resolve(), Path(given.data).resolve()
    os.environ["PSISTAR_DATA"] = str(given.data)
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


def bare_pairs(task: str, stride: int = 20) -> Path:
    """Observations and actions only, from the first 4 episodes."""
    data = np.load(whole_episodes(task))
    rows = slice(0, np.flatnonzero(data["terminals"] | data["timeouts"])[3] + 1, stride)
    columns = {key: data[key][rows] for key in ("observations", "actions")}
    return derived(f"{task}-pairs", lambda path: np.savez(path, **columns))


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
    holds: float | None = None
    """End the run once two checks in a row reach this score. The policy is still chosen by distance."""

    @property
    def folder(self) -> Path:
        return options().out / f"{self.name}-seed{self.seed}"

    def score(self, task_return: float) -> float:
        random, expert = self.random_and_expert
        return (task_return - random) / (expert - random)

    def result(self) -> Result | None:
        path = self.folder / "score.json"
        return json.loads(path.read_text()) if path.exists() else None

    def run(self) -> None:
        fresh = [*shlex.split(self.command), "--seed", str(self.seed), "--out", str(self.folder)]
        resumed = (self.folder / "settings.json").exists()
        began = time.monotonic()
        command = [*PSISTAR, *(["resume", str(self.folder)] if resumed else fresh)]
        process = subprocess.Popen(command, cwd=HERE, stdout=subprocess.DEVNULL)
        held = False
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if not held and (held := self._has_held()):
                process.terminate()
            time.sleep(0.05 if self.holds is None else 1)
        seconds = time.monotonic() - began
        if ended[1] and not held:
            print(f"{self.folder.name} failed", file=sys.stderr)
            return
        played = subprocess.check_output([*PSISTAR, "eval", str(self.folder), "--json"], cwd=HERE)
        result = json.loads((self.folder / "result.json").read_text())
        result |= {
            "score": self.score(json.loads(played)["mean_return"]),
            "peak_gb": ended[2].ru_maxrss / 1e6,
        }
        result |= {} if resumed else {"seconds": seconds}
        (self.folder / "score.json").write_text(json.dumps(result))
        print(f"{self.folder.name}: {result['score']:.2f} after {result['steps']:,} steps", file=sys.stderr)

    def _has_held(self) -> bool:
        metrics = self.folder / "metrics.jsonl"
        if self.holds is None or not metrics.exists():
            return False
        rows = [json.loads(line) for line in metrics.read_text().splitlines()[-2:]]
        return len(rows) == 2 and all(self.score(row["task_return"]) >= self.holds for row in rows)


def over_seeds(name: str, command: str, random_and_expert: tuple[float, float]) -> list[Trial]:
    return [Trial(name, command, random_and_expert, seed) for seed in SEEDS]


def train(demos: Path, task: str, flags: str = "") -> str:
    return f"train {shlex.quote(str(demos))} --env {task} {flags}"


def run_all(trials: Iterable[Trial]) -> None:
    waiting = [
        trial for trial in trials if re.search(options().only, trial.folder.name) and not trial.result()
    ]
    with ThreadPoolExecutor(options().jobs) as pool:
        list(pool.map(Trial.run, waiting))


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

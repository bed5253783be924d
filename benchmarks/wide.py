"""Every sampled method, learner and command, by Python and by the command line, on a small and a large input.

Also compilation, one action, a slow task, the simulator's share of a run, and memory.
Run it on an idle Linux machine.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
from harness import PSISTAR, bare_pairs, derived, options, print_table, whole_episodes

import psistar as ps

STEPS = 6000
SMALL, LARGE = "MountainCarContinuous-v0", "HumanoidStandup-v5"


class Slow(gym.Wrapper):
    """Pendulum that keeps a core busy for 10 ms at each step."""

    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action):
        until = time.thread_time() + 0.01
        while time.thread_time() < until:
            pass
        return self.env.step(action)


def seconds(command: list[str], digits: int = 1) -> str:
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return f"{time.monotonic() - began:.{digits}f}"


def work(demos: Path, task: str, run: Path) -> dict[str, tuple[str, str]]:
    """Each piece of work as a command, and as a call. OUT stands for a new name."""

    def training(flags: str, keywords: str) -> tuple[str, str]:
        return (
            f"train {demos} --env {task} --steps {STEPS} {flags} --out OUT",
            f"ps.imitate('{demos}', '{task}', steps={STEPS}, {keywords}, out='OUT')",
        )

    def alone(flags: str, keywords: str) -> tuple[str, str]:
        return training(f"{flags} --no-cloning", f"{keywords}, cloning=False")

    return {
        **{name: training(f"--method {name}", f"method='{name}'") for name in ("bc", "gail")},
        **{name: alone(f"--method {name}", f"method='{name}'") for name in ("airl", "fem", "gtal")},
        **{f"gail, {name}": alone(f"--learner {name}", f"learner='{name}'") for name in ("ppo", "trpo")},
        "gail, state-only": training("--state-only", "state_only=True"),
        "dagger": training(f"--method dagger --expert {run}", f"method=ps.DAgger(expert='{run}')"),
        "expert": (
            f"expert --env {task} --steps {STEPS} --out OUT",
            f"ps.train_expert('{task}', steps={STEPS})",
        ),
        "eval": (f"eval {run}", f"ps.evaluate(ps.load_policy('{run}'), '{task}')"),
        "record": (
            f"record {run} --out OUT.npz",
            f"ps.save_demos(ps.record(ps.load_policy('{run}'), '{task}'), 'OUT.npz')",
        ),
        "check": (f"check {demos} --env {task}", f"ps.load_demos('{demos}')"),
        "convert": (
            f"convert {demos} --out OUT.parquet",
            f"ps.save_demos(ps.load_demos('{demos}'), 'OUT.parquet')",
        ),
        "export": (f"export {run} --out OUT.onnx", f"ps.export_onnx('{run}', 'OUT.onnx')"),
        "report": (f"report {run} --out OUT.html", f"ps.report('{run}', 'OUT.html')"),
    }


def inputs() -> dict[str, Path]:
    """Episodes of two tasks that nothing was tuned on, by simple controllers."""
    gains = np.random.default_rng(0).normal(0, 0.2, (17, 45))
    controllers = {
        SMALL: (lambda seen: np.where(seen[1:] < 0, -1.0, 1.0), 10),
        LARGE: (lambda seen: 0.4 * np.tanh(gains @ seen[:45]), 100),
    }
    return {
        task: derived(task, lambda path, t=task, a=act, n=episodes: ps.save_demos(ps.record(a, t, n), path))
        for task, (act, episodes) in controllers.items()
    }


def commands(scratch: Path) -> None:
    rows: dict[str, list[str]] = {}
    for task, demos in inputs().items():
        run = ps.imitate(demos, task, steps=STEPS, out=scratch / task).path
        for name, (command, call) in work(demos, task, run).items():
            one, other = (str(Path(tempfile.mkdtemp(dir=scratch), "out")) for _ in range(2))
            rows.setdefault(name, []).extend(
                [
                    seconds([*PSISTAR, *shlex.split(command.replace("OUT", one))]),
                    seconds([sys.executable, "-c", f"import psistar as ps; {call.replace('OUT', other)}"]),
                ]
            )
            print(name, rows[name], file=sys.stderr)
    header = ["Seconds", "Small, command", "Small, Python", "Large, command", "Large, Python"]
    print_table(header, ([name, *cells] for name, cells in rows.items()))


def help_and_action(scratch: Path) -> list[list[str]]:
    run = ps.imitate(
        bare_pairs(whole_episodes("Hopper-v5"), 0), "Hopper-v5", steps=100, out=scratch / "action"
    )
    policy, observation = ps.load_policy(run.path), np.zeros(11)
    first, later = (timeit.timeit(lambda: policy(observation), number=n) / n * 1e6 for n in (1, 20_000))
    return [
        ["`psistar --help`", f"{seconds([*PSISTAR, '--help'], 2)} s"],
        ["`psistar train --help`", f"{seconds([*PSISTAR, 'train', '--help'], 2)} s"],
        ["One action of a Hopper policy", f"{later:.0f} µs; the first takes {first:.0f} µs"],
    ]


def slow_task(scratch: Path) -> list[list[str]]:
    ps.save_demos(ps.record(lambda observation: -observation[2:] / 4, "Pendulum-v1", 4), scratch / "slow.npz")
    command = [
        *PSISTAR,
        "train",
        scratch / "slow.npz",
        "--env",
        "wide:Slow",
        "--steps",
        "2000",
        "--no-cloning",
        "--overwrite",
    ]
    spread, single = (
        seconds([*command, *flags, "--out", scratch / "slow"]) for flags in ([], ["--workers=1"])
    )
    return [["2,000 steps of a task that takes 10 ms each", f"{spread} s; {single} s with `--workers 1`"]]


def compiling_seconds(seed: int) -> str:
    """Those of this process, in a run on Hopper."""
    import jax.monitoring

    spans: list[tuple[str, range]] = []
    jax.monitoring.register_event_time_span_listener(
        lambda event, start, end, **_: spans.append((event, range(round(1000 * start), round(1000 * end))))
    )
    ps.imitate(bare_pairs(whole_episodes("Hopper-v5"), seed), "Hopper-v5", steps=20_000, seed=seed)
    # Traces nest, so each millisecond counts once.
    compiling, tracing = (
        len({ms for event, span in spans if name in event for ms in span}) / 1000
        for name in ("backend_compile", "jaxpr")
    )
    return f"{compiling:.2f} s, and {tracing:.2f} s of tracing"


def compilation(scratch: Path) -> list[list[str]]:
    cache = {"JAX_ENABLE_COMPILATION_CACHE": "true", "XDG_CACHE_HOME": str(scratch / "cache")}
    with mock.patch.dict(os.environ, cache), ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        first, second = fresh.map(compiling_seconds, (0, 1))
    return [["Compiling in a first run on Hopper", first], ["In a second, on other pairs", second]]


def long_run(scratch: Path) -> list[list[str]]:
    """The buffer is full after 100,000 of the learner's steps."""
    inside, memory, stepping = [0.0], {}, {}

    class Timed(gym.Wrapper):
        def step(self, action):
            began = time.monotonic()
            answer = self.env.step(action)
            inside[0] += time.monotonic() - began
            return answer

    began = time.monotonic()
    training = ps.prepare(
        bare_pairs(whole_episodes("Hopper-v5"), 0), lambda: Timed(gym.make("Hopper-v5")), steps=250_000
    )
    with contextlib.closing(training.problem.task):
        for progress in training:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            memory[progress.steps // 50_000] = pages * os.sysconf("SC_PAGE_SIZE") / 1e9
            stepping[progress.steps // 50_000] = inside[0] / (time.monotonic() - began)
    return [
        [
            "Share of a Hopper run inside `env.step`",
            f"{stepping[0]:.0%} by 50,000 steps; {stepping[4]:.0%} by 250,000",
        ],
        ["Its memory after each 50,000 steps", ", ".join(f"{memory[n]:.2f}" for n in range(5)) + " GB"],
    ]


def main() -> None:
    with tempfile.TemporaryDirectory(dir=options().out) as name:
        scratch, only = Path(name), options().only
        parts = [
            part
            for part in (long_run, compilation, help_and_action, slow_task)
            if re.search(only, part.__name__)
        ]
        print_table(["What", "Measured"], (row for part in parts for row in part(scratch)))
        if re.search(only, "commands"):
            commands(scratch)


if __name__ == "__main__":
    main()

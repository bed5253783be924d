"""The speed of the exact methods, beside their peers. Prints the table in docs/tabular-benchmarks.md.

python benchmarks/tabular_speed.py --bus bus_engines.csv --peers ~/peers
"""

import multiprocessing
import os

# One core each, for psistar and for the peers, which inherit this.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from peers import run_peer
from scipy import sparse

from psistar import tabular
from psistar.app.spreadsheet import as_csv
from psistar.demos import Demos
from psistar.demos.tables import read_table

Row = tuple[str, str, str]
Part = Literal["bus", "panels", "imitation", "grid", "scaling"]


@dataclass(frozen=True)
class Benchmark:
    """Time the exact methods, and print a Markdown table."""

    bus: Path
    """Rust's bus data, with the columns bus, state and replace."""
    peers: Path
    """The folder for the peers' virtual environments. Each is installed on first use."""
    parts: tuple[Part, ...] = ("bus", "panels", "imitation", "grid", "scaling")
    clock: Literal["wall", "cpu"] = "wall"
    """CPU time is for a machine that is not idle."""
    adam_rate: float = 0.1
    """imitation's learning rate. Its own default is 0.01."""

    def timed(self, work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
        """The result, and the median time."""
        now = time.perf_counter if self.clock == "wall" else time.process_time
        seconds = []
        for _ in range(repeats):
            began = now()
            result = work()
            seconds.append(now() - began)
        return result, float(np.median(seconds))

    def peer(self, name: str, script: str, problem: dict[str, Any], *arguments: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder) / "problem.npz", **problem)
            return run_peer(name, self.peers, script, path, *arguments)

    def bus_rows(self) -> Iterator[Row]:
        table = read_table(self.bus)
        bus, state, action = (table.numbers(name).astype(int) for name in ("bus", "state", "replace"))
        mdp, features, _ = tabular.worlds.bus_engines()
        fit, ours = self.timed(lambda: tabular.max_causal_entropy(mdp, features, Demos(state, action)), 5)
        problem = {"bus": bus, "state": state, "action": action, "features": features}
        problem |= {"transitions": mdp.dense_transitions, "discount": mdp.discount}
        peer = self.peer("econirl", "econirl_bus.py", problem)
        theirs = peer[self.clock]
        yield (
            "Bus engines, with standard errors",
            f"{1000 * ours:.0f} ms; weights {_pair(fit.weights)}",
            f"econirl: {theirs:.1f} s; {_pair(peer['weights'])}. {_ratio(theirs, ours)}",
        )

    def panels_rows(self) -> Iterator[Row]:
        mdp, features, _ = tabular.worlds.bus_engines()
        large = _bus_panel({(10, 2.5): 5000})
        fit, ours = self.timed(lambda: tabular.max_causal_entropy(mdp, features, large), 3)
        problem = {"bus": large.subjects, "state": large.states, "action": large.actions}
        problem |= {"features": features, "transitions": mdp.dense_transitions, "discount": mdp.discount}
        peer = self.peer("econirl", "econirl_bus.py", problem, "clustered")
        yield (
            "A million choices by 5,000 buses, clustered",
            f"{ours:.2f} s; errors {_pair(fit.stderr)}. The command: {self.command(large):.1f} s",
            f"econirl: {peer[self.clock]:.0f} s; {_pair(peer['errors'])}. {_ratio(peer[self.clock], ours)}",
        )
        mixed = _bus_panel({(10, 2.5): 350, (6, 10): 150})
        found, ours = self.timed(lambda: tabular.latent_types(mdp, features, mixed))
        whole = self.command(mixed, "--types=2")
        yield (
            "Two types, 100,000 choices",
            f"{ours:.1f} s; shares {_pair(found.shares)}. The command: {whole:.1f} s",
            "",
        )

    def command(self, choices: tabular.Choices, *flags: str) -> float:
        """The whole process on a CSV file, with held-out folds and the picture."""
        with tempfile.TemporaryDirectory() as folder:
            rows = np.column_stack([choices.subjects, choices.states, choices.actions]).tolist()
            Path(folder, "choices.csv").write_bytes(as_csv(["subject", "state", "action"], rows))
            words = [sys.executable, "-m", "psistar", "irl", "choices.csv", "--world=bus", *flags]
            began = time.perf_counter()
            subprocess.run(words, cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - began

    def imitation_rows(self) -> Iterator[Row]:
        mdp, features, _ = tabular.worlds.abbeel_ng_grid(32)
        mdp = mdp.replace(discount=1, horizon=51)
        weights = np.random.default_rng(0).normal(size=64)
        rho = tabular.occupancy(mdp, tabular.soft_plan(mdp, features @ weights).policy)
        problem = {"transitions": mdp.dense_transitions, "start": mdp.start, "horizon": mdp.horizon}
        problem |= {"features": features.toarray(), "visits": rho.sum(axis=1)}
        peer = self.peer("imitation", "imitation_mce.py", problem, self.adam_rate, 1000)
        gaps = tabular.max_causal_entropy(mdp, features, rho).history["feature gap"]
        steps = int(np.flatnonzero(gaps <= peer["gap"])[0])
        fit, ours = self.timed(
            partial(tabular.max_causal_entropy, mdp, features, rho, max_iterations=steps), 3
        )
        theirs = peer[self.clock]
        yield (
            "Maximum causal entropy, 32×32, 64 features",
            f"{ours:.2f} s to a gap of {fit.history['feature gap'][-1]:.2g}, in {steps} steps",
            f"imitation: {theirs:.0f} s to {peer['gap']:.2g}, in {peer['steps']:,} steps. "
            f"{_ratio(theirs, ours)}",
        )

    def grid_rows(self) -> Iterator[Row]:
        mdp, features, _ = tabular.worlds.abbeel_ng_grid(128)
        best = tabular.plan(mdp, mdp.reward)
        demos = tabular.sample(mdp, best.policy, episodes=1000)
        # An expert without noise has no finite weights under maximum causal entropy, so it gets a second.
        noisy = tabular.sample(mdp, tabular.soft_plan(mdp, 10 * mdp.reward).policy, episodes=1000)
        for name, method, expert in [
            ("projection", tabular.projection, demos),
            ("MWAL, 100 rounds", partial(tabular.mwal, rounds=100), demos),
            ("maximum causal entropy", tabular.max_causal_entropy, demos),
            ("maximum causal entropy, noisy expert", tabular.max_causal_entropy, noisy),
        ]:
            fit, seconds = self.timed(partial(method, mdp, features, expert))
            value = np.vdot(fit.occupancy(), mdp.reward) / best.value
            status = "converged" if fit.converged else "stopped"
            yield f"128×128, {name}", f"{seconds:.1f} s; {status}, at {value:.3f} of the best value", ""

    def scaling_rows(self) -> Iterator[Row]:
        # A fresh process for each size, so that its peak memory is its own.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for name, build in {"grid, γ = 0.99": _grid, "random graph, γ = 0.9999": _random_graph}.items():
                small, large = (
                    pool.apply(self.plan_and_flow, (build, size)) for size in (100_000, 1_000_000)
                )
                ratio = sum(large[:2]) / sum(small[:2])
                for size, (planning, flow, memory) in {"100,000": small, "1,000,000": large}.items():
                    figures = f"{planning:.1f} s + {flow:.1f} s; {memory:.2f} GB"
                    against = f"{ratio:.0f}× the time of 100,000" if size == "1,000,000" else ""
                    yield f"Plan + occupancy, {size} states, {name}", figures, against

    def plan_and_flow(self, build: Callable[[int], tabular.MDP], size: int) -> tuple[float, float, float]:
        mdp = build(size)
        best, planning = self.timed(lambda: tabular.plan(mdp, mdp.reward))
        rho, flow = self.timed(lambda: tabular.occupancy(mdp, best.policy))
        assert best.converged
        np.testing.assert_allclose(np.vdot(rho, mdp.reward), best.value, rtol=1e-7)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return planning, flow, peak / 1e9


def _bus_panel(buses: dict[tuple[float, float], int]) -> tabular.Choices:
    """So many buses of each weights, for 200 months each."""
    mdp, features, _ = tabular.worlds.bus_engines()
    records = [
        tabular.sample(mdp, tabular.soft_plan(mdp, features @ weights).policy, count, 200, seed=seed)
        for seed, (weights, count) in enumerate(buses.items())
    ]
    states, actions = np.hstack([(each.observations, each.actions) for each in records])
    return tabular.Choices(states, actions, subjects=np.arange(len(states)) // 200)


def _grid(size: int) -> tabular.MDP:
    """Regions of 16×16 cells, as on the 128×128 grid."""
    side = round(size**0.5)
    return tabular.worlds.abbeel_ng_grid(side, regions=side // 16).mdp


def _random_graph(size: int) -> tabular.MDP:
    """Four actions, each with three successors anywhere: a factorisation would fill in completely."""
    rng = np.random.default_rng(0)
    entries = rng.dirichlet(np.ones(3), 4 * size).ravel(), rng.integers(size, size=12 * size)
    transitions = sparse.csr_array((*entries, np.arange(0, 12 * size + 1, 3)), (4 * size, size))
    return tabular.MDP(transitions, np.full(size, 1 / size), 0.9999, reward=rng.random((size, 4)))


def _ratio(theirs: float, ours: float) -> str:
    return f"**{theirs / ours:,.0f}×**"


def _pair(weights: Any) -> str:
    return ", ".join(f"{weight:.4f}" for weight in weights)


if __name__ == "__main__":
    benchmark = tyro.cli(Benchmark)
    print("| Work | psistar | Against |\n|---|---|---|")
    for part in benchmark.parts:
        for row in getattr(benchmark, f"{part}_rows")():
            print(f"| {' | '.join(row)} |", flush=True)

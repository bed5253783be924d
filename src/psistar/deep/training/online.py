"""What the online methods share around their loop: the warm start before it, and checkpoints."""

import abc
from typing import Any

import jax
import numpy as np

from psistar.deep.core.arrays import require_finite
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.collector import Collector
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.architecture import Architecture
from psistar.deep.training.cloning import CloningAlgorithm
from psistar.deep.training.loop import Loop, Update
from psistar.deep.training.method import Algorithm, Setup


class OnlineAlgorithm(Algorithm):
    loop: Loop

    def __init__(self, setup: Setup, design: Architecture, schedule: Collection) -> None:
        """A subclass goes on to make its first state, and calls `_start_loop`."""
        self._setup, self._rng = setup, np.random.default_rng([setup.seed, 0])
        self._envs = envs = setup.problem.task.envs(schedule.envs, setup.problem.limit)
        round_steps = max(1, schedule.round_steps // envs.count) * envs.count
        self.schedule = schedule._replace(envs=envs.count, round_steps=round_steps)
        self.policy = setup.problem.new_policy(self._rng, design)
        self._expert = jax.device_put(setup.problem.expert, setup.device)
        self._clone = None
        if setup.cloning and self._expert.rows.action is not None:
            self._clone = CloningAlgorithm(setup.cloning, setup, self.policy, self._rng)
        self.cloning = self._clone is not None

    def _start_loop(self, update: Update, state: Any, keeps_rewards: bool = False) -> None:
        collector, device = Collector(self._envs, self._rng, keeps_rewards), self._setup.device
        self.loop = Loop(update, state, self.policy, self.policy, collector, self.schedule, device)

    @abc.abstractmethod
    def _from_clone(self, state: Any) -> Any:
        """The loop's state, started anew from `self.policy`."""

    @abc.abstractmethod
    def _round(self) -> dict[str, float]: ...

    @property
    def steps(self) -> int:
        return self._envs.steps

    def iterate(self) -> dict[str, float]:
        loop, clone = self.loop, self._clone
        if not (clone and self.cloning):
            metrics, self.policy = self._round(), loop.averaged
            return metrics
        metrics, self.cloning = clone.iterate(), clone.cloning
        self.policy = loop.acting = loop.averaged = clone.policy
        if not self.cloning:
            loop.state = self._from_clone(loop.state)
        return metrics

    def start_new_episodes(self) -> None:
        self.loop.collector.needs_reset = True

    def snapshot(self) -> Snapshot:
        loop, collector = self.loop, self.loop.collector
        require_finite(loop.state, loop.pending)
        written = int(loop.buffer.written) if loop.buffer else 0
        facts = {
            "rng": self._rng.bit_generator.state,
            "steps": self.steps,
            "written": written,
            "first": collector.first.tolist(),
            "needs_reset": collector.needs_reset,
            "pending": {name: float(value) for name, value in loop.pending.items()},
        }
        held = loop.buffer and jax.tree.map(lambda leaf: np.asarray(leaf)[:written].copy(), loop.buffer.rows)
        actors, envs = (loop.acting.actor, loop.averaged.actor), self._envs.snapshot()
        snapshot = Snapshot.of(facts, state=loop.state, actors=actors, rows=held, envs=envs)
        return snapshot.holding(clone=self._clone.snapshot()) if self._clone and self.cloning else snapshot

    def restore(self, snapshot: Snapshot) -> None:
        facts, loop, collector = snapshot.facts, self.loop, self.loop.collector
        self.cloning = "clone" in facts
        if self._clone and self.cloning:
            self._clone.restore(snapshot.inner("clone"))
        loop.state = with_arrays(loop.state, snapshot.part("state"))
        actors = with_arrays((self.policy.actor,) * 2, snapshot.part("actors"))
        loop.acting, loop.averaged = map(self.policy.with_actor, actors)
        self.policy = loop.averaged
        if facts["written"]:
            loop.buffer = self._refilled(Snapshot({}, snapshot.part("rows")), facts["written"])
        going_on = not facts["needs_reset"] and self._envs.restore(snapshot.part("envs"), self._rng)
        collector.needs_reset, collector.first = not going_on, np.array(facts["first"])
        self._envs.steps, loop.pending = facts["steps"], facts["pending"]
        self._rng.bit_generator.state = facts["rng"]

    def _refilled(self, rows: Snapshot, written: int) -> Buffer:
        columns: dict[str, Any] = {name: rows.arrays.get(name) for name in Transitions._fields}
        columns |= {name: rows.part(name) for name in ("observation", "next_observation")}
        held = Transitions(**columns)
        one_round = jax.tree.map(lambda leaf: leaf[: self.schedule.round_steps // self.schedule.envs], held)
        buffer = Buffer.empty(one_round, self.schedule.memory, self.policy.normalizer)
        jax.tree.map(lambda room, leaf: np.copyto(room[: len(leaf)], leaf), buffer.rows, held)
        buffer.written[...] = written
        return buffer

"""What the online methods share around their loop: the warm start before it, and checkpoints."""

import abc
from typing import Any

import jax
import numpy as np

from psistar.deep.core.arrays import require_finite
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.collector import Collector
from psistar.deep.envs.masks import MASK
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.planning_policy import PlanningPolicy
from psistar.deep.policies.policy import Policy
from psistar.deep.training.loop import Loop, Update
from psistar.deep.training.method import Algorithm, Setup
from psistar.deep.training.plain_cloning import PlainCloning
from psistar.deep.training.race import Race
from psistar.deep.training.residual import ResidualEnvs, demonstrated_residuals, new_residual, with_residual

RESIDUAL_SHARE = 0.3
"""Of the learner's ceiling. A correction is learned much sooner than a policy."""


class OnlineAlgorithm(Algorithm):
    loop: Loop

    def __init__(
        self, setup: Setup, design: Architecture, schedule: Collection, corrects: bool = False
    ) -> None:
        """A subclass goes on to call `_begin`. If it `corrects`, it practises on the winner of a race."""
        self._setup, self._rng = setup, np.random.default_rng([setup.seed, 0])
        self._envs = self._played = envs = setup.problem.task.envs(schedule.envs, setup.problem.limit)
        round_steps = max(1, schedule.round_steps // envs.count) * envs.count
        self.schedule = schedule._replace(envs=envs.count, round_steps=round_steps)
        self.policy = setup.problem.new_policy(self._rng, design)
        self._race, self._corrects = None, corrects and not self.policy.actor.sizes
        if setup.cloning and setup.problem.expert.rows.action is not None:
            self._race = Race(PlainCloning(setup.cloning, setup, self.policy, self._rng), setup, corrects)
        self.cloning = self._race is not None
        self._corrected: PlanningPolicy | None = None
        """The clone whose residual is the loop's policy."""

    @abc.abstractmethod
    def _begin(self, policy: Policy, expert: Buffer) -> None:
        """Make a first state, and call `_start_loop`."""

    def _start_loop(
        self, update: Update, state: Any, policy: Policy, expert: Buffer, keeps_rewards: bool = False
    ) -> None:
        collector, device = Collector(self._played, self._rng, keeps_rewards), self._setup.device
        self.loop = Loop(update, state, policy, policy, collector, self.schedule, device)
        self._expert = jax.device_put(expert, device)

    @abc.abstractmethod
    def _from_clone(self, state: Any) -> Any:
        """The loop's state, started anew from its acting policy."""

    @abc.abstractmethod
    def _round(self) -> dict[str, float]: ...

    @property
    def steps(self) -> int:
        return self._envs.steps

    @property
    def entrant(self) -> Policy | None:
        return self._race.entrant if self._race and self.cloning else None

    @property
    def candidates(self) -> int:
        return self._race.candidates if self._race else 0

    def iterate(self) -> dict[str, float]:
        if self._race and self.cloning:
            metrics = self._race.iterate()
            self._follow(self._race)
            return metrics
        metrics = self._round()
        self.policy = self._latest
        return metrics

    def judged(self, won: bool, last: bool = False) -> None:
        if self._race:
            self._race.judged(won, last)
            self._follow(self._race)

    @property
    def _latest(self) -> Policy:
        return with_residual(self._corrected, self.loop.averaged) if self._corrected else self.loop.averaged

    def _follow(self, race: Race) -> None:
        """Once the race is over, the loop starts from its winner."""
        self.policy, self.cloning = race.policy, race.cloning
        if not self.cloning and self._corrects and isinstance(race.policy, PlanningPolicy):
            self._corrected, self._played = race.policy, ResidualEnvs(self._played, race.policy)
            ceiling, interval = int(RESIDUAL_SHARE * self.schedule.ceiling), self.schedule.evaluation_interval
            # Rates take more episodes to compare than distances do, so evaluations are rarer.
            self.schedule = self.schedule._replace(ceiling=ceiling, evaluation_interval=2 * interval)
            expert = demonstrated_residuals(race.policy, self._setup.problem)
            self._begin(new_residual(self._rng, expert, race.policy.actor.architecture), expert)
            return
        self.loop.acting = self.loop.averaged = race.plain.policy
        if not self.cloning:
            self.loop.state = self._from_clone(self.loop.state)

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
        actors, envs = (loop.acting.actor, loop.averaged.actor), self._played.snapshot()
        snapshot = Snapshot.of(facts, state=loop.state, actors=actors, rows=held, envs=envs)
        raced = self._race and (self.cloning or self._race.candidates)
        return snapshot.holding(clone=self._race.snapshot()) if self._race and raced else snapshot

    def restore(self, snapshot: Snapshot) -> None:
        self.cloning = False
        if self._race and "clone" in snapshot.facts:
            self._race.restore(snapshot.inner("clone"))
            self._follow(self._race)
        facts, loop, collector = snapshot.facts, self.loop, self.loop.collector
        loop.state = with_arrays(loop.state, snapshot.part("state"))
        actors = with_arrays((loop.acting.actor,) * 2, snapshot.part("actors"))
        loop.acting, loop.averaged = map(loop.acting.with_actor, actors)
        self.policy = self._latest if facts["steps"] or "clone" not in facts else self.policy
        if facts["written"]:
            loop.buffer = self._refilled(Snapshot({}, snapshot.part("rows")), facts["written"])
        going_on = not facts["needs_reset"] and self._played.restore(snapshot.part("envs"), self._rng)
        collector.needs_reset, collector.first = not going_on, np.array(facts["first"])
        self._envs.steps, loop.pending = facts["steps"], facts["pending"]
        self._rng.bit_generator.state = facts["rng"]

    def _refilled(self, rows: Snapshot, written: int) -> Buffer:
        columns: dict[str, Any] = {name: rows.arrays.get(name) for name in Transitions._fields}
        acting = self.loop.acting
        # Formats before 5 held no masks, and choices one-hot.
        shape, sizes = (*columns["terminated"].shape, acting.actions.spec.width), acting.actor.sizes
        unmasked = {MASK: np.ones(shape, bool)} if acting.actions.masked else {}
        columns |= {name: unmasked | rows.part(name) for name in ("observation", "next_observation")}
        held = Transitions(**columns).compact(sizes)
        one_round = jax.tree.map(lambda leaf: leaf[: self.schedule.round_steps // self.schedule.envs], held)
        buffer = Buffer.empty(one_round, self.schedule.memory, acting.normalizer, sizes)
        jax.tree.map(lambda room, leaf: np.copyto(room[: len(leaf)], leaf), buffer.rows, held)
        buffer.written[...] = written
        return buffer

"""The one sampled loop: collect, update the adversary, update the learner."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from psistar.deep.core.arrays import Array, named_arrays, require_finite, to_numpy, with_arrays
from psistar.deep.core.optimize import polyak
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.data.buffer import Batch, Buffer, Transitions
from psistar.deep.data.problem import Problem
from psistar.deep.data.rollout import Collector
from psistar.deep.learners.learner import Adversary, Game, Learner, Metrics
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.supervised.augmentation import CloningData
from psistar.deep.supervised.bc import Cloning, cloning_loss
from psistar.deep.supervised.inverse_dynamics import InverseModel
from psistar.errors import TrainingError


class TrainState(NamedTuple):
    learner: Any
    adversary: Any
    inverse: InverseModel | None


def play_round(
    learner: Learner,
    adversary: Adversary,
    cloning: Cloning | None,
    game: Game,
    players: TrainState,
    expert: Buffer,
    lessons: CloningData | None,
    buffer: Buffer,
    key: jax.Array,
) -> tuple[TrainState, Metrics]:
    """One move of each player, on a buffer that already holds the round's transitions."""
    keys = jax.random.split(key, 3)
    game = game._replace(policy=game.policy.with_actor(players.learner.actor))
    judging, metrics = adversary.update(players.adversary, keys[0], game, expert, buffer)
    inverse = players.inverse
    if inverse:
        inverse, inverse_metrics = inverse.update(keys[1], buffer, game.round_steps)
        metrics |= inverse_metrics

    def reward(batch: Batch) -> Array:
        step, absorbing = adversary.reward(judging, batch)
        return step + batch.terminated * absorbing * game.discount / (1 - game.discount)

    def supervised(actor: Actor, key: jax.Array) -> Array:
        if cloning is None:
            return 0.0
        pairs, _, weight = lessons or CloningData(expert)
        batch = pairs.sample(key, cloning.batch_size)
        return weight * cloning_loss(actor, inverse.label(batch) if inverse else batch)

    learning, learner_metrics = learner.update(players.learner, keys[2], buffer, reward, supervised)
    return TrainState(learning, judging, inverse), metrics | learner_metrics


class Loop:
    """Iterating over it plays one round after another, and yields the metrics of the last finished update."""

    def __init__(
        self,
        problem: Problem,
        adversary: Adversary,
        learner: Learner,
        cloning: Cloning | None,
        seed: int,
        device: Any,
        relabel: Callable[[Transitions], Transitions] | None = None,
    ) -> None:
        assert problem.task is not None
        self.adversary, self.learner, self.schedule = adversary, learner, learner.schedule
        self._rng, self._relabel = np.random.default_rng([seed, 0]), relabel
        self._collector = Collector(problem.task.envs(self.schedule.envs, problem.limit), self._rng)
        self._length = max(1, self.schedule.round_steps // self._collector.envs.count)
        self.round_steps = self._length * self._collector.envs.count
        # A vector env may have to step past a round's end while some of its members reset.
        self.most_round_steps = self.round_steps * (2 if problem.task.vector else 1)
        self.policy: Policy = problem.new_policy(self._rng, learner.architecture)
        """The policy that acts."""
        self.averaged = self.policy
        """A moving average of its weights. It is steadier, so it is the one to judge and keep."""
        self.game = Game(self.policy, learner.discount, learner.entropy_weight, self.round_steps)

        expert: Any = None
        inverse = None
        if problem.demos:
            actionless = problem.demos.actions is None
            expert = problem.expert(actionless or getattr(adversary, "needs_successors", False))
            if actionless and expert.rows.next_observation is None:
                cloning = None
            elif actionless and cloning:
                inverse = InverseModel.create(self._rng, self.policy, expert)
        self._seed = seed
        self._cloning, self._device, self._expert = cloning, device, jax.device_put(expert, device)
        self.players = TrainState(
            learner.init(self._rng, self.policy), adversary.init(self._rng, self.game, expert), inverse
        )
        self._buffer: Buffer | None = None
        self._pending: Metrics = {}
        self._update = self._compile()

    @property
    def steps(self) -> int:
        return self._collector.envs.steps

    @functools.cached_property
    def _lessons(self) -> CloningData | None:
        if self._cloning is None or self.players.inverse:
            return None
        return self._cloning.lessons(self._expert, self.policy.actions.field, self._seed, self._device)

    def warm_start(self, out_of_time: Callable[[], bool] = lambda: False) -> dict[str, float]:
        """Clone the expert, where cloning is on and there are actions to clone."""
        if self._cloning is None or self._lessons is None:
            return {}
        actor, metrics = self._cloning.fit(self.policy.actor, self._lessons, self._rng, out_of_time)
        self.policy = self.averaged = self.policy.with_actor(actor)
        self.players = self.players._replace(learner=self.learner.init(self._rng, self.policy))
        return metrics

    def __iter__(self) -> Iterator[dict[str, float]]:
        while True:
            fresh = self._collector.collect(self.policy, self._length)
            if not getattr(self.adversary, "needs_task_reward", False):
                fresh = fresh._replace(task_reward=None)
            elif not np.isfinite(fresh.task_reward).all():
                raise TrainingError("the task returned a reward of NaN or infinity. Fix the environment.")
            if self._relabel:
                fresh = self._relabel(fresh)
            # JAX computes in the background, so a lagged learner's update overlaps the next collection.
            metrics = self._finish_update() if self.schedule.lagged else {}
            self._start_update(fresh)
            yield metrics if self.schedule.lagged else self._finish_update()

    def start_new_episodes(self) -> None:
        """For when something else has used the same environments."""
        self._collector.needs_reset = True

    def assume_ending_rate(self, rate: float) -> None:
        """Set how often the expert terminates, for demonstrations that do not say."""
        placed = jax.device_put(np.array(rate, np.float32), self._device)
        self._expert = dataclasses.replace(self._expert, ending_rate=placed)

    def _start_update(self, fresh: Transitions) -> None:
        if self._buffer is None:
            self._buffer = Buffer.empty(fresh, self.schedule.memory, self.policy.encoder)
        key = self._rng.integers(2**32, size=1, dtype=np.uint32)
        arrays, rest = eqx.partition(self.players, eqx.is_array)
        if isinstance(self._buffer.written, np.ndarray):  # new or restored; updates leave it all in place
            arrays, self._buffer = jax.device_put((arrays, self._buffer), self._device)
        lessons = None if self._relabel else self._lessons  # the expert's own labels beat any guesses
        arrays, self._buffer, self._pending = self._update(
            arrays, self._expert, lessons, self._buffer, fresh, key
        )
        self.players = eqx.combine(arrays, rest)

    def _finish_update(self) -> dict[str, float]:
        metrics = {name: float(value) for name, value in self._pending.items()}
        actor = to_numpy(self.players.learner.actor)
        require_finite(actor, metrics)
        self.policy = self.policy.with_actor(actor)
        rate = min(1.0, 2 * self.round_steps / self.schedule.evaluation_interval)
        self.averaged = self.policy.with_actor(polyak(self.averaged.actor, actor, rate))
        return metrics

    def _compile(self) -> Any:
        rest = eqx.filter(self.players, eqx.is_array, inverse=True)
        move = functools.partial(play_round, self.learner, self.adversary, self._cloning, self.game)

        def update(
            arrays: TrainState,
            expert: Buffer,
            lessons: CloningData | None,
            buffer: Buffer,
            fresh: Transitions,
            key: Array,
        ) -> Any:
            buffer = buffer.add(fresh)
            key = jax.random.wrap_key_data(key, impl="philox2x32")  # it compiles much faster than the default
            players, metrics = move(eqx.combine(arrays, rest), expert, lessons, buffer, key)
            return eqx.filter(players, eqx.is_array), buffer, metrics

        return jax.jit(update, donate_argnames="buffer")

    def snapshot(self) -> Snapshot:
        """Everything that decides what happens next."""
        require_finite(self.players, self._pending)
        buffer, collector = self._buffer, self._collector
        held = buffer and jax.tree.map(
            lambda leaf: np.asarray(leaf)[: int(buffer.written)].copy(), buffer.rows
        )
        parts = {
            "players": self.players,
            "actors": (self.policy.actor, self.averaged.actor),
            "rows": held,
            "envs": collector.envs.snapshot(),
        }
        facts = {
            "rng": self._rng.bit_generator.state,
            "steps": self.steps,
            "written": int(buffer.written) if buffer else 0,
            "first": collector.first.tolist(),
            "needs_reset": collector.needs_reset,
            "pending": {name: float(value) for name, value in self._pending.items()},
        }
        return Snapshot.of(facts, **{name: named_arrays(part) for name, part in parts.items()})

    def restore(self, snapshot: Snapshot) -> None:
        facts, collector = snapshot.facts, self._collector
        self.players = with_arrays(self.players, snapshot.part("players"))
        actors = with_arrays((self.policy.actor,) * 2, snapshot.part("actors"))
        self.policy, self.averaged = map(self.policy.with_actor, actors)
        if facts["written"]:
            held = Transitions.from_named(snapshot.part("rows"))
            self._buffer = Buffer.refilled(
                held, facts["written"], self._length, self.schedule.memory, self.policy.encoder
            )
        collector.needs_reset = facts["needs_reset"] or not collector.envs.restore(
            snapshot.part("envs"), self._rng
        )
        collector.first, collector.envs.steps = np.array(facts["first"]), facts["steps"]
        self._rng.bit_generator.state, self._pending = facts["rng"], facts["pending"]

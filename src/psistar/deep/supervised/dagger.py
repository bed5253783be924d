"""DAgger (Ross et al. 2011): the learner acts, and clones what the expert would have done."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from psistar.deep.core.arrays import Array
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import Settings
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.core.usercode import Code
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.problem import Problem
from psistar.deep.data.rollout import checked_action
from psistar.deep.envs.vector import Observations, as_stored, observation_at
from psistar.deep.learners.learner import CloningLoss, Collection, Metrics, RewardFunction
from psistar.deep.policies.policy import Actor, Architecture, Policy
from psistar.deep.supervised.bc import cloning_loss
from psistar.demos import Demos, leaves


class State(NamedTuple):
    acting: Optimized[Actor]

    @property
    def actor(self) -> Actor:
        return self.acting.model


@dataclass(frozen=True)
class DAgger(Settings):
    """Cloning on the learner's own states, labelled by an expert that can be asked. It is its own learner."""

    expert: Code = None
    """From one observation to the expert's action: module:function, or the folder of a run."""
    queries: int | None = None
    """Most calls to the expert."""
    least_steps: int = 2000
    """Queries before a match may end the run."""
    hidden: tuple[int, ...] = (128, 128)
    """Layer sizes of the policy."""
    network: Code = None
    """Your own factory for it, as module:function."""
    initial_std: float = 0.05
    """Noise on the learner's continuous actions."""
    learning_rate: float = 1e-3
    """Adam's step size."""
    batch_size: int = 128
    """Labels per update."""
    update_every: int = 1
    """Queries per update."""
    memory: int = 200_000
    """Labels that are learned from: the latest this many."""
    envs: int = 4
    """Environments stepped together."""
    round_steps: int = 200
    """Queries per round."""

    discount = entropy_weight = 0.0

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, "relu", self.network, self.initial_std)

    @property
    def schedule(self) -> Collection:
        round_steps = min(self.round_steps, self.queries or self.round_steps)
        envs = min(self.envs, round_steps)
        return Collection(
            envs, round_steps, self.memory, lagged=False, evaluation_interval=2000, ceiling=200_000
        )

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        return State(Optimized.start(policy.actor, optax.adam(self.learning_rate)))

    def update(
        self, state: State, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        def step(
            acting: Optimized[Actor], inputs: tuple[jax.Array, Array]
        ) -> tuple[Optimized[Actor], Metrics]:
            keys, rate = inputs

            def loss(actor: Actor) -> tuple[Array, Metrics]:
                labelled = cloning_loss(actor, buffer.sample(keys[0], self.batch_size))
                demonstrated = cloning(actor, keys[1])
                return labelled + 0.2 * demonstrated, {"label_loss": labelled, "cloning_loss": demonstrated}

            return acting.step(optax.adam(rate), loss)

        updates = max(1, self.round_steps // self.update_every)
        # The rate falls within each round, so that the policy that acts is not a noisy iterate.
        rates = np.linspace(self.learning_rate, 0, updates, endpoint=False, dtype=np.float32)
        acting, metrics = scan(step, state.acting, (jax.random.split(key, (updates, 2)), rates))
        return State(acting), metrics


class Labeller:
    """Replaces a round's actions with the expert's, and keeps every label."""

    def __init__(self, expert: Callable[[Any], Any], problem: Problem) -> None:
        assert problem.task is not None
        self._expert, self._task, self._actions = expert, problem.task, problem.actions
        self._observations: list[Observations] = []
        self._labels: list[np.ndarray] = []
        self.earlier: Demos | None = None
        """Labels from before a resumption. Those past the checkpoint are not asked for again."""

    @property
    def queries(self) -> int:
        return len(self._labels)

    def __call__(self, fresh: Transitions) -> Transitions:
        observations = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), fresh.observation)
        self._observations.append(observations)
        for row in range(fresh.terminated.size):
            self._labels.append(self._label(observations, row))
        labels = self._actions.encode(np.stack(self._labels[-fresh.terminated.size :]))
        return fresh._replace(action=labels.reshape(fresh.action.shape))

    def _label(self, observations: Observations, row: int) -> np.ndarray:
        earlier, at = self.earlier, self.queries
        if earlier and earlier.actions is not None and at < len(earlier):
            asked = leaves(earlier.observations)
            if all(np.array_equal(asked[path][at], leaf[row]) for path, leaf in observations.items()):
                return earlier.actions[at]
        observation = observation_at(self._task.observation_space, observations, row)
        return checked_action(self._expert, observation, self._task.action_space, "the expert")

    def demos(self) -> Demos | None:
        """The labels so far, as independent pairs."""
        if self.queries <= len(self.earlier or ()):
            return self.earlier
        held = self.snapshot()
        return Demos(as_stored(held.part("observations")), held.arrays["labels"])

    def snapshot(self) -> Snapshot:
        if not self._labels:
            return Snapshot({}, {})
        observations = jax.tree.map(lambda *parts: np.concatenate(parts)[: self.queries], *self._observations)
        return Snapshot(
            {}, Snapshot.of({}, observations=observations).arrays | {"labels": np.stack(self._labels)}
        )

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.arrays:
            self._observations, self._labels = (
                [snapshot.part("observations")],
                list(snapshot.arrays["labels"]),
            )

"""DAgger (Ross et al. 2011): the learner acts, and clones what the expert would have done."""

import dataclasses
import math
import os
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import Context, Count, Natural, Positive, Settings
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.core.usercode import Code, names_code, resolve
from psistar.deep.data.buffer import Buffer
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.supervised.cloning_data import CloningData, cloning_loss
from psistar.deep.supervised.labeller import Labeller
from psistar.deep.training.method import Method, Needs, Setup
from psistar.deep.training.online import OnlineAlgorithm
from psistar.demos import Demos
from psistar.errors import InputError

DEMONSTRATED_WEIGHT = 0.2
"""Of the cloning loss on the demonstrations, beside that on the labels."""


class State(NamedTuple):
    acting: Optimized[Actor]

    @property
    def actor(self) -> Actor:
        return self.acting.model


@dataclass(frozen=True)
class DAgger(Settings, Method):
    """Cloning on the learner's own states, labelled by an expert that can be asked."""

    expert: Code = None
    """From one observation to the expert's action: module:function, or the folder of a run."""
    queries: Count | None = None
    """Maximum of calls to the expert."""
    least_steps: Natural = 2000
    """Queries before a match may end the run."""
    hidden: tuple[Count, ...] = (128, 128)
    """Layer sizes of the policy."""
    network: Code = None
    """Your own factory for it, as module:function."""
    initial_std: Positive = 0.05
    """Standard deviation of the noise on the learner's continuous actions."""
    learning_rate: Positive = 1e-3
    """Adam's step size."""
    batch_size: Count = 128
    """Labels per update."""
    update_every: Count = 1
    """Queries per update."""
    memory: Count = 200_000
    """Labels that are learned from: the latest this many."""
    envs: Count = 4
    """Environments stepped together."""
    round_steps: Count = 200
    """Queries per round."""

    needs = Needs(actions="optional", whole_action_range=True)

    @property
    def saved_expert(self) -> str | None:
        """The expert's folder, if it is a run."""
        is_run = isinstance(self.expert, str | os.PathLike) and not names_code(self.expert)
        return os.path.realpath(os.path.expanduser(str(self.expert))) if is_run else None

    def resolved(self, context: Context) -> Self:
        return dataclasses.replace(self, expert=self.saved_expert or self.expert)

    def start(self, setup: Setup) -> DAggerAlgorithm:
        if self.expert is None:
            raise InputError("dagger needs an expert to ask. Give --expert module:function or --expert RUN.")
        expert = setup.load_policy(self.saved_expert) if self.saved_expert else resolve(self.expert)
        return DAggerAlgorithm(self, Labeller(expert, setup.problem, setup.labels), setup)

    def update(
        self, state: State, demonstrated: CloningData | None, buffer: Buffer, key: jax.Array
    ) -> tuple[State, Metrics]:
        def step(acting: Optimized, inputs: tuple[jax.Array, Array]) -> tuple[Optimized, Metrics]:
            keys, rate = inputs

            def loss(actor: Actor) -> tuple[Array, Metrics]:
                labelled = cloning_loss(actor, buffer.sample(keys[0], self.batch_size))
                bc = demonstrated.loss(actor, keys[1]) if demonstrated else 0.0
                return labelled + DEMONSTRATED_WEIGHT * bc, {"label_loss": labelled, "cloning_loss": bc}

            return acting.step(optax.adam(rate), loss)

        updates = max(1, self.round_steps // self.update_every)
        keys = jax.random.split(jax.random.split(key, 3)[2], (updates, 2))  # a learner's, as in `play_round`
        # The rate falls within each round, so that the policy that acts is not a noisy iterate.
        rates = np.linspace(self.learning_rate, 0, updates, endpoint=False, dtype=np.float32)
        acting, metrics = scan(step, state.acting, (keys, rates))
        return State(acting), metrics


class DAggerAlgorithm(OnlineAlgorithm):
    def __init__(self, settings: DAgger, labeller: Labeller, setup: Setup) -> None:
        steps = min(settings.round_steps, settings.queries or settings.round_steps)
        schedule = Collection(min(settings.envs, steps), steps, settings.memory, False, 2000, ceiling=200_000)
        design = Architecture(settings.hidden, "relu", settings.network, settings.initial_std)
        super().__init__(setup, design, schedule)
        self._settings, self._labeller, self.least_steps = settings, labeller, settings.least_steps
        self._begin(self.policy, setup.problem.expert)

    def _begin(self, policy: Policy, expert: Buffer) -> None:
        self._start_loop(self._settings.update, self._state(policy), policy, expert)

    def _from_clone(self, state: State) -> State:
        return self._state(self.loop.acting)

    def _state(self, policy: Policy) -> State:
        return State(Optimized.start(policy.actor, optax.adam(self._settings.learning_rate)))

    def _round(self) -> dict[str, float]:
        # No synthetic pairs here: the expert's own labels beat any guesses.
        demonstrated = self._race and CloningData(self._expert, self._race.plain.settings.batch_size)
        return self.loop.step(demonstrated, relabel=self._labeller)

    @property
    def finished(self) -> Reason | None:
        left = (self._settings.queries or math.inf) - self.steps
        return "queries" if left < self.schedule.round_steps else None

    @property
    def queries(self) -> int:
        return self._labeller.queries

    def labels(self) -> Demos | None:
        return self._labeller.demos()

    def snapshot(self) -> Snapshot:
        return super().snapshot().holding(labeller=self._labeller.snapshot())

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._labeller.restore(snapshot.inner("labeller"))

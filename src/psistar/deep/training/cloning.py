"""Behaviour cloning: a method in its own right, and the others' warm start."""

import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
import optax

from psistar.deep.core.arrays import require_finite, to_numpy
from psistar.deep.core.optimize import Optimized
from psistar.deep.core.settings import Count
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.core.usercode import Code
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.offline import ActionErrors, action_errors, split
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.networks import Activation
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.supervised.bc import Cloning, cloning_epoch
from psistar.deep.supervised.cloning_data import CloningData
from psistar.deep.training.method import Algorithm, Method, Needs, Setup
from psistar.demos import Demos

UPDATES_PER_EPOCH = 100
MAX_VALIDATION_ROWS = 2048
MAX_AUGMENTED_UPDATES = 2500
"""Synthetic pairs are too many to overfit, so held-out ones would never stop the training."""


@dataclass(frozen=True)
class BC(Cloning, Method):
    """Behaviour cloning alone. It needs no environment."""

    updates: Count = 30_000
    """Maximum of updates before annealing."""
    hidden: tuple[Count, ...] = (128, 128)
    """Layer sizes of the policy."""
    activation: Activation = "relu"
    """Its nonlinearity."""
    network: Code = None
    """Your own factory for it, as module:function."""

    needs = Needs(task=False)

    def start(self, setup: Setup) -> Algorithm:
        problem = setup.problem
        if problem.task.playable or not (parts := problem.demos and split(problem.demos, setup.seed)):
            return self._clone(setup)
        blind = Problem.of(parts[0], problem.task)
        return CloningWithTwin(self._clone(setup), self._clone(setup._replace(problem=blind)), *parts)

    def _clone(self, setup: Setup) -> "CloningAlgorithm":
        rng = np.random.default_rng(setup.seed)
        design = Architecture(self.hidden, self.activation, self.network, initial_std=0.1)
        return CloningAlgorithm(self, setup, setup.problem.new_policy(rng, design), rng)


@dataclass
class Search:
    """Where early stopping stands, in epochs."""

    epochs: int = 0
    lowest_at: int = 0
    kept_at: int = 0
    annealed: int = 0
    over: bool = False


class CloningAlgorithm(Algorithm):
    """Train until the held-out pairs show overfitting, then anneal the kept actor on all pairs."""

    def __init__(self, settings: Cloning, setup: Setup, policy: Policy, rng: np.random.Generator) -> None:
        self.policy, self.settings, self._setup, self._rng = policy, settings, setup, rng
        self._latest = self._kept = Optimized.start(policy.actor, optax.adamw(settings.learning_rate))
        self._search, self._order, self.cloning = Search(), np.zeros(0, int), True
        self._lowest = np.full(1, np.inf)
        """The loss on each held-out pair, when their mean was lowest."""

    @functools.cached_property
    def data(self) -> CloningData:
        return jax.device_put(self.settings.data(self._setup.problem, self._setup.seed), self._setup.device)

    @property
    def finished(self) -> Reason | None:
        return None if self.cloning else "cloned"

    def iterate(self) -> dict[str, float]:
        settings, search, error = self.settings, self._search, self.data.error
        if not search.epochs:
            self._order = self._rng.permutation(self.data.pairs.capacity)
        if search.over:
            rate = np.linspace(settings.learning_rate, 0, 2 + search.kept_at // 2)[search.annealed]
            self._kept, loss, _ = self._epoch(self._kept, self._order, rate)
            search.annealed += 1
            self.cloning = search.annealed <= search.kept_at // 2
        else:
            training = self._order[self._held_out :]
            self._latest, loss, losses = self._epoch(self._latest, training, settings.learning_rate)
            self._stop_early(losses, settings.updates if error is None else MAX_AUGMENTED_UPDATES)
        metrics = {"cloning_loss": loss}
        if error is not None or self._held_out:
            metrics["validation_loss"] = float(self._lowest.mean() if error is None else error)
        # Only the network learns here; weight decay alone would have moved the standard deviation.
        actor = dataclasses.replace(self.policy.actor, network=to_numpy(self._kept.model.network))
        require_finite(actor, metrics)
        self.policy = self.policy.with_actor(actor)
        return metrics

    @property
    def _held_out(self) -> int:
        return min(int(self.settings.validation * len(self._order)), MAX_VALIDATION_ROWS)

    def _epoch(
        self, actor: Optimized[Actor], pool: np.ndarray, rate: float
    ) -> tuple[Optimized[Actor], float, np.ndarray]:
        rows = self._rng.choice(pool, (UPDATES_PER_EPOCH, self.settings.batch_size))
        validation = self._order[: self._held_out or MAX_VALIDATION_ROWS]
        rate_and_decay = np.array([rate, self.settings.weight_decay], np.float32)
        actor, loss, losses = cloning_epoch(actor, self.data.pairs, rows, validation, rate_and_decay)
        return actor, float(loss), np.asarray(losses)

    def _stop_early(self, losses: np.ndarray, max_updates: int) -> None:
        search = self._search
        search.epochs += 1
        if losses.mean() < self._lowest.mean():
            self._lowest, search.lowest_at = losses, search.epochs
        # A few held-out pairs are a noisy witness, so only two standard errors show overfitting.
        excess = losses - self._lowest
        if excess.mean() <= 2 * excess.std() / math.sqrt(len(excess)):
            self._kept, search.kept_at = self._latest, search.epochs
        updates, waited = (UPDATES_PER_EPOCH * (search.epochs - since) for since in (0, search.lowest_at))
        search.over = updates >= min(max_updates, self.settings.updates) or waited >= self.settings.patience

    def snapshot(self) -> Snapshot:
        facts = {"rng": self._rng.bit_generator.state, "search": dataclasses.asdict(self._search)}
        return Snapshot.of(facts | {"cloning": self.cloning}, state=self._state)

    def restore(self, snapshot: Snapshot) -> None:
        facts, state = snapshot.facts, with_arrays(self._state, snapshot.part("state"))
        self.policy, self._latest, self._kept, self._lowest, self._order = state
        self._rng.bit_generator.state, self.cloning = facts["rng"], facts["cloning"]
        self._search = Search(**facts["search"])

    @property
    def _state(self) -> tuple[Policy, Optimized[Actor], Optimized[Actor], np.ndarray, np.ndarray]:
        return self.policy, self._latest, self._kept, self._lowest, self._order


class CloningWithTwin(Algorithm):
    """The clone learns from all episodes. Its twin is spared some, on which the error is then measured."""

    def __init__(self, clone: CloningAlgorithm, twin: CloningAlgorithm, learned: Demos, held: Demos) -> None:
        self._clone, self._twin, self._learned, self._held = clone, twin, learned, held
        self.policy, self.cloning = clone.policy, True
        self._metrics: dict[str, float] = {}

    @property
    def finished(self) -> Reason | None:
        return None if self.cloning else "cloned"

    def iterate(self) -> dict[str, float]:
        busy = [each for each in (self._clone, self._twin) if each.cloning and each.data]
        with ThreadPoolExecutor(len(busy)) as pool:  # a core for each
            metrics = dict(zip(busy, pool.map(CloningAlgorithm.iterate, busy), strict=True))
        self._metrics = metrics.get(self._clone, self._metrics)
        self.policy, self.cloning = self._clone.policy, self._clone.cloning or self._twin.cloning
        return self._metrics

    def held_out_errors(self) -> ActionErrors | None:
        whole = self._held.labels is not None
        return None if self.cloning else action_errors(self._twin.policy, self._held, self._learned, whole)

    def snapshot(self) -> Snapshot:
        own = self._clone.snapshot()
        return Snapshot(own.facts | {"metrics": self._metrics}, own.arrays).holding(
            twin=self._twin.snapshot()
        )

    def restore(self, snapshot: Snapshot) -> None:
        self._clone.restore(snapshot)
        if "twin" in snapshot.facts:  # runs of earlier formats have none
            self._twin.restore(snapshot.inner("twin"))
        self._metrics = snapshot.facts.get("metrics", {})
        self.policy, self.cloning = self._clone.policy, self._clone.cloning or self._twin.cloning

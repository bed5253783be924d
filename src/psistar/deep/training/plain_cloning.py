"""The plain clone: one observation to one action, fitted with early stopping."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.core.arrays import require_finite, to_numpy
from psistar.deep.core.optimize import Optimized
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.supervised.bc import Cloning, cloning_epoch
from psistar.deep.supervised.cloning_data import CloningData
from psistar.deep.training.method import Algorithm, Setup

UPDATES_PER_EPOCH = 100
MAX_VALIDATION_ROWS = 2048
MAX_AUGMENTED_UPDATES = 2500
"""Synthetic pairs are too many to overfit, so held-out ones would never stop the training."""


def blind_to(policy: Policy, columns: np.ndarray) -> Policy:
    """With no weights from these columns. A column that never varies has no gradient to give it any."""
    if not columns.any() or policy.actor.architecture.network is not None:
        return policy
    return eqx.tree_at(
        lambda each: each.actor.network.layers[0].weight, policy, replace_fn=lambda w: w * ~columns[:, None]
    )


@dataclass
class Search:
    """Where early stopping stands, in epochs."""

    epochs: int = 0
    lowest_at: int = 0
    kept_at: int = 0
    annealed: int = 0
    over: bool = False


class PlainCloning(Algorithm):
    """Train until the held-out pairs show overfitting, then anneal the kept actor on all pairs."""

    def __init__(self, settings: Cloning, setup: Setup, policy: Policy, rng: np.random.Generator) -> None:
        policy = blind_to(policy, setup.problem.constant_columns)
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

"""Behaviour cloning: a baseline in its own right, and the other methods' warm start."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, require_finite, to_numpy
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import Settings
from psistar.deep.core.usercode import Code
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.networks import Activation
from psistar.deep.policies.policy import Actor, Architecture
from psistar.deep.supervised.augmentation import CloningData, as_they_are, can_teach, teach

UPDATES_PER_EPOCH = 100
"""Updates between two looks at the validation loss."""
MOST_VALIDATION_ROWS = 2048
MOST_TAUGHT_UPDATES = 2500
"""Imagined pairs are too many to overfit, so held-out ones would never end the search."""


def cloning_loss(actor: Actor, batch: Batch) -> Array:
    return actor(batch.state).cloning_loss(batch.action).mean()


class Fit(NamedTuple):
    actor: Actor
    metrics: dict[str, float]


@dataclass(frozen=True)
class Cloning(Settings):
    """Supervised learning of the expert's actions."""

    learning_rate: float = 2e-3
    """AdamW's step size."""
    weight_decay: float | None = None
    """AdamW's weight decay. By default it is 1 up to 200 pairs, and falls with the root of their number."""
    batch_size: int = 128
    """Pairs per update."""
    validation: float = 0.1
    """Share of the pairs held out to find how long to train. The last part of training uses them too."""
    updates: int = 8000
    """Most updates before that last part."""
    patience: int = 2000
    """Updates without a lower validation loss after which the search ends."""

    teacher: bool = True
    """Where continuous actions are scarce, also clone a Gaussian process's guesses around the pairs."""

    def lessons(self, expert: Buffer, actions: ArraySpec, seed: int, device: Any) -> CloningData:
        """What to clone: the demonstrations, among many imagined pairs where a teacher can help."""
        if self.teacher and actions.kind == "real" and can_teach(expert):
            return jax.device_put(teach(to_numpy(expert), np.random.default_rng([seed, 3])), device)
        return jax.device_put(as_they_are(expert), device)

    def fit(
        self,
        actor: Actor,
        lessons: CloningData,
        rng: np.random.Generator,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> Fit:
        """Train until the held-out pairs show overfitting, then briefly on all pairs at a falling rate."""
        expert, taught = lessons.pairs, lessons.error is not None
        order = rng.permutation(expert.capacity)
        updates = min(self.updates, MOST_TAUGHT_UPDATES) if taught else self.updates
        held_out = min(int(self.validation * len(order)), MOST_VALIDATION_ROWS)
        training, validation = order[held_out:], order[: held_out or MOST_VALIDATION_ROWS]
        decay = min(1, math.sqrt(200 / len(order))) if self.weight_decay is None else self.weight_decay

        def epoch(
            trained: Optimized[Actor], pool: np.ndarray, rate: float
        ) -> tuple[Optimized[Actor], Array, Array]:
            rows = rng.choice(pool, (UPDATES_PER_EPOCH, self.batch_size))
            return _epoch(trained, expert, rows, validation, np.array([rate, decay], np.float32))

        trained = kept = Optimized.start(actor, optax.adamw(self.learning_rate))
        least, least_at, kept_at = np.full(len(validation), np.inf), 0, 0
        for at in range(1, 1 + math.ceil(updates / UPDATES_PER_EPOCH)):
            trained, _, losses = epoch(trained, training, self.learning_rate)
            losses = np.asarray(losses)
            if losses.mean() < least.mean():
                least, least_at = losses, at
            if not _clearly_worse(losses, least):
                kept, kept_at = trained, at
            if (at - least_at) * UPDATES_PER_EPOCH >= self.patience or out_of_time():
                break
        for rate in np.linspace(self.learning_rate, 0, 2 + kept_at // 2)[:-1]:
            kept, loss, _ = epoch(kept, order, rate)
            if out_of_time():
                break
        metrics = {"cloning_loss": float(loss)}
        if taught or held_out:
            metrics["validation_loss"] = float(lessons.error if taught else least.mean())
        require_finite(kept.model, metrics)
        # Only the network learns here; weight decay alone would have moved the spread.
        return Fit(dataclasses.replace(actor, network=to_numpy(kept.model.network)), metrics)


def _clearly_worse(losses: np.ndarray, least: np.ndarray) -> bool:
    """By two standard errors over the same pairs: a few held-out pairs are a noisy witness."""
    excess = losses - least
    return not excess.mean() <= 2 * excess.std() / math.sqrt(len(excess))


@eqx.filter_jit
def _epoch(
    trained: Optimized[Actor], expert: Buffer, rows: Array, validation: Array, rate_and_decay: Array
) -> tuple[Optimized[Actor], Array, Array]:
    """The trained actor, its mean training loss, and its loss on each held-out pair."""
    optimiser = optax.adamw(rate_and_decay[0], weight_decay=rate_and_decay[1])

    def step(trained: Optimized[Actor], rows: Array) -> tuple[Optimized[Actor], Array]:
        batch = expert.at(rows, 0)
        return trained.step(optimiser, lambda actor: (loss := cloning_loss(actor, batch), loss))

    trained, loss = scan(step, trained, rows)
    held_out = expert.at(validation, 0)
    return trained, loss, trained.model(held_out.state).cloning_loss(held_out.action)


@dataclass(frozen=True)
class BC(Cloning):
    """Behaviour cloning alone. It needs no environment."""

    updates: int = 30_000
    """Most updates before the last part of training."""
    hidden: tuple[int, ...] = (128, 128)
    """Layer sizes of the policy."""
    activation: Activation = "relu"
    """Its nonlinearity."""
    network: Code = None
    """Your own factory for it, as module:function."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, self.activation, self.network, initial_std=0.1)

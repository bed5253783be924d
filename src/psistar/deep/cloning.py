"""Behaviour cloning: a baseline in its own right, and the other methods' warm start."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.arrays import Array, to_numpy
from psistar.deep.buffer import Batch, Buffer
from psistar.deep.descent import Trained, scan
from psistar.deep.networks import Activation
from psistar.deep.policy import Actor, Architecture
from psistar.deep.ranges import Checked
from psistar.deep.usercode import Code

UPDATES_PER_EPOCH = 100
"""Updates between two looks at the validation loss."""
MOST_VALIDATION_ROWS = 2048


def cloning_loss(actor: Actor, batch: Batch) -> Array:
    return actor(batch.state).cloning_loss(batch.action).mean()


class Fit(NamedTuple):
    actor: Actor
    metrics: dict[str, float]


@dataclass(frozen=True)
class Cloning(Checked):
    """Supervised learning of the expert's actions."""

    learning_rate: float = 2e-3
    """AdamW's step size."""
    weight_decay: float = 0.1
    """AdamW's weight decay."""
    batch_size: int = 128
    """Pairs per update."""
    validation: float = 0.1
    """Share of the pairs held out to find how long to train. The last part of training uses them too."""
    updates: int = 3000
    """Most updates."""
    patience: int = 1000
    """Updates without a lower validation loss after which the search ends."""

    def fit(self, actor: Actor, expert: Buffer, rng: np.random.Generator) -> Fit:
        """Train while the validation loss falls, then from the best actor on all pairs, at a falling rate."""
        order = rng.permutation(expert.capacity)
        held_out = min(int(self.validation * len(order)), MOST_VALIDATION_ROWS)
        training, validation = order[held_out:], order[: held_out or MOST_VALIDATION_ROWS]
        expert = jax.device_put(expert)

        def epoch(
            trained: Trained[Actor], pool: np.ndarray, rate: float
        ) -> tuple[Trained[Actor], float, float]:
            rows = rng.choice(pool, (UPDATES_PER_EPOCH, self.batch_size))
            trained, *losses = _epoch(self, trained, expert, rows, validation, np.array(rate, np.float32))
            return trained, *map(float, losses)  # type: ignore[return-value]

        trained = best = Trained.start(actor, self.optimiser())
        least, best_updates = np.inf, 0
        for updates in range(UPDATES_PER_EPOCH, self.updates + UPDATES_PER_EPOCH, UPDATES_PER_EPOCH):
            trained, _, validation_loss = epoch(trained, training, 1.0)
            if validation_loss < least:
                best, least, best_updates = trained, validation_loss, updates
            if updates - best_updates >= self.patience or not np.isfinite(validation_loss):
                break
        for rate in np.linspace(1, 0, 2 + best_updates // (2 * UPDATES_PER_EPOCH))[:-1]:
            best, training_loss, _ = epoch(best, order, rate)
        metrics = {"cloning_loss": training_loss} | ({"validation_loss": least} if held_out else {})
        # Only the network learns here; weight decay alone would have moved the spread.
        return Fit(dataclasses.replace(actor, network=to_numpy(best.model.network)), metrics)

    def optimiser(self, rate: Any = 1.0) -> optax.GradientTransformation:
        return optax.adamw(self.learning_rate * rate, weight_decay=self.weight_decay)


@eqx.filter_jit
def _epoch(
    settings: Cloning, trained: Trained[Actor], expert: Buffer, rows: Array, validation: Array, rate: Array
) -> tuple[Trained[Actor], Array, Array]:
    def step(trained: Trained[Actor], rows: Array) -> tuple[Trained[Actor], Array]:
        batch = expert.at(rows, 0)
        return trained.step(
            settings.optimiser(rate), lambda actor: (loss := cloning_loss(actor, batch), loss)
        )

    trained, loss = scan(step, trained, rows)
    return trained, loss, cloning_loss(trained.model, expert.at(validation, 0))


@dataclass(frozen=True)
class BC(Cloning):
    """Behaviour cloning alone. It needs no environment."""

    updates: int = 30_000
    """Most updates."""
    hidden: tuple[int, ...] = (128, 128)
    """Layer sizes of the policy."""
    activation: Activation = "tanh"
    """Its nonlinearity."""
    network: Code = None
    """Your own factory for it, as module:function."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, self.activation, self.network, initial_std=0.1)

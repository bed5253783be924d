"""Behaviour cloning's settings, its data, and one epoch of it."""

import math
from dataclasses import dataclass
from typing import Any, Self

import equinox as eqx
import numpy as np
import optax

from psistar.deep.core.arrays import Array
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import (
    BelowOne,
    Context,
    Count,
    Natural,
    NotNegative,
    Positive,
    Settings,
    auto,
)
from psistar.deep.data.buffer import Buffer
from psistar.deep.data.problem import Problem
from psistar.deep.policies.policy import Actor
from psistar.deep.policies.recipe import Recipe
from psistar.deep.supervised.augmentation import SYNTHETIC_ROWS, augmentable, augmented
from psistar.deep.supervised.cloning_data import CloningData, cloning_loss
from psistar.errors import InputError

USUAL_PAIRS, MAX_UPDATES = 200, 15_000
USUAL_ERROR, WEIGHTS = 0.002, (0.3, 30.0)
RECORDED_WEIGHT = 5.0
"""Of pairs with no synthetic ones among them. They hold the policy only where the expert went."""


@dataclass(frozen=True)
class Cloning(Settings):
    """Supervised learning of the expert's actions."""

    learning_rate: Positive = 2e-3
    """AdamW's step size."""
    weight_decay: NotNegative = auto(1.0)
    """AdamW's weight decay. By default it is 1 up to 200 pairs, and falls with the root of their number."""
    batch_size: Count = 128
    """Pairs per update."""
    validation: BelowOne = 0.1
    """Share of the pairs held out for early stopping. The annealing that follows uses them too."""
    updates: Count = auto(8000)
    """Maximum of updates before annealing, and of each candidate's. By default 8,000, or half the pairs."""
    patience: Count = 2000
    """Updates without a lower validation loss after which annealing begins."""
    teacher: bool = True
    """Where continuous actions are scarce, add synthetic pairs that a Gaussian process labels."""
    candidates: Count = 8
    """The most clones that race, for a task with a goal. With 1 there is just the plain clone."""
    chunk: Count | None = None
    """Future actions that are predicted together. This and the next six are raced unless they are set."""
    execute: Count | None = None
    """How many of those are taken before the next prediction."""
    history: Natural | None = None
    """Earlier observations that the policy sees."""
    modes: Count | None = None
    """Alternative chunks that it predicts, of which it takes the likeliest."""
    relations: bool | None = None
    """Whether it sees the differences of columns that keep step."""
    sparsity: NotNegative | None = None
    """Weight of the group lasso that switches inputs off."""
    hindsight: bool | None = None
    """Whether it learns to steer to wherever the expert went, and is then aimed at the goal's centre."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.execute or 1) > (self.chunk or math.inf):
            raise InputError(f"execute is {self.execute}, and cannot be more than the chunk of {self.chunk}.")

    @property
    def fixed(self) -> dict[str, Any]:
        """The choices of a candidate's recipe that are set."""
        return {name: value for name in vars(Recipe()) if (value := getattr(self, name, None)) is not None}

    def resolved(self, context: Context) -> Self:
        pairs = context.pairs + SYNTHETIC_ROWS * (self.teacher and context.augmentable)
        updates = max(int(self.updates), min(context.pairs // 2, MAX_UPDATES))
        return self.filled(weight_decay=min(1, math.sqrt(USUAL_PAIRS / pairs)), updates=updates)

    def data(self, problem: Problem, seed: int) -> CloningData:
        """The better the pairs are, the less a learned reward has to add, and the more they weigh."""
        expert = problem.expert
        if not (self.teacher and augmentable(problem)):
            return CloningData(expert, self.batch_size, np.float32(RECORDED_WEIGHT))
        pairs, error = augmented(expert, np.random.default_rng([seed, 3]))
        # As in a Gaussian log-likelihood: a sum over the actions, divided by the variance of the error.
        weight = np.clip(problem.actions.spec.width * USUAL_ERROR / (error + 1e-9), *WEIGHTS)
        return CloningData(pairs, self.batch_size, np.float32(weight), np.float32(error))


@eqx.filter_jit
def cloning_epoch(
    optimized: Optimized[Actor], pairs: Buffer, rows: Array, validation: Array, rate_and_decay: Array
) -> tuple[Optimized[Actor], Array, Array]:
    """After the batches `rows`: the actor, its mean training loss, and its loss on each held-out pair."""
    optimiser = optax.adamw(rate_and_decay[0], weight_decay=rate_and_decay[1])

    def step(optimized: Optimized[Actor], rows: Array) -> tuple[Optimized[Actor], Array]:
        batch = pairs.at(rows, 0)
        return optimized.step(optimiser, lambda actor: (loss := cloning_loss(actor, batch), loss))

    optimized, loss = scan(step, optimized, rows)
    held_out = pairs.at(validation, 0)
    return optimized, loss, optimized.model(held_out.state).cloning_loss(held_out.action)

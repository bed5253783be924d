"""Cloning without actions: an inverse dynamics model a = I(s, s') guesses them (Torabi et al. 2018).

It learns from the learner's own transitions, so its guesses improve as the learner nears the expert.
"""

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.data.view import View
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.supervised.cloning_data import cloning_loss

DESIGN = Architecture(hidden=(128, 128), activation="relu")
OPTIMISER = optax.adam(2e-3)
BATCH_SIZE = 128
UPDATE_EVERY = 8


class InverseModel(eqx.Module):
    guesser: Optimized[Actor]
    view: View

    @classmethod
    def create(cls, rng: np.random.Generator, policy: Policy, expert: Buffer) -> InverseModel:
        view, spec = View.of(expert), policy.actions.spec
        guesser = Actor(
            DESIGN.build(rng, view.layout, spec.width), np.zeros(0, np.float32), spec.sizes, DESIGN
        )
        return cls(Optimized.start(guesser, OPTIMISER), view)

    def update(self, key: jax.Array, learner: Buffer, round_steps: int) -> tuple[InverseModel, Metrics]:
        def step(optimized: Optimized[Actor], key: jax.Array) -> tuple[Optimized[Actor], Array]:
            batch = learner.sample(key, BATCH_SIZE)
            batch = batch._replace(state=self.view(batch))
            return optimized.step(OPTIMISER, lambda guess: (loss := cloning_loss(guess, batch), loss))

        guesser, loss = scan(step, self.guesser, jax.random.split(key, max(1, round_steps // UPDATE_EVERY)))
        return InverseModel(guesser, self.view), {"inverse_loss": loss}

    def label(self, batch: Batch) -> Batch:
        return batch._replace(action=self.guesser.model(self.view(batch)).mode())

"""Cloning without the expert's actions: an inverse model a = I(s, s') guesses them (Torabi et al. 2018).

It learns from the learner's own transitions, so its guesses improve as the learner nears the expert.
"""

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.core.arrays import Array
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.learners.learner import Metrics
from psistar.deep.policies.networks import make_network
from psistar.deep.policies.policy import Actor, Architecture, Policy
from psistar.deep.rewards.view import View

DESIGN = Architecture(hidden=(128, 128), activation="relu")
OPTIMISER = optax.adam(2e-3)
BATCH_SIZE = 128
UPDATE_EVERY = 8


class InverseModel(eqx.Module):
    guesser: Optimized[Actor]
    view: View

    @classmethod
    def create(cls, rng: np.random.Generator, policy: Policy, expert: Buffer) -> "InverseModel":
        view, field = View.of(expert), policy.actions.field
        network = make_network(rng, view.layout, field.width, DESIGN.hidden, DESIGN.activation)
        return cls(
            Optimized.start(Actor(network, np.zeros(0, np.float32), field.sizes, DESIGN), OPTIMISER), view
        )

    def update(self, key: jax.Array, learner: Buffer, round_steps: int) -> tuple["InverseModel", Metrics]:
        def step(trained: Optimized[Actor], key: jax.Array) -> tuple[Optimized[Actor], Array]:
            batch = learner.sample(key, BATCH_SIZE)
            inputs = self.view(batch)
            return trained.step(
                OPTIMISER, lambda guess: (loss := guess(inputs).cloning_loss(batch.action).mean(), loss)
            )

        guesser, loss = scan(step, self.guesser, jax.random.split(key, max(1, round_steps // UPDATE_EVERY)))
        return InverseModel(guesser, self.view), {"inverse_loss": loss}

    def label(self, batch: Batch) -> Batch:
        return batch._replace(action=self.guesser.model(self.view(batch)).mode())

"""Cloning without the expert's actions: an inverse model a = I(s, s') guesses them (Torabi et al. 2018).

It learns from the learner's own transitions, so its guesses improve as the learner nears the expert.
"""

import equinox as eqx
import jax
import numpy as np
import optax

from psistar.deep.adversaries.view import View
from psistar.deep.arrays import Array
from psistar.deep.buffer import Batch, Buffer
from psistar.deep.descent import Trained, scan
from psistar.deep.networks import make_network
from psistar.deep.players import Metrics
from psistar.deep.policy import Actor, Architecture, Policy

DESIGN = Architecture(hidden=(128, 128), activation="relu")
OPTIMISER = optax.adam(2e-3)
BATCH_SIZE = 128
UPDATE_EVERY = 8


class InverseModel(eqx.Module):
    guesser: Trained[Actor]
    view: View

    @classmethod
    def create(cls, rng: np.random.Generator, policy: Policy, expert: Buffer) -> "InverseModel":
        view, field = View.of(expert), policy.actions.field
        network = make_network(rng, view.layout, field.width, DESIGN.hidden, DESIGN.activation)
        return cls(
            Trained.start(Actor(network, np.zeros(0, np.float32), field.sizes, DESIGN), OPTIMISER), view
        )

    def update(self, key: jax.Array, learner: Buffer, round_steps: int) -> tuple["InverseModel", Metrics]:
        def step(trained: Trained[Actor], key: jax.Array) -> tuple[Trained[Actor], Array]:
            batch = learner.sample(key, BATCH_SIZE)
            inputs = self.view(batch)
            return trained.step(
                OPTIMISER, lambda guess: (loss := guess(inputs).cloning_loss(batch.action).mean(), loss)
            )

        guesser, loss = scan(step, self.guesser, jax.random.split(key, max(1, round_steps // UPDATE_EVERY)))
        return InverseModel(guesser, self.view), {"inverse_loss": loss}

    def label(self, batch: Batch) -> Batch:
        return batch._replace(action=self.guesser.model(self.view(batch)).mode())

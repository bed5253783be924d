"""Generative adversarial imitation learning (Ho & Ermon 2016): ψ* is the Jensen-Shannon divergence."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import equinox as eqx
import jax
import numpy as np

from psistar.deep.core.arrays import Array
from psistar.deep.core.settings import Context, NotNegative, Positive, auto
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.data.view import View
from psistar.deep.rewards.adversary import Game, Reward
from psistar.deep.rewards.discriminator import Discriminating, State

USUAL_COLUMNS = 20
"""The width of a gait's state up to which the gradient penalty stays as it is."""


class Discriminator(eqx.Module):
    network: Any
    view: View

    def inputs(self, batch: Batch) -> Array:
        return jax.lax.stop_gradient(self.view(batch))

    def __call__(self, inputs: Array) -> Array:
        return self.network(inputs)[:, 0]


@dataclass(frozen=True)
class GAIL(Discriminating):
    """A discriminator tells the expert from the learner, and the learner is paid for fooling it."""

    reward_form: Literal["softplus", "logit"] = "softplus"
    """The reward is the paper's −log(1 − σ(h)) = softplus(h), or the logit h itself."""
    goal_weight: NotNegative = auto(3.0)
    """Weight of closeness to any demonstrated goal, beside that. By default 3, and 0 with no cloning."""
    action_weight: Positive = auto(1.0)
    """The discriminator sees actions times this. For a gait from scratch it is as the critics' is."""

    def resolved(self, context: Context) -> Self:
        gail = self if context.cloned else self.filled(goal_weight=0.0)
        if context.from_scratch and context.shows_actions:
            gail = gail.filled(action_weight=context.action_weight)
        elif context.from_scratch:  # on states alone, a smoother reward pays well for just staying up
            gail = gail.filled(gradient_penalty=0.1)
        elif context.gait:  # spread over more columns, the same reward has a shorter gradient
            width = max(1, context.columns / USUAL_COLUMNS)
            gail = gail.filled(gradient_penalty=gail.gradient_penalty * width)
        return Discriminating.resolved(gail, context)

    @property
    def corrects(self) -> bool:  # type: ignore[override]
        return self.network is None

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> State:
        view = View.of(expert, self.action_weight)
        return self.start(Discriminator(self.architecture.build(rng, view.layout, 1), view))

    def reward(self, state: State, batch: Batch) -> Reward:
        discriminator = state.scorer.model
        step, absorbing = discriminator(discriminator.view(batch)) + state.alive, state.absorbing
        if self.reward_form == "softplus":
            step, absorbing = jax.nn.softplus(step), jax.nn.softplus(absorbing)
        return Reward(step, absorbing if self.absorbing else 0.0)

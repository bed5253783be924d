"""A clone with a sense of time: from a short history to one of several chunks of future actions."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, Module, clip, namespace, one_hot
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.distributions import Categorical, censored_error
from psistar.deep.policies.features import Columns, Features
from psistar.deep.policies.policy import Actor, State
from psistar.deep.policies.recipe import Recipe

TEMPERATURE = 0.04
"""The scale of each mode's Laplace density."""
DECAY = 0.9
"""Of each further action's weight in a chunk."""
CORRECTION = 0.25
"""The most that a residual moves an action, in units of the head's scale."""


def mixture_loss(logits: Array, errors: Array) -> Array:
    """−τ log Σₖ pₖ exp(−eₖ/τ), from (N, modes) each. Only the modes near the expert's answer for it."""
    return -TEMPERATURE * jax.nn.logsumexp(jax.nn.log_softmax(logits) - errors / TEMPERATURE, axis=1)


class Planner(Module):
    """A real action is anchor(state) + scale · output: an anchor makes a target relative to the state."""

    features: Features
    network: Any
    anchor: Columns
    scale: Array
    residual: Actor | None
    """It corrects each planned action, once practice has taught it to."""
    recipe: Recipe = eqx.field(static=True)
    sizes: tuple[int, ...] = eqx.field(static=True)
    architecture: Architecture = eqx.field(static=True)

    def modes(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """Each mode's logit (N, modes), and its encoded actions (N, modes, chunk, width)."""
        xp, modes, outputs = namespace(states), self.recipe.modes, self.network(inputs)
        chunks = xp.reshape(outputs[:, modes:], (-1, modes, self.recipe.chunk, self.anchor.size))
        return outputs[:, :modes], chunks * self.scale + self.anchor(states)[:, None, None, :]

    def loss(self, states: Array, inputs: Array, actions: Array, known: Array) -> Array:
        """For the next actions (N, chunk, entries), of which those past an episode's end are not `known`."""
        logits, chunks = self.modes(states, inputs)
        if self.sizes:
            flat = Categorical(chunks.reshape(-1, sum(self.sizes)), self.sizes)
            chosen = jnp.broadcast_to(actions[:, None], (*chunks.shape[:3], len(self.sizes)))
            wanted = one_hot(chosen.reshape(-1, len(self.sizes)), self.sizes)
            errors = flat.cloning_loss(wanted).reshape(chunks.shape[:3])
        else:
            errors = abs(censored_error(chunks, actions[:, None]) / self.scale).mean(axis=-1)
        weights = DECAY ** np.arange(self.recipe.chunk, dtype=np.float32)
        return mixture_loss(logits, (errors * (known * weights / weights.sum())[:, None]).sum(axis=-1))

    def initial_state(self, count: int, columns: int) -> State:
        history, execute = self.recipe.history, self.recipe.execute
        shapes = {"history": (history, columns), "plan": (execute - 1, self.anchor.size)}
        held = {name: np.zeros((count, *shape), np.float32) for name, shape in shapes.items() if shape[0]}
        return {"step": np.zeros(count, np.int64)} | held if held else {}

    def plan(self, states: Array, state: State, rng: Any = None) -> tuple[Array, Array, State]:
        """The inputs, the encoded actions that are due, and the next state. With `rng`, a mode is drawn."""
        xp, recipe, after = namespace(states), self.recipe, {}
        earlier = []
        if recipe.history:  # an episode starts as if all had been at rest
            history = xp.where((state["step"] == 0)[:, None, None], states[:, None, :], state["history"])
            earlier = [history[:, back, :] for back in range(recipe.history)]
            after["history"] = xp.stack([states, *earlier[:-1]], axis=1)
        inputs = self.features(states, earlier)
        if recipe.stateful:
            after["step"] = state["step"] + 1
        if recipe.execute == 1:
            return inputs, self.likeliest(states, inputs, rng)[:, 0, :], after
        due = state["step"] % recipe.execute == 0
        plan = xp.concat([state["plan"], state["plan"][:, :1, :]], axis=1)
        if xp is not np or due.any():
            plan = xp.where(due[:, None, None], self.likeliest(states, inputs, rng), plan)
        return inputs, plan[:, 0, :], after | {"plan": plan[:, 1:, :]}

    def likeliest(self, states: Array, inputs: Array, rng: Any = None) -> Array:
        """The part of that mode's chunk that is executed."""
        xp, (logits, chunks) = namespace(states), self.modes(states, inputs)
        gate = Categorical(logits, (self.recipe.modes,))
        chosen = gate.mode() if rng is None else gate.draw(rng)
        executed = xp.sum(chunks[:, :, : self.recipe.execute, :] * chosen[:, :, None, None], axis=1)
        return executed if self.sizes else clip(executed, -1.0, 1.0)

    def __call__(self, states: Array, state: State, rng: Any = None) -> tuple[Array, State]:
        inputs, planned, state = self.plan(states, state, rng)
        if self.residual is None:
            return planned, state
        return self.corrected(planned, self.residual(self.situation(states, inputs, planned)).mode()), state

    def situation(self, states: Array, inputs: Array, planned: Array) -> Array:
        """What a residual sees."""
        return namespace(inputs).concat([inputs, (planned - self.anchor(states)) / self.scale], axis=1)

    @property
    def reach(self) -> Array:
        return CORRECTION * self.scale

    def corrected(self, planned: Array, residual: Array) -> Array:
        return planned + self.reach * residual

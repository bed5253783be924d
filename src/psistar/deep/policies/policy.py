"""The policy: normalizer, network and action scaler. One forward pass serves acting and learning."""

import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, Module, namespace
from psistar.deep.envs.masks import MASK, flat_mask
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.distributions import Categorical, Distribution, Gaussian, masked
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.recipe import Recipe
from psistar.demos.spaces import leaves
from psistar.errors import InputError

State = dict[str, Array]
"""What a policy keeps from one step to the next, with a row for each episode."""


class Actor(Module):
    """The part of a policy that learns: from states (N, columns) to π(·|s)."""

    network: Any
    log_std: Array
    sizes: tuple[int, ...] = eqx.field(static=True)
    architecture: Architecture = eqx.field(static=True)

    def __call__(self, states: Array, mask: Array | None = None) -> Distribution:
        outputs = self.network(states)
        if self.sizes:
            return Categorical(masked(outputs, mask), self.sizes)
        if not self.architecture.squashed:
            return Gaussian(outputs, self.log_std, squashed=False)
        width = self.log_std.shape[0]
        # log σ stays within (−5, 1), and starts at `self.log_std`.
        log_std = 3 * namespace(outputs).tanh((outputs[:, width:] + self.log_std + 2) / 3) - 2
        return Gaussian(outputs[:, :width], log_std, squashed=True)


class Policy(Module):
    normalizer: ObservationNormalizer
    actor: Actor
    actions: ActionScaler

    @classmethod
    def create(
        cls,
        rng: np.random.Generator,
        normalizer: ObservationNormalizer,
        actions: ActionScaler,
        design: Architecture,
    ) -> Policy:
        width, sizes = actions.spec.width, actions.spec.sizes
        outputs = 2 * width if design.squashed and not sizes else width
        network = design.build(rng, normalizer.layout, outputs)
        log_std = np.full(0 if sizes else width, math.log(design.initial_std), np.float32)
        return cls(normalizer, Actor(network, log_std, sizes, design), actions)

    def __call__(
        self, observation: Any, rng: np.random.Generator | None = None, action_mask: Any = None
    ) -> Any:
        """The action for one observation or a batch, in the task's own units. With `rng`, a sampled one."""
        return self._answer(lambda batch: self.act(batch, rng), observation, action_mask)

    def episode(self, rng: np.random.Generator | None = None) -> Callable[..., Any]:
        """A function of (observation, action_mask=None) for one episode. It keeps any history and plan.

        Given batches, it plays that many episodes in step.
        """
        return functools.partial(self._answer, self.controller(rng))

    def _answer(self, act: Callable[[Observations], Array], observation: Any, action_mask: Any = None) -> Any:
        batch, single = as_batch(self.normalizer, observation)
        if action_mask is not None:
            mask, width = flat_mask(action_mask), sum(self.actor.sizes)
            if mask.shape[-1:] != (width,):
                raise InputError(
                    f"the action mask has shape {mask.shape}, and the policy has {width} choices."
                )
            batch[MASK] = mask.reshape(-1, width)
        actions = act(batch)
        return actions[0] if single else actions

    def controller(self, rng: np.random.Generator | None = None) -> Callable[[Observations], Array]:
        """The same for batches that need no checking."""
        state = None

        def act(observations: Observations) -> Array:
            nonlocal state
            state = state or self.initial_state(len(next(iter(observations.values()))))
            actions, state = self.step(observations, state, rng)
            return actions

        return act

    @property
    def recipe(self) -> Recipe | None:
        """None for a plain policy."""
        return None

    def initial_state(self, count: int) -> State:
        """That of `count` episodes at their start: all zeros."""
        return {}

    def step(self, observations: Observations, state: State, rng: Any = None) -> tuple[Array, State]:
        return self.act(observations, rng), state

    def planned(self, observations: Observations, *earlier: Observations) -> Array:
        """The first actions of a new plan, given the observations of its history, the latest first."""
        return self.act(observations)

    def act(self, observations: Observations, rng: Any = None) -> Array:
        """The most likely actions for a batch, or with `rng` sampled ones, in the task's own units."""
        if rng is not None:
            return self.actions.decode(self.explore(observations, rng)[1])
        return self.actions.decode(self.actor(self.normalizer(observations), observations.get(MASK)).mode())

    def explore(self, observations: Observations, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws for a batch, and their encoded actions."""
        distribution = self.actor(self.normalizer(observations), observations.get(MASK))
        draw = distribution.draw(rng)
        return draw, distribution.action(draw)

    def with_actor(self, actor: Actor) -> Policy:
        return Policy(self.normalizer, actor, self.actions)


def as_batch(normalizer: ObservationNormalizer, observation: Any) -> tuple[Observations, bool]:
    """A user's observation or batch as checked leaves with a batch axis, and whether it was just one."""
    given, batch, single = leaves(observation), {}, False
    for spec in normalizer.specs:
        if spec.path not in given:
            raise InputError(f"the observation lacks {spec.path!r}; it has {', '.join(given)}.")
        leaf = np.asarray(given[spec.path])
        single = leaf.shape == spec.shape
        if not single and leaf.shape[1:] != spec.shape:
            raise InputError(
                f"{spec.path!r} has shape {leaf.shape}. It must be {spec.shape}, or a batch of those."
            )
        batch[spec.path] = leaf[None] if single else leaf
    return batch, single

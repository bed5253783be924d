"""The policy: normaliser, network and action bounds. One forward pass serves acting and learning."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, Module, namespace, with_arrays
from psistar.deep.core.usercode import Code
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.distributions import Categorical, Distribution, Gaussian
from psistar.deep.policies.networks import Activation, make_network
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.demos.spaces import leaves
from psistar.errors import InputError


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...]
    activation: Activation
    network: Code = None
    initial_std: float = 1.0
    squashed: bool = False
    """SAC's Gaussian: passed through tanh, with a spread that depends on the state."""


class Actor(Module):
    """The part of a policy that learns: from encoded states to π(·|s)."""

    network: Any
    log_std: Array
    sizes: tuple[int, ...] = eqx.field(static=True)
    architecture: Architecture = eqx.field(static=True)

    def __call__(self, states: Array) -> Distribution:
        outputs = self.network(states)
        if self.sizes:
            return Categorical(outputs, self.sizes)
        if not self.architecture.squashed:
            return Gaussian(outputs, self.log_std, squashed=False)
        width = self.log_std.shape[0]
        # log σ stays within (−5, 1), and starts at `self.log_std`.
        log_std = 3 * namespace(outputs).tanh((outputs[:, width:] + self.log_std + 2) / 3) - 2
        return Gaussian(outputs[:, :width], log_std, squashed=True)


class Policy(Module):
    encoder: ObservationNormalizer
    actor: Actor
    actions: ActionScaler

    @classmethod
    def create(
        cls,
        rng: np.random.Generator,
        encoder: ObservationNormalizer,
        actions: ActionScaler,
        design: Architecture,
    ) -> "Policy":
        width, sizes = actions.field.width, actions.field.sizes
        outputs = 2 * width if design.squashed and not sizes else width
        network = make_network(rng, encoder.layout, outputs, design.hidden, design.activation, design.network)
        log_std = np.full(0 if sizes else width, math.log(design.initial_std), np.float32)
        return cls(encoder, Actor(network, log_std, sizes, design), actions)

    def __call__(self, observation: Any, rng: np.random.Generator | None = None) -> Any:
        """The action for one observation or a batch, in the task's own units. With `rng`, a sampled one."""
        batch, single = as_batch(self.encoder, observation)
        actions = self.act(batch) if rng is None else self.actions.decode(self.explore(batch, rng)[1])
        return actions[0] if single else actions

    def act(self, observations: Observations) -> Array:
        """The most likely actions for a batch, in the task's own units."""
        return self.actions.decode(self.actor(self.encoder(observations)).mode())

    def explore(self, observations: Observations, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws for a batch, and their encoded actions."""
        distribution = self.actor(self.encoder(observations))
        draw = distribution.draw(rng)
        return draw, distribution.action(draw)

    def with_actor(self, actor: Actor) -> "Policy":
        return Policy(self.encoder, actor, self.actions)

    def describe(self) -> dict[str, Any]:
        """Everything but the arrays, as JSON."""
        design = self.actor.architecture
        return {
            "observations": [dataclasses.asdict(field) for field in self.encoder.fields],
            "action": dataclasses.asdict(self.actions.field),
            "architecture": vars(design) | {"network": design.network is not None},
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], network: Code) -> "Policy":
        design = description["architecture"]
        if design["network"] and network is None:
            raise InputError("this policy has a network of your own. Pass its factory as network=.")
        architecture = Architecture(**design | {"hidden": tuple(design["hidden"]), "network": network})
        return with_arrays(
            cls.create(np.random.default_rng(0), *blank_codecs(description), architecture), arrays
        )


def blank_codecs(description: dict[str, Any]) -> tuple[ObservationNormalizer, ActionScaler]:
    """Those of a described policy, with their arrays still to be filled in."""
    fields, unset = tuple(map(ArraySpec.from_json, description["observations"])), np.zeros(0)
    return ObservationNormalizer(fields, unset, unset), ActionScaler(
        ArraySpec.from_json(description["action"]), unset, unset
    )


def as_batch(encoder: ObservationNormalizer, observation: Any) -> tuple[Observations, bool]:
    """A user's observation or batch as checked leaves with a batch axis, and whether it was just one."""
    given, batch, single = leaves(observation), {}, False
    for field in encoder.fields:
        if field.path not in given:
            raise InputError(f"the observation lacks {field.path!r}; it has {', '.join(given)}.")
        leaf = np.asarray(given[field.path])
        single = leaf.shape == field.shape
        if not single and leaf.shape[1:] != field.shape:
            raise InputError(
                f"{field.path!r} has shape {leaf.shape}. It must be {field.shape}, or a batch of those."
            )
        batch[field.path] = leaf[None] if single else leaf
    return batch, single

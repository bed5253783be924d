"""The policy player, as a protocol."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import numpy as np

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.policy import Actor, Policy

RewardFunction = Callable[[Batch], Array]
CloningLoss = Callable[[Actor, jax.Array], Array]
Demonstrated = Callable[[jax.Array, int], Batch]
"""So many of the expert's pairs, at random."""


class Collection(NamedTuple):
    """How a learner is fed.

    Attributes:
        envs: Environments stepped together.
        round_steps: Steps collected between two updates.
        memory: Steps that the buffer holds, in whole rounds. With 1, it holds just the latest round.
        lagged: Whether a round may be collected while the last update still runs, by the actor before it.
        evaluation_interval: Steps between two evaluations of the policy.
        ceiling: Steps after which a run without a budget ends.
    """

    envs: int
    round_steps: int
    memory: int = 1
    lagged: bool = False
    evaluation_interval: int = 20_000
    ceiling: int = 10_000_000


class Learner[State](Protocol):
    """It improves the policy on a reward. Any object with these members will do.

    Its state is any tree of arrays with an attribute `actor`, and is what a checkpoint holds.

    Attributes:
        discount: γ.
        entropy_weight: λ, the weight of the causal entropy in its objective.
        architecture: That of the policy.
        schedule: How its transitions are collected.
    """

    discount: float
    entropy_weight: float
    architecture: Architecture
    schedule: Collection

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        """A state that starts from `policy.actor`. It is called again with the clone."""

    def update(
        self, state: State, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        """One round's learning, traced by JAX: a state of the same shapes, and scalars to log.

        `reward(batch)` is (N,), with all of the absorbing state's paid on termination. `cloning(actor, key)`
        is the BC regulariser on a random batch of demonstrations, and 0 without cloning.
        """

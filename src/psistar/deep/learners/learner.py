"""The two players of the game, as protocols: any object with these members takes part."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from psistar.deep.core.arrays import Array
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.policy import Actor, Architecture, Policy

Metrics = dict[str, Array]

RewardFunction = Callable[[Batch], Array]
"""The adversary's current reward, with all of the absorbing state's paid on termination."""

CloningLoss = Callable[[Actor, jax.Array], Array]
"""The actor's supervised loss on a random batch of demonstrations. Zero without cloning."""


class Game(NamedTuple):
    """What an adversary knows of the learner."""

    policy: Policy
    """As it is now."""
    discount: float
    entropy_weight: float
    round_steps: int


class Reward(NamedTuple):
    step: Array
    """For each transition of a batch."""
    absorbing: Array
    """For each step spent in the absorbing state, which follows a termination for ever."""


class Adversary(Protocol):
    """`update` and `reward` are traced by JAX, and the state is any tree of arrays.

    An adversary that cannot do without the expert's actions or successors says so with
    `needs_actions = True` or `needs_successors = True`.
    """

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> Any: ...

    def update(
        self, state: Any, key: jax.Array, game: Game, expert: Buffer, learner: Buffer
    ) -> tuple[Any, Metrics]: ...

    def reward(self, state: Any, batch: Batch) -> Reward: ...


class Collection(NamedTuple):
    """How the loop feeds a learner."""

    envs: int
    round_steps: int
    memory: int
    """Steps that the buffer holds: one round's for an on-policy learner."""
    lagged: bool
    """Whether a round may be collected while the last update still runs, with the actor from before it."""
    evaluation_interval: int
    """Steps between two checks of the policy."""
    ceiling: int
    """Steps after which a run without a budget ends."""


class Learner(Protocol):
    """`update` is traced by JAX, and the state is any tree of arrays with an `actor`."""

    @property
    def discount(self) -> float: ...

    @property
    def entropy_weight(self) -> float: ...

    @property
    def architecture(self) -> Architecture: ...

    @property
    def schedule(self) -> Collection: ...

    def init(self, rng: np.random.Generator, policy: Policy) -> Any: ...

    def update(
        self, state: Any, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[Any, Metrics]: ...

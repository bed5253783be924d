"""The reward player, as a protocol."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.policy import Policy


class Game(NamedTuple):
    """What an adversary knows of the learner: its present policy, γ, λ and the steps in a round."""

    policy: Policy
    discount: float
    entropy_weight: float
    round_steps: int
    ending_rate_known: bool = True
    """Whether the demonstrations show how often the expert terminates."""


class Reward(NamedTuple):
    """`step` is for each transition, (N,). `absorbing` is for each step after a termination, for ever."""

    step: Array
    absorbing: Array


class Adversary[State](Protocol):
    """It learns a reward under which the expert is ahead. Any object with the three methods will do.

    Its state is any tree of arrays, and is what a checkpoint holds. `update` and `reward` are traced by JAX.
    It may also declare, in place of these defaults:

    Attributes:
        needs_actions: It cannot learn from observations alone.
        needs_successors: It reads the expert's `next_state`.
        needs_entropy: The learner's λ must be above 0.
        needs_task_reward: It reads `batch.rows.task_reward`, which is None otherwise.
        absorbing: It pays for the absorbing state. If not, the step that terminates never earns more.
        least_steps: Steps before a match may end the run.
        goal_weight: That of closeness to the demonstrated goal, which is added to its reward.
        corrects: It may be given a planner's inputs for states, and corrections of its plan for actions.
    """

    needs_actions: bool = False
    needs_successors: bool = False
    needs_entropy: bool = False
    needs_task_reward: bool = False
    absorbing: bool = True
    least_steps: int = 0
    goal_weight: float = 0.0
    corrects: bool = False

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> State:
        """The first state. All randomness must come from `rng`."""

    def update(
        self, state: State, key: jax.Array, game: Game, expert: Buffer, learner: Buffer
    ) -> tuple[State, Metrics]:
        """One round's learning: a state of the same shapes, and scalars to log."""

    def reward(self, state: State, batch: Batch) -> Reward:
        """The present reward. It is asked for anew each time that a transition is replayed."""

    def learned_reward(self, state: State, game: Game) -> Any:
        """The `LearnedReward` that the run keeps, if this adversary leaves a reusable one."""
        return None

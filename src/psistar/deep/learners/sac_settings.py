"""SAC's settings, and how their defaults adapt to a run."""

import math
from dataclasses import dataclass
from typing import Self

from psistar.deep.core.settings import (
    Auto,
    BelowOne,
    Context,
    Count,
    Fraction,
    Natural,
    NotNegative,
    Positive,
    Settings,
    auto,
)
from psistar.deep.core.usercode import Code
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.architecture import Architecture

MOST_ENTROPY_WEIGHT = 0.4
"""Of the mean entropy of an action's entries, so that more entries earn no larger a bonus."""
MOST_NOISE, MOST_GAIT_NOISE = 1.75, 1.4
"""The length σ√n of a clone's noise. More would hide its skill from the adversary, and trip a gait."""
USUAL_FAN_IN = 128
"""Adam moves a unit in proportion to its inputs, so a wider state gets a smaller step."""
FROM_SCRATCH = {
    "discount": 0.99,
    "tune_entropy": True,
    "target_std": 0.4,
    "cloning_weight": 10.0,
    "expert_share": 0.25,
    "reward_gradient": 1.0,
    "value_scale": 3.0,
    "polyak": 0.05,
    "update_every": 2,
}


@dataclass(frozen=True)
class SACSettings(Settings):
    discount: BelowOne = auto(0.98)
    """γ. By default 0.98, and 0.99 on the task's reward or for a gait from scratch."""
    entropy_weight: NotNegative = auto(0.1)
    """λ, the weight of the causal entropy: the temperature. By default 0.1, or 0.4/n for n > 4 actions."""
    tune_entropy: bool = auto(False)
    """Adjust λ to keep a set entropy. By default on the task's reward, and for a gait from scratch."""
    target_std: NotNegative = auto(0.0)
    """Unless it is 0, tuning keeps this σ instead, and later half of it. For a gait from scratch, 0.4."""
    cloning_weight: NotNegative = auto(30.0)
    """Weight of the BC regulariser in the actor's loss. By default 30; for a gait from scratch, 10."""
    hidden: tuple[Count, ...] = (128, 128)
    """Layer sizes of the actor and the critics."""
    network: Code = None
    """Your own factory for those networks, as module:function."""
    initial_std: Positive = auto(0.5)
    """Standard deviation of actions at the start. By default 0.5 or less, and 1 on the task's reward."""
    most_std: Positive = auto(3.0)
    """Its maximum. After cloning it is 1.75/√n for n actions, or for a gait 1.4/√n; else 3, no limit."""
    critics: Count = 2
    """How many critics there are. The lowest value counts."""
    expert_share: BelowOne = auto(0.0)
    """Share of the critics' batches that are the expert's pairs. By default 0.25 for a gait from scratch."""
    reward_gradient: NotNegative = auto(0.0)
    """Weight of the step's own reward in the actor's objective. By default 1 for a gait from scratch."""
    action_weight: Positive = auto(1.0)
    """The critics see actions times this. For a gait from scratch, √(columns/n) if that is over 1."""
    value_scale: Positive = auto(1.0)
    """Their outputs are times this, to reach large values soon. For a gait from scratch, 3."""
    learning_rate: Positive = auto(1e-3)
    """Adam's step size. By default 0.001, and for a gait 0.128/columns if that is less."""
    batch_size: Count = 128
    """Transitions per update."""
    return_steps: Count = 3
    """Rewards summed before the target bootstraps."""
    polyak: Fraction = auto(0.02)
    """How far the target critics move toward the critics at each update. For a gait from scratch, 0.05."""
    update_every: Count = auto(4)
    """Environment steps per update of the critics. For a gait from scratch, 2."""
    actor_every: Count = 2
    """Updates of the critics per update of the actor."""
    warmup: Natural = 2000
    """Steps before the actor moves, so that an untrained critic does not undo cloning."""
    memory: Count = auto(100_000)
    """Steps that the replay buffer holds. By default 100k, and 300k on the task's reward."""
    envs: Count = 8
    """Environments stepped together."""
    round_steps: Count = 128
    """Steps collected between two calls of the compiled update."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, "relu", self.network, self.initial_std, squashed=True)

    @property
    def schedule(self) -> Collection:
        return Collection(
            self.envs, self.round_steps, self.memory, lagged=True, evaluation_interval=5000, ceiling=10**6
        )

    def resolved(self, context: Context) -> Self:
        n, sac = context.actions, self
        if context.task_reward:  # λ is tuned there
            sac = sac.filled(discount=0.99, initial_std=1.0, tune_entropy=True, memory=300_000)
        else:
            sac = sac.filled(entropy_weight=min(float(sac.entropy_weight), MOST_ENTROPY_WEIGHT / n))
        if context.gait:
            sac = sac.filled(learning_rate=sac.learning_rate / max(1, context.columns / USUAL_FAN_IN))
        if context.from_scratch:  # there is no skill to keep, and a great deal to find
            sac = sac.filled(action_weight=context.action_weight, **FROM_SCRATCH)
        elif context.cloned:
            most = (MOST_GAIT_NOISE if context.gait else MOST_NOISE) / math.sqrt(n)
            sac = sac.filled(most_std=max(most, 0 if isinstance(sac.initial_std, Auto) else sac.initial_std))
        return Settings.resolved(sac.filled(initial_std=min(float(sac.initial_std), sac.most_std)), context)

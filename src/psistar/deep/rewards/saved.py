"""A learned reward that outlives its run: g, as a function and as a Gymnasium wrapper."""

from typing import Any, Literal

import equinox as eqx
import gymnasium as gym
import numpy as np

from psistar.deep.core.arrays import Array, Module, namespace
from psistar.deep.core.snapshot import Snapshot, named_arrays, with_arrays
from psistar.deep.core.usercode import Code
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.policy import as_batch
from psistar.deep.policies.scaling import fit_action_scaler
from psistar.deep.policies.serialization import describe, scales_of
from psistar.deep.rewards.bounded import Bounded, BoundedReward, Support, absorbing_reward
from psistar.errors import InputError

Check = Literal["passed", "failed", "unchecked"]


class LearnedReward(Module):
    g: Any
    """A `BoundedReward`, or the network of AIRL's own game."""
    normalizer: ObservationNormalizer
    actions: ActionScaler
    offset: Array
    absorbing: Array
    """The reward of each step in the absorbing state."""
    discount: Array
    """The one that it was learned with."""
    uses_actions: bool = eqx.field(static=True)
    architecture: Architecture = eqx.field(static=True)
    failure: Array = None
    """The inputs along the first episode of a beginner."""
    check: Check = eqx.field(static=True, default="unchecked")
    """Whether a beginner who saw only this reward came to do as the expert does."""

    def snapshot(self) -> Snapshot:
        """It describes itself, so loading it needs nothing of the method that learned it."""
        facts = describe(self.normalizer, self.actions, self.architecture)
        return Snapshot(facts | {"uses_actions": self.uses_actions, "check": self.check}, named_arrays(self))

    @classmethod
    def restored(cls, snapshot: Snapshot, network: Code) -> LearnedReward:
        design = Architecture.from_json(snapshot.facts["architecture"], network)
        (normalizer, actions), uses_actions = scales_of(snapshot), snapshot.facts["uses_actions"]
        g = design.build(
            np.random.default_rng(0), (*normalizer.layout, (actions.spec.width * uses_actions,)), 1
        )
        unset, failure = np.zeros(()), snapshot.arrays.get("failure")
        check = snapshot.facts.get("check", "unchecked")
        if snapshot.part("g.support"):
            part = Bounded(g, unset, unset)
            g = BoundedReward(
                part, Support(unset, unset), part if snapshot.part("g.outlook") else None, unset
            )
        blank = cls(g, normalizer, actions, unset, unset, unset, uses_actions, design, failure, check)
        return with_arrays(blank, snapshot.arrays)

    def __call__(self, observation: Any, action: Any = None, next_observation: Any = None) -> Any:
        """The reward of one step or of a batch. It never depends on the next observation."""
        batch, single = as_batch(self.normalizer, observation)
        if self.uses_actions:
            if action is None:
                raise InputError("this reward depends on the action. Call it as reward(observation, action).")
            action = np.reshape(action, (-1, *self.actions.spec.shape))
        rewards = self.of_inputs(self.inputs(batch, action))
        return float(rewards[0]) if single else rewards

    def inputs(self, observations: Observations, actions: Array) -> Array:
        """States, with the encoded actions beside them if it uses those."""
        states = self.normalizer(observations)
        return (
            namespace(states).concat([states, self.actions.encode(actions)], axis=1)
            if self.uses_actions
            else states
        )

    def of_inputs(self, inputs: Array) -> Array:
        return self.g(inputs)[:, 0] + self.offset

    def after_termination(self, rewards: Array) -> Array:
        """What each step in the absorbing state pays, from the reward of the step that terminates."""
        bounded = isinstance(self.g, BoundedReward)
        return absorbing_reward(rewards, self.absorbing) if bounded else self.absorbing + 0 * rewards

    def wrap(self, env: gym.Env, discount: float | None = None) -> gym.Env:
        """The environment with this reward in place of its own. `discount` is the agent's, if it differs."""
        if not isinstance(env, gym.Env):
            raise InputError("a learned reward wraps a single environment. Wrap each one before vectorising.")
        if discount is not None and not 0 <= discount < 1:
            raise InputError(f"discount must be at least 0 and below 1, and is {discount}.")
        return LearnedRewardWrapper(env, self, float(self.discount) if discount is None else discount)


class LearnedRewardWrapper(gym.Wrapper):
    """The task's own reward moves to `info["task_reward"]`."""

    def __init__(self, env: gym.Env, reward: LearnedReward, discount: float) -> None:
        super().__init__(env)
        self._reward = reward
        self._observation: Any = None
        self._steps_absorbed = discount / (1 - discount)
        as_batch(reward.normalizer, env.observation_space.sample())
        if reward.uses_actions and fit_action_scaler(env.action_space).spec != reward.actions.spec:
            raise InputError("this reward depends on actions, and was learned for another action space.")

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = self._reward(self._observation, action)
        self._observation, task_reward, terminated, truncated, info = self.env.step(action)
        if terminated:
            reward += self._steps_absorbed * float(self._reward.after_termination(np.array(reward)))
        return self._observation, reward, terminated, truncated, info | {"task_reward": task_reward}
